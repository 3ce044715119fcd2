"""Clocks that leave out compilation, so that timings compare algorithms."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

_compile_seconds, _depth = 0.0, 0


@contextmanager
def compiling() -> Iterator[None]:
    """Book the time spent inside as compilation."""
    global _compile_seconds, _depth
    before, start = _compile_seconds, perf_counter()
    _depth += 1
    try:
        yield
    finally:
        _depth -= 1
        _compile_seconds = before + perf_counter() - start


class Stopwatch:
    def __init__(self) -> None:
        self._start = perf_counter()
        self._compiled_before = _compile_seconds

    @property
    def total(self) -> float:
        return perf_counter() - self._start

    @property
    def compile(self) -> float:
        return _compile_seconds - self._compiled_before

    @property
    def working(self) -> float:
        return self.total - self.compile


def is_compiling() -> bool:
    return _depth > 0
