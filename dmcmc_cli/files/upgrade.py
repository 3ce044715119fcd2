"""Taking up a run folder that an earlier release wrote. Reading one needs no upgrade."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

from dmcmc_cli.errors import RunError

KEPT = "before-upgrade"


def keep_as_written(folder: Path) -> str:
    """Copy the whole folder into itself, unless that is done. Return a note that says so."""
    kept, partial = folder / KEPT, folder / f".{KEPT}.partial"
    if not kept.exists():
        try:
            shutil.rmtree(partial, ignore_errors=True)
            shutil.copytree(
                folder, partial, ignore=shutil.ignore_patterns(".*"), copy_function=_link
            )
            partial.rename(kept)
        except OSError as error:
            raise RunError(
                f"{kept}: it could not be written ({error}). Make room, and resume."
            ) from None
    return f"An earlier release wrote this run. All that it wrote is kept in the folder {KEPT}."


def _link(source: str, destination: str) -> None:
    """A run's files are replaced and never rewritten, so a second name is as good as a copy."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def with_its_own_defaults(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Format 1 did not record the default prior on a model's size, which was Beta(1, 1) or
    Beta(1, p). The expected size that its runs stated tells which."""
    prior = config["target"].get("prior")
    if prior is None or prior.get("inclusion") is not None:
        return config
    said = " ".join(path.read_text("utf-8") for path in folder.rglob("run.json"))
    found = re.findall(r'"([\d,]+) predictors to select from, ([^ ]+) expected a priori"', said)
    bs = {int(p.replace(",", "")) if float(size) < 1 and p != "1" else 1 for p, size in found}
    if len(bs) != 1:
        return config
    return config | {
        "target": config["target"] | {"prior": prior | {"inclusion": {"beta": [1, *bs]}}}
    }


def states_in_format_1(checkpoint: dict[str, Any]) -> list[Any]:
    """Each chain's discrete state. Its other parts belong to kernels that are gone."""
    return [chain[".walk.x"] for chain in checkpoint["chains"]]
