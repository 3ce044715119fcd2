"""`predict`: the posterior predictive for new rows, from a finished regression run."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.folder import load
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import MISSING, Column, Table
from dmcmc_cli.limits import cores
from dmcmc_cli.targets.regression.design import INTERCEPT
from dmcmc_cli.targets.regression.settings import COEFFICIENT_DRAWS
from dmcmc_cli.targets.regression.terms import find_level

log = logging.getLogger(__name__)
LEVELS = (0.025, 0.975)
_COLUMNS = ["mean", "low", "high", "mean_low", "mean_high"]
_BLOCK_ROWS = 64


def predict(run: Result | str | os.PathLike[str], data: Any) -> pd.DataFrame:
    """A mean and a 95% interval for each row of `data`, which is a path or a DataFrame.

    For logistic regression they are those of the event's probability. For linear regression the
    interval is for a new observation, and `mean_low` and `mean_high` bound its expectation.
    """
    run = run if isinstance(run, Result) else load(run)
    if "terms" not in run.table_names:
        raise InputError(
            f"{run.folder or 'This'} is not a finished run of one regression model. For a "
            "comparison or a sweep, name one of the folders inside it."
        )
    draws, noise = _coefficient_draws(run)
    x = _encoded(run, _source(data), list(draws.columns))
    complete = ~np.isnan(x).any(axis=1)
    if lacking := (~complete).sum():
        log.warning(f"{lacking:,} of {len(x):,} rows lack a value, and get no prediction.")
    table = _predictions(x[complete], draws.to_numpy(), noise).set_axis(np.flatnonzero(complete))
    table = table.reindex(range(len(x)))
    table.insert(0, "row", np.arange(1, len(x) + 1))
    return table


def _source(data: Any) -> Source:
    if isinstance(data, pd.DataFrame):
        return Source.of_frame(data)
    if data != "-" and not Path(data).exists():
        raise InputError(f"{data}: there is no such file.")
    return Source.of_stdin() if data == "-" else Source.at(Path(data))


def _coefficient_draws(run: Result) -> tuple[pd.DataFrame, Floats | None]:
    """A row for each draw; and for a linear model, that draw's residual sd."""
    if "coefficients" in run.table_names:
        return run.draws.iloc[:, 2:].set_axis(run.coefficients["variable"], axis=1), None
    long = run.coefficient_draws
    draws = long.pivot(index="draw", columns="variable", values="value").fillna(0.0)
    draws = draws.reindex(range(COEFFICIENT_DRAWS), fill_value=0.0)
    if "residual_sd" not in long:
        return draws, None
    # The run's own means are more precise than those of a few thousand draws.
    means = run.inclusion.set_index("variable")["coef_mean"].reindex(draws.columns)
    centres = run.terms[run.terms["variable"] != ""].set_index("variable")["centre"]
    if run.config["target"]["intercept"]:
        means[INTERCEPT] = centres[INTERCEPT] - (means * centres).drop(INTERCEPT).sum()
    noise = long.groupby("draw")["residual_sd"].first()
    return draws - draws.mean() + means, noise.to_numpy()


def _encoded(run: Result, source: Source, variables: list[str]) -> Floats:
    settings, terms = run.config["target"], run.terms
    terms = terms[
        (terms["predictor"] != "")
        & ((terms["variable"] != INTERCEPT) | (not settings["intercept"]))
    ]
    names = list(terms["predictor"].unique())
    categorical = list(terms.loc[terms["level"] != "", "predictor"].unique())
    table = read_table(source, Layout(names[:50], decimal=settings["decimal"], text=categorical))
    _require_columns(table, names)
    missing, places = (*MISSING, *settings["missing_values"]), pd.Index(variables)
    x = np.ones((len(table.rows), len(variables)))
    needed = terms[terms["variable"].isin(places) | terms["predictor"].isin(categorical)]
    groups = dict(list(needed.groupby("predictor", sort=False)))
    for rows, column in zip(
        groups.values(), table.columns([table.find(n, "data") for n in groups])
    ):
        levels = list(rows["level"])
        values = (
            _indicators(column, levels, missing) if levels[0] else column.numbers(missing)[:, None]
        )
        gaps: Any = ~np.isfinite(values).all(axis=1)
        if gaps.any() and settings["missing"] == "error":
            raise column.error(
                gaps.argmax(), "the value is missing. Fill it in, or remove the row."
            )
        at = places.get_indexer(rows["variable"])
        x[:, at[at >= 0]] = np.where(gaps[:, None], np.nan, values[:, at >= 0])
    return x


def _require_columns(table: Table, names: list[str]) -> None:
    if absent := [name for name in names if not table.has(name)]:
        raise InputError(
            f"{table.name}: it lacks the model's {listing(map(repr, absent))}. Add them."
        )


def _indicators(column: Column, levels: list[str], missing: Any) -> Floats:
    codes, labels = column.labels(missing)
    found = [find_level(label, levels) for label in labels]
    if None in found:
        unseen = found.index(None)
        raise column.error(
            (codes == unseen).argmax(),
            f"the level {labels[unseen]!r} was not in the data that the model was fitted to, which "
            f"had {listing(levels)}. Correct it, or remove the row.",
        )
    rows = [[float(level == match) for level in levels] for match in found]
    return np.array([*rows, [np.nan] * len(levels)])[codes]


def _predictions(x: Floats, draws: Floats, noise: Floats | None) -> pd.DataFrame:
    """Centred and scaled, linear predictors lose nothing that matters to single precision."""
    centre, unit = draws.mean(axis=0), 1.0 if noise is None else noise.mean()
    deviations = (draws - centre).T / unit
    errors = np.random.default_rng(0).standard_normal(len(draws), np.float32)
    errors *= 0.0 if noise is None else noise / unit

    def of_rows(rows: Floats) -> Floats:
        middle, offsets = (rows @ centre)[:, None], (rows @ deviations).astype(np.float32)
        ends = middle + unit * _interval(offsets)
        if noise is not None:
            return np.hstack([middle, middle + unit * _interval(offsets + errors), ends])
        with np.errstate(over="ignore"):
            chances = 1 / (1 + np.exp(-middle.astype(np.float32) - offsets))
        return np.column_stack([chances.mean(axis=1), expit(ends)])

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
        values = np.vstack(list(pool.map(of_rows, np.array_split(x, 1 + len(x) // _BLOCK_ROWS))))
    return pd.DataFrame(values, columns=_COLUMNS[: values.shape[1]])


def _interval(values: Floats) -> Floats:
    """Sorting is vectorised, and so faster than the selection that np.quantile uses."""
    places = [int(level * values.shape[1]) for level in LEVELS]
    return np.sort(values, axis=1)[:, places].astype(float)
