"""The machine's memory, which limits a problem's size, and its cores."""

import atexit
import gc
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dmcmc_cli.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

GB, USABLE_SHARE = 1e9, 0.75
THREADED_WORK = 2e9  # multiplications
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_workers: ContextVar[int | None] = ContextVar("workers", default=None)


def memory_available() -> float:
    """DMCMC_MEMORY_GB, or else most of what this process may have."""
    if not (given := os.environ.get("DMCMC_MEMORY_GB")):
        return USABLE_SHARE * _memory_allowed()
    if not (number := re.fullmatch(r"(?i)\s*(\d*\.?\d+(e-?\d{1,2})?)\s*(gi?b?)?\s*", given)):
        raise InputError(f"DMCMC_MEMORY_GB: {given!r} is not a number of gigabytes, such as 4.")
    return float(number[1]) * GB


@cache
def _memory_allowed() -> float:
    import psutil

    limits, process = [psutil.virtual_memory().total, *_cgroup_limits()], psutil.Process()
    if hasattr(psutil, "RLIMIT_AS") and (most := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(most - process.memory_info().vms)
    return min(limits)


def _cgroup_limits() -> Iterator[int]:
    """Those of Docker or SLURM, which psutil does not read: of our groups and all above them."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for own in (Path(line.split(":", 2)[-1].lstrip("/")) for line in lines):
        for group in (own, *own.parents):
            for file in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):
                    yield int((CGROUPS / file).read_text())


def require_memory(n_bytes: float, what: str, remedy: str = "Make the problem smaller") -> None:
    if n_bytes > (most := memory_available()):
        raise InputError(
            f"{what} would need about {n_bytes / GB:,.1f} GB of memory, and the limit here is "
            f"{most / GB:,.1f} GB. {remedy}, or raise the limit with DMCMC_MEMORY_GB."
        )


def collect_garbage_seldom() -> None:
    """For a process of our own. Imports and a plain-Python model's states make many objects and
    no cycles, and searching them at the usual rate takes a fifth of a run."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def cores() -> int:
    """`run.workers`, or else as many as the affinity mask and any container's quota allow."""
    return _workers.get() or _cores_allowed()


@cache
def _cores_allowed() -> int:
    from loky import cpu_count

    return cpu_count()


def thread_pool(size: int | None = None) -> ThreadPoolExecutor:
    """Its threads share out the `cores`."""
    from concurrent.futures import ThreadPoolExecutor

    each = max(1, cores() // (size := size or cores()))
    return ThreadPoolExecutor(size, initializer=_workers.set, initargs=(each,))


def threads_for(work: float) -> AbstractContextManager[Any]:
    """BLAS threads spin after their work and hold up the chains, so small products get one."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(cores(), "blas") if work > THREADED_WORK else nullcontext()


@contextmanager
def sharing_cores(workers: int | None) -> Iterator[None]:
    """Hold every library to `workers`. BLAS gets one thread, since chains and blocks of rows share
    out the cores better. The environment tells that to any BLAS that is yet to be loaded."""
    import pyarrow as pa
    from threadpoolctl import ThreadpoolController, threadpool_limits

    blas, arrow = ThreadpoolController().select(user_api="blas"), pa.cpu_count()
    threads = max((library["num_threads"] for library in blas.info()), default=None)
    unset = [name for name in THREAD_VARIABLES[1:] if name not in os.environ]
    with _workers.set(workers):
        os.environ.update(dict.fromkeys(unset, "1"))
        pa.set_cpu_count(cores())
        blas.limit(limits=1)
        try:
            yield
        finally:
            for name in unset:
                os.environ.pop(name, None)
            pa.set_cpu_count(arrow)
            threadpool_limits(threads, "blas")
