"""News of a fit under way, for whoever is watching; and the means to cut it short."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from time import perf_counter

from dmcmc_cli.timing import Stopwatch

# It gets the stage, a detail, and where known the fraction done and the seconds left.
Listener = Callable[[str, str, float | None, float | None], None]
FIT_SHARE = 0.6  # of the time, so that some is left to correct the fit


class Halt(Exception):
    """Time is up, or the user has asked to stop."""


@dataclass
class Watch:
    listener: Listener | None = None
    seconds: float = math.inf  # that the whole analysis may take
    is_asked_to_stop: Callable[[], bool] = lambda: False
    share: float | None = None  # of that time, at which the present piece of work must halt
    has_halted: bool = False
    clock: Stopwatch = field(default_factory=Stopwatch)  # Compiling does not count.


_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)


@contextmanager
def watched_by(watch: Watch) -> Iterator[None]:
    with _watch.set(watch):
        yield


@contextmanager
def haltable(share: float = 1.0) -> Iterator[None]:
    """Work that may be dropped at any `heed`, once this share of the time has gone."""
    watch = _watch.get() or Watch()
    outer, watch.share = watch.share, min(share, watch.share or 1.0)
    try:
        with suppress(Halt):
            yield
    finally:
        watch.share = outer


def heed() -> None:
    watch = _watch.get()
    if watch is None or watch.share is None:
        return
    if watch.is_asked_to_stop() or watch.clock.working > watch.share * watch.seconds:
        watch.has_halted = True
        raise Halt


def has_halted() -> bool:
    return (_watch.get() or Watch()).has_halted


class Meter:
    def __init__(self, name: str) -> None:
        self.name, self.start = name, perf_counter()
        self.listener = (_watch.get() or Watch()).listener

    def report(self, done: int, total: float | None, detail: str) -> None:
        heed()
        if self.listener:
            speed = done / max(perf_counter() - self.start, 1e-9)
            left = (total - done) / speed if total and done else None
            fraction = total and done / total
            self.listener(self.name, f"{speed:,.0f} steps/s, {detail}", fraction, left)

    def report_elbo(self, trace: list[float], most: int | None = None) -> None:
        self.report(len(trace), most, f"ELBO (a bound) {trace[-1]:,.3f}")
