"""`sample`."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from dmcmc_cli.config import Config
from dmcmc_cli.errors import InputError
from dmcmc_cli.experiments.context import Context, Interrupted, Status
from dmcmc_cli.experiments.draw_store import DrawStore
from dmcmc_cli.experiments.ledger import Ledger
from dmcmc_cli.files.checkpoint import read_checkpoint, write_checkpoint
from dmcmc_cli.files.folder import Folder
from dmcmc_cli.files.result import Deferred, Result
from dmcmc_cli.limits import cores
from dmcmc_cli.mcmc import tables
from dmcmc_cli.mcmc.balancing import Balancing
from dmcmc_cli.mcmc.plan import Job
from dmcmc_cli.mcmc.settings import BALANCINGS
from dmcmc_cli.mcmc.simulation import Simulation
from dmcmc_cli.mcmc.target import Target
from dmcmc_cli.timing import Stopwatch

MOST_COORDINATES = 100  # in draws, by default
CHECKPOINT_SECONDS = 3.0
REMOTE_SECONDS = 0.7  # of a round on a cluster, where each has a cost
CHECKPOINT_SHARE = 0.03  # of the time, at most


def build_target(config: Config) -> Target:
    return config.settings.target.discrete(config.settings.neighborhood)


def build_job(config: Config) -> Job:
    settings, target = config.settings, build_target(config)
    if isinstance(name := settings.sampler.balancing, str):
        balancing = Balancing(BALANCINGS.index(name))
    else:
        from dmcmc_cli.targets.python.jit import own_balancing

        balancing = own_balancing(name)
    states = settings.output.states
    keep_states = len(target.state_names) <= MOST_COORDINATES if states is None else states
    return Job(target, settings.sampler, settings.run, balancing, settings.seed, keep_states)


def run_sample(config: Config, context: Context) -> Result:
    ledger = Ledger("sample", config, context)
    context.show(Status("reading"))
    job, folder = build_job(config), ledger.folder
    ledger.introduce(job.target)
    with context.cluster(job.run.scheduler) as client, ledger.open():
        context.show(Status("starting"))
        simulation, store = _started(job, folder), DrawStore(job, folder)
        with context.deferring_interrupts(), ThreadPoolExecutor(_workers(job)) as threads:
            rounds = simulation.rounds(simulation.local_mover(threads, store.spill))
            if client:
                from dmcmc_cli.experiments.remote_chains import RemoteChains

                remote = RemoteChains(client, config, simulation, store)
                rounds = simulation.rounds(remote, REMOTE_SECONDS)
            _run(simulation, rounds, ledger)
        result = _finish(simulation, store, ledger)
    if context.stop.is_set():
        raise Interrupted(result)
    return result


def _started(job: Job, folder: Folder | None) -> Simulation:
    if folder is None or not folder.checkpoint.exists():
        if folder:
            folder.checkpoint.parent.mkdir(exist_ok=True)
        return Simulation(job)
    try:
        return Simulation(job, read_checkpoint(folder.checkpoint))
    except (KeyError, ValueError, TypeError):
        raise InputError(
            f"{folder.checkpoint} does not fit this config. Restore config.yaml, or delete the "
            "checkpoint to repeat the run from its start."
        ) from None


def _workers(job: Job) -> int:
    """Plain Python holds the GIL, so more threads would only get in each other's way."""
    return 1 if job.target.plain else job.run.workers or cores()


def _run(simulation: Simulation, rounds: Iterator[None], ledger: Ledger) -> None:
    folder, context = ledger.folder, ledger.context
    since_saved, interval = Stopwatch(), CHECKPOINT_SECONDS
    for _ in rounds:
        if context.watcher:
            context.show(_status(simulation))
        if context.stop.is_set():
            break
        if folder and since_saved.total > interval:
            since_saved = Stopwatch()
            write_checkpoint(folder.checkpoint, simulation.save())
            interval = max(CHECKPOINT_SECONDS, since_saved.total / CHECKPOINT_SHARE)
    if folder:
        write_checkpoint(folder.checkpoint, simulation.save())


def _status(simulation: Simulation) -> Status:
    ensemble, progress = simulation.ensemble, simulation.progress
    steps, seconds = ensemble.steps, progress.sampling_seconds
    if not simulation.sampling:
        steps, seconds = steps + progress.warmup_steps, progress.warmup_seconds
    speed = steps / max(seconds, 1e-9)
    detail = f"{speed * len(ensemble.chains):,.0f} steps/s, acceptance {ensemble.acceptance:.1%}"
    if not simulation.sampling:
        return Status(f"warming up ({ensemble.plan.method})", detail)
    total = simulation.budget_steps or simulation.expected_steps or progress.goal
    left = math.inf if simulation.job.run.seconds else max(total - steps, 0) / max(speed, 1e-9)
    left = max(0.0, min(left, simulation.budget_seconds - progress.seconds))
    fraction = seconds / (seconds + left + 1e-9)
    return Status(f"sampling ({ensemble.plan.method})", detail, fraction, left)


def _finish(simulation: Simulation, store: DrawStore, ledger: Ledger) -> Result:
    job, ensemble, progress = simulation.job, simulation.ensemble, simulation.progress
    watch = Stopwatch()
    target, moments, books = job.target, ensemble.moments(), ensemble.logbooks()
    findings = ensemble.findings(moments)
    verdict, summary = simulation.verdict(moments, findings), tables.summary(target, moments)
    inference = progress.seconds + watch.working
    best = max(books, key=lambda book: book.marks.best_log_target)
    made: dict[str, Deferred] = {
        "summary": summary,
        **target.tables(findings),
        "chains": tables.chains(ensemble, progress.sampling_seconds),
        "draws": store.table([book.draws for book in books]),
        "best": partial(tables.best, target, best.best),
    }
    facts: dict[str, Any] = {
        "converged": verdict.converged and simulation.sampling,
        "method": ensemble.plan.method,
        "verdict": str(verdict) if simulation.sampling else "Not converged: stopped in warm-up.",
        "precision_asked": not job.run.is_fixed,
        "warmup_steps": progress.warmup_steps,
        "best_log_target": float(best.marks.best_log_target),
        "seconds": {"warmup": progress.warmup_seconds, "sampling": progress.sampling_seconds},
    }
    if ensemble.plan.tempered:
        made["ladder"] = tables.ladder(ensemble)
        facts["temperatures"] = len(ensemble.plan.betas)
        facts["round_trips"] = sum(int(c.ladder.rounds.round_trips) for c in ensemble.chains)
    if evidence := ensemble.log_evidence():
        facts["log_evidence"], facts["log_evidence_mcse"] = evidence
    if ledger.context.stop.is_set():
        facts["status"] = "interrupted"
    else:
        facts |= target.facts(findings)
    ledger.note(target.notes)
    return ledger.finish(made, inference, main_table=target.main_table, **facts)
