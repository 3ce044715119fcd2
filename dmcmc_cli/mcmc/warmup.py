"""Warm-up: epochs of doubling length, until the chains agree and nothing is left to tune.

Every decision rests on counts and declared costs, never on the clock, so a seed repeats it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.diagnostics.estimates import Moments
from dmcmc_cli.mcmc import tempering
from dmcmc_cli.mcmc.ensemble import Ensemble
from dmcmc_cli.mcmc.plan import Job, Plan
from dmcmc_cli.mcmc.samplers import sampler_class
from dmcmc_cli.mcmc.target import Findings
from dmcmc_cli.mcmc.walk import Ability

# Limits on warm-up, in seconds of declared cost summed over the chains.
PATIENCE = 1.0  # before chains that disagree call for tempering
MOST_WORK = 60.0
MOST_WORK_FOR_FIXED_BUDGET = 4.0

SCOUTS = 16  # Four chains all land in one of two equal modes too often: one run in eight.
FIRST_RUNGS = 16


@dataclass
class Effort:
    epochs: int = 0  # under the present method and tempering
    work: float = 0.0
    cut_short: bool = False
    apart: float = 0.0  # a chain's work in the longest epoch that the chains spent apart


class Decision(NamedTuple):
    """How the next epoch is to run."""

    plan: Plan
    tuning: dict[str, Array] | None
    chains: int
    steps: int


def first_decision(job: Job) -> Decision:
    target, asked = job.target, job.sampler.method
    method = target.auto_methods[0] if asked == "auto" else asked
    plan = _with_method(job, Plan(method), method)
    if isinstance(job.sampler.tempering, int):
        plan = _with_ladder(job, plan, job.sampler.tempering)
    scouting = job.sampler.tempering == "auto" and target.rugged and target.n_sites <= 4096
    chains = max(job.run.chains, SCOUTS) if scouting else job.run.chains
    return Decision(plan, None, chains, _first_steps(job, plan))


def has_something_to_tune(job: Job, plan: Plan) -> bool:
    chosen = job.sampler.method != "auto" and job.sampler.tempering == "off"
    return not chosen or sampler_class(plan.method).continuous_time or bool(job.target.tuning)


def next_decision(ensemble: Ensemble, effort: Effort) -> Decision | None:
    """Review an epoch. None means that warm-up is over."""
    job, plan, chains = ensemble.job, ensemble.plan, len(ensemble.chains)
    effort.epochs += 1
    work = ensemble.work * len(plan.betas)
    effort.work += 1e-9 * work
    moments = ensemble.moments()
    findings = ensemble.findings(moments)
    disagreement = _disagreement(job, moments, findings, chains)
    if disagreement.apart:
        effort.apart = max(effort.apart, 1e-9 * ensemble.work / chains)

    if change := _change_of_course(ensemble, effort, disagreement.apart):
        return change
    if effort.work > _most_work(job) * (1 if effort.epochs > 2 + 2 * plan.tempered else 3):
        return last_decision(ensemble, effort)
    better, settled = _retuned(ensemble)
    # The first epoch's acceptance is mostly that of leaving the starts.
    settled = settled and not (effort.epochs == 1 and _has_choice(job, plan))
    ready = settled and not disagreement.unsure and work >= job.target.least_warmup()
    tuning = _target_tuning(ensemble, findings)
    if tuning is None and (ready or disagreement.apart):
        tuning = _shortcuts(ensemble, findings, effort.epochs)
    if ready and tuning is None:
        return None
    if effort.work > PATIENCE and not disagreement.apart:
        chains = job.run.chains
    growth = 1 if tuning is not None and not disagreement.unsure and effort.epochs < 8 else 2
    return Decision(better, tuning, chains, growth * ensemble.steps)


def last_decision(ensemble: Ensemble, effort: Effort) -> Decision | None:
    """Even a warm-up that is cut short looks for shortcuts, whose lack no later test can see."""
    if effort.cut_short:
        return None
    effort.cut_short, job, plan = True, ensemble.job, ensemble.plan
    tuning = _shortcuts(ensemble, ensemble.findings(ensemble.moments()), effort.epochs)
    return Decision(plan, tuning, job.run.chains, _first_steps(job, plan)) if tuning else None


def _most_work(job: Job) -> float:
    return MOST_WORK_FOR_FIXED_BUDGET if job.run.is_fixed else MOST_WORK


def _change_of_course(ensemble: Ensemble, effort: Effort, apart: bool) -> Decision | None:
    """To tempering, or to another method."""
    job, plan = ensemble.job, ensemble.plan
    if job.sampler.tempering == "auto" and not plan.tempered and _is_stuck(ensemble, effort):
        hot = _with_ladder(job, first_decision(job).plan)
        first_epoch = job.step_cost(hot) * _first_steps(job, hot) * job.run.chains * FIRST_RUNGS
        if apart and 1e-9 * first_epoch < _most_work(job) / 4:  # A ladder takes several to tune.
            return _afresh(job, hot, effort)
    elif _has_choice(job, plan) and _would_pay(ensemble, sparing := job.target.auto_methods[-1]):
        plan = _with_method(job, plan, sparing)
        return Decision(plan, None, len(ensemble.chains), _first_steps(job, plan))
    return None


def _target_tuning(ensemble: Ensemble, findings: Findings) -> dict[str, Array] | None:
    target = ensemble.job.target
    tuning = target.retuned([chain.walk for chain in ensemble.chains], findings)
    sweeps = Ability.SITES in sampler_class(ensemble.plan.method).needs
    return target.refocused(findings) if tuning is None and sweeps else tuning


def _shortcuts(ensemble: Ensemble, findings: Findings, epoch: int) -> dict[str, Array] | None:
    """From each chain in turn."""
    job, index = ensemble.job, epoch % len(ensemble.chains)
    if job.sampler.method != "auto":
        return None
    rng = job.stream(index, "shortcuts", epoch)
    return job.target.shortcuts(ensemble.chains[index].walk.x, findings, rng)


class Disagreement(NamedTuple):
    unsure: bool  # The chains have not yet shown that they agree.
    apart: bool  # They plainly do not.


def _disagreement(job: Job, moments: Moments, findings: Findings, chains: int) -> Disagreement:
    r_hat = np.nan_to_num(moments.r_hat[moments.varies], nan=np.inf).max(initial=1.0)
    gap = job.target.probabilities(findings.features.gap).max(initial=0.0)
    unsure = r_hat > 1.05 or gap > 0.4 or moments.least_ess < 25 * chains
    return Disagreement(unsure, apart=r_hat > 1.1 or gap > 0.5)


def _is_stuck(ensemble: Ensemble, effort: Effort) -> bool:
    """Whether the chains have had time enough to meet. A large space needs many sweeps."""
    job = ensemble.job
    sweeping = job.target.n_sites * job.step_cost(first_decision(job).plan)
    return effort.work > max(PATIENCE, 1e-9 * 2000 * sweeping * job.run.chains)


def _has_choice(job: Job, plan: Plan) -> bool:
    """Whether `auto` may still turn to a method that wastes no steps."""
    is_last = plan.method == job.target.auto_methods[-1]
    return job.sampler.method == "auto" and not is_last and not plan.tempered


def _would_pay(ensemble: Ensemble, method: str) -> bool:
    job, plan = ensemble.job, ensemble.plan
    # An accepted move is worth two or three informed ones, which undo each other more often.
    informed = sampler_class(method).step_cost(job.target.costs)
    return 3 * ensemble.acceptance * informed < job.step_cost(plan)


def _afresh(job: Job, plan: Plan, effort: Effort) -> Decision:
    effort.epochs, effort.work, effort.apart = 0, 0.0, 0.0
    return Decision(plan, None, job.run.chains, _first_steps(job, plan))


def _first_steps(job: Job, plan: Plan) -> int:
    pace = job.pace(plan)
    sweeps = 0 if sampler_class(plan.method).continuous_time else 4 * job.target.n_sites
    return max(256, 64 * pace.reading, sweeps, 32 * pace.exchange * plan.tempered)


def _with_method(job: Job, plan: Plan, method: str) -> Plan:
    """A jump process starts with too short a stretch, which is safe, and which an epoch mends."""
    rate = float(job.target.most_moves) if sampler_class(method).continuous_time else 1.0
    return replace(plan, method=method, rates=[rate] * len(plan.betas))


def _with_ladder(job: Job, plan: Plan, count: int = FIRST_RUNGS) -> Plan:
    betas = tempering.first_betas(count, job.target.log_reference_mass is not None).tolist()
    return _with_method(job, replace(plan, betas=betas, anchors=[0.0] * count), plan.method)


def _retuned(ensemble: Ensemble) -> tuple[Plan, bool]:
    """The plan with the rates and the ladder that this epoch suggests; and if it is the same."""
    plan = ensemble.plan
    rates, settled = _measured_rates(ensemble)
    if not plan.tempered:
        return replace(plan, rates=rates.tolist()), settled
    ladders, asked = [chain.ladder for chain in ensemble.chains], ensemble.job.sampler.tempering
    rejection = tempering.rejection_rates(ladders)
    betas = tempering.respaced(np.array(plan.betas), rejection, None if asked == "auto" else asked)
    highest = np.max([ladder.rungs["highest"][:-1] for ladder in ladders], axis=0)
    even = rejection.max() < 1.25 * rejection.mean() + 0.05 and len(betas) < 1.2 * len(plan.betas)
    anchored = np.abs(np.diff(plan.betas) * (highest - plan.anchors[:-1])).max() < 50

    def at_new_betas(values: Floats) -> Floats:
        return np.interp(-betas, -np.array(plan.betas[: len(values)]), values)

    anchors = at_new_betas(np.nan_to_num(highest, neginf=0.0)).tolist()
    rates = np.exp(at_new_betas(np.log(rates)))
    return Plan(plan.method, betas.tolist(), anchors, rates.tolist()), settled and even and anchored


def _measured_rates(ensemble: Ensemble) -> tuple[Floats, bool]:
    old = np.array(ensemble.plan.rates)
    if not sampler_class(ensemble.plan.method).continuous_time:
        return old, True
    jumps, elapsed = np.zeros(len(old)), np.zeros(len(old))
    for chain in ensemble.chains:
        jumps[0] += chain.clock.accepted
        spent = chain.schedule.length - chain.clock.left
        elapsed[0] += (chain.schedule.stretches - 1) * chain.schedule.length + spent
        if ensemble.plan.tempered:
            jumps[1:] += chain.ladder.rungs["jumps"][1:]
            elapsed[1:] += chain.ladder.rungs["elapsed"][1:]
    # The upper limit keeps one burst of instant jumps from stalling the clock.
    rates = np.clip((jumps + 1) / np.maximum(elapsed, 1e-300), 1e-100, 1e3 * old)
    settled = (np.abs(np.log(rates / old)) < np.log(2)) | (jumps == 0)
    return rates, bool(settled.all())
