"""The search for modes as a step of warm-up, and what its findings make of the plan."""

from collections.abc import Generator, Sequence
from dataclasses import replace

from dmcmc_cli.arrays import Array
from dmcmc_cli.inference.findings import Findings, Request
from dmcmc_cli.inference.job import Job
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.plan import FITTED, Depth, Plan
from dmcmc_cli.inference.warmup.ladder import FIRST_RUNGS, with_ladder
from dmcmc_cli.limits import thread_pool

FIRST_FITTED_RUNGS = 8


def search(
    job: Job, plan: Plan, states: Sequence[Array]
) -> Generator[None, None, tuple[Plan, list[Array]]]:
    """The revised plan, and a start for each of its chains."""
    moves = job.moves(plan.tuning)
    assert moves.search
    pool = thread_pool()
    request = Request(
        states=[x.copy() for x in states],
        is_thorough=plan.search == Depth.THOROUGH,
        tuning=plan.tuning,
        moves=moves,
        rng=job.generator("search", plan.searches),
        map=map if moves.backend.holds_gil else pool.map,
    )
    try:
        findings = yield from moves.search(request)
    finally:
        pool.shutdown(cancel_futures=True)
    starts = findings.starts
    if job.run.initial is not None and not request.is_thorough:
        starts = [*states[: job.run.chains], *starts]
    plan = with_findings(plan, moves, findings)
    return plan if plan.tempered else replace(plan, chains=max(job.run.chains, len(starts))), starts


def with_findings(plan: Plan, moves: Moves, findings: Findings) -> Plan:
    is_thorough = plan.search == Depth.THOROUGH
    plan = replace(
        plan,
        tuning=plan.tuning | findings.tuning,
        search=Depth.NONE,
        searches=plan.searches + 1,
        least_log_evidence=max(plan.least_log_evidence, findings.least_log_evidence),
        n_modes=findings.n_modes,
        doubt=findings.doubt,
    ).saying("search", findings.sentence)
    if not is_thorough or plan.doubt:
        return plan
    reference = findings.reference
    is_one_mode = reference is None or reference["counts"].max() == 1
    if is_one_mode and findings.were_trapped and plan.searches <= 2:  # The next time, it tempers.
        return plan.saying("tempering", "Moved chains out of modes that have no weight.")
    if not findings.is_complete:
        plan = with_ladder(plan, moves, FIRST_RUNGS)
    if reference is not None:
        plan = with_ladder(replace(plan, reference=reference), moves, FIRST_FITTED_RUNGS, FITTED)
    return plan
