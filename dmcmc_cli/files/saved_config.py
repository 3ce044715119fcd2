"""A run's own `config.yaml`: whether it is as the run wrote it, and where its inputs are now."""

import hashlib
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from dmcmc_cli.files.source import Source

# These may change while a run goes on, since it stays a run of the same problem.
_BUDGETS = ("steps", "sweeps", "seconds", "mcse", "ess", "max_seconds")
FREE_KEYS = tuple(f"run.{key}" for key in (*_BUDGETS, "workers", "scheduler"))


def mapped(value: Any, function: Callable[[str, Any], Any], key: str = "") -> Any:
    """A config with `function(dotted key, value)` in place of each of its values."""
    if isinstance(value, dict):
        return {k: mapped(v, function, f"{key}.{k}".lstrip(".")) for k, v in value.items()}
    if isinstance(value, list) and key.startswith(("compare", "sweep")):
        return [mapped(item, function, f"{key}.{i}") for i, item in enumerate(value)]
    return function(key, value)


def with_inputs(config: Any, inputs: Collection[str], function: Callable[[str, str], Any]) -> Any:
    return mapped(config, lambda key, v: function(key, str(v)) if key in inputs else v)


def settings_digest(config: Any, inputs: Collection[str]) -> str:
    """Of the settings that define the problem. Inputs have digests of their own."""
    values: dict[str, Any] = {}
    mapped(config, values.setdefault)
    fixed = [(k, v) for k, v in sorted(values.items()) if k not in (*FREE_KEYS, *inputs)]
    return hashlib.sha256(repr(fixed).encode()).hexdigest()


def path_from(folder: Path, file: Path) -> str:
    """Relative, so that a project can be moved, and a folder does not name its owner's home."""
    same_drive = folder.absolute().drive == file.drive
    return Path(os.path.relpath(file, folder) if same_drive else file).as_posix()


def found_again(path: str, digest: str, folder: Path) -> str:
    """If a run and its input have been parted, the same content is looked for under ever less of
    its path: here, in the run's folder, and in each folder above that."""
    if os.path.exists(path):
        return path
    parts, homes = Path(path).parts, [Path.cwd(), folder.resolve(), *folder.resolve().parents]
    places = (home.joinpath(*parts[i:]) for i in range(1, len(parts)) for home in homes)
    return str(
        next((p for p in places if os.path.isfile(p) and Source.at(p).digest == digest), path)
    )
