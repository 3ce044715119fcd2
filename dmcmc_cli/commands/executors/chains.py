"""The executor of a run's chains, which is chosen once.

Compiled chains run in threads. Elsewhere, each round sends every chain to a worker and takes it
back, so between rounds the whole run is here, to be judged, saved or stopped as usual.
"""

import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import cloudpickle
import pandas as pd

from dmcmc_cli.commands.draw_store import DrawStore
from dmcmc_cli.commands.executors.pools import Pool, process_pool
from dmcmc_cli.commands.jobs import build_job
from dmcmc_cli.compiled.saving import contents, reinstate
from dmcmc_cli.config import Config
from dmcmc_cli.errors import RunError
from dmcmc_cli.inference import tables
from dmcmc_cli.inference.ensemble import Ensemble
from dmcmc_cli.inference.job import Job
from dmcmc_cli.inference.plan import Plan
from dmcmc_cli.inference.recorder import Draws
from dmcmc_cli.inference.simulation import Executor
from dmcmc_cli.limits import cores, thread_pool
from dmcmc_cli.timing import Stopwatch

# A round's length. Ctrl-C waits for its end, but each has a cost where chains must travel.
THREAD_SECONDS, REMOTE_SECONDS = 0.2, 0.8
LEAST_RUN_SECONDS = 0.15  # before any process is started
_UNREPEATABLE = (
    "the model's file gives another model each time that it is run, as it would if it read "
    "the clock, or a file that changes."
)


@contextmanager
def open_executor(
    job: Job, config: Config, store: DrawStore, cluster: Pool | None, warn: Callable[[str], None]
) -> Iterator[Executor]:
    workers = job.run.workers or cores()
    is_beside_others = threading.current_thread() is not threading.main_thread()  # as in a sweep
    if cluster:
        remote = Remote(cluster, job, config, store)
        if not remote.has_same_model():
            raise RunError(f"run.scheduler: {_UNREPEATABLE} Mend that, or run on one machine.")
        yield remote
    elif not job.moves(job.first_tuning).backend.holds_gil:
        with thread_pool(workers) as threads:
            yield Local(threads.map, store)
    elif workers == 1 or (job.run.chains == 1 and not is_beside_others):
        yield Local(map, store)
    else:
        with ExitStack() as stack:

            def start() -> Remote:
                pool = stack.enter_context(process_pool(min(workers, job.run.chains)))
                return Remote(pool, job, config, store)

            yield Growing(Local(map, store), start, warn)


@dataclass
class Local:
    map: Callable[..., Any]
    store: DrawStore
    round_seconds: float = field(default_factory=lambda: THREAD_SECONDS)

    def advance(self, ensemble: Ensemble, steps: int) -> float:
        watch, advance_one = Stopwatch(), partial(ensemble.advance_one, steps, self.store.spill)
        list(self.map(advance_one, range(len(ensemble.chains))))
        return watch.total


class Remote:
    def __init__(self, pool: Pool, job: Job, config: Config, store: DrawStore) -> None:
        self.pool, self.job, self.store, self.round_seconds = pool, job, store, REMOTE_SECONDS
        self.order = pool.share(_Order(uuid.uuid4().hex, cloudpickle.dumps(config.for_workers())))
        self.trials = [
            pool.executor.submit(_fingerprint_there, self.order)
            for _ in range(min(pool.size, job.run.chains))
        ]

    def has_same_model(self) -> bool:
        """Each worker runs the user's file for itself. This waits until they have."""
        return all(self.job.has_fingerprint(trial.result()) for trial in self.trials)

    def advance(self, ensemble: Ensemble, steps: int) -> float:
        futures, seconds = [], []
        for chain in ensemble.chains:
            task = _Task(ensemble.plan, ensemble.sampling, contents(chain), steps)
            futures.append(self.pool.executor.submit(_advance_there, self.order, task))
        for index, future in enumerate(futures):
            outcome = future.result()
            reinstate(ensemble.chains[index], outcome.chain)
            for number, frame in outcome.spilled:
                self.store.keep(index, number, frame.assign(chain=index))
            seconds.append(outcome.seconds)
        return max(*seconds, sum(seconds) / self.pool.size)


class Growing:
    """Begins in this process, and moves to others if the run lasts, as soon as they are ready."""

    def __init__(
        self, local: Local, start: Callable[[], Remote], warn: Callable[[str], None]
    ) -> None:
        self.local, self.start, self.warn = local, start, warn
        self.current: Executor = local
        self.starting: Remote | None = None
        self.seconds, self.has_started = 0.0, False

    @property
    def round_seconds(self) -> float:
        return self.local.round_seconds / 4 if self.starting else self.current.round_seconds

    def advance(self, ensemble: Ensemble, steps: int) -> float:
        if not self.has_started and self.seconds > LEAST_RUN_SECONDS:
            with self._or_stay():
                self.has_started = True
                self.starting = self.start()
        if self.starting and all(trial.done() for trial in self.starting.trials):
            self._move_to(self.starting)
        seconds = self.current.advance(ensemble, steps)
        self.seconds += seconds
        return seconds

    def _move_to(self, remote: Remote) -> None:
        self.starting = None
        with self._or_stay():
            if not remote.has_same_model():
                raise RunError(_UNREPEATABLE)
            self.current = remote

    @contextmanager
    def _or_stay(self) -> Iterator[None]:
        """Whatever keeps other processes from running the model, this one can run it still."""
        try:
            yield
        except Exception as error:
            self.warn(f"The model runs on one core, as it could not be moved to others: {error}")


# What follows runs in a worker. Dask would search a bare tuple or dict for tasks, so these are not.


@dataclass
class _Order:
    token: str
    config: bytes  # with its files as they were when it was pickled


@dataclass
class _Task:
    plan: Plan
    sampling: bool
    chain: dict[str, Any]
    steps: int


@dataclass
class _Outcome:
    chain: dict[str, Any]
    spilled: list[tuple[int, pd.DataFrame]]
    seconds: float


_latest_job: dict[str, Job] = {}
_building = threading.RLock()


def _job_for(order: _Order) -> Job:
    with _building:
        if order.token not in _latest_job:
            _latest_job.clear()
            _latest_job[order.token] = build_job(cloudpickle.loads(order.config))
        return _latest_job[order.token]


def _advance_there(order: _Order, task: _Task) -> _Outcome:
    with _building:
        job = _job_for(order)
        chain = job.blank_chain(task.plan, sampling=task.sampling)
        ensemble = Ensemble(job, task.plan, [chain], task.sampling)
    reinstate(chain, task.chain)
    spilled, watch = [], Stopwatch()

    def spill(index: int, draws: Draws) -> None:
        spilled.append((int(draws.rows.spilled), tables.draws(job, index, draws)))

    try:
        ensemble.advance_one(task.steps, spill, 0)
    finally:
        sys.stdout.flush()  # Whatever the model printed.
    return _Outcome(contents(chain), spilled, watch.total)


def _fingerprint_there(order: _Order) -> list[float]:
    return _job_for(order).fingerprint
