"""A run folder: `config.yaml`, `run.json`, a file a table, and `checkpoint/`."""

import json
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
from dmcmc_cli.files import writing
from dmcmc_cli.files.result import Result

FORMAT = 2
EXACT_METHODS = ("enumeration", "elimination")  # as `method` in run.json
_LOCK = ".lock"


class Folder:
    def __init__(self, path: Path, table_format: str = "csv") -> None:
        self.path, self.suffix = path, f".{table_format}"
        self.checkpoint = path / "checkpoint" / "state.npz"
        self.kinds: dict[str, Any] = {}

    def require_empty(self) -> None:
        if self.path.exists() and (
            not self.path.is_dir() or any(item.name != _LOCK for item in self.path.iterdir())
        ):
            raise InputError(
                f"{self.path} already holds something, and is never overwritten. Choose another "
                "--out, or continue the run there with `dmcmc resume`."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system releases the lock if the process dies, so a crash never leaves it stale."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(
                f"{self.path}: another process is writing this run. Wait for it, or stop it."
            ) from None
        except OSError as error:
            raise InputError(
                f"{self.path}: it cannot be written ({error.strerror}). Choose another folder."
            ) from None
        try:
            yield
        finally:
            lock.release()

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


def load(run: str | os.PathLike[str]) -> Result:
    """Read a run folder back. This reads tables and settings only, and runs no code."""
    path = Path(run)
    info = read_run(path)
    suffix = ".parquet" if info.get("table_format") == "parquet" else ".csv"
    tables: dict[str, Any] = {
        name: partial(_read_table, path / (Path(name).name + suffix), kinds)
        for name, kinds in info.get("tables", {}).items()
    }
    try:
        config = yaml.safe_load((path / "config.yaml").read_text(encoding="utf-8"))
    except OSError, ValueError, yaml.YAMLError:
        raise InputError(f"{path}: its config.yaml is missing or damaged.") from None
    result = Result(tables, info, config, path)
    inside = (path / Path(name).name for name in info.get("runs", ()))
    result.runs = {sub.name: load(sub) for sub in inside if sub.parent == path and sub.name != ".."}
    return result


def _read_table(path: Path, kinds: dict[str, list[int]]) -> pd.DataFrame:
    try:
        return writing.read_own_table(path, kinds)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: this table is missing or damaged ({error}).") from None
