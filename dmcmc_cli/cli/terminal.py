"""The two streams: tables on stdout; progress and messages on stderr."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterable
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from dmcmc_cli.cli.text import printable
from dmcmc_cli.errors import DmcmcError

if TYPE_CHECKING:
    import pandas as pd

    from dmcmc_cli.commands.context import Status

INTERRUPTED = 130


class Terminal(logging.Handler):
    """While it is open, whatever else writes to stdout goes to stderr, and errors become exits."""

    def __init__(self, quiet: bool = False) -> None:
        super().__init__(logging.WARNING if quiet else logging.INFO)
        self.stdout, self.said = sys.stdout, set[str]()
        self.shows_progress = not quiet and sys.stderr.isatty()
        self.display: Any = None

    def __enter__(self) -> Self:
        logger = logging.getLogger("dmcmc_cli")
        logger.addHandler(self)
        logger.setLevel(logging.INFO)
        self._on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)
        sys.stdout, self._show_warning = sys.stderr, warnings.showwarning
        warnings.showwarning = lambda message, *place: self.say(f"Warning: {message}")
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.end_progress()
        sys.stdout, warnings.showwarning = self.stdout, self._show_warning
        signal.signal(signal.SIGTERM, self._on_terminate)
        logging.getLogger("dmcmc_cli").removeHandler(self)
        if isinstance(error, KeyboardInterrupt):
            self.say("Interrupted.")
            sys.exit(INTERRUPTED)
        if isinstance(error, DmcmcError | OSError | MemoryError):
            cause = str(error) or "out of memory. Use fewer chains or a smaller problem."
            self.say(f"Error: {cause}")
            sys.exit(getattr(error, "exit_code", 1))

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            self.say(message)

    def say(self, message: str) -> None:
        if self.display:
            self.display.say(printable(message))
        else:
            print(printable(message), file=sys.stderr)

    def show(self, status: Status) -> None:
        if self.display is None:
            from dmcmc_cli.cli.display import ProgressDisplay

            self.display = ProgressDisplay()
        self.display.update(status._replace(label=printable(status.label)))

    def end_progress(self) -> None:
        if self.display:
            self.display.close()
            self.display = None

    def print_table(self, frame: pd.DataFrame) -> None:
        self.end_progress()
        if self.stdout.isatty():
            from dmcmc_cli.cli.display import print_frame

            print_frame(frame, self.stdout)
        else:
            from dmcmc_cli.files.writing import write_csv

            self.write(lambda stream: write_csv(stream, frame))

    def print_lines(self, lines: Iterable[str]) -> None:
        self.print_text("".join(f"{printable(line)}\n" for line in lines))

    def print_text(self, text: str) -> None:
        self.write(lambda stream: stream.write(text.encode()))

    def write(self, writer: Any) -> None:
        """A reader that has seen enough, as `head` has, is no error."""
        self.end_progress()
        try:
            writer(self.stdout.buffer)
            self.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stdout.fileno())
