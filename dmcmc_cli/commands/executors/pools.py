"""Other processes, on this machine or on a cluster, behind the standard `Executor` interface.

A new process imports this module before it has set its signals aside, so it imports little.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any, NamedTuple

from dmcmc_cli.errors import InputError, RunError, missing_extra
from dmcmc_cli.limits import THREAD_VARIABLES, collect_garbage_seldom
from dmcmc_cli.timing import STOPS

CONNECT_SECONDS = 10


class Pool(NamedTuple):
    executor: Executor
    size: int
    share: Callable[[Any], Any]  # a value that many tasks will take, in the form to give it to them


@contextmanager
def dask_pool(address: str | None) -> Iterator[Pool | None]:
    """None without an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise missing_extra("run.scheduler", "dask") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError, ValueError:
        raise InputError(
            f"run.scheduler: there is no Dask scheduler at {address}. Start one with `dask "
            "scheduler`, and its workers with `dask worker ADDRESS`."
        ) from None
    with client:
        _require_workers(client, address)
        threads = max(1, sum(client.nthreads().values()))
        try:
            yield Pool(
                client.get_executor(pure=False),
                threads,
                lambda value: client.submit(_same, value, pure=False),
            )
        except KilledWorker:
            raise RunError(
                "Workers keep dying on one task. Give them more memory, and resume."
            ) from None


def _require_workers(client: Any, address: str) -> None:
    def release() -> str:  # Being local, it travels whole, even to a worker with no dmcmc.
        from dmcmc_cli import __version__
        from dmcmc_cli.compiled.cache import source_digest

        return f"{__version__} ({source_digest()})"

    try:
        client.wait_for_workers(1, timeout=CONNECT_SECONDS)
    except TimeoutError:
        raise InputError(
            f"run.scheduler: the scheduler at {address} has no workers. Start some with `dask "
            f"worker {address}`, and run this again."
        ) from None
    for worker, theirs in client.run(release, on_error="return").items():
        if theirs != release():
            found = f"dmcmc {theirs}" if isinstance(theirs, str) else "an earlier dmcmc or none"
            raise InputError(
                f"run.scheduler: the worker {worker} has {found}, and this is dmcmc {release()}. "
                "Install the same on every machine."
            )


@contextmanager
def process_pool(size: int) -> Iterator[Pool]:
    """loky starts fresh interpreters, but unlike multiprocessing does not run the user's script."""
    from loky import BrokenProcessPool, ProcessPoolExecutor

    # loky would take the compiler and a large input for a leak, and keep restarting the worker.
    env = dict.fromkeys(THREAD_VARIABLES, "1") | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
    setup = os.getpid(), sys.stdout is sys.stderr
    executor = ProcessPoolExecutor(size, initializer=_serve, initargs=setup, env=env)
    try:
        with _stops_held():
            executor.submit(_same, None)  # This starts them all.
        yield Pool(executor, size, _same)
    except BrokenProcessPool:
        raise RunError(
            "A worker process died, so the model crashed or ran out of memory. To see it fail in "
            "this process, resume with run.workers=1."
        ) from None
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _stops_held() -> Iterator[None]:
    """A process inherits this, and so cannot be stopped by a signal while it is starting."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Starting it would let the signals through again.
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def _serve(parent: int, prints_to_stderr: bool) -> None:
    """Ctrl-C reaches every process of a job, but it is for the parent to act on."""
    for number in STOPS:
        signal.signal(number, signal.SIG_IGN)
    collect_garbage_seldom()
    if prints_to_stderr:
        os.dup2(2, 1)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _same(value: Any) -> Any:
    return value
