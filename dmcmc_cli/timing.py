"""Clocks that leave out compilation, so that timings compare algorithms; and word of progress."""

import gc
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter
from traceback import walk_stack
from typing import Any

STOPS = (signal.SIGINT, signal.SIGTERM)
_FRAGILE = ("llvmlite.binding", "numba.core.codegen")
_compile_seconds, _depth = 0.0, 0
stage_watcher: ContextVar[Callable[[str, float | None], None]] = ContextVar("stage_watcher")


def report_stage(label: str, fraction: float | None = None) -> None:
    """For a model that takes long to build."""
    if watcher := stage_watcher.get(None):
        watcher(label, fraction)


@contextmanager
def compiling() -> Iterator[None]:
    """Book the time spent inside as compilation."""
    global _compile_seconds, _depth
    before, start = _compile_seconds, perf_counter()
    _depth += 1
    try:
        with _interrupted_safely(), _without_collecting():
            yield
    finally:
        _depth -= 1
        _compile_seconds = before + perf_counter() - start


@contextmanager
def _without_collecting() -> Iterator[None]:
    """The compiler makes millions of objects, and keeps most."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _interrupted_safely() -> Iterator[None]:
    """An exception inside LLVM's bindings is lost, or leaves them to crash later. So a signal that
    arrives there is sent again in a moment."""

    def handle(number: int, frame: Any) -> None:
        modules = (str(caller.f_globals.get("__name__")) for caller, _ in walk_stack(frame))
        if any(module.startswith(_FRAGILE) for module in modules):
            threading.Timer(0.02, signal.raise_signal, [number]).start()
        else:
            usual[number](number, frame)

    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in STOPS if is_main}
    usual: dict[int, Any] = {n: handler for n, handler in handlers.items() if callable(handler)}
    for number in usual:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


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
