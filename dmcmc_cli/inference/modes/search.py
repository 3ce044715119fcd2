"""The search: rounds of probes, until they find no new mode that may matter.

A quick search gives the chains their starts. If they then stay apart, a thorough one also weighs
the modes, and makes them a reference to temper from. Effort is counted in sweeps.
"""

import math
from collections.abc import Generator, Sequence
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled.random import Stream
from dmcmc_cli.errors import listing
from dmcmc_cli.inference.findings import Request
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.kernels.kernel import Kernel, in_turn
from dmcmc_cli.inference.kernels.sampler import Repeated
from dmcmc_cli.inference.kernels.scan import Scan
from dmcmc_cli.inference.modes import parts
from dmcmc_cli.inference.modes.annealing import (
    Annealing,
    Curve,
    anneal,
    distribution_functions,
    schedule,
)
from dmcmc_cli.inference.modes.atlas import MOST_MODES, Atlas, Mode
from dmcmc_cli.inference.modes.probes import LEAST_CHANCE, Probe, Prober, Recipe
from dmcmc_cli.inference.modes.sites import Sites
from dmcmc_cli.inference.modes.space import SiteSpace
from dmcmc_cli.inference.modes.starts import Starts


class Effort(NamedTuple):
    length: int  # of a probe, in units of about 100 sweeps
    values: float  # of all sites together, among which each probe of a round gets its share
    least_probes: int  # in a round
    most_probes: int
    most_rounds: int
    dry_rounds: int  # in a row, that end it


QUICK = Effort(length=1, values=8e3, least_probes=4, most_probes=32, most_rounds=3, dry_rounds=1)
THOROUGH = Effort(
    length=3, values=1e5, least_probes=12, most_probes=48, most_rounds=8, dry_rounds=2
)
FIRST_SWEEPS, GAP, READINGS = 30, 3, 6
QUICK_PARTICLES = 4
MOST_SUMS = 16  # modes, by which a split into parts is checked
MOST_UNKNOWN_SITES = 512  # of a model with no graph, among which every pair's tie is measured
MOST_WALLED_STATES = 2**14
ROUNDING = 1e-6


class Search:
    atlas: Atlas
    slack: Floats  # by part: the nats by which its gain may depend on the others

    def __init__(self, space: SiteSpace, request: Request) -> None:
        self.space, self.request, self.rng = space, request, request.rng
        self.effort = effort = THOROUGH if request.is_thorough else QUICK
        self.sizes = space.box.sizes()
        # Fewer of a site's proposals are apt where it has more values.
        slowness = math.ceil(math.sqrt(min(self.sizes.max() - 1, 16))) or 1
        readings = math.ceil(effort.length * READINGS / math.sqrt(slowness))
        precision = np.float32 if space.graph else np.float64
        self.prober = Prober(self.new_tools, request.states[0], GAP, readings, precision)
        self.starts = Starts(
            space, effort.length * FIRST_SWEEPS * slowness, self.prober.log_target, self.rng
        )
        size = effort.values / np.minimum(self.sizes, 8).sum()
        self.round_size = int(np.clip(size, effort.least_probes, effort.most_probes))
        self.count, self.is_complete = 0, False
        self.is_free = self.sizes == 1
        self.typical: list[Probe] = []
        self.ends: list[Array] = []  # of the probes so far
        self._anneal: Any = None

    def new_tools(self) -> tuple[Any, Sites, Kernel]:
        moves, space = self.request.moves, self.space
        walk = moves.new_state(self.request.states[0].copy())
        own = moves.own_samplers.get("scan", lambda usual: usual)
        scan = Repeated.of(own(Scan.along(len(walk.x), walk.n_moves())), len(walk.x))
        needs_bursts = space.has_walls or "bursts" in self.request.tuning
        bursts = [space.bursts(len(walk.x) // 4 + 1)] if needs_bursts else []
        return walk, Sites.of(space.box, space.radius), in_turn(scan, *bursts)

    def run(self) -> Generator[None]:
        starts, states = self.starts, self.request.states
        if self.request.is_thorough:
            own = [Recipe(x, is_typical=True) for x in states]
        else:
            own = [starts.cooled(x, b, 1.0, is_typical=True) for x, b in zip(states, (1.0, 0.2))]
        recipes = starts.constants() + own
        recipes += islice(starts.unguided(), max(self.round_size - len(recipes), len(own) % 2 + 1))
        probes = yield from self._probe(recipes)
        self.typical = [probe for probe in probes if probe.is_typical]
        best = max(probes, key=lambda probe: probe.log_target)
        self._begin_atlas(probes + (yield from self._probe(starts.other_peaks(best.x))))
        dry = 0
        for _ in range(self.effort.most_rounds - 1):
            recipes = list(islice(starts.guided(self.atlas, self.ends), self.round_size))
            dry = 0 if self._add((yield from self._probe(recipes))) else dry + 1
            self.is_complete = dry > 0 and not self.atlas.is_crowded
            if self.atlas.is_crowded or dry == self.effort.dry_rounds:
                break

    def _probe(self, recipes: list[Recipe]) -> Generator[None, None, list[Probe]]:
        """Those that end in an impossible state are left out, unless all do."""
        probes = []
        for probe in self.request.map(self.prober.probe, recipes, self._seeds(len(recipes))):
            probes.append(probe)
            self.is_free |= probe.is_free
            yield
        self.count += len(probes)
        possible = [probe for probe in probes if probe.log_target > self.space.least_possible]
        self.ends += [probe.x for probe in possible or probes]
        return possible if possible or self.count > len(probes) else probes

    def _seeds(self, count: int) -> list[int]:
        return self.rng.integers(2**63, size=count).tolist()

    # Parts and weights

    def _begin_atlas(self, probes: list[Probe]) -> None:
        base = max(probes, key=lambda probe: probe.log_target)
        self.atlas = atlas = Atlas(base, np.zeros(len(base.x), int), self.space.box, self._weigh)
        others = [probe for probe in probes if atlas.differs(probe, base)[0]]
        if others and (labels := self._parts(base, others)) is not None:
            self.atlas = Atlas(base, labels, self.space.box, self._weigh)
        self.atlas.add(probes)

    def _add(self, probes: list[Probe]) -> bool:
        """Return whether any is new. One that shows the parts to be tied begins the atlas again."""
        atlas = self.atlas
        checked = probes if atlas.labels.any() else []
        misfits = [p for p in checked if not self._adds_up(atlas.labels, atlas.base, p)]
        if misfits:
            known = [mode.probe for part in atlas.parts.values() for mode in part.modes]
            self._begin_atlas(list(dict.fromkeys([*misfits, *probes, atlas.base, *known])))
        return bool(misfits or atlas.add(probes))

    def _parts(self, base: Probe, others: list[Probe]) -> Ints | None:
        """Unless the modes that are known show that the parts do not change on their own."""
        n, low = len(base.x), self.space.box.low
        if self.space.graph is None and n > MOST_UNKNOWN_SITES:
            return None
        graph = self.space.graph() if self.space.graph else Graph.complete(n)

        def unlike(x: Array, y: Array) -> Array:
            return np.where(x != y, y, low + (x - low + 1) % self.sizes).astype(x.dtype)

        farthest = sorted(others, key=lambda probe: -np.sum(probe.x != base.x))[:2]
        ends = [(base.x, p.x) for p in farthest] + [(p.x, base.x) for p in farthest]
        ties = parts.ties_between(self.prober.tools[0], graph, [(x, unlike(x, y)) for x, y in ends])
        labels = parts.weakly_tied_parts(graph, ties)
        self.slack = parts.slack_of(graph, ties, labels)
        is_split = labels.any() and all(self._adds_up(labels, base, p) for p in others[:MOST_SUMS])
        return labels if is_split else None

    def _adds_up(self, labels: Ints, base: Probe, other: Probe) -> bool:
        """Whether going to another mode gains about what going there in two halves does. Any two
        parts are in different halves at least once."""
        changed = np.unique(labels[other.x != base.x])
        for bit in range(max(len(changed) - 1, 0).bit_length()):
            half = np.isin(labels, changed[np.arange(len(changed)) >> bit & 1 == 1])
            halves = np.where(half, base.x, other.x), np.where(half, other.x, base.x)
            gap = sum(map(self.prober.log_target, halves)) - base.log_target - other.log_target
            if not abs(gap) <= self.slack[changed].sum() + 1.0:
                return False
        return True

    def _weigh(self, probe: Probe, sites: Ints) -> Mode:
        """A draw from the law is worth less than the mode, and one from the mode more."""
        x = self.atlas.base.x.copy()
        x[sites] = probe.x[sites]
        chances = probe.law[self.space.box.offsets[sites] + x[sites]]
        log_target = self.prober.log_target(x)
        most = log_target - np.log(np.maximum(chances, LEAST_CHANCE, dtype=float)).sum()
        curve = self.anneal(probe.law, sites, schedule(1), QUICK_PARTICLES, self._seeds(1)[0])
        reached = curve.log_weights[:, -1]
        shortfall = (most - reached[reached > -np.inf]).max(initial=0.0)
        return Mode(probe, max(curve.log_masses[-1], log_target), most, shortfall)

    def anneal(self, law: Floats, sites: Ints, betas: Floats, particles: int, seed: int) -> Curve:
        law, base = np.maximum(law, LEAST_CHANCE, dtype=float), self.atlas.base.x
        curve = Curve(betas, np.zeros((particles, len(betas))), np.tile(base, (particles, 1)))
        cumulative = distribution_functions(law, self.space.box)
        task = Annealing(base, sites, np.log(law), cumulative, *curve)
        args = *self.new_tools()[:2], task, Stream.seeded(seed)
        self._anneal = self._anneal or anneal.compiled_for(*args)
        self._anneal(*args)
        return curve

    # Hard constraints

    def past_walls(self, names: Sequence[str]) -> Generator[None, None, str]:
        """Look for states beyond the impossible ones. Return a doubt, if some may remain unseen."""
        if not self.space.has_walls:
            return ""
        stuck = np.flatnonzero(~self.is_free).tolist()
        found = self._every_state_of(stuck)
        if found is not None:
            self._add((yield from self._probe(found)))
            stuck = yield from self._unsettle(self._pinned())
        names = [names[site] for site in stuck]
        return f"impossible states keep {listing(names, 4)} from changing" if names else ""

    def _every_state_of(self, sites: list[int]) -> list[Recipe] | None:
        """With the other sites as they are in the best mode; unless there are too many."""
        if np.log(self.sizes[sites]).sum() > math.log(MOST_WALLED_STATES):
            return None
        found, x = [], self.atlas.state(0)
        for values in product(*map(range, self.sizes[sites])) if sites else ():
            x[sites] = self.space.box.low[sites] + values
            if self.prober.log_target(x) > -math.inf:
                found.append(Recipe(x.copy()))
        return found if len(found) <= MOST_MODES else None

    def _pinned(self) -> list[int]:
        """Sites that have one value in every known mode, and no other that is possible there."""
        atlas = self.atlas
        law = np.mean([atlas.law(rank) for rank in range(atlas.depth)], axis=0)
        is_constant = np.maximum.reduceat(law, atlas.firsts) > 1 - ROUNDING
        is_walled = atlas.widest_modes()[0].probe.resistance < 0
        return np.flatnonzero(is_constant & is_walled & (self.sizes > 1)).tolist()

    def _unsettle(self, sites: list[int]) -> Generator[None, None, list[int]]:
        """Probe from a state in which each has another value. Return any that never had one."""
        anchors, found = [self.atlas.state(0), *self.request.states[:2]], []
        for site in sites[:MOST_MODES]:
            if recipe := self.starts.with_another_value(site, anchors):
                found.append(recipe)
            elif not self.is_free[site] and len({x[site] for x in self.ends}) == 1:
                return [site]
            yield
        self._add((yield from self._probe(found)))
        return []
