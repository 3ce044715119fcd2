"""The chains of one run, advanced together and read together."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import kernel
from dmcmc_cli.compiled.snapshots import reinstate
from dmcmc_cli.diagnostics import verdict as verdicts
from dmcmc_cli.diagnostics.estimates import Averages, Moments, batch_means_mcse, floored
from dmcmc_cli.diagnostics.verdict import Verdict
from dmcmc_cli.mcmc import tempering
from dmcmc_cli.mcmc.chain import Chain, advance
from dmcmc_cli.mcmc.logbook import Album, Logbook
from dmcmc_cli.mcmc.plan import Job, Plan
from dmcmc_cli.mcmc.samplers.base import Clock
from dmcmc_cli.mcmc.target import Findings
from dmcmc_cli.mcmc.walk import Walk

Spill = Callable[[int, Album], None]


class Ensemble:
    def __init__(self, job: Job, plan: Plan, chains: list[Chain]) -> None:
        self.job, self.plan, self.chains = job, plan, chains
        self._advance = advance.plain if job.target.plain else advance.compiled_for(chains[0])

    @property
    def steps(self) -> int:
        return min(int(chain.clock.steps) for chain in self.chains)

    @property
    def work(self) -> float:
        """The declared nanoseconds of all the chains' steps, at the coldest rung."""
        return self.job.step_cost(self.plan) * self.steps * len(self.chains)

    @property
    def acceptance(self) -> float:
        accepted = sum(int(chain.clock.accepted) for chain in self.chains)
        return accepted / max(1, self.steps * len(self.chains))

    def advance_to(self, steps: int, executor: Executor, spill: Spill | None) -> None:
        list(executor.map(partial(self.advance_one, steps, spill), range(len(self.chains))))

    def advance_one(self, steps: int, spill: Spill | None, index: int) -> None:
        chain = self.chains[index]
        chain.clock.limit = steps
        while self._advance(chain):
            chain.logbook.make_room(spill and partial(spill, index))
            if self.plan.tempered:
                chain.ladder.stones.merge_if_full()

    def reinstate(self, index: int, saved: dict[str, Any]) -> None:
        reinstate(self.chains[index], saved)
        if self.job.target.plain:  # Its caches are objects, which a snapshot leaves out.
            self.chains[index].walk.restore()

    def logbooks(self) -> list[Logbook]:
        """A chain that is still in its first stretch is read where it stands, on a spare page."""
        books = [chain.logbook for chain in self.chains]
        for index, chain in enumerate(self.chains):
            if books[index].moments.batches.filling.count == 0:
                books[index] = self.job.logbook(self.plan, index, 0, keep_draws=True)
                read = _read_once.plain if self.job.target.plain else _read_once
                read(books[index], chain.walk, chain.clock, bool(chain.schedule.stretches == 0))
        return books

    def moments(self) -> Moments:
        parts = [book.moments for book in self.logbooks()]
        return Moments([part.batches.series() for part in parts], [part.origin for part in parts])

    def findings(self, moments: Moments) -> Findings:
        """Good until the chains next advance."""
        target, books = self.job.target, self.logbooks()
        series = [book.features.series() for book in books]
        sums = target.aligned([chain.walk for chain in self.chains], [s.sums for s in series])
        series = [s._replace(sums=rows) for s, rows in zip(series, sums)]

        def mcse() -> Floats:
            errors = batch_means_mcse(series, target.probabilities(sums[0]).shape[1])
            return floored(errors, moments.least_ess, smooth=target.smooth_features)

        features = Averages(np.stack([s.mean() for s in series]), mcse)
        kept = [book.gallery.portraits[: book.gallery.pages.used] for book in books]
        weights = [np.full(len(rows), 1 / max(1, len(rows) * len(kept))) for rows in kept]
        return Findings(features, np.concatenate(kept), np.concatenate(weights))

    def log_evidence(self) -> tuple[float, float] | None:
        reference = self.job.target.log_reference_mass
        if self.plan.betas[-1] > tempering.NEARLY_ZERO or reference is None:
            return None
        ratio, mcse = tempering.log_normaliser_ratio([chain.ladder for chain in self.chains])
        return reference + ratio, mcse

    def verdict(self, moments: Moments, findings: Findings | None) -> Verdict:
        """With no `findings`, which take longer to work out, it judges the summary alone."""
        target, run, verdict = self.job.target, self.job.run, Verdict()
        self._weigh_stillness(verdict)
        if verdict.hopeless:
            return verdict
        if min(book.marks.best_log_target for book in self.logbooks()) < target.least_possible:
            verdict.shortfalls.append(verdicts.NOWHERE_POSSIBLE)
        verdict.weigh_moments(moments, ["log_target", *target.observables], run.ess)
        if findings:
            verdict.shortfalls += target.shortfalls(findings)
            errors = target.probabilities(findings.features.mcse)
            verdict.weigh_error("a probability", errors, run.mcse)
        if evidence := self.log_evidence():
            most = verdicts.MOST_EVIDENCE_MCSE
            verdict.weigh_error("the log evidence", np.array(evidence[1:]), most)
        return verdict

    def _weigh_stillness(self, verdict: Verdict) -> None:
        """A chain may rightly stand still, on a state that holds nearly all the probability."""
        if self.acceptance > 0:
            return
        walk = self.chains[0].walk
        highest = (_highest_log_ratio.plain if self.job.target.plain else _highest_log_ratio)(walk)
        if highest == -math.inf:
            verdict.shortfalls.append(verdicts.CANNOT_MOVE)
        elif highest > math.log(self.job.run.mcse / 10):
            verdict.shortfalls.append(verdicts.NEVER_MOVED)


@kernel
def _read_once(logbook: Logbook, walk: Walk, clock: Clock, unstarted: bool) -> None:
    if unstarted:
        walk.restore()
    logbook.read(walk, clock)


@kernel
def _highest_log_ratio(walk: Walk) -> float:
    highest = -math.inf
    for move in range(walk.n_moves()):
        highest = max(highest, walk.log_ratio(move))
    return highest
