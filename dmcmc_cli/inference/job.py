"""A model, all that was asked about how to sample it, and the chains that a plan makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmcmc_cli.arrays import Array
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.diagnostics.batches import Batches, MomentBatches
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.inference import tempering
from dmcmc_cli.inference.balancing import Balancing
from dmcmc_cli.inference.chain import Chain, Start
from dmcmc_cli.inference.costs import Pace
from dmcmc_cli.inference.kernels import SAMPLERS, sampler_class
from dmcmc_cli.inference.kernels.kernel import Clock, Countdown, Kernel, Unsuited
from dmcmc_cli.inference.kernels.sampler import Setting
from dmcmc_cli.inference.model import Model, RunsUserCode, first_moves
from dmcmc_cli.inference.moves import Assembly, Moves
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.plan import Plan, Tuning
from dmcmc_cli.inference.recorder import Draws, Marks, Recorder
from dmcmc_cli.inference.settings import RunSettings, SamplerSettings
from dmcmc_cli.inference.state import State
from dmcmc_cli.inference.tempering import Replica
from dmcmc_cli.limits import require_memory

MOST_DRAWS = 10_000
COMPARED_STARTS = 4
SPILL_BYTES = 2**21
# A chain's sample of whole states is cut to this many bytes, but never to fewer than so many rows.
SAMPLE_BYTES, LEAST_SAMPLE = 2**22, 512


@dataclass
class Job:
    model: Model
    sampler: SamplerSettings
    run: RunSettings
    balancing: Balancing
    seed: int
    keep_states: bool

    def __post_init__(self) -> None:
        starts = [] if self.run.initial is None else self.starts(1)
        self._latest = self.first_tuning, moves = first_moves(self.model, starts)
        self._require_memory(moves)
        for method in moves.methods if self.sampler.method == "auto" else [self.sampler.method]:
            self._require_balance(method)
        if self.sampler.method != "auto" and (need := self._unmet_need(self.sampler.method)):
            usable = [method for method in SAMPLERS if not self._unmet_need(method)]
            raise InputError(
                f"sampler.method: {self.sampler.method} needs {need}. "
                f"This target works with auto, {listing(usable)}."
            )

    def _unmet_need(self, method: str) -> Unsuited | None:
        moves = self.moves(self.first_tuning)
        try:
            state = moves.new_state(self.first_start.copy())
            self._kernel(Plan(method, 1), moves, state, is_new=True)
        except Unsuited as need:
            return need
        return None

    def _require_balance(self, method: str) -> None:
        if sampler_class(method).needs_balance and not self.balancing.is_balanced():
            raise InputError(
                f"sampler.balancing: {self.sampler.method} needs a balanced function, with g(t) = "
                "t · g(1/t), and this one is not. Use sampler.method: informed, or another "
                "function."
            )

    def _require_memory(self, moves: Moves) -> None:
        readings = self.model.readings
        weights = 20.0 * moves.most_moves * (self.sampler.method not in ("naive", "scan"))
        features = (64.0 if readings.features == "indicators" else 256.0) * readings.n_features
        draws = self.keep_states * (0 if self.run.thin else MOST_DRAWS)
        require_memory(
            self.run.chains * (weights + features + 10.0 * draws * len(self.model.variables)),
            f"run.chains: {self.run.chains} chains of this target",
            "Use fewer chains or output.states: false",
        )

    # Random numbers and starts

    def stream(self, moves: Moves, chain: int, purpose: str, epoch: int) -> Variates:
        return moves.backend.stream.seeded(self._seed_for(chain, purpose, epoch))

    def _seed_for(self, chain: int, purpose: str, epoch: int = 0) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(chain, epoch, *purpose.encode()))

    def generator(self, purpose: str, epoch: int) -> np.random.Generator:
        return np.random.default_rng(self._seed_for(0, purpose, epoch))

    def starts(self, count: int) -> list[Array]:
        if self.run.initial is not None:
            return [self.model.given_start(self.run.initial)] * count
        return self.dispersed_starts(count)

    def dispersed_starts(self, count: int) -> list[Array]:
        streams = (np.random.default_rng(self._seed_for(chain, "start")) for chain in range(count))
        return [self.model.dispersed_start(rng) for rng in streams]

    @cached_property
    def first_start(self) -> Array:
        return self.starts(1)[0]

    @cached_property
    def fingerprint(self) -> list[float]:
        """What any code of the user's says of a few states. Another process must get the same."""
        if not isinstance(model := self.model, RunsUserCode):
            return []
        starts = self.dispersed_starts(COMPARED_STARTS)
        return [float(value) for x in starts for value in model.fingerprint(x)]

    @property
    def checksums(self) -> dict[str, float]:
        return self.model.checksums if isinstance(self.model, RunsUserCode) else {}

    def has_fingerprint(self, other: list[float]) -> bool:
        """Another machine may round differently."""
        ours = self.fingerprint
        return len(ours) == len(other) and np.allclose(ours, other, rtol=1e-9, atol=1e-9)

    # Chains

    def moves(self, tuning: Tuning) -> Moves:
        """The last are remembered, since they may hold a large Gram matrix."""
        known, moves = self._latest
        is_same = known is tuning or (
            known.keys() == tuning.keys()
            and all(np.array_equal(v, known[k]) for k, v in tuning.items())
        )
        if not is_same:
            moves = self.model.moves(tuning)
        self._latest = tuning, moves
        return moves

    def pace(self, plan: Plan) -> Pace:
        return sampler_class(plan.method).pace(self.moves(plan.tuning), self.run.thin)

    def step_cost(self, plan: Plan) -> float:
        return sampler_class(plan.method).step_cost(self.moves(plan.tuning).costs)

    def chain(self, plan: Plan, replicas: Sequence[Replica], index: int, epoch: int) -> Chain:
        """At the start of an epoch of warm-up, with a replica for each rung."""
        moves, pace, (x, continuous) = self.moves(plan.tuning), self.pace(plan), replicas[0]
        state = moves.new_state(x.copy())
        ladders = tempering.build_ladders(plan, moves, pace, replicas, state.continuous.values)
        if continuous is not None:
            state.continuous.values[:] = continuous
        observer = self.model.observer(state)
        chain = Chain(
            state=state,
            kernel=self._kernel(plan, moves, state, is_new=continuous is None),
            ladders=ladders,
            rng=self.stream(moves, index, "walk", epoch),
            clock=Clock(length=pace.reading / plan.rates[0]),
            start=Start(),
            observer=observer,
            recorder=self.recorder(plan, observer, index, epoch, keep_draws=False),
        )
        return moves.backend.adapted(chain)

    def for_sampling(self, plan: Plan, chain: Chain, index: int, epoch: int) -> Chain:
        """The chain runs on, even in mid-stretch. Only its counts and its recorder are new."""
        chain.clock.steps = chain.clock.accepted = 0
        for name in plan.ladders:
            tempering.forget_counts(getattr(chain.ladders, name))
        recorder = self.recorder(plan, chain.observer, index, epoch + 1, keep_draws=True)
        return chain._replace(recorder=recorder)

    def blank_chain(self, plan: Plan, *, sampling: bool) -> Chain:
        """One to reinstate a saved chain in."""
        chain = self.chain(plan, [(self.first_start, None)] * plan.n_rungs, 0, 0)
        return self.for_sampling(plan, chain, 0, 0) if sampling else chain

    def _kernel(self, plan: Plan, moves: Moves, state: State, *, is_new: bool) -> Kernel:
        sampler = sampler_class(plan.method)
        pace = sampler.pace(moves, self.run.thin)
        setting = Setting(self.model, moves, self.balancing, plan.size)
        stretch = sampler.stretch(plan.method, setting, pace)
        return moves.compose(Assembly(state, stretch, pace.auxiliary / pace.reading, is_new))

    def recorder(
        self, plan: Plan, observer: Observer, index: int, epoch: int, *, keep_draws: bool
    ) -> Recorder:
        readings, moves, pace = self.model.readings, self.moves(plan.tuning), self.pace(plan)
        width, blank = 1 + len(readings.observables), readings.blank_snapshot
        drawn = blank if self.keep_states else blank[:0]
        row_bytes = 8 * (width + 1) + drawn.nbytes
        capacity = max(16, SPILL_BYTES // row_bytes) if self.run.thin else MOST_DRAWS + 1
        stride = round(pace.draw / pace.reading)
        sampled = np.resize(blank, len(blank) + observer.extra_width())
        sample_size = min(readings.sample_size, max(SAMPLE_BYTES // sampled.nbytes, LEAST_SAMPLE))
        recorder = Recorder(
            rng=self.stream(moves, index, "recorder", epoch),
            marks=Marks(),
            reading=np.zeros(width),
            moments=MomentBatches.empty(width),
            until_features=Countdown.every(pace.features / pace.reading),
            features=Batches.empty(readings.n_features, counts=readings.features == "indicators"),
            draws=Draws.empty(*((capacity, stride) if keep_draws else (1, 2**40)), width, drawn),
            sample=Draws.empty(sample_size, 1, 0, sampled),
            best=blank.copy(),
        )
        return moves.backend.adapted(recorder)
