"""A run folder: `config.yaml`, `run.json`, a file a table, and `checkpoint/`."""

import errno
import json
import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from dmcmc_cli.errors import InputError
from dmcmc_cli.files import writing, yaml_text
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.saved_config import settings_digest, with_inputs

log = logging.getLogger(__name__)
FORMAT = 2
EXACT_METHODS = ("enumeration", "elimination")  # as `method` in run.json
_LOCK, _SOFT_LOCK = ".lock", ".in-use"
EDITED = "config.yaml has been edited since the run began"


class Folder:
    def __init__(self, path: Path, table_format: str = "csv") -> None:
        self.path, self.suffix = path, f".{table_format}"
        self.checkpoint = path / "checkpoint" / "state.npz"
        self.kinds: dict[str, Any] = {}

    def require_empty(self) -> None:
        if self.path.exists() and (
            not self.path.is_dir()
            or any(item.name not in (_LOCK, _SOFT_LOCK) for item in self.path.iterdir())
        ):
            raise InputError(
                f"{self.path} already holds something, and is never overwritten. Choose another "
                "--out, or continue the run there with `dmcmc resume`."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = self._acquired()
        except TimeoutError as held:
            raise self._busy(held) from None
        except OSError as error:
            raise InputError(
                f"{self.path}: it cannot be written ({error.strerror}). Choose another folder."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def require_idle(self) -> None:
        try:
            self._acquired().release()
        except TimeoutError as held:
            raise self._busy(held) from None
        except OSError:  # It is not ours to write, and so not ours to lock.
            pass

    def _acquired(self) -> Any:
        """The system's lock ends with its process. Where there is none, a file stands for it."""
        from filelock import FileLock, SoftFileLock

        try:
            return FileLock(self.path / _LOCK, fallback_to_soft=False).acquire(blocking=False).lock
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS):
                raise
        return SoftFileLock(self.path / _SOFT_LOCK).acquire(blocking=False).lock

    def _busy(self, held: Any) -> InputError:
        stale = f" If none is, delete {held.lock_file}." * held.lock_file.endswith(_SOFT_LOCK)
        return InputError(
            f"{self.path}: it is still running, for another process is writing it. Wait, or stop "
            f"it with Ctrl-C, which saves its tables so far.{stale}"
        )

    def write_run(self, run: dict[str, Any]) -> None:
        writing.write_text(self.path / "run.json", run_as_json(run))

    def write_table(self, name: str, frame: pd.DataFrame) -> None:
        self.kinds[name] = writing.column_kinds(frame)
        writing.write_table(self.path / (name + self.suffix), frame)

    def part(self, chain: int, number: int) -> Path:
        """Where draws wait, when they are too many for memory, until they are joined."""
        return self.checkpoint.parent / f"draws-{chain}-{number}{self.suffix}"


def run_as_json(run: dict[str, Any]) -> str:
    return json.dumps(_finite_or_null(run), indent=2, ensure_ascii=False) + "\n"


def _finite_or_null(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite_or_null(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def read_run(path: Path) -> dict[str, Any]:
    try:
        run = json.loads((path / "run.json").read_text(encoding="utf-8"))
        written_as = int(run["format"])
    except OSError, ValueError, KeyError, TypeError:
        raise InputError(f"{path} is not a run folder: it has no readable run.json.") from None
    if written_as > FORMAT:
        raise InputError(
            f"{path} has format {written_as}, and this dmcmc reads up to {FORMAT}. Upgrade dmcmc."
        )
    return run


def read_config(path: Path, run: dict[str, Any]) -> dict[str, Any]:
    """With its paths in full, so that it means the same wherever it is used."""
    try:
        config = yaml_text.parse_own((path / "config.yaml").read_text(encoding="utf-8"))
    except OSError, ValueError, yaml.YAMLError:
        config = None
    if not isinstance(config, dict):
        raise InputError(f"{path}: its config.yaml is missing or damaged.")
    return with_inputs(config, run.get("inputs", ()), lambda _, file: os.path.abspath(path / file))


def is_edited(config: dict[str, Any], run: dict[str, Any]) -> bool:
    return "settings" in run and run["settings"] != settings_digest(config, run["inputs"])


def folder_of(run: Result | str | os.PathLike[str]) -> Path:
    if not isinstance(run, Result):
        return Path(run)
    if run.folder is None:
        raise InputError("This run has no folder to write in. Run it again with out='runs/NAME'.")
    return run.folder


def table_suffix(run: dict[str, Any]) -> str:
    return ".parquet" if run.get("table_format") == "parquet" else ".csv"


def load(run: str | os.PathLike[str]) -> Result:
    """Read a run folder back. This reads tables and settings only, and runs no code."""
    path = Path(run)
    info = read_run(path)
    suffix = table_suffix(info)
    tables: dict[str, Any] = {
        name: partial(_read_table, path / (Path(name).name + suffix), kinds)
        for name, kinds in info.get("tables", {}).items()
    }
    if info.get("status") == "running" and not tables:
        Folder(path).require_idle()
    config = read_config(path, info)
    if is_edited(config, info):
        log.warning(f"{path}: its {EDITED}, so it does not describe these tables.")
    result = Result(tables, info, config, path)
    inside = (path / Path(name).name for name in info.get("runs", ()))
    result.runs = {sub.name: load(sub) for sub in inside if sub.parent == path and sub.name != ".."}
    return result


def _read_table(path: Path, kinds: dict[str, list[int]]) -> pd.DataFrame:
    try:
        return writing.read_own_table(path, kinds)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: this table is missing or damaged ({error}).") from None
