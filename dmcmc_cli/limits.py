"""The machine's memory, which limits a problem's size, and its cores."""

import atexit
import gc
import os

from dmcmc_cli.errors import InputError

GB = 1e9


def memory_available() -> float:
    """Three quarters of physical memory, or DMCMC_MEMORY_GB."""
    if given := os.environ.get("DMCMC_MEMORY_GB"):
        return float(given) * GB
    if not hasattr(os, "sysconf"):
        return 16 * GB
    return 0.75 * os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def require_memory(n_bytes: float, what: str, remedy: str = "Make the problem smaller") -> None:
    if n_bytes > (most := memory_available()):
        raise InputError(
            f"{what} would need about {n_bytes / GB:,.1f} GB of memory, and the limit here is "
            f"{most / GB:,.1f} GB. {remedy}, or raise the limit with DMCMC_MEMORY_GB."
        )


def collect_garbage_seldom() -> None:
    """For a process of our own. Imports and a plain-Python model's states make many objects and
    no cycles, and searching them at the usual rate takes a fifth of a run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
