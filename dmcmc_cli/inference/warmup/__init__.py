"""Warm-up: epochs of growing length, after each of which a list of stages revises the plan.

A stage is a function from a plan and an epoch's statistics to a plan. It decides in sweeps, ESS
and swap rates, and says what it decided in a sentence. Warm-up is over when no stage asks for
another epoch.
"""

from dataclasses import replace

from dmcmc_cli.inference.job import Job
from dmcmc_cli.inference.kernels import sampler_class
from dmcmc_cli.inference.plan import Depth, Epoch, Outlook, Plan, Stage, Tuning
from dmcmc_cli.inference.warmup.agreement import AwaitAgreement, free_the_trapped
from dmcmc_cli.inference.warmup.ladder import StartTempering, TuneLadder, with_ladder
from dmcmc_cli.inference.warmup.methods import TryClusters, TurnToJumps, tune_clock, with_method
from dmcmc_cli.inference.warmup.multi_flip import GiveUpMultiFlip, tune_size

SCOUTS = 16  # chains. Four all land in one of two equal modes too often: one run in eight.
MOST_SCOUTED_SITES = 4096
# The first epoch is the longest of these, so that it has something to judge by.
FIRST_STEPS, FIRST_SWEEPS, FIRST_READINGS, FIRST_EXCHANGES = 256, 4, 64, 32
# After this many, epochs double even to try a tuning, so that noise cannot keep warm-up going.
MOST_SHORT_EPOCHS = 8
MOST_SEARCHES = 3
SIZING_STEPS = 24  # of a sampler that has a size. Each may cost as much as a sweep.


def first_plan(job: Job, tuning: Tuning) -> Plan:
    moves, asked = job.moves(tuning), job.sampler
    is_searched = _may_search(job) and moves.search is not None and moves.searches_first
    scouting = asked.tempering == "auto" and moves.rugged and moves.n_sites <= MOST_SCOUTED_SITES
    chains = max(job.run.chains, SCOUTS) if scouting and not is_searched else job.run.chains
    method = moves.methods[0] if asked.method == "auto" else asked.method
    plan = with_method(
        Plan(method, chains, tuning, search=Depth.QUICK * is_searched), method, moves
    )
    if asked.method == "auto":
        plan = plan.saying("method", f"Chose {method}, the usual sampler for this kind of target.")
    return with_ladder(plan, moves, asked.tempering) if isinstance(asked.tempering, int) else plan


def _may_search(job: Job) -> bool:
    return "auto" in (job.sampler.method, job.sampler.tempering)


def _is_unsized(plan: Plan) -> bool:
    return sampler_class(plan.method).has_size and not plan.size


def first_steps(job: Job, plan: Plan) -> int:
    pace, sampler = job.pace(plan), sampler_class(plan.method)
    if _is_unsized(plan):
        return SIZING_STEPS
    sweep = round(1 / sampler.sweeps_a_step(plan, job.moves(plan.tuning)))
    sweeps = 0 if sampler.has_own_clock else FIRST_SWEEPS * sweep
    exchanges = FIRST_EXCHANGES * pace.exchange * plan.tempered
    return max(FIRST_STEPS, sweeps, FIRST_READINGS * pace.reading, exchanges)


def has_something_to_tune(job: Job, plan: Plan) -> bool:
    chosen = job.sampler.method != "auto" and job.sampler.tempering == "off"
    has_own_clock = sampler_class(plan.method).has_own_clock
    return not chosen or has_own_clock or _is_unsized(plan) or bool(plan.tuning)


def stages(job: Job, plan: Plan) -> list[Stage]:
    moves, asked = job.moves(plan.tuning), job.sampler
    methods = moves.methods if asked.method == "auto" else (asked.method,)
    methods = tuple(m for m in methods if m == plan.method or not sampler_class(m).has_size)
    listed: list[Stage] = [free_the_trapped, AwaitAgreement(job.run.chains)]
    if asked.tempering == "auto":
        listed.append(StartTempering(moves, methods[0], job.run.chains, methods[1:]))
    if "cluster" in methods[1:]:
        listed.append(TryClusters(moves))
    if sampler_class(plan.method).has_size:
        listed += [*(GiveUpMultiFlip(moves, m) for m in methods[1:2]), tune_size]
    else:
        listed += [TurnToJumps(moves, methods[0], m) for m in methods[1:] if m != "cluster"]
    count = None if asked.tempering == "auto" else asked.tempering
    listed += [tune_clock, *(TuneLadder(name, count) for name in plan.ladders), *moves.stages]
    return [*listed, *(moves.searching_stages if _may_search(job) else ())]


def second_thoughts(job: Job, plan: Plan, steps: float) -> Plan | None:
    """A plan to warm up again by, if sampling is too slow at so many steps an effective sample."""
    starters = [stage for stage in stages(job, plan) if isinstance(stage, StartTempering)]
    return starters[0].if_slow(plan, steps) if starters and plan.searches < MOST_SEARCHES else None


def review(job: Job, plan: Plan, epoch: Epoch) -> tuple[Plan, int]:
    """The revised plan, and the steps of its next epoch. With none, warm-up is over."""
    if plan.doubt:  # No tuning could lift it.
        return plan, 0
    revised = replace(plan, outlook=Outlook.READY, epochs=plan.epochs + 1, restarts=())
    for stage in stages(job, plan):
        revised = stage(revised, epoch)
        if revised.outlook == Outlook.AFRESH:
            return revised, revised.next_steps or first_steps(job, revised)
    if revised.outlook == Outlook.READY:  # The chains run on as they are.
        return replace(plan, decisions=revised.decisions), 0
    is_short = revised.outlook == Outlook.RETUNED and revised.epochs < MOST_SHORT_EPOCHS
    return revised, epoch.steps * (1 if is_short else 2)
