"""A run from warm-up to verdict, in short rounds between which it can be watched, saved or left.

Rounds are sized by the clock, but every decision is taken at a step count that is fixed in
advance. So, unless the user's limit on time ends it, the result depends on neither the machine nor
where the run was interrupted.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np

from dmcmc_cli.arrays import Array
from dmcmc_cli.compiled.saving import contents, reinstate
from dmcmc_cli.diagnostics.estimates import Moments
from dmcmc_cli.diagnostics.verdict import UNFINISHED_WARMUP, Verdict
from dmcmc_cli.inference import warmup
from dmcmc_cli.inference.ensemble import Ensemble
from dmcmc_cli.inference.job import Job
from dmcmc_cli.inference.kernels import sampler_class
from dmcmc_cli.inference.model import first_moves
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.inference.plan import Plan
from dmcmc_cli.inference.tempering import Replica
from dmcmc_cli.inference.warmup.searching import search
from dmcmc_cli.timing import Stopwatch

ENDLESS = 2**62
# The shares of `run.seconds` and of `run.max_seconds` that warm-up may take.
FIXED_WARMUP_SHARE, WARMUP_SHARE = 1 / 3, 0.8
# Under a budget of steps it may take twice that budget, and at least this many.
LEAST_WARMUP_STEPS = 2**18
LEAST_READINGS = 256  # before the first look at the verdict
LEAST_GROWTH, MOST_GROWTH = 1.15, 2.5  # of a run between one look and the next
MOST_SPEEDING = 16  # of a round over the one before, in case that one was not typical


class Executor(Protocol):
    @property
    def round_seconds(self) -> float: ...

    def advance(self, ensemble: Ensemble, steps: int) -> float:
        """Take every chain to a step count. Return the seconds that the steps themselves took."""


@dataclass
class Progress:
    phase: Literal["tuning", "discarding", "sampling"] = "tuning"
    epoch: int = 0
    goal: int = 0  # the step at which the next decision is due
    expected_steps: float = 0.0  # at which the run should end, by the last verdict
    cut_short: bool = False  # whether the budget ended warm-up
    warmup_steps: int = 0
    warmup_seconds: float = 0.0
    sampling_seconds: float = 0.0

    @property
    def seconds(self) -> float:
        return self.warmup_seconds + self.sampling_seconds


class Simulation:
    ensemble: Ensemble

    def __init__(self, job: Job, progress: Progress) -> None:
        self.job, self.progress = job, progress
        self._search: Generator[None, None, tuple[Plan, list[Array]]] | None = None
        self._work_a_second = 1e4  # in declared nanoseconds; a user's code may be far slower

    @classmethod
    def begun(cls, job: Job, starts: Sequence[Array] = ()) -> Simulation:
        """From the job's own starts, or else from these, taken in turn."""
        simulation = cls(job, Progress())
        plan = warmup.first_plan(
            job, first_moves(job.model, starts)[0] if starts else job.first_tuning
        )
        if starts or job.run.warmup is None or warmup.has_something_to_tune(job, plan):
            replicas = _fresh(plan, starts or job.starts(plan.chains))
            simulation._begin_epoch(plan, warmup.first_steps(job, plan), replicas)
        else:
            simulation._begin_discarding(plan)
        return simulation

    @classmethod
    def resumed(cls, job: Job, saved: dict[str, Any]) -> Simulation:
        simulation, plan = cls(job, Progress(**saved["progress"])), Plan(**saved["plan"])
        chains = [job.blank_chain(plan, sampling=simulation.sampling) for _ in saved["chains"]]
        for chain, values in zip(chains, saved["chains"]):
            reinstate(chain, values)
        simulation.ensemble = Ensemble(job, plan, chains, simulation.sampling)
        if simulation.progress.cut_short and simulation._can_finish_warmup():
            simulation._reopen_warmup()
        return simulation

    def save(self) -> dict[str, Any]:
        return {
            "progress": asdict(self.progress),
            "plan": vars(self.ensemble.plan),
            "chains": [contents(chain) for chain in self.ensemble.chains],
        }

    def rounds(self, executor: Executor) -> Iterator[None]:
        """Run to the end, yielding whenever the run is in a state to be saved."""
        finished = self._is_spent()
        while not finished:
            watch, was_sampling = Stopwatch(), self.sampling
            if self.ensemble.plan.search and self.progress.phase == "tuning":
                self._search_on(executor.round_seconds)
            else:
                self._advance(executor)
                finished = self._decide(self.progress.seconds + watch.working)
            if was_sampling and self.sampling:
                self.progress.sampling_seconds += watch.working
            else:
                self.progress.warmup_seconds += watch.working
            finished = finished or self._is_spent()
            yield

    def verdict(self, moments: Moments, estimates: Estimates | None) -> Verdict:
        verdict = self.ensemble.verdict(moments, estimates)
        if self.progress.cut_short:
            verdict.shortfalls.append(UNFINISHED_WARMUP)
        return verdict

    # Budgets

    @property
    def sampling(self) -> bool:
        return self.progress.phase == "sampling"

    @property
    def budget_steps(self) -> int | None:
        run = self.job.run
        return math.ceil(run.sweeps * self.ensemble.moves.n_sites) if run.sweeps else run.steps

    @property
    def budget_seconds(self) -> float:
        return math.inf if self.budget_steps else self.job.run.seconds or self.job.run.max_seconds

    @property
    def work(self) -> float:
        """Roughly the declared cost of the run, as far as can be foreseen."""
        progress = self.progress
        return (
            progress.warmup_steps + max(progress.goal, progress.expected_steps)
        ) * self._work_a_step

    @property
    def _work_a_step(self) -> float:
        plan = self.ensemble.plan
        return self.job.step_cost(plan) * len(self.ensemble.chains) * plan.n_rungs

    def _is_spent(self) -> bool:
        if not self.sampling or self.ensemble.steps == 0:
            return False
        out_of_steps = self.ensemble.steps >= (self.budget_steps or ENDLESS)
        return out_of_steps or self.progress.seconds >= self.budget_seconds

    def _is_warmup_spent(self, steps: int, seconds: float) -> bool:
        if self.budget_steps:
            return steps >= max(2 * self.budget_steps, LEAST_WARMUP_STEPS)
        share = FIXED_WARMUP_SHARE if self.job.run.seconds else WARMUP_SHARE
        return seconds > share * self.budget_seconds

    def _can_finish_warmup(self) -> bool:
        return not self._is_warmup_spent(self.progress.warmup_steps, self.progress.seconds)

    # A round

    def _search_on(self, seconds: float) -> None:
        """A search that is interrupted is begun again, from the same states."""
        ensemble, watch = self.ensemble, Stopwatch()
        states = [chain.state.x for chain in ensemble.chains]
        self._search = self._search or search(self.job, ensemble.plan, states)
        try:
            while watch.working < min(seconds, self.budget_seconds / 10):
                next(self._search)
        except StopIteration as end:
            self._search, (plan, starts) = None, end.value
            self._begin_epoch(plan, warmup.first_steps(self.job, plan), _fresh(plan, starts))
        else:
            if self._is_warmup_spent(0, self.progress.seconds + watch.working):
                self._search = None
                self._end_tuning(ensemble.plan, cut_short=True)

    def _advance(self, executor: Executor) -> None:
        ensemble = self.ensemble
        start, goal = ensemble.steps, self.progress.goal
        if self.sampling and self.job.run.is_fixed:
            goal = self.budget_steps or ENDLESS
        seconds = min(executor.round_seconds, self.budget_seconds / 10)
        seconds = min(seconds, max(self.budget_seconds - self.progress.seconds, seconds / 20))
        work = self._work_a_step
        end = min(max(goal, start), start + math.ceil(self._work_a_second * seconds / work))
        measured = (end - start) * work / executor.advance(ensemble, end)
        if end < goal or measured > self._work_a_second:  # A round cut short is mostly overhead.
            self._work_a_second = min(measured, MOST_SPEEDING * max(self._work_a_second, work))

    def _decide(self, seconds: float) -> bool:
        """Take whatever decision is due. Return whether the run is over."""
        progress, ensemble = self.progress, self.ensemble
        is_due = ensemble.steps >= progress.goal
        if self.sampling:
            return is_due and not self.job.run.is_fixed and self._is_precise()
        if progress.phase == "discarding":
            if is_due or seconds > self.budget_seconds:
                progress.warmup_steps += ensemble.steps
                progress.cut_short |= not is_due
                self._begin_sampling(ensemble.plan)
        elif is_due:
            progress.warmup_steps += ensemble.steps
            plan, steps = warmup.review(
                self.job, ensemble.plan, ensemble.statistics(progress.epoch)
            )
            if steps and not self._is_warmup_spent(progress.warmup_steps, seconds):
                self._begin_epoch(plan, steps, self._carried_over(plan))
            else:
                self._end_tuning(ensemble.plan if steps else plan, cut_short=steps > 0)
        elif self._is_warmup_spent(0, seconds):
            progress.warmup_steps += ensemble.steps
            self._end_tuning(ensemble.plan, cut_short=True)
        return False

    def _is_precise(self) -> bool:
        ensemble = self.ensemble
        moments = ensemble.moments()
        verdict = self.verdict(moments, None)
        if verdict.converged:
            verdict = self.verdict(moments, ensemble.estimates(moments))
        if verdict.converged or verdict.hopeless:
            return True
        run, needed = self.job.run, ensemble.steps * len(ensemble.chains) * verdict.factor
        each = needed / max(run.ess, 0.25 / run.mcse**2)
        is_far = verdict.factor > MOST_GROWTH and not self.progress.cut_short
        if is_far and (plan := warmup.second_thoughts(self.job, ensemble.plan, each)):
            self.progress.warmup_steps += ensemble.steps
            self._warm_up_again(plan, warmup.first_steps(self.job, plan))
            return False
        self.progress.expected_steps = ensemble.steps * verdict.factor
        growth = np.clip(verdict.factor, LEAST_GROWTH, MOST_GROWTH)
        self.progress.goal = math.ceil(ensemble.steps * growth)
        return False

    # From one phase to the next

    def _carried_over(self, plan: Plan) -> list[list[Replica]]:
        """Each new rung takes the state of the nearest old one. A search is given every chain's."""
        old, nearest = self.ensemble.plan.hot_rungs, [0]
        for name, beta in plan.hot_rungs:
            gaps = [abs(other - beta) if on == name else math.inf for on, other in old]
            nearest.append(int(np.argmin([1 - beta, *gaps])))
        count = len(self.ensemble.chains) if plan.search else plan.chains
        if plan.restarts:
            return [[position] for position in plan.restarts[:count]]
        chains = map(self.ensemble.replicas, range(count))
        return [[replicas[rung] for rung in nearest] for replicas in chains]

    def _begin_epoch(self, plan: Plan, steps: int, starts: list[list[Replica]]) -> None:
        self.progress.epoch += 1
        self.progress.goal, epoch = steps, self.progress.epoch
        chains = [self.job.chain(plan, replicas, i, epoch) for i, replicas in enumerate(starts)]
        self.ensemble = Ensemble(self.job, plan, chains)

    def _end_tuning(self, plan: Plan, *, cut_short: bool) -> None:
        self.progress.cut_short = cut_short
        if cut_short:
            plan = plan.saying(
                "budget", "Ended warm-up before it was finished, to keep to the budget."
            )
        if self.job.run.warmup is None:
            self._begin_sampling(plan)
        else:
            self._begin_discarding(plan)

    def _begin_discarding(self, plan: Plan) -> None:
        """A warm-up of a given length runs from the starts, with whatever tuning found."""
        steps, plan = self.job.run.warmup or 0, replace(plan, chains=self.job.run.chains)
        plan = plan.saying(
            "discarding", f"Discarded {steps:,} steps from the starts, as was asked."
        )
        self.progress.phase = "discarding"
        self._begin_epoch(plan, steps, _fresh(plan, self.job.starts(plan.chains)))
        if steps == 0:
            for chain in self.ensemble.chains:
                chain.start.is_read = True
            self._begin_sampling(plan)

    def _begin_sampling(self, plan: Plan) -> None:
        job, progress = self.job, self.progress
        plan = replace(plan, chains=job.run.chains)
        moves = self.ensemble.moves
        visits = sampler_class(plan.method).visits_a_step(plan, moves)
        least = math.ceil(moves.least_visits / (visits * plan.chains * plan.n_rungs))
        progress.goal = max(self.ensemble.steps, LEAST_READINGS * job.pace(plan).reading, least)
        progress.phase = "sampling"
        kept = enumerate(self.ensemble.chains[: plan.chains])
        chains = [job.for_sampling(plan, chain, i, progress.epoch) for i, chain in kept]
        self.ensemble = Ensemble(job, plan, chains, sampling=True)

    def _reopen_warmup(self) -> None:
        """Draws after an unfinished warm-up can never be trusted, so they become part of it."""
        progress, plan = self.progress, replace(self.ensemble.plan, restarts=())
        plan = plan.saying(
            "budget",
            "Took up warm-up again under the larger budget, and counted the earlier draws as part "
            "of it.",
        )
        steps = max(warmup.first_steps(self.job, plan), progress.warmup_steps // 2)
        self._warm_up_again(plan, steps)

    def _warm_up_again(self, plan: Plan, steps: int) -> None:
        progress = self.progress
        self.progress = Progress(
            epoch=progress.epoch + 1,
            warmup_steps=progress.warmup_steps,
            warmup_seconds=progress.seconds,
        )
        self._begin_epoch(plan, steps, self._carried_over(plan))


def _fresh(plan: Plan, xs: Sequence[Array]) -> list[list[Replica]]:
    return [[(xs[chain % len(xs)], None)] * plan.n_rungs for chain in range(plan.chains)]
