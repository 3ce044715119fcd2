"""The posterior predictive for new rows, from the tables of a finished regression run."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import MISSING
from dmcmc_cli.limits import cores
from dmcmc_cli.models.regression.encoder import INTERCEPT, Encoder, read_cells_of
from dmcmc_cli.models.regression.family import Family, LinearPredictor, family_of
from dmcmc_cli.models.regression.settings import COEFFICIENT_DRAWS

log = logging.getLogger(__name__)
_BLOCK_ROWS = 64
_HEADER_HINTS = 50  # names, which are enough to find the header by


def predictions(run: Result, source: Source) -> pd.DataFrame:
    if "terms" not in run.table_names:
        raise InputError(
            f"{run.folder or 'This'} is not a finished run of one regression model. For a "
            "comparison or a sweep, name one of the folders inside it."
        )
    draws, noise = _coefficient_draws(run)
    x, complete = _encoded(run, source, draws.columns)
    if lacking := (~complete).sum():
        log.warning(f"{lacking:,} of {len(x):,} rows lack a value, and get no prediction.")
    table = _predicted(family_of(run.run["kind"]), x[complete], draws.to_numpy(), noise)
    table = table.set_axis(np.flatnonzero(complete)).reindex(range(len(x)))
    table.insert(0, "row", np.arange(1, len(x) + 1))
    return table


def _coefficient_draws(run: Result) -> tuple[pd.DataFrame, Floats | None]:
    """A row for each draw; and where the family has one, that draw's residual sd."""
    if "coefficient_draws" not in run.table_names:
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


def _encoded(run: Result, source: Source, variables: pd.Index) -> tuple[Floats, Array]:
    """A column for each of `variables`, and whether each row has all the values that it needs."""
    settings, terms = run.config["target"], Encoder.from_table(run.terms).terms
    terms = [term for term in terms if term.name != INTERCEPT or not settings["intercept"]]
    names, texts = [term.name for term in terms], [term.name for term in terms if term.levels]
    table = read_table(
        source, Layout(names[:_HEADER_HINTS], decimal=settings["decimal"], text=texts)
    )
    if absent := [name for name in names if not table.has(name)]:
        raise InputError(
            f"{table.name}: it lacks the model's {listing(map(repr, absent))}. Add them."
        )
    encoder = Encoder([term for term in terms if term.levels or term.name in variables])
    columns = table.columns([table.find(term.name, "data") for term in encoder.terms])
    cells, complete = [], np.ones(len(table.rows), bool)
    for term, column in zip(encoder.terms, columns):
        cells.append(read_cells_of(term, column, (*MISSING, *settings["missing_values"])))
        complete &= ~(gaps := np.isnan(cells[-1].values))
        if gaps.any() and settings["missing"] == "error":
            raise column.error(
                gaps.argmax(), "the value is missing. Fill it in, or remove the row."
            )
    x, places = (
        np.ones((len(variables), len(complete))),
        variables.get_indexer(pd.Index(encoder.variables)),
    )
    for place, values in zip(places, encoder.encode(cells, len(complete))):
        if place >= 0:
            x[place] = values
    return x.T, complete


def _predicted(family: Family, x: Floats, draws: Floats, noise: Floats | None) -> pd.DataFrame:
    centre, unit = draws.mean(axis=0), 1.0 if noise is None else noise.mean()
    deviations, errors = (draws - centre).T / unit, None
    if noise is not None:
        errors = np.random.default_rng(0).standard_normal(len(draws), np.float32)
        errors *= noise / unit

    def of_rows(rows: Floats) -> dict[str, Floats]:
        eta = LinearPredictor(
            (rows @ centre)[:, None], (rows @ deviations).astype(np.float32), unit
        )
        return family.predict(eta, errors)

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores()) as pool:
        blocks = list(pool.map(of_rows, np.array_split(x, 1 + len(x) // _BLOCK_ROWS)))
    return pd.DataFrame({name: np.concatenate([b[name] for b in blocks]) for name in blocks[0]})
