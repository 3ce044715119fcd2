"""The posterior predictive for new rows, from the tables of a finished regression run."""

import json
import logging
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.ids import is_id
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.result import Result
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import Column, Table, folded
from dmcmc_cli.limits import thread_pool
from dmcmc_cli.models.regression.encoder import (
    INTERCEPT,
    Cells,
    Encoder,
    Relation,
    Term,
    read_cells_of,
    require_domain,
)
from dmcmc_cli.models.regression.family import Family, LinearPredictor, Response, family_of
from dmcmc_cli.models.regression.settings import COEFFICIENT_DRAWS, NOISE

log = logging.getLogger(__name__)
_BLOCK_ROWS = 64
FAR = 0.25  # of a variable's range, beyond either end of it
_MISSING = "the value is missing. Fill it in, or remove the row."
_HEADER_HINTS = 50  # names, which are enough to find the header by


def predictions(run: Result, source: Source, sheet: str | None) -> pd.DataFrame:
    if "terms" not in run.table_names:
        raise InputError(
            f"{run.folder or 'This'} is not a finished run of one regression model. For a "
            "comparison or a sweep, name one of the folders inside it."
        )
    settings, family, terms = run.config["target"], _family_of(run), _terms_of(run)
    (draws, noise), size_name = _coefficient_draws(run, family), settings.get(family.size_key)
    table = _new_rows(source, sheet, terms, settings, size_name)
    sizes = family.read_sizes(table.column(size_name, "data")) if size_name else None
    x, complete = _encoded(table, terms, draws.columns, settings["missing"])
    if sizes is not None and (gaps := complete & np.isnan(sizes)).any():
        if settings["missing"] == "error":
            raise table.column(size_name, "data").error(gaps.argmax(), _MISSING)
        complete &= ~gaps
    if lacking := (~complete).sum():
        log.warning(f"{lacking:,} of {len(x):,} rows lack a value, and get no prediction.")
    _warn_of_extrapolation(run, terms, draws.columns, x[complete])
    _require_seen(run, table, pd.DataFrame(x, columns=draws.columns)[complete])
    sizes = np.ones(complete.sum()) if sizes is None else sizes[complete]
    found = _predicted(family, x[complete], sizes, draws.to_numpy(), noise)
    found = found.set_axis(np.flatnonzero(complete)).reindex(range(len(x)))
    keys: dict[str, Any] = {"row": np.arange(1, len(x) + 1)}
    for name in _id_columns(table, source, terms, settings):
        cells = table.column(name, "data").cells.to_pandas()
        keys[f"data[{name}]" if name in (*keys, *found) else name] = cells
    found = pd.concat([pd.DataFrame(keys), found], axis=1)
    return found if source.frame is None else found.set_axis(source.frame.index)


def held_out(run: Result, table: Table, places: Ints, response: Response) -> pd.DataFrame:
    """Predictions and log scores for some rows of the table that the run's own came from. A level
    that only they have is predicted as the reference is."""
    draws, noise = _coefficient_draws(run, family := _family_of(run))
    x = _encoded(table, _terms_of(run), draws.columns, "drop", places)[0][places]
    found = _predicted(family, x, response.sizes, draws.to_numpy(), noise, response.values)
    sizes = 1.0 if family.size_key else response.sizes  # Its predictions allow for them already.
    facts = {"observed": response.values, "size": sizes, "weight": response.weights}
    return found.assign(**facts).set_axis(places)


def _require_seen(run: Result, table: Table, x: pd.DataFrame) -> None:
    saved = run.terms[run.terms["predictor"] == ""].get("factors", ())
    for relation in (Relation(*json.loads(text)) for text in saved if text):
        if {*relation.factors, *relation.others} <= set(x) and (
            is_new := relation.is_broken(x)
        ).any():
            row = table.rows[x.index[is_new][0]]
            raise InputError(
                f"{table.name}, row {row}: the model was fitted to no row "
                f"with such a combination, so it could not learn {':'.join(relation.factors)}. "
                "Remove the row, or fit without that interaction."
            )


def _warn_of_extrapolation(run: Result, terms: list[Term], variables: pd.Index, x: Floats) -> None:
    if "low" not in run.terms:
        return
    ranges = run.terms[run.terms["variable"] != ""].set_index("variable").reindex(variables)
    low, high = ranges["low"].to_numpy(), ranges["high"].to_numpy()
    is_far = np.abs(x - (low + high) / 2) > (0.5 + FAR) * (high - low)
    is_far &= variables.isin(
        [v for t in terms if t.column and not t.is_category for v in t.variables]
    )
    far = set(variables[is_far.any(axis=0)])
    if columns := dict.fromkeys(term.column for term in terms if far.intersection(term.variables)):
        log.warning(
            f"In {is_far.any(axis=1).sum():,} of {len(x):,} rows, {listing(columns)} lies well "
            "outside the range that the model was fitted to. Those predictions are extrapolations."
        )


def _family_of(run: Result) -> Family:
    return family_of(run.run["kind"], run.config["target"].get("distribution"))


def _terms_of(run: Result) -> list[Term]:
    terms, has_intercept = Encoder.from_table(run.terms).terms, run.config["target"]["intercept"]
    return [term for term in terms if term.name != INTERCEPT or not has_intercept]


def _new_rows(
    source: Source, sheet: str | None, terms: list[Term], settings: Any, size_name: str | None
) -> Table:
    numbers = {folded(term.column) for term in terms if not term.is_category}
    columns = list(dict.fromkeys(term.column for term in terms if term.column))
    if size_name:
        numbers, columns = numbers | {folded(size_name)}, [*columns, size_name]
    layout = Layout(
        expected=tuple(columns[:_HEADER_HINTS]),
        sheet=sheet,
        decimal=settings["decimal"],
        text=lambda names: [name for name in names if folded(name) not in numbers],
        missing_values=tuple(settings["missing_values"]),
        not_missing=tuple(settings.get("not_missing", ())),
        keeps_blank_rows=True,
    )
    table = read_table(source, layout)
    if absent := [repr(name) for name in columns if not table.has(name)]:
        raise InputError(f"{table.name}: it lacks the model's {listing(absent)}. Add them.")
    return table


def _id_columns(table: Table, source: Source, terms: list[Term], settings: Any) -> list[str]:
    """By which the predictions can be joined to the rows. A DataFrame keeps its own index."""
    modelled = {folded(name) for name in (settings["response"], *(term.column for term in terms))}
    excluded = set(map(folded, settings["exclude"]))

    def is_key(column: Column) -> bool:
        codes, labels = column.labels()
        is_distinct = 0 < len(labels) == (codes >= 0).sum()
        return is_id(column) or (is_distinct and folded(column.name) in excluded)

    others = [name for name in table.names if folded(name) not in modelled][:_HEADER_HINTS]
    indexes = table.indexes if source.frame is None else []
    return indexes + [column.name for column in table.peek(others) if is_key(column)]


def _coefficient_draws(run: Result, family: Family) -> tuple[pd.DataFrame, Floats | None]:
    """A row for each draw; and where the family has one, that draw's noise."""
    name = family.noise_column
    if "coefficient_draws" in run.table_names:
        long = run.coefficient_draws
        draws = long.pivot(index="draw", columns="variable", values="value").fillna(0.0)
        draws = draws.reindex(range(COEFFICIENT_DRAWS), fill_value=0.0)
        noise = long.groupby("draw")[name].first().to_numpy() if name else None
    else:
        variables, columns = run.coefficients["variable"], set(run.draws)
        # One that is named like another column of the draws is x[name] there.
        renamed = columns - set(variables)
        names = [f"x[{v}]" if f"x[{v}]" in renamed else v for v in variables]
        draws = run.draws[names].set_axis(pd.Index(variables), axis=1)
        noise = run.draws[name].to_numpy() if name else None
    if name != NOISE:
        return draws, noise
    # A linear model's own means are more precise than those of a few thousand draws.
    table, column = (
        ("inclusion", "coef_mean") if "inclusion" in run.table_names else ("coefficients", "mean")
    )
    means = run.table(table).set_index("variable")[column].reindex(draws.columns)
    centres = run.terms[run.terms["variable"] != ""].set_index("variable")["centre"]
    if run.config["target"]["intercept"]:
        means[INTERCEPT] = centres[INTERCEPT] - (means * centres).drop(INTERCEPT).sum()
    return draws - draws.mean() + means, noise


def _encoded(
    table: Table, terms: list[Term], variables: pd.Index, missing: str, held: Ints | None = None
) -> tuple[Floats, Array]:
    """A column for each of `variables`, and whether each row has all the values that it needs.

    Given rows that were `held` out, the others are ignored, and a new level is the reference.
    """
    encoder = Encoder(
        [term for term in terms if term.is_category or any(v in variables for v in term.variables)]
    )
    singles = [term for term in encoder.terms if term.column]
    names = [table.find(term.column, "data") for term in singles]
    is_held = None if held is None else np.isin(np.arange(len(table.rows)), held)

    def read(term: Term, column: Column) -> Cells:
        stand_in = term.levels[0] if term.is_category and held is not None else None
        values, labels = read_cells_of(term, column, stand_in)
        if is_held is not None:
            values = np.where(is_held, values, np.nan)
        require_domain(term, column, values)
        return Cells(values, labels)

    columns = {column.name: column for column in table.columns(list(dict.fromkeys(names)))}
    cells = [read(term, columns[name]) for term, name in zip(singles, names)]
    n_gaps = sum((np.isnan(column.values) for column in cells), np.zeros(len(table.rows), int))
    complete, is_partial = n_gaps == 0, (n_gaps > 0) & (n_gaps < len(cells))
    if is_partial.any() and missing == "error":
        row = is_partial.argmax()
        name = next(name for name, column in zip(names, cells) if np.isnan(column.values[row]))
        raise table.column(name, "data").error(row, _MISSING)
    x = np.ones((len(variables), len(complete)))
    places = variables.get_indexer(pd.Index(encoder.variables))
    for place, values in zip(places, encoder.encode(cells, len(complete))):
        if place >= 0:
            x[place] = values
    return x.T, complete


def _predicted(
    family: Family,
    x: Floats,
    sizes: Floats,
    draws: Floats,
    noise: Floats | None,
    observed: Floats | None = None,
) -> pd.DataFrame:
    centre, unit = draws.mean(axis=0), family.unit(noise)
    deviations = (draws - centre).T / unit

    def of_rows(at: slice) -> dict[str, Floats]:
        rows = x[at]
        eta = LinearPredictor(
            (rows @ centre)[:, None], (rows @ deviations).astype(np.float32), unit
        )
        found = family.predict(eta, sizes[at], noise)
        if observed is not None:
            y, n = observed[at, None], sizes[at, None]
            logs = family.log_densities(eta.middle + unit * eta.offsets, y, n, noise)
            top = logs.max(axis=1)
            found["log_score"] = top + np.log(np.exp(logs - top[:, None]).mean(axis=1))
        return found

    with thread_pool() as pool:
        blocks = list(
            pool.map(
                of_rows, (slice(i, i + _BLOCK_ROWS) for i in range(0, len(x) or 1, _BLOCK_ROWS))
            )
        )
    return pd.DataFrame({name: np.concatenate([b[name] for b in blocks]) for name in blocks[0]})
