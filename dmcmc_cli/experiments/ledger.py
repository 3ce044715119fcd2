"""What every command does around its own work: the folder, `run.json`, progress and interrupts."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from dmcmc_cli import __version__
from dmcmc_cli.config import Config
from dmcmc_cli.errors import DmcmcError, InputError
from dmcmc_cli.files import writing, yaml_text
from dmcmc_cli.files.folder import FORMAT, Folder, read_run
from dmcmc_cli.files.result import Deferred, Result
from dmcmc_cli.files.source import Source
from dmcmc_cli.timing import Stopwatch, is_compiling

log = logging.getLogger(__name__)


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
    resuming: bool = False
    label: str = ""
    stop: threading.Event = field(default_factory=threading.Event)

    def within(self, name: str) -> "Context":
        """For a sub-run. One that never began has nothing to resume."""
        out = self.out and self.out / name
        resuming = bool(self.resuming and out and (out / "config.yaml").exists())
        return replace(self, out=out, resuming=resuming, label=f"{self.label}{name}: ")

    def cluster(self, address: str | None) -> AbstractContextManager[Any]:
        """Gives a Dask client, or None without an address."""
        if address is None:
            return nullcontext()
        from dmcmc_cli.experiments.cluster import connected

        return connected(address)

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
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
        usual = {number: signal.signal(number, request_stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)


class Ledger:
    """Make one before the inputs are read, and `open` it once they have proved good."""

    def __init__(self, command: str, config: Config, context: Context) -> None:
        self.config, self.context, self.watch = config, context, Stopwatch()
        self.folder = Folder(context.out, config.settings.output.format) if context.out else None
        if self.folder and not context.resuming:
            self.folder.require_empty()
        self._earlier: dict[str, Any] = {}
        self.run: dict[str, Any] = {
            "format": FORMAT,
            "version": __version__,
            "command": command,
            "kind": config.settings.target.kind,
            "status": "running",
            "seed": config.settings.seed,
            "converged": False,
            "method": None,
            "notes": [],
        }

    def introduce(self, subject: Any) -> None:
        """Record how a target or a posterior understood its input."""
        self.run["description"] = subject.describe()
        self.note(subject.notes)

    def note(self, notes: Any) -> None:
        for note in notes:
            if note not in self.run["notes"]:
                self.run["notes"].append(note)
                log.warning(self.context.label + note)

    @contextmanager
    def open(self) -> Iterator[None]:
        with self.folder.locked() if self.folder else nullcontext():
            if self.folder:
                self._begin(self.folder)
            try:
                yield
            except (KeyboardInterrupt, DmcmcError) as error:
                if self.folder and self.run["status"] == "running":
                    failed = isinstance(error, DmcmcError)
                    ending = {"status": "failed", "verdict": str(error)} if failed else {}
                    with suppress(DmcmcError):
                        self.folder.write_run(self._interim() | {"status": "interrupted"} | ending)
                if isinstance(error, InputError):  # Found too late to be refused.
                    error.exit_code = 1
                raise

    def _begin(self, folder: Folder) -> None:
        if not self.context.resuming:
            folder.require_empty()
        self.run["inputs"] = {key: source.digest for key, source in self.config.sources().items()}
        self.run["table_format"] = self.config.settings.output.format
        settings = self.config.as_plain(lambda key, source: _place(folder, key, source))
        writing.write_text(folder.path / "config.yaml", yaml_text.dump(settings))
        if self.context.resuming and (folder.path / "run.json").exists():
            self._earlier = read_run(folder.path)
        folder.write_run(self._interim())

    def _interim(self) -> dict[str, Any]:
        """While a run is extended, its earlier tables stay readable."""
        return self._earlier | self.run

    def finish(self, tables: dict[str, Deferred], inference: float, **facts: Any) -> Result:
        """Write what is not yet in the folder. `run.json` goes last, and vouches for the rest."""
        self.run |= {"status": "complete"} | facts
        config = self.config.as_plain(lambda _, source: str(source.path or source.name))
        result = Result(tables, self.run, config, self.context.out)
        if self.folder:
            self.context.show(Status("writing"))
            for name in tables:
                if name not in self.folder.kinds:
                    self.folder.write_table(name, result.table(name))
            self.run["tables"] = {name: self.folder.kinds[name] for name in tables}
        seconds = {"total": self.watch.total, "compile": self.watch.compile, "inference": inference}
        self.run["seconds"] = seconds | self.run.get("seconds", {})
        if self.folder:
            self.folder.write_run(self.run)
        return result


def _place(folder: Folder, key: str, source: Source) -> str:
    """An input that came from a pipe or from memory is kept, so that the run can be repeated."""
    if source.path:
        return str(source.path)
    name = f"input.{key}"
    with writing.replacing(folder.path / name) as stream:
        stream.write(source.read())
    return name
