"""Clocks that leave out compilation, so that timings compare algorithms."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

_compile_seconds, _depth = 0.0, 0


@contextmanager
def compiling() -> Iterator[None]:
    """Book the time spent inside as compilation."""
    global _compile_seconds, _depth
    before, start = _compile_seconds, perf_counter()
    _depth += 1
    try:
        with _heeding_interrupts():
            yield
    finally:
        _depth -= 1
        _compile_seconds = before + perf_counter() - start


@contextmanager
def _heeding_interrupts() -> Iterator[None]:
    """Ctrl-C cannot be raised through LLVM's callbacks. It is lost, or becomes another error."""
    usual, lost = sys.unraisablehook, list[Any]()
    sys.unraisablehook = lambda e: (lost.append if e.exc_type is KeyboardInterrupt else usual)(e)
    try:
        yield
    finally:
        sys.unraisablehook = usual
        if lost:
            raise KeyboardInterrupt from None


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
