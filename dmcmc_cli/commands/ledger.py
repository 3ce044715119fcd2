"""What every command does around its own work: it keeps the folder and `run.json`."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

from dmcmc_cli import __version__
from dmcmc_cli.commands.context import Context, Status
from dmcmc_cli.config import Config
from dmcmc_cli.errors import DmcmcError, InputError, listing
from dmcmc_cli.files import writing, yaml_text
from dmcmc_cli.files.folder import FORMAT, Folder, read_run
from dmcmc_cli.files.keeping import kept_copy
from dmcmc_cli.files.result import Deferred, Result
from dmcmc_cli.files.saved_config import path_from, settings_digest
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.upgrade import keep_as_written
from dmcmc_cli.timing import Stopwatch, stage_watcher

log = logging.getLogger(__name__)
SLOW_SECONDS = 2.0
_KEPT = "The run's file"


class Ledger:
    """Make one before the inputs are read, and `open` it once they have proved good."""

    def __init__(self, command: str, config: Config, context: Context) -> None:
        self.config, self.context, self.watch = config, context, Stopwatch()
        self.folder = Folder(context.out, config.settings.output.format) if context.out else None
        if self.folder and not context.resuming:
            self.folder.require_empty()
        self.earlier: dict[str, Any] = {}
        self._is_held = False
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
            "decisions": [],
        }

    def introduce(self, subject: Any) -> None:
        """Record how a model or a posterior understood its input."""
        self.run["description"] = list(subject.description)
        self.note(subject.notes)

    def note(self, notes: Any) -> None:
        for note in notes:
            if note not in self.run["notes"]:
                self.run["notes"].append(note)
                level = logging.DEBUG if self.context.is_quiet else logging.WARNING
                log.log(level, self.context.label + note)

    @contextmanager
    def watching_stages(self) -> Iterator[None]:
        """Show how a model's building goes. If that is slow the folder is opened at once, so that
        a run that is killed meanwhile can be resumed."""

        def watch(label: str, fraction: float | None) -> None:
            self.context.show(Status(label, fraction=fraction))
            if self.watch.total > SLOW_SECONDS:
                stack.enter_context(self._held())

        with ExitStack() as stack, stage_watcher.set(watch):
            yield

    @contextmanager
    def open(self) -> Iterator[None]:
        with self._held():
            for line in () if self.context.is_quiet else self.run.get("description", ()):
                log.info(line)
            yield

    def _held(self) -> AbstractContextManager[None]:
        was_held, self._is_held = self._is_held, True
        return nullcontext() if was_held else self._holding()

    @contextmanager
    def _holding(self) -> Iterator[None]:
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
        if self.context.resuming and (folder.path / "run.json").exists():
            self.earlier = read_run(folder.path)
            if self.earlier["format"] < FORMAT:
                self.note([keep_as_written(folder.path)])
            self.note(note for note in self.earlier["notes"] if note.startswith(_KEPT))
        self.run["inputs"] = inputs = dict[str, str]()
        self.run["table_format"] = self.config.settings.output.format
        text = yaml_text.dump(self.config.as_plain(partial(self._place, folder)))
        self.run["settings"] = settings_digest(yaml_text.parse_own(text), inputs)
        writing.write_text(folder.path / "config.yaml", text)
        folder.write_run(self._interim())

    def _place(self, folder: Folder, key: str, source: Source) -> str:
        """Record an input, and return its path from the folder."""
        home = (self.context.home or folder.path).absolute()
        if source.path:
            path, self.run["inputs"][key] = source.path, source.digest
        else:  # The runs inside this one share its copy.
            source.kept = source.kept or (home / f"input.{key}", self._keep(folder, key, source))
            path, self.run["inputs"][key] = source.kept
        return path_from(home, path)

    def _keep(self, folder: Folder, key: str, source: Source) -> str:
        """Copy an input that could not be read again, and return the copy's digest."""
        name, (content, columns) = f"input.{key}", kept_copy(source)
        with writing.replacing(folder.path / name) as stream:
            stream.write(content)
        what = f"every row of {listing(columns)} from" if columns else "a copy of"
        self.note(
            [
                f"{_KEPT} {name} holds {what} {source.name}, which `resume` needs. If that "
                "is private, delete it before you share the folder."
            ]
        )
        return Source(name, content=content).digest

    def _interim(self) -> dict[str, Any]:
        """While a run is extended, its earlier tables stay readable."""
        return self.earlier | self.run

    def finish(self, tables: dict[str, Deferred], inference: float, **facts: Any) -> Result:
        """Write what is not yet in the folder. `run.json` goes last, and vouches for the rest."""
        self.note(facts.pop("notes", ()))
        if not self.config.settings.output.review:  # It holds the records' own values.
            tables = {name: table for name, table in tables.items() if name != "review"}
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
