"""The chains of one run, advanced together and read together."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import entry_point
from dmcmc_cli.compiled.saving import parts
from dmcmc_cli.diagnostics import verdict as verdicts
from dmcmc_cli.diagnostics.estimates import (
    Averages,
    Moments,
    batch_means_mcse,
    mcse_of_shares,
    widened,
)
from dmcmc_cli.diagnostics.verdict import Verdict
from dmcmc_cli.inference import tempering
from dmcmc_cli.inference.chain import Chain, advance
from dmcmc_cli.inference.job import Job
from dmcmc_cli.inference.kernels.kernel import Clock, Through
from dmcmc_cli.inference.kernels.sampler import Stretch
from dmcmc_cli.inference.model import RunsUserCode
from dmcmc_cli.inference.observer import Estimates, Observer, aligned
from dmcmc_cli.inference.plan import FITTED, FLAT, ClockStatistics, Epoch, LadderStatistics, Plan
from dmcmc_cli.inference.recorder import Draws, Recorder
from dmcmc_cli.inference.state import State
from dmcmc_cli.inference.tempering import Ladder, Replica
from dmcmc_cli.inference.walk import Walk

MOST_ERRORS = 5  # standard errors, by which a bound allows for chance
ENTROPY_MARGIN = 3  # times. One short epoch shows only a part of an entropy.
NOTABLE = 0.01  # a probability

Spill = Callable[[int, Draws], None]  # takes a chain's number, and draws that it has no room for


@dataclass
class Ensemble:
    job: Job
    plan: Plan
    chains: list[Chain]
    sampling: bool = False

    def __post_init__(self) -> None:
        self.moves = self.job.moves(self.plan.tuning)
        self._advance = self.moves.backend.bind(advance, self.chains[0])

    @property
    def steps(self) -> int:
        return min(int(chain.clock.steps) for chain in self.chains)

    @property
    def acceptance(self) -> float:
        accepted = sum(int(chain.clock.accepted) for chain in self.chains)
        return accepted / max(1, self.steps * len(self.chains))

    def advance_one(self, steps: int, spill: Spill, index: int) -> None:
        chain, model = self.chains[index], self.job.model
        keeps_all = self.sampling and self.job.run.thin is not None
        chain.clock.limit = steps
        while self._advance(chain):
            chain.recorder.make_room(partial(spill, index) if keeps_all else None)
            for name in self.plan.ladders:
                getattr(chain.ladders, name).bridges.merge_if_full()
        if isinstance(model, RunsUserCode):
            model.raise_fault(chain.state)

    def replicas(self, index: int) -> list[Replica]:
        """A chain's state at the target, and then at each of the plan's hot rungs."""
        state = self.chains[index].state
        ladders = [self.ladders(name)[index] for name in self.plan.ladders]

        def possible(replicas: Ints, ladder: Ladder) -> Ints:
            """A draw from a fitted reference may not be, and then no other rung could hold it."""
            return np.where(ladder.log_likelihoods[replicas] > -np.inf, replicas, replicas[-2])[1:]

        hot = [(a.xs[r], a.continuous[r]) for a in ladders for r in possible(a.rungs["replica"], a)]
        return [(state.x, state.continuous.values), *hot]

    def ladders(self, name: str) -> list[Ladder]:
        return [getattr(chain.ladders, name) for chain in self.chains]

    @property
    def main_ladder(self) -> str:
        """A flat one is there only if the fitted one may not reach every mode."""
        return FLAT if FLAT in self.plan.ladders else FITTED

    def round_trips(self, name: str) -> int:
        return sum(int(ladder.rounds.round_trips) for ladder in self.ladders(name))

    # Estimates, which are good until the chains next advance

    def recorders(self) -> list[Recorder]:
        """A chain that is still in its first stretch is read where it stands, into a spare one."""
        found = [chain.recorder for chain in self.chains]
        for index, chain in enumerate(self.chains):
            if found[index].moments.batches.filling.count == 0:
                spare = self.job.recorder(self.plan, chain.observer, index, 0, keep_draws=True)
                args = spare, chain.observer, chain.state, chain.clock, not chain.start.is_made
                self.moves.backend.call(_read_once, *args)
                found[index] = spare
        return found

    def moments(self) -> Moments:
        sums = [recorder.moments for recorder in self.recorders()]
        return Moments([part.batches.series() for part in sums], [part.origin for part in sums])

    def estimates(self, moments: Moments) -> Estimates:
        readings, recorders = self.job.model.readings, self.recorders()
        series = [recorder.features.series() for recorder in recorders]
        sums, labels = aligned([chain.observer for chain in self.chains], [s.sums for s in series])
        series = [s._replace(sums=rows) for s, rows in zip(series, sums)]

        def mcse() -> Floats:
            errors = batch_means_mcse(series, readings.n_probabilities or sums[0].shape[1])
            smooth = readings.features == "conditional means"
            return widened(errors, features.mean[: len(errors)], moments.least_ess, smooth=smooth)

        def mcse_of(linear: Callable[[Floats], Floats]) -> Floats:
            mapped = [s._replace(sums=linear(s.sums)) for s in series]
            return batch_means_mcse(mapped, mapped[0].sums.shape[1])

        features = Averages(np.stack([s.mean() for s in series]), mcse, mcse_of)
        kept = [r.sample.snapshots[: r.sample.rows.used] for r in recorders]
        weights = [np.full(len(rows), 1 / max(1, len(rows) * len(kept))) for rows in kept]
        ends = np.cumsum(list(map(len, kept)))[:-1]
        return Estimates(
            features,
            np.concatenate(kept),
            np.concatenate(weights),
            labels=labels,
            mcse_of_events=lambda events, n: mcse_of_shares(np.split(events, ends), n),
        )

    def log_evidence(self) -> tuple[float, float] | None:
        name = self.main_ladder
        reference = self.moves.log_reference_mass if name == FLAT else 0.0
        if not self.plan.tempered or reference is None:
            return None
        ratio, mcse = tempering.log_normaliser_ratio(self.ladders(name))
        return reference + ratio, mcse

    # For warm-up

    def statistics(self, epoch: int) -> Epoch:
        moments = self.moments()
        estimates = self.estimates(moments)
        gaps = estimates.features.gap[: self.job.model.readings.n_probabilities]

        def worst(r_hats: Floats) -> float:
            return np.nan_to_num(r_hats[moments.varies], nan=np.inf).max(initial=1.0)

        return Epoch(
            steps=self.steps,
            acceptance=self.acceptance,
            r_hat=worst(moments.r_hat),
            unsplit_r_hat=worst(moments.unsplit_r_hat),
            ess=moments.least_ess,
            ess_within=lambda: moments.ess_within,
            gap=self._judged(gaps, estimates)[1].max(initial=0.0) * self.job.run.asks_probabilities,
            most_log_masses=lambda: (
                moments.by_chain[:, 0]
                + MOST_ERRORS * moments.sds_by_chain[:, 0]
                + ENTROPY_MARGIN * self._entropy(estimates.features.by_chain)
            ),
            clocks=self._clocks(),
            ladders={name: self._ladder_statistics(name) for name in self.plan.ladders},
            estimates=estimates,
            states=[chain.state for chain in self.chains],
            kernels=[chain.kernel for chain in self.chains],
            stream=lambda purpose: self.job.stream(self.moves, 0, purpose, epoch),
        )

    def _clocks(self) -> ClockStatistics:
        steps, elapsed = np.zeros((2, self.plan.n_flat_rungs))
        for chain in self.chains:
            steps[0] += chain.clock.steps - chain.clock.idle_steps
            elapsed[0] += chain.clock.elapsed - chain.clock.left
            if FLAT in self.plan.ladders:
                steps[1:] += chain.ladders.flat.rungs["steps"][1:]
                elapsed[1:] += chain.ladders.flat.rungs["elapsed"][1:]
        return ClockStatistics(steps, elapsed)

    def _ladder_statistics(self, name: str) -> LadderStatistics:
        ladders = self.ladders(name)
        highest = np.max([ladder.rungs["highest"][:-1] for ladder in ladders], axis=0)
        return LadderStatistics(
            tempering.by_pair(ladders, "rejection"), tempering.by_pair(ladders, "gap"), highest
        )

    # The verdict

    def verdict(self, moments: Moments, estimates: Estimates | None) -> Verdict:
        """With no `estimates`, which take longer to work out, it judges the summary alone."""
        readings = self.job.model.readings
        run = self.job.run
        verdict = Verdict(self.job.sampler.tempering == "auto")
        self._weigh_stillness(verdict, moments)
        if verdict.hopeless:
            return verdict
        if min(r.marks.best_log_target for r in self.recorders()) < readings.least_possible:
            verdict.shortfalls.append(verdicts.NOWHERE_POSSIBLE)
        verdict.weigh_moments(moments, ["log_target", *readings.observables], run.ess)
        if estimates:
            verdict.shortfalls += self.moves.shortfalls(estimates)
        if estimates and run.asks_probabilities:
            verdict.weigh_error(*self._judged(estimates.features.mcse, estimates), run.mcse)
        if evidence := self.log_evidence():
            most = verdicts.MOST_EVIDENCE_MCSE
            verdict.weigh_error("the log evidence", np.array(evidence[1:]), most)
        if self.plan.tempered and (evidence or self.job.sampler.tempering == "auto"):
            verdict.weigh_round_trips(self.round_trips(self.main_ladder))
        if estimates and self.plan.least_log_evidence > -math.inf:
            most = self._most_log_evidence(moments, estimates)
            verdict.weigh_known_mass(self.plan.least_log_evidence, most)
        if self.plan.doubt:
            verdict.shortfalls.append(verdicts.walled_in(self.plan.doubt))
        all_steps = max(self.steps, 1) * len(self.chains)
        most = run.mcse if run.asks_probabilities else 0.5 / math.sqrt(run.ess)
        verdict.weigh_time_apart(self.plan.steps_apart / all_steps, most)
        return verdict

    def _judged(self, errors: Floats, estimates: Estimates) -> tuple[str, Floats]:
        """The worst of very many errors falls too slowly to wait for."""
        chances = estimates.features.mean[: len(errors)]
        n_doubtful = (np.abs(chances - 0.5) < 0.5 - NOTABLE).sum()
        if n_doubtful <= self.job.model.readings.most_judged_singly:
            return "a probability", errors
        typical = np.sqrt(np.mean(errors[chances >= NOTABLE] ** 2, keepdims=True))
        return "the probabilities, in root mean square,", typical

    def _entropy(self, features: Floats) -> Floats:
        """Of the marginals, which is at least that of the whole. The log weight of the states that
        a chain visits is its mean log target plus its entropy."""
        chances = features[..., : self.job.model.readings.n_probabilities].clip(0, 1)
        if chances.shape[-1] == len(self.job.model.variables):  # They are those of bits.
            chances = np.concatenate([chances, 1 - chances], axis=-1)
        return -(chances * np.log(np.maximum(chances, 1e-300))).sum(axis=-1)

    def _most_log_evidence(self, moments: Moments, estimates: Estimates) -> float:
        most = moments.mean[0] + MOST_ERRORS * np.nan_to_num(moments.mcse[0])
        most += self._entropy(estimates.features.mean)
        evidence, mcse = self.log_evidence() or (math.inf, 0.0)
        return float(np.fmin(most, evidence + MOST_ERRORS * mcse))

    def _weigh_stillness(self, verdict: Verdict, moments: Moments) -> None:
        """A chain may rightly stand still, on a state that holds nearly all the probability."""
        if self.acceptance > 0 or (moments.varies & ~moments.stuck_somewhere).any():
            return
        if not isinstance(walk := sampled_walk(self.chains[0]), Walk):  # It has no list of moves.
            return
        highest = self.moves.backend.call(_highest_log_ratio, walk)
        if highest == -math.inf:
            verdict.shortfalls.append(verdicts.CANNOT_MOVE)
        elif highest > math.log(self.job.run.mcse / 10):
            verdict.shortfalls.append(verdicts.NEVER_MOVED)


def sampled_walk(chain: Chain) -> Any:
    """The walk that a chain's sampler sees."""
    walks = [kernel.walk for kernel in parts(chain.kernel, Through) if parts(kernel, Stretch)]
    return [chain.state, *walks][-1]


@entry_point
def _read_once(
    recorder: Recorder, observer: Observer, state: State, clock: Clock, unstarted: bool
) -> None:
    if unstarted:
        state.restore()
    recorder.read(observer, state, clock)


@entry_point
def _highest_log_ratio(walk: Walk) -> float:
    highest = -math.inf
    for move in range(walk.n_moves()):
        highest = max(highest, walk.log_ratio(move))
    return highest
