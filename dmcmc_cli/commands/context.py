"""Where a run goes, who watches it, and how it is stopped."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from dmcmc_cli.files.result import Result
from dmcmc_cli.timing import STOPS, is_compiling


class Status(NamedTuple):
    """For a progress display."""

    label: str
    detail: str = ""
    fraction: float | None = None
    seconds_left: float | None = None


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended a run early. `result` is the work so far."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


@dataclass(frozen=True)
class Context:
    """Where a run goes, and who watches it."""

    out: Path | None = None
    watcher: Callable[[Status], None] | None = None
    home: Path | None = None  # where the folder is to end up, if it is written on another machine
    resuming: bool = False
    label: str = ""
    is_quiet: bool = False  # where the run that it is part of says all that is needed
    stop: threading.Event = field(default_factory=threading.Event)

    def within(self, name: str) -> Context:
        """For a sub-run. One that never began has nothing to resume."""
        out = self.out and self.out / name
        resuming = bool(self.resuming and out and (out / "config.yaml").exists())
        home = self.home and self.home / name
        return replace(self, out=out, home=home, resuming=resuming, label=f"{self.label}{name}: ")

    def show(self, status: Status) -> None:
        if self.watcher:
            self.watcher(status._replace(label=self.label + status.label))

    @contextmanager
    def deferring_interrupts(self) -> Iterator[None]:
        """Turn a signal into a request to `stop`. A second, or one while compiling, is obeyed."""

        def request_stop(number: int, frame: Any) -> None:
            at_once = self.stop.is_set() or is_compiling()
            self.stop.set()
            if at_once:
                raise KeyboardInterrupt

        in_main = threading.current_thread() is threading.main_thread()
        numbers = STOPS if in_main else ()
        usual = {number: signal.signal(number, request_stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)
