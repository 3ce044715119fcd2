"""The Python API. Each function takes a config, and writes a folder only when given `out`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from dmcmc_cli.commands.context import Context
from dmcmc_cli.commands.dispatch import run_one
from dmcmc_cli.config import Config, ConfigLike, load_config
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.folder import EXACT_METHODS, load, read_run
from dmcmc_cli.files.result import Result
from dmcmc_cli.inference.settings import BUDGETS

Out = str | os.PathLike[str] | None

_PRECISION = ("mcse", "ess", "max_seconds")
_EXTENDABLE = [f"run.{key}" for key in (*BUDGETS, *_PRECISION, "workers", "scheduler")]


def sample(config: ConfigLike, out: Out = None) -> Result:
    """Run MCMC on a discrete target, or solve it exactly if that is cheap."""
    return execute("sample", load_config(config), _context(out))


def vi(config: ConfigLike, out: Out = None) -> Result:
    """Fit a Gaussian posterior, correct it by importance sampling, and estimate the evidence."""
    return execute("vi", load_config(config), _context(out))


def compare(config: ConfigLike, out: Out = None) -> Result:
    """Run variants of one config side by side. Each is in `result.runs`."""
    return execute("compare", load_config(config), _context(out))


def exact(config: ConfigLike, out: Out = None) -> Result:
    """Solve a small or sparsely connected target exactly."""
    return execute("exact", load_config(config), _context(out))


def resume(run: str | os.PathLike[str], overrides: Iterable[str] = ()) -> Result:
    """Continue a run. To extend a finished one, give overrides such as "run.steps=2000"."""
    return resume_in(Context(Path(run)), list(overrides))


def _context(out: Out) -> Context:
    return Context(None if out is None else Path(out))


def execute(command: str, config: Config, context: Context) -> Result:
    if config.settings.sweep:
        from dmcmc_cli.commands.sweep import run_sweep

        return run_sweep(command, config, context)
    return run_one(command, config, context)


def resume_in(context: Context, overrides: list[str]) -> Result:
    folder = context.out or Path()
    run = read_run(folder)
    if run["status"] == "complete" and not overrides:
        return load(folder)
    keys = [override.partition("=")[0].strip() for override in overrides]
    if fixed := [key for key in keys if key not in (*_EXTENDABLE, *run["inputs"])]:
        raise InputError(
            f"--set {fixed[0]}: it cannot change in a run that has begun. Start a new run, or set "
            f"only {listing(_EXTENDABLE)}."
        )
    if {"run.mcse", "run.ess"} & set(keys):  # Asking for a precision lifts a fixed budget.
        overrides = [*(f"run.{key}=null" for key in BUDGETS), *overrides]
    config = load_config(folder / "config.yaml", overrides)
    steps, done = config.settings.run.steps, load(folder)
    has_steps = "chains" in done.table_names and run["method"] not in EXACT_METHODS
    if steps and has_steps and run["status"] == "complete":
        taken = int(done.chains["steps"].max())
        if steps < taken:
            raise InputError(f"run.steps: it is a total, and {taken:,} are taken. Give more.")
    for key, source in config.sources().items():
        if source.digest != run["inputs"].get(key):
            raise InputError(
                f"{key}: {source.path} has changed since the run began. Restore it, or start a "
                "new run."
            )
    return execute(run["command"], config, replace(context, resuming=True))
