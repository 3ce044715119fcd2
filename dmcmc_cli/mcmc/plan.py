"""From settings to chains: which sampler runs, and how often it is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array
from dmcmc_cli.compiled.random import PlainStream, Stream, Variates
from dmcmc_cli.compiled.snapshots import as_plain
from dmcmc_cli.diagnostics.batches import Batches, MomentBatches
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.limits import require_memory
from dmcmc_cli.mcmc import tempering
from dmcmc_cli.mcmc.balancing import Balancing
from dmcmc_cli.mcmc.chain import Chain, Schedule
from dmcmc_cli.mcmc.logbook import Album, Countdown, Logbook, Marks
from dmcmc_cli.mcmc.samplers import SAMPLERS, sampler_class
from dmcmc_cli.mcmc.samplers.base import Clock, Weighing
from dmcmc_cli.mcmc.settings import RunSettings, SamplerSettings
from dmcmc_cli.mcmc.target import Target

MOST_DRAWS = 10_000
SPILL_BYTES = 2**21
READING_COST = 40.0
# Moves get this many nanoseconds for each that is spent on a reading, and on a census.
READING_SHARE = 40.0
CENSUS_SHARE = 20.0

Replica = tuple[Array, Array | None]  # x, and latent once a walk has given it a value


@dataclass
class Plan:
    """What warm-up decides. Each list has an entry for each rung of the ladder."""

    method: str
    betas: list[float] = field(default_factory=lambda: [1.0])
    anchors: list[float] = field(default_factory=lambda: [0.0])
    rates: list[float] = field(default_factory=lambda: [1.0])  # steps a unit of the sampler's time

    @property
    def tempered(self) -> bool:
        return len(self.betas) > 1


class Pace(NamedTuple):
    """Mean steps between one of each of a chain's chores and the next."""

    reading: int
    census: float
    refresh: float
    draw: float
    exchange: int


@dataclass
class Job:
    """A target, and all that was asked about how to sample it."""

    target: Target
    sampler: SamplerSettings
    run: RunSettings
    balancing: Balancing
    seed: int
    keep_states: bool

    def __post_init__(self) -> None:
        method = self.sampler.method
        if method != "auto" and (missing := sampler_class(method).needs - self.target.abilities):
            usable = [m for m in SAMPLERS if sampler_class(m).needs <= self.target.abilities]
            raise InputError(
                f"sampler.method: {method} needs {min(need.value for need in missing)}. "
                f"This target works with auto, {listing(usable)}."
            )
        kind = sampler_class("rejection_free" if method == "auto" else method)
        if kind.continuous_time and kind.uses_balancing and not self.balancing.is_balanced():
            raise InputError(
                f"sampler.balancing: {method} needs a balanced function, with g(t) = t · g(1/t), "
                "and this one is not. Use sampler.method: informed, or another function."
            )
        self.starts(1)
        require_memory(
            self._bytes_needed(),
            f"run.chains: {self.run.chains} chains of this target",
            "Use fewer chains or output.states: false",
        )

    def _bytes_needed(self) -> float:
        target = self.target
        weights = 20.0 * target.most_moves * (self.sampler.method not in ("naive", "scan"))
        features = (64.0 if target.indicators_only else 256.0) * target.n_features
        states = self.keep_states * (0 if self.run.thin else MOST_DRAWS) * len(target.state_names)
        return self.run.chains * (weights + features + 10.0 * states)

    def starts(self, count: int) -> list[Array]:
        if self.run.initial is not None:
            return [self.target.given_start(self.run.initial)] * count
        streams = (np.random.default_rng(self.seed_for(chain, "start")) for chain in range(count))
        return [self.target.dispersed_start(rng) for rng in streams]

    def seed_for(self, chain: int, purpose: str, epoch: int = 0) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(chain, epoch, *purpose.encode()))

    def stream(self, chain: int, purpose: str, epoch: int) -> Variates:
        kind = PlainStream if self.target.plain else Stream
        return kind.seeded(self.seed_for(chain, purpose, epoch))

    def step_cost(self, plan: Plan) -> float:
        return sampler_class(plan.method).step_cost(self.target.costs)

    def joint_step_cost(self, plan: Plan, chains: int) -> float:
        """Of a step at every rung of every chain."""
        return self.step_cost(plan) * chains * len(plan.betas)

    def pace(self, plan: Plan) -> Pace:
        costs, step = self.target.costs, self.step_cost(plan)
        # A tiny space is read at every step: it forgets too quickly for any to be spared. In
        # plain Python, where a reading costs two steps, a few are spared all the same.
        memory = max(4.0 if self.target.plain else 1.0, self.target.most_moves**2 / 4)

        def spacing(cost: float, share: float) -> float:
            return min(share * cost / step, memory)

        chore = costs.refresh + costs.reweigh * issubclass(sampler_class(plan.method), Weighing)
        refresh = spacing(chore, self.target.refresh_share) if chore else 2.0**40
        reading = min(spacing(READING_COST + costs.observe + costs.stretch, READING_SHARE), refresh)
        reading, thin = math.ceil(reading), self.run.thin
        if thin:
            reading = round(thin / math.ceil(thin / reading))
        exchange = math.ceil(3 * (costs.restore + 2 * chore + 100.0) / step)
        census = spacing(costs.census, CENSUS_SHARE)
        return Pace(reading, census, refresh, thin or reading, exchange)

    def chain(self, plan: Plan, replicas: Sequence[Replica], index: int, epoch: int) -> Chain:
        """A chain at the start of an epoch, with a replica for each rung."""
        target, pace = self.target, self.pace(plan)
        walk = target.walk(replicas[0][0].copy())
        filled = [(x, walk.latent.copy() if latent is None else latent) for x, latent in replicas]
        walk.latent[:] = filled[0][1]
        ladder: Any = tempering.NO_LADDER
        if plan.tempered:
            lengths = [pace.exchange / rate for rate in plan.rates]
            rungs = tempering.new_rungs(plan.betas, lengths, plan.anchors)
            stride = pace.exchange / pace.reading
            ladder = tempering.build_ladder(rungs, filled, stride, pace.exchange)
        chain = Chain(
            walk=walk,
            sampler=sampler_class(plan.method).build(target, self.balancing),
            ladder=ladder,
            rng=self.stream(index, "walk", epoch),
            clock=Clock(),
            schedule=Schedule(length=pace.reading / plan.rates[0], read_start=False),
            until_refresh=Countdown.every(pace.refresh / pace.reading),
            logbook=self.logbook(plan, index, epoch, keep_draws=False),
        )
        return as_plain(chain) if target.plain else chain

    def logbook(self, plan: Plan, index: int, epoch: int, *, keep_draws: bool) -> Logbook:
        target, pace = self.target, self.pace(plan)
        width, blank = 1 + len(target.observables), target.blank_portrait
        portrait = blank if self.keep_states else blank[:0]
        row_bytes = 8 * (width + 1) + portrait.nbytes
        capacity = max(16, SPILL_BYTES // row_bytes) if self.run.thin else MOST_DRAWS + 1
        stride = round(pace.draw / pace.reading)
        logbook = Logbook(
            rng=self.stream(index, "logbook", epoch),
            marks=Marks(),
            reading=np.zeros(width),
            moments=MomentBatches.empty(width),
            until_census=Countdown.every(pace.census / pace.reading),
            features=Batches.empty(target.n_features, counts=target.indicators_only),
            draws=Album.empty(*((capacity, stride) if keep_draws else (1, 2**40)), width, portrait),
            gallery=Album.empty(
                target.gallery_size, 1, 0, np.resize(blank, len(blank) + target.gallery_extra)
            ),
            best=blank.copy(),
        )
        return as_plain(logbook) if target.plain else logbook


def replicas_of(chain: Chain) -> list[Replica]:
    """A chain's state at each rung, from the coldest."""
    ladder = chain.ladder
    hot = [(ladder.states[r["replica"]], ladder.latents[r["replica"]]) for r in ladder.rungs[1:]]
    return [(chain.walk.x, chain.walk.latent), *hot]
