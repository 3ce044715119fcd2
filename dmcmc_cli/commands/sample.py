"""`sample`."""

import math
from functools import partial
from typing import Any

import numpy as np

from dmcmc_cli.commands.context import Context, Interrupted, Status
from dmcmc_cli.commands.draw_store import DrawStore
from dmcmc_cli.commands.exact import Solved, finish_exactly, in_place_of_sampling, may_solve
from dmcmc_cli.commands.executors.chains import open_executor
from dmcmc_cli.commands.executors.pools import dask_pool
from dmcmc_cli.commands.jobs import build_job, model_of
from dmcmc_cli.commands.ledger import Ledger
from dmcmc_cli.config import Config
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.checkpoint import read_checkpoint, write_checkpoint
from dmcmc_cli.files.folder import EXACT_METHODS, FORMAT, Folder
from dmcmc_cli.files.result import Deferred, Result
from dmcmc_cli.files.upgrade import states_in_format_1
from dmcmc_cli.inference import tables
from dmcmc_cli.inference.exact import CHEAP, budget_after
from dmcmc_cli.inference.job import Job
from dmcmc_cli.inference.model import Model
from dmcmc_cli.inference.simulation import Executor, Simulation
from dmcmc_cli.timing import Stopwatch

ROUNDING = 1e-7  # of a checksum
CHECKPOINT_SECONDS = 3.0
CHECKPOINT_SHARE = 0.03  # of the time, at most


def run_sample(
    config: Config, context: Context, model: Model | None = None, *, must_sample: bool = False
) -> Result:
    ledger = Ledger("sample", config, context)
    context.show(Status("reading"))
    with ledger.watching_stages():
        is_free = may_solve(config) and not must_sample
        return _sample(model or model_of(config), ledger, is_free=is_free)


def _sample(model: Model, ledger: Ledger, *, is_free: bool) -> Result:
    config, context = ledger.config, ledger.context
    ledger.introduce(model)
    if config.settings.run.initial is not None:
        model.given_start(config.settings.run.initial)
    has_chains = bool(ledger.folder and ledger.folder.checkpoint.exists())
    if is_free and not has_chains and (solved := in_place_of_sampling(ledger, model)):
        with ledger.open():
            return finish_exactly(ledger, model, solved)
    job = build_job(config, model)
    with dask_pool(job.run.scheduler) as cluster, ledger.open():
        context.show(Status("starting"))
        simulation, store = _started(job, ledger), DrawStore(job, ledger.folder)
        executor = open_executor(job, config, store, cluster, lambda note: ledger.note([note]))
        with context.deferring_interrupts(), executor as opened:
            solved = _run(simulation, opened, ledger, is_free=is_free)
        if solved:
            return finish_exactly(ledger, model, solved)
        result = _finish(simulation, store, ledger)
    if context.stop.is_set():
        raise Interrupted(result)
    return result


def _started(job: Job, ledger: Ledger) -> Simulation:
    if (folder := ledger.folder) is None or not folder.checkpoint.exists():
        if folder:
            folder.checkpoint.parent.mkdir(exist_ok=True)
        if ledger.earlier.get("method") in EXACT_METHODS:
            ledger.note(["It was solved exactly. Under a budget, it is sampled afresh instead."])
        return Simulation.begun(job)
    saved = read_checkpoint(folder.checkpoint)
    try:
        if "format" in saved:
            _require_same_model(job, saved)
            return Simulation.resumed(job, saved)
        like = job.first_start
        starts = [np.fromiter(x, like.dtype).reshape(like.shape) for x in states_in_format_1(saved)]
    except KeyError, ValueError, TypeError:
        raise InputError(
            f"{folder.checkpoint} does not fit this config. Restore config.yaml, or delete the "
            "checkpoint to repeat the run from its start."
        ) from None
    note = "Its samplers have changed, so it warms up again from its saved states, and draws anew."
    ledger.note([note])
    return Simulation.begun(job, starts)


def _require_same_model(job: Job, saved: dict[str, Any]) -> None:
    now, before = job.checksums, saved["checksums"]
    changed = [name for name in now if abs(now[name] - before.get(name, now[name])) > ROUNDING]
    if changed or not job.has_fingerprint(saved["fingerprint"]):
        which = f" It differs in {listing(changed, 4)}." * bool(changed)
        raise InputError(
            "target.file: it now gives another model than when the run began, as it would if it "
            f"read a file that has changed.{which} Restore that, or start a new run."
        )


def _save(simulation: Simulation, folder: Folder) -> None:
    job = simulation.job
    header = {"format": FORMAT, "fingerprint": job.fingerprint, "checksums": job.checksums}
    write_checkpoint(folder.checkpoint, header | simulation.save())


def _run(
    simulation: Simulation, executor: Executor, ledger: Ledger, *, is_free: bool
) -> Solved | None:
    """A run that `is_free` gives way to the exact answer, if that turns out to be the cheaper."""
    folder, context, tried = ledger.folder, ledger.context, CHEAP
    since_saved, interval = Stopwatch(), CHECKPOINT_SECONDS
    for _ in simulation.rounds(executor):
        if context.watcher:
            context.show(_status(simulation))
        if context.stop.is_set():
            break
        if is_free and (budget := budget_after(simulation.work)) > tried:
            tried = budget
            if solved := in_place_of_sampling(ledger, simulation.job.model, budget):
                if folder:
                    folder.checkpoint.unlink(missing_ok=True)
                return solved
        if folder and since_saved.total > interval:
            since_saved = Stopwatch()
            _save(simulation, folder)
            interval = max(CHECKPOINT_SECONDS, since_saved.total / CHECKPOINT_SHARE)
    if folder:
        _save(simulation, folder)
    return None


def _status(simulation: Simulation) -> Status:
    ensemble, progress = simulation.ensemble, simulation.progress
    steps, seconds = ensemble.steps, progress.sampling_seconds
    if not simulation.sampling:
        steps, seconds = steps + progress.warmup_steps, progress.warmup_seconds
    speed = steps / max(seconds, 1e-9)
    detail = f"{speed * len(ensemble.chains):,.0f} steps/s, acceptance {ensemble.acceptance:.1%}"
    if ensemble.plan.search:
        return Status("searching for modes")
    if not simulation.sampling:
        return Status(f"warming up ({ensemble.plan.method})", detail)
    total = simulation.budget_steps or progress.expected_steps or progress.goal
    left = math.inf if simulation.job.run.seconds else max(total - steps, 0) / max(speed, 1e-9)
    left = max(0.0, min(left, simulation.budget_seconds - progress.seconds))
    fraction = seconds / (seconds + left + 1e-9)
    return Status(f"sampling ({ensemble.plan.method})", detail, fraction, left)


def _finish(simulation: Simulation, store: DrawStore, ledger: Ledger) -> Result:
    job, ensemble, progress = simulation.job, simulation.ensemble, simulation.progress
    watch = Stopwatch()
    model, moments, recorders = job.model, ensemble.moments(), ensemble.recorders()
    estimates = ensemble.estimates(moments)
    verdict, summary = simulation.verdict(moments, estimates), tables.summary(model, moments)
    inference = progress.seconds + watch.working
    best = max(recorders, key=lambda recorder: recorder.marks.best_log_target)
    report = model.report(estimates)
    said = report.after(str(verdict))
    draws = store.table([recorder.draws for recorder in recorders])
    if model.readings.has_quantiles:
        draws = draws() if callable(draws) else draws
        summary = tables.with_quantiles(summary, draws)
    made: dict[str, Deferred] = {
        "summary": summary,
        **report.tables,
        "chains": tables.chains(ensemble, progress.sampling_seconds),
        "draws": draws,
        "best": partial(tables.best, model, best.best),
    }
    facts: dict[str, Any] = {
        "converged": verdict.converged and simulation.sampling,
        "method": ensemble.plan.method,
        "verdict": said if simulation.sampling else "Not converged: stopped in warm-up.",
        "decisions": list(ensemble.plan.decisions.values()),
        "precision_asked": not job.run.is_fixed,
        "warmup_steps": progress.warmup_steps,
        "best_log_target": float(best.marks.best_log_target),
        "seconds": {"warmup": progress.warmup_seconds, "sampling": progress.sampling_seconds},
    }
    if ensemble.plan.tempered:
        made["ladder"] = tables.ladder(ensemble)
        facts["temperatures"] = ensemble.plan.n_rungs
        facts["round_trips"] = ensemble.round_trips(ensemble.main_ladder)
    if evidence := ensemble.log_evidence():
        facts["log_evidence"], facts["log_evidence_mcse"] = evidence
    if ledger.context.stop.is_set():
        facts["status"] = "interrupted"
    else:
        facts |= report.facts()
    return ledger.finish(made, inference, main_table=report.main_table, **facts)
