"""What a search comes to: starts for the chains, moves that they need, and a weight to reach."""

import math
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled import entry_point
from dmcmc_cli.compiled.random import Stream
from dmcmc_cli.inference.findings import Findings, Request
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.modes.annealing import schedule
from dmcmc_cli.inference.modes.atlas import Atlas
from dmcmc_cli.inference.modes.pilot import fit_reference
from dmcmc_cli.inference.modes.search import QUICK_PARTICLES, Search
from dmcmc_cli.inference.modes.space import SiteSpace

MOST_STARTS = 16
BURST_TRIES, LEAST_CROSSINGS = 10_000, 5
NEEDED_SHARE = 0.2  # of crossings to easy single moves
SAME_PATTERN = 0.25


def search_modes(
    space: SiteSpace, names: Sequence[str], request: Request
) -> Generator[None, None, Findings]:
    search = Search(space, request)
    yield from search.run()
    doubt = yield from search.past_walls(names)
    atlas, starts = search.atlas, _starts(search)
    # A broad mode in which probes move slowly looks lighter than it is. So where chains would have
    # gone with no search, they go still.
    typical = [] if request.is_thorough else [probe.x for probe in search.typical]
    findings = Findings(
        starts=starts + typical,
        sentence=f"Searched for modes from {search.count} starts, and found {_counted(atlas)}.",
        n_modes=len(starts),
        least_log_evidence=_least_log_evidence(search),
        tuning=_tuning_of_bursts(search, starts[0])
        | ({"lines": np.array(True)} if space.radius and atlas.depth > 1 else {}),
        doubt=doubt,
        is_complete=search.is_complete,
    )
    if request.is_thorough:
        findings.reference = yield from fit_reference(atlas, search.anneal, request.map)
        findings.starts = _starts(search)
        findings.were_trapped = not all(map(atlas.has, search.typical))
    return findings


def _counted(atlas: Atlas) -> str:
    counts = [len(part.modes) for part in atlas.parts.values() if len(part.modes) > 1]
    if len(counts) > 1:
        return f"{len(counts)} weakly tied parts, with up to {max(counts)} each"
    return f"{counts[0]} that may matter" if counts else "one that matters"


def _least_log_evidence(search: Search) -> float:
    x, law = search.atlas.state(0), search.atlas.law(0)
    curve = search.anneal(law, np.arange(len(x)), schedule(1), QUICK_PARTICLES, 0)
    return max(curve.log_masses[-1], search.prober.log_target(x))


def _starts(search: Search) -> list[Array]:
    atlas, n_colours = search.atlas, search.space.n_colours
    ranks = _ranks_unlike_in_pattern(atlas, n_colours) if n_colours else range(atlas.depth)
    states = [x for x in map(atlas.state, ranks) if search.prober.log_target(x) > -math.inf]
    return _farthest_first(np.array(states or [atlas.base.x]))


def _farthest_first(states: Array) -> list[Array]:
    """From the first on. A value counts the more, the fewer of those chosen have it, so that even a
    few chains begin on both sides of whatever sets the modes apart."""
    chosen, matches = [0], np.zeros(states.shape)
    while len(chosen) < min(len(states), MOST_STARTS):
        matches += states == states[chosen[-1]]
        distance = (1 / (1 + matches) ** 2).sum(axis=1)
        distance[chosen] = -1
        chosen.append(int(distance.argmax()))
    return list(states[chosen])


def _ranks_unlike_in_pattern(atlas: Atlas, n_colours: int) -> list[int]:
    """Of modes that differ in more than the names of their colours, which readings shuffle."""
    patterns: dict[int, Floats] = {}
    for rank in range(atlas.depth):
        law = atlas.law(rank).reshape(-1, n_colours)
        pattern = (law * np.roll(law, 1, axis=0)).sum(axis=1)  # each site's chance of agreeing
        if all(np.abs(pattern - other).max() > SAME_PATTERN for other in patterns.values()):
            patterns[rank] = pattern
    return list(patterns)


def _tuning_of_bursts(search: Search, best: Array) -> dict[str, Array]:
    """They join in if they get through walls from the best mode. The flag says whether they are to
    lead, as single moves get little further."""
    if search.atlas.depth == 1 and not search.space.has_walls:
        return {}
    walk, bursts = search.new_tools()[0], search.space.bursts(BURST_TRIES)
    walk.x[:] = best
    _run_once(walk, bursts, Stream.seeded(0))
    walled, easy = bursts.counts.crossings, bursts.counts.easy_starts
    return {"bursts": np.array(walled > NEEDED_SHARE * easy)} if walled >= LEAST_CROSSINGS else {}


@entry_point
def _run_once(walk: Any, kernel: Kernel, rng: Stream) -> None:
    walk.restore()
    kernel.step(walk, rng)
