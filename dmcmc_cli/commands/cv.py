"""`cv`. Each fold is a whole run on the other rows, so nothing is learnt from those it predicts."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Ints
from dmcmc_cli.commands.context import Context, Status
from dmcmc_cli.commands.ledger import Ledger
from dmcmc_cli.commands.vi import run_vi
from dmcmc_cli.config import Config
from dmcmc_cli.errors import InputError, WrongCommand, listing
from dmcmc_cli.files.result import Result
from dmcmc_cli.limits import require_memory, thread_pool
from dmcmc_cli.models import KINDS
from dmcmc_cli.models.build import build_model, build_posterior
from dmcmc_cli.models.regression.design import Design, read_data, read_design
from dmcmc_cli.models.regression.family import Response
from dmcmc_cli.models.regression.prediction import held_out
from dmcmc_cli.models.regression.scores import calibration, scores
from dmcmc_cli.timing import Stopwatch

PREDICTED = ["observed", "mean", "low", "high", "log_score"]


def run_cv(config: Config, context: Context) -> Result:
    ledger, settings, watch = Ledger("cv", config, context), config.settings, Stopwatch()
    context.show(Status("reading"))
    design = design_for_cv(config)
    ledger.introduce(design)
    rng, count = np.random.default_rng(settings.seed), settings.cv.folds
    folds, seeds = _dealt(design.response, count, rng), rng.integers(2**32, size=count).tolist()
    table = read_data(settings.target)
    command = settings.cv.fit or ("vi" if design.always.all() else "sample")

    def run_fold(fold: int) -> tuple[Result, pd.DataFrame]:
        if context.stop.is_set():
            raise KeyboardInterrupt
        own = config.varied({"seed": seeds[fold], "run.workers": 1, "run.scheduler": None})
        shares = pd.Series(1 - folds[:, fold] / design.response.weights, design.rows)
        try:
            run = _fit(command, own, shares, Context(stop=context.stop, is_quiet=True))
        except InputError as error:
            raise InputError(f"cv: without the rows of fold {fold + 1}, {error}") from None
        is_held = folds[:, fold] > 0
        response = replace(design.response, weights=folds[:, fold]).of_rows(is_held)
        found = held_out(run, table, np.searchsorted(table.rows, design.rows[is_held]), response)
        return Result({}, run.run), found.assign(fold=fold + 1)

    with ledger.open():
        with context.deferring_interrupts(), thread_pool() as pool:
            done = []
            try:
                for outcome in pool.map(run_fold, range(count)):
                    done.append(outcome)
                    context.show(Status("folds", f"{len(done)} of {count}", len(done) / count))
            except KeyboardInterrupt:  # A fold's own tables are not this run's.
                raise KeyboardInterrupt from None
        runs, parts = zip(*done)
        held, response = pd.concat(parts), design.response
        priors = [f"in fold 1, {line}" for line in runs[0].description if line.startswith("prior")]
        ledger.run["description"] += priors
        made: dict[str, Any] = {
            "scores": scores(held, is_yes_no=response.are_trials or response.event is not None),
            "predictions": _by_row(held, len(table.rows)),
            "calibration": calibration(held),
        }
        return ledger.finish(made, watch.working, main_table="scores", **_facts(command, runs))


def design_for_cv(config: Config) -> Design:
    target, count = config.settings.target, config.settings.cv.folds
    if not KINDS[target.kind].family:
        regressions = (name for name, kind in KINDS.items() if kind.family)
        raise WrongCommand(f"target.kind: cv is for {listing(regressions)}, not {target.kind}.")
    design = read_design(target, selecting=True)
    if count > (n := design.response.weights.sum()):
        raise InputError(f"cv.folds: there are only {n:,.0f} rows to deal out. Give fewer folds.")
    require_memory(8.0 * count * len(design.rows), f"cv.folds: {count:,} folds", "Give fewer")
    return design


def _dealt(response: Response, count: int, rng: np.random.Generator) -> Ints:
    """How many of the rows that each row stands for are in each fold. Events are spread evenly."""
    weights = response.weights.astype(np.int64)
    folds = rng.multinomial(np.where(weights > 1, weights, 0), np.full(count, 1 / count))
    singles = rng.permutation(np.flatnonzero(weights == 1))
    if response.event is not None:
        singles = singles[np.argsort(response.values[singles], kind="stable")]
    folds[singles, np.arange(len(singles)) % count] = 1
    if not folds.any(axis=0).all():
        raise InputError("cv.folds: there are too few rows to fill them all. Give fewer folds.")
    return folds


def _fit(command: str, config: Config, rows: pd.Series, context: Context) -> Result:
    target = config.settings.target
    if command == "vi":
        return run_vi(config, context, build_posterior(target, rows))
    from dmcmc_cli.commands.sample import run_sample

    return run_sample(config, context, build_model(target, config.settings.neighborhood, rows))


def _by_row(held: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    """A row that stands for several may be in several folds. It gets their mean, and no fold."""
    totals = held[PREDICTED].mul(held["weight"], axis=0).groupby(level=0).sum()
    table = totals.div(held["weight"].groupby(level=0).sum(), axis=0).reindex(range(n_rows))
    table.insert(0, "fold", held["fold"][~held.index.duplicated(keep=False)].astype("Int64"))
    table.insert(0, "row", np.arange(1, n_rows + 1))
    return table


def _facts(command: str, runs: tuple[Result, ...]) -> dict[str, Any]:
    what = "averaged over models" if command == "sample" else "with every predictor"
    verdict = f"Predicted each of {len(runs)} folds from the others, {what}."
    if unsure := [run for run in runs if not run.converged]:
        verdict = f"Not converged in {len(unsure)} of {len(runs)} folds. {unsure[0].verdict}"
    return {
        "method": ", ".join(dict.fromkeys(run.method for run in runs)),
        "converged": not unsure,
        "precision_asked": any(run.run.get("precision_asked") for run in unsure),
        "verdict": verdict,
    }
