"""A run from warm-up to verdict, in short rounds between which it can be watched, saved or left.

Rounds are sized by the clock, but every decision is taken at a step count that is fixed in
advance. So the result depends on neither the machine nor where the run was interrupted.
"""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from dmcmc_cli.compiled.snapshots import snapshot
from dmcmc_cli.diagnostics.estimates import Moments
from dmcmc_cli.diagnostics.verdict import Verdict
from dmcmc_cli.mcmc import tempering, warmup
from dmcmc_cli.mcmc.chain import Chain
from dmcmc_cli.mcmc.ensemble import Ensemble, Spill
from dmcmc_cli.mcmc.plan import Job, Plan, Replica, replicas_of
from dmcmc_cli.mcmc.target import Findings
from dmcmc_cli.timing import Stopwatch

ROUND_SECONDS = 0.2
WARMUP_SHARE = 1 / 3  # of a limit on time
ENDLESS = 2**62
# Declared nanoseconds. A run of a few milliseconds looks precise before it has met a rare mode.
LEAST_RUGGED_WORK = 2e8

# Takes every chain to a step count, and returns the seconds that the steps themselves took.
Mover = Callable[[int], float]


@dataclass
class Progress:
    stage: Literal["tuning", "discarding", "sampling"] = "tuning"
    epoch: int = 0
    goal: int = 0  # the step at which the next decision is due
    warmup_steps: int = 0
    warmup_seconds: float = 0.0
    sampling_seconds: float = 0.0
    effort: warmup.Effort = field(default_factory=warmup.Effort)

    @property
    def seconds(self) -> float:
        return self.warmup_seconds + self.sampling_seconds


class Simulation:
    def __init__(self, job: Job, saved: dict[str, Any] | None = None) -> None:
        self.job, self.progress = job, Progress()
        self.expected_steps: float | None = None
        self._speed = 1.0  # steps a second
        if saved:
            self._reinstate(saved)
            return
        first = warmup.first_decision(job)
        if job.run.warmup is None or warmup.has_something_to_tune(job, first.plan):
            self._begin_epoch(first, self._starts(first.plan, first.chains))
        else:
            self._begin_discarding(first.plan)

    def local_mover(self, executor: Executor, spill: Spill | None) -> Mover:
        def move(steps: int) -> float:
            watch = Stopwatch()
            self.ensemble.advance_to(steps, executor, spill if self.spills else None)
            return watch.total

        return move

    def rounds(self, mover: Mover, round_seconds: float | None = None) -> Iterator[None]:
        """Run to the end, yielding whenever the run is in a state to be saved."""
        finished = self._is_spent()
        while not finished:
            watch, was_sampling = Stopwatch(), self.sampling
            self._advance(mover, round_seconds or ROUND_SECONDS)
            finished = self._decide(self.progress.seconds + watch.working)
            if was_sampling:
                self.progress.sampling_seconds += watch.working
            else:
                self.progress.warmup_seconds += watch.working
            finished = finished or self._is_spent()
            yield

    @property
    def sampling(self) -> bool:
        return self.progress.stage == "sampling"

    @property
    def spills(self) -> bool:
        """Whether draws are kept without limit."""
        return self.sampling and self.job.run.thin is not None

    @property
    def budget_steps(self) -> int | None:
        run = self.job.run
        return math.ceil(run.sweeps * self.job.target.n_sites) if run.sweeps else run.steps

    @property
    def budget_seconds(self) -> float:
        return math.inf if self.budget_steps else self.job.run.seconds or self.job.run.max_seconds

    def _is_spent(self) -> bool:
        if not self.sampling or self.ensemble.steps == 0:
            return False
        out_of_steps = self.ensemble.steps >= (self.budget_steps or ENDLESS)
        return out_of_steps or self.progress.seconds >= self.budget_seconds

    def _advance(self, mover: Mover, seconds: float) -> None:
        start, goal = self.ensemble.steps, self.progress.goal
        if self.sampling and self.job.run.is_fixed:
            goal = self.budget_steps or ENDLESS
        seconds = min(seconds, self.budget_seconds / 10)
        seconds = min(seconds, max(self.budget_seconds - self.progress.seconds, seconds / 20))
        end = min(max(goal, start), start + math.ceil(self._speed * seconds))
        measured = (end - start) / mover(end)
        if end < goal or measured > self._speed:  # A round cut short is mostly overhead.
            self._speed = max(1.0, min(measured, 16 * self._speed))
        for chain in self.ensemble.chains:
            self.job.target.raise_fault(chain.walk)

    def _decide(self, seconds: float) -> bool:
        """Take whatever decision is due. Return whether the run is over."""
        stage, due = self.progress.stage, self.ensemble.steps >= self.progress.goal
        if stage == "sampling":
            return due and not self.job.run.is_fixed and self._is_precise()
        out_of_time = seconds > self.budget_seconds * (WARMUP_SHARE if stage == "tuning" else 1)
        if due or out_of_time:
            self.progress.warmup_steps += self.ensemble.steps
            review = warmup.last_decision if out_of_time else warmup.next_decision
            decision = review(self.ensemble, self.progress.effort) if stage == "tuning" else None
            if decision:
                self._begin_epoch(decision, self._carried_over(decision))
            elif stage == "tuning" and self.job.run.warmup is not None:
                self._begin_discarding(self.ensemble.plan)
            else:
                self._begin_sampling()
        return False

    def verdict(self, moments: Moments, findings: Findings | None) -> Verdict:
        verdict = self.ensemble.verdict(moments, findings)
        apart = self.progress.effort.apart / max(1e-9 * self.ensemble.work, 1e-300)
        verdict.weigh_time_apart(apart, self.job.run.mcse)
        return verdict

    def _is_precise(self) -> bool:
        ensemble = self.ensemble
        moments = ensemble.moments()
        verdict = self.verdict(moments, None)
        if verdict.converged:
            verdict = self.verdict(moments, ensemble.findings(moments))
        if verdict.converged or verdict.hopeless:
            return True
        self.expected_steps = ensemble.steps * verdict.factor
        self.progress.goal = math.ceil(ensemble.steps * np.clip(verdict.factor, 1.15, 2.5))
        return False

    def _starts(self, plan: Plan, count: int) -> list[list[Replica]]:
        return [[(x, None)] * len(plan.betas) for x in self.job.starts(count)]

    def _carried_over(self, decision: warmup.Decision) -> list[list[Replica]]:
        """Each new rung takes the state of the nearest old one."""
        old = np.array(self.ensemble.plan.betas)
        nearest = [int(np.abs(old - beta).argmin()) for beta in decision.plan.betas]
        chains = map(replicas_of, self.ensemble.chains[: decision.chains])
        return [[replicas[rung] for rung in nearest] for replicas in chains]

    def _begin_epoch(self, decision: warmup.Decision, starts: list[list[Replica]]) -> None:
        if decision.tuning is not None:
            self.job.target.adopt(decision.tuning)
        self.progress.epoch += 1
        self.progress.goal = decision.steps
        self._build(decision.plan, starts)

    def _build(self, plan: Plan, starts: list[list[Replica]]) -> None:
        job, epoch = self.job, self.progress.epoch
        chains = [job.chain(plan, replicas, i, epoch) for i, replicas in enumerate(starts)]
        self.ensemble = Ensemble(job, plan, chains)
        # Steps may have become far dearer, so trust no more than their declared cost.
        self._speed = 0.25e9 / job.joint_step_cost(plan, len(chains))

    def _begin_discarding(self, plan: Plan) -> None:
        """A warm-up of a given length runs from the starts, with whatever tuning found."""
        steps, chains = self.job.run.warmup or 0, self.job.run.chains
        self.progress.stage, self.progress.warmup_steps = "discarding", 0
        self._begin_epoch(warmup.Decision(plan, None, chains, steps), self._starts(plan, chains))
        if steps == 0:
            for chain in self.ensemble.chains:
                chain.schedule.read_start = True
            self._begin_sampling()

    def _begin_sampling(self) -> None:
        """The chains run on, even in mid-stretch. Only their counts and logbooks are new."""
        job, plan = self.job, self.ensemble.plan
        step = job.joint_step_cost(plan, job.run.chains)
        least = math.ceil(LEAST_RUGGED_WORK / step) * (job.target.rugged and job.target.knows_costs)
        self.progress.goal = max(self.ensemble.steps, 256 * job.pace(plan).reading, least)
        self.progress.stage = "sampling"
        kept = self.ensemble.chains[: job.run.chains]
        self.ensemble.chains = [self._with_blank_counts(chain, i) for i, chain in enumerate(kept)]

    def _with_blank_counts(self, chain: Chain, index: int) -> Chain:
        plan, epoch = self.ensemble.plan, self.progress.epoch
        chain.clock.steps = chain.clock.accepted = chain.schedule.steps_before = 0
        if plan.tempered:
            tempering.forget_counts(chain.ladder)
        return chain._replace(logbook=self.job.logbook(plan, index, epoch + 1, keep_draws=True))

    def save(self) -> dict[str, Any]:
        return {
            "progress": asdict(self.progress),
            "plan": asdict(self.ensemble.plan),
            "tuning": self.job.target.tuning,
            "chains": [snapshot(chain) for chain in self.ensemble.chains],
        }

    def _reinstate(self, saved: dict[str, Any]) -> None:
        effort = warmup.Effort(**saved["progress"]["effort"])
        self.progress = Progress(**saved["progress"] | {"effort": effort})
        plan = Plan(**saved["plan"])
        starts = self._starts(plan, 1)  # First, since a start may itself change the tuning.
        present = self.job.target.tuning
        if not all(np.array_equal(value, present[key]) for key, value in saved["tuning"].items()):
            self.job.target.adopt(saved["tuning"])
        self._build(plan, starts * len(saved["chains"]))
        chains = self.ensemble.chains
        for index, chain_saved in enumerate(saved["chains"]):
            if self.sampling:
                chains[index] = self._with_blank_counts(chains[index], index)
            self.ensemble.reinstate(index, chain_saved)
