"""News of a fit under way, for whoever is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter

# It gets the stage, a detail, and where known the fraction done and the seconds left.
Listener = Callable[[str, str, float | None, float | None], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


class Stage:
    def __init__(self, name: str) -> None:
        self.name, self.start, self.listener = name, perf_counter(), _listener.get()

    def report(self, done: int, total: float | None, detail: str) -> None:
        if self.listener:
            speed = done / max(perf_counter() - self.start, 1e-9)
            left = (total - done) / speed if total and done else None
            fraction = total and done / total
            self.listener(self.name, f"{speed:,.0f} steps/s, {detail}", fraction, left)

    def report_elbo(self, trace: list[float], most: int | None = None) -> None:
        self.report(len(trace), most, f"ELBO (a bound) {trace[-1]:,.3f}")
