"""The Python API. Each function takes a config, and writes a folder only when given `out`."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from dmcmc_cli.commands.context import Context
from dmcmc_cli.commands.dispatch import run_one
from dmcmc_cli.config import Config, ConfigLike, config_of_run, load_config
from dmcmc_cli.errors import ConvergenceWarning, InputError, listing
from dmcmc_cli.files.folder import EXACT_METHODS, is_edited, load, read_config, read_run
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.saved_config import FREE_KEYS
from dmcmc_cli.inference.settings import BUDGETS
from dmcmc_cli.limits import sharing_cores

Out = str | os.PathLike[str] | None


def sample(config: ConfigLike, out: Out = None) -> Result:
    """Run MCMC on a discrete target, or solve it exactly if that is cheap."""
    return _checked(execute("sample", load_config(config), _context(out)))


def vi(config: ConfigLike, out: Out = None) -> Result:
    """Fit a Gaussian posterior, correct it by importance sampling, and estimate the evidence."""
    return _checked(execute("vi", load_config(config), _context(out)))


def compare(config: ConfigLike, out: Out = None) -> Result:
    """Run variants of one config side by side. Each is in `result.runs`."""
    return _checked(execute("compare", load_config(config), _context(out)))


def exact(config: ConfigLike, out: Out = None) -> Result:
    """Solve a small or sparsely connected target exactly."""
    return _checked(execute("exact", load_config(config), _context(out)))


def cv(config: ConfigLike, out: Out = None) -> Result:
    """Score a regression's predictions on rows that were held out from it."""
    return _checked(execute("cv", load_config(config), _context(out)))


def resume(run: str | os.PathLike[str], overrides: Iterable[str] = ()) -> Result:
    """Continue a run. To extend a finished one, give overrides such as "run.steps=2000"."""
    return _checked(resume_in(Context(Path(run)), list(overrides)))


def _context(out: Out) -> Context:
    return Context(None if out is None else Path(out))


def _checked(result: Result) -> Result:
    if not result.run["converged"]:
        warnings.warn(result.run["verdict"], ConvergenceWarning, stacklevel=3)
    return result


def execute(command: str, config: Config, context: Context) -> Result:
    with sharing_cores(config.settings.run.workers):
        if config.settings.sweep:
            from dmcmc_cli.commands.sweep import run_sweep

            return run_sweep(command, config, context)
        return run_one(command, config, context)


def resume_in(context: Context, overrides: list[str]) -> Result:
    folder = context.out or Path()
    run = read_run(folder)
    is_complete = run["status"] == "complete" and not run.get("failed")
    if is_complete and not overrides and not is_edited(read_config(folder, run), run):
        return load(folder)
    keys = [override.partition("=")[0].strip() for override in overrides]
    if fixed := [key for key in keys if key not in (*FREE_KEYS, *run["inputs"])]:
        raise InputError(
            f"--set {fixed[0]}: it cannot change in a run that has begun. Start a new run, or set "
            f"only {listing(FREE_KEYS)}."
        )
    if {"run.mcse", "run.ess"} & set(keys):  # Asking for a precision lifts a fixed budget.
        overrides = [*(f"run.{key}=null" for key in BUDGETS), *overrides]
    config = config_of_run(folder, overrides)
    steps, done = config.settings.run.steps, load(folder)
    if (
        steps
        and is_complete
        and "chains" in done.table_names
        and run["method"] not in EXACT_METHODS
    ):
        taken = int(done.chains["steps"].max())
        if steps < taken:
            raise InputError(f"run.steps: it is a total, and {taken:,} are taken. Give more.")
    return execute(run["command"], config, replace(context, resuming=True))
