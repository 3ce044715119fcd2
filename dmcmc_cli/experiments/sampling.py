"""`sample` and `exact`."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pandas as pd

from dmcmc_cli.config import Config
from dmcmc_cli.errors import InputError
from dmcmc_cli.experiments.session import Context, Interrupted, Session, Status
from dmcmc_cli.files import writing
from dmcmc_cli.files.checkpoint import read_checkpoint, write_checkpoint
from dmcmc_cli.files.folder import Folder
from dmcmc_cli.files.result import Deferred, Result
from dmcmc_cli.limits import cores
from dmcmc_cli.mcmc import tables
from dmcmc_cli.mcmc.balancing import Balancing
from dmcmc_cli.mcmc.enumeration import enumerate_target, is_enumerable, require_enumerable
from dmcmc_cli.mcmc.logbook import Album
from dmcmc_cli.mcmc.plan import Job
from dmcmc_cli.mcmc.settings import BALANCINGS
from dmcmc_cli.mcmc.simulation import Simulation
from dmcmc_cli.mcmc.target import Target
from dmcmc_cli.timing import Stopwatch

MOST_COORDINATES = 100  # in draws, by default
MOMENT = 1e9  # nanoseconds of declared cost, within which an exact answer is thrown in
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


class DrawStore:
    """Draws that a chain has no more room for: on disk if there is a folder, or else in memory."""

    def __init__(self, job: Job, folder: Folder | None) -> None:
        self.job, self.folder = job, folder
        self.frames: dict[tuple[int, int], pd.DataFrame] = {}

    def spill(self, chain: int, album: Album) -> None:
        self.keep(chain, int(album.pages.spilled), tables.draws(self.job, chain, album))

    def keep(self, chain: int, number: int, frame: pd.DataFrame) -> None:
        if self.folder:
            self.folder.kinds["draws"] = writing.column_kinds(frame)
            writing.write_table(self.folder.part(chain, number), frame)
        else:
            self.frames[chain, number] = frame

    def table(self, albums: list[Album]) -> Deferred:
        parts = [(c, n) for c, album in enumerate(albums) for n in range(album.pages.spilled + 1)]
        if self.folder is None or len(parts) == len(albums):
            return partial(self._in_memory, albums, parts)
        for chain, album in enumerate(albums):
            self.spill(chain, album)
        path = self.folder.path / f"draws{self.folder.suffix}"
        writing.join_tables(path, [self.folder.part(*part) for part in parts])
        return partial(writing.read_own_table, path, self.folder.kinds["draws"])

    def _in_memory(self, albums: list[Album], parts: list[tuple[int, int]]) -> pd.DataFrame:
        frames = [
            self.frames.pop(part)
            if part in self.frames
            else tables.draws(self.job, part[0], albums[part[0]])
            for part in parts
        ]
        return pd.concat([frame for frame in frames if len(frame)] or frames, ignore_index=True)


def run_sample(config: Config, context: Context) -> Result:
    session = Session("sample", config, context)
    context.show(Status("reading"))
    job, folder = build_job(config), session.folder
    session.note(job.target.notes)
    with context.cluster(job.run.scheduler) as client, session.open():
        context.show(Status("starting"))
        simulation, store = _started(job, folder), DrawStore(job, folder)
        with context.deferring_interrupts(), ThreadPoolExecutor(_workers(job)) as threads:
            rounds = simulation.rounds(simulation.local_mover(threads, store.spill))
            if client:
                from dmcmc_cli.experiments.cluster import RemoteChains

                rounds = simulation.rounds(
                    RemoteChains(client, config, simulation, store), REMOTE_SECONDS
                )
            _run(simulation, rounds, session)
        result = _finish(simulation, store, session)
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


def _run(simulation: Simulation, rounds: Iterator[None], session: Session) -> None:
    folder, context = session.folder, session.context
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
    return Status(
        f"sampling ({ensemble.plan.method})", detail, seconds / (seconds + left + 1e-9), left
    )


def _finish(simulation: Simulation, store: DrawStore, session: Session) -> Result:
    job, ensemble, progress, watch = (
        simulation.job,
        simulation.ensemble,
        simulation.progress,
        Stopwatch(),
    )
    target, moments, books = job.target, ensemble.moments(), ensemble.logbooks()
    findings = ensemble.findings(moments)
    verdict, summary = ensemble.verdict(moments, findings), tables.summary(target, moments)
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
        facts["round_trips"] = sum(
            int(chain.ladder.rounds.round_trips) for chain in ensemble.chains
        )
    if evidence := ensemble.log_evidence():
        facts["log_evidence"], facts["log_evidence_mcse"] = evidence
    if session.context.stop.is_set():
        facts["status"] = "interrupted"
    else:
        facts |= target.facts(findings)
    session.note(target.notes)
    return session.finish(made, inference, main_table=target.main_table, **facts)


def run_exact(config: Config, context: Context) -> Result:
    session, target = Session("exact", config, context), build_target(config)
    require_enumerable(target)
    session.note(target.notes)
    context.show(Status("enumerating"))
    watch = Stopwatch()
    found = enumerate_target(target)
    made = {
        "summary": tables.exact_summary(target, found),
        **target.tables(found.findings),
        "best": tables.best(target, found.best),
    }
    with session.open():
        return session.finish(
            made,
            watch.working,
            main_table=target.main_table,
            method="exact",
            converged=True,
            verdict=f"Enumerated every state. The log evidence is {found.log_evidence:.6f}.",
            log_evidence=float(found.log_evidence),
            log_evidence_mcse=float(found.log_evidence_mcse),
            best_log_target=float(found.best_log_target),
        )


def exact_if_quick(config: Config, target: Target) -> Result | None:
    most = min(MOMENT / target.enumeration_cost(), target.most_enumerable)
    return run_exact(config, Context()) if most >= 1 and is_enumerable(target, most) else None
