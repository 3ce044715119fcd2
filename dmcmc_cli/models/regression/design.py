"""From the user's table to a design matrix."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.ids import is_named_id
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.table import Table
from dmcmc_cli.limits import require_memory
from dmcmc_cli.models.regression.encoder import (
    INTERCEPT,
    Cells,
    Encoder,
    Relation,
    Term,
    read_cells,
    require_domain,
)
from dmcmc_cli.models.regression.family import Response, family_of
from dmcmc_cli.models.regression.formula import read_formula
from dmcmc_cli.models.regression.margins import aliased, relations, require_near_zero
from dmcmc_cli.models.regression.rows import read_outcomes, usable_rows
from dmcmc_cli.models.regression.settings import GlmSettings, RegressionSettings
from dmcmc_cli.models.regression.terms import learn_terms
from dmcmc_cli.models.regression.units import Units


@dataclass
class Design:
    """`matrix` has a row for each variable, which is (its data - `centre`) / `scale`.

    Under normal priors the intercept is the first term. Under a g-prior centring removes it.
    """

    family: Any
    encoder: Encoder
    matrix: Floats
    centre: Floats
    scale: Floats
    always: Array  # by term
    response: Response
    rows: Ints  # of the file, that were used
    notes: list[str]
    reading: str
    has_intercept: bool
    has_intercept_term: bool
    relations: Sequence[Relation] = ()

    @property
    def description(self) -> list[str]:
        terms = self.encoder.terms[self.has_intercept_term :]
        numeric = [term.name for term in terms if not term.levels and not term.factors]
        lines = [self.reading, f"response: {self.response.description}{self.family.in_words}"]
        lines.append(f"{len(numeric):,} numeric predictors: {listing(numeric, 12)}")
        for term in terms:
            name, levels = term.name, term.levels
            if term.is_category:
                lines.append(
                    f"categorical {name}: reference {levels[0]!r}, against {listing(levels[1:])}"
                )
            elif levels:
                knots = listing(f"{knot:.6g}" for knot in sorted(map(float, levels)))
                lines.append(f"{name}: knots at {knots}; reference {float(levels[0]):.6g}")
        if products := [term.name for term in terms if term.factors]:
            lines.append(f"interactions, each only with its main effects: {listing(products, 12)}")
            lines.append(
                "so each of those main effects is for the reference level of what it interacts "
                "with, or for a value of 0, which center(x) would move"
            )
        return lines

    @property
    def row_weights(self) -> Floats:
        """As a `RowGram` takes them."""
        counts = self.response.counts
        return counts if (counts != 1).any() else np.zeros(0)

    @property
    def outcomes(self) -> Floats:
        return np.stack([self.response.values, self.response.sizes]) * self.response.weights

    def units(self) -> Units:
        intercept = 0 if self.has_intercept_term else None
        return Units(self.encoder.variables, 1 / self.scale, self.centre, intercept)

    def units_with_response(self, centre: float, scale: float) -> Units:
        """Where the response is centred and scaled too. The intercept then comes last."""
        names, intercept = self.encoder.variables, len(self.scale) if self.has_intercept else None
        per_unit = scale / np.append(self.scale, 1.0)
        return Units([*names, INTERCEPT], per_unit, np.append(self.centre, 0.0), intercept, centre)

    def terms_table(self, units: Units) -> pd.DataFrame:
        """The encoder, and in rows with no predictor, any centre of the response and relations."""
        ends = np.stack([self.matrix.min(axis=1), self.matrix.max(axis=1)])
        table = self.encoder.table(self.centre)
        for name, values in zip(("low", "high"), _rounded_outward(ends * self.scale + self.centre)):
            table[name] = table["variable"].map(dict(zip(self.encoder.variables, values)))
        if units.response_centre is not None:
            response: Any = [INTERCEPT * self.has_intercept, "", "", units.response_centre]
            table.loc[len(table)] = [*response, "", "", "", np.nan, np.nan]
        for relation in self.relations:  # It belongs to no predictor.
            row: Any = ["", "", "", np.nan, "", "", json.dumps(relation), np.nan, np.nan]
            table.loc[len(table)] = row
        return table


def _rounded_outward(ends: Floats) -> Floats:
    """So that a range does not give away any row's own value."""
    unit = 10 ** np.floor(np.log10(np.maximum(ends[1] - ends[0], 1e-300)) - 1)
    with np.errstate(all="ignore"):
        return np.stack([np.floor(ends[0] / unit + 1e-6), np.ceil(ends[1] / unit - 1e-6)]) * unit


def read_data(settings: RegressionSettings) -> Table:
    named = [settings.response, *(settings.predictors or ()), *settings.always, *settings.exclude]
    labelled = [*settings.categorical, *settings.reference]
    return read_table(settings.data, settings.layout(named, labelled, settings.decimal))


def read_design(
    settings: RegressionSettings, *, selecting: bool, rows: pd.Series | None = None
) -> Design:
    """`rows` picks some by their numbers, each with the share of its weight that is to count."""
    table = read_data(settings)
    family = family_of(settings.kind, vars(settings).get("distribution"))
    response, outcomes = read_outcomes(table, family, settings)
    formula = read_formula(table, settings, list(outcomes))
    names = formula.columns
    require_memory(
        10.0 * len(names) * len(table.rows), f"{table.name}, as a matrix,", "Use fewer columns"
    )
    references = {table.find(k, "target.reference"): v for k, v in settings.reference.items()}
    declared = {*references, *(table.find(n, "target.categorical") for n in settings.categorical)}
    n_observations = np.nansum(response.counts)
    cells = {
        column.name: read_cells(column, n_observations, categorical=column.name in declared)
        for column in table.columns(list(names))
    }

    kept, notes = usable_rows(table, response, outcomes | cells, settings)
    if rows is not None:
        shares = rows.reindex(table.rows, fill_value=0.0).to_numpy()
        response.weights = np.round(response.weights * shares)
        kept &= response.weights > 0
    if not kept.all():
        response = response.of_rows(kept)
        for name, column in cells.items():
            cells[name] = column._replace(values=column.values[kept])
    notes += _doubts({n: c for n, c in cells.items() if n not in declared}, settings)

    cells = _without_constants(cells, settings, notes, selecting=selecting)
    learnt = learn_terms(formula, cells, response.counts, references)
    for (part, *_), term in learnt.items():
        if term.transform:
            values = np.full(len(kept), np.nan)
            values[kept] = cells[part.column].values
            require_domain(term, table.column(part.column, "target.terms"), values)
    terms, n_rows = list(learnt.values()), int(kept.sum())
    always = {term.name for parts, term in learnt.items() if parts in formula.always}
    columns = [cells[parts[0].column] for parts in learnt if len(parts) == 1]
    cells.clear()
    if has_intercept_term := isinstance(settings, GlmSettings) and settings.intercept:
        terms, always = [Term.number(INTERCEPT), *terms], always | {INTERCEPT}
        columns.insert(0, Cells(np.ones(n_rows)))
    if not settings.intercept and (factors := [term.name for term in terms if term.is_category]):
        notes.append(f"With no intercept, the reference level of {listing(factors)} is fixed at 0.")
    encoder = Encoder(terms)
    _require_sound(encoder, n_rows, [INTERCEPT] * (settings.intercept and not has_intercept_term))
    matrix = encoder.encode(columns, n_rows)
    centre, scale = _standardize(matrix, response.counts, settings)
    used = f"{n_rows:,} rows used"
    used += f", which stand for {response.weights.sum():,.0f}" * bool(settings.weights)
    design = Design(
        family=family,
        encoder=encoder,
        matrix=matrix,
        centre=centre,
        scale=scale,
        always=np.array([term.name in always for term in encoder.terms], bool),
        response=response,
        rows=table.rows[kept],
        notes=notes,
        reading=f"{table.name}: {', '.join([*table.notes, used])}",
        has_intercept=settings.intercept,
        has_intercept_term=has_intercept_term,
    )
    return _without_aliased(design)


def _without_aliased(design: Design) -> Design:
    encoder, matrix, centre, scale = design.encoder, design.matrix, design.centre, design.scale
    is_out = aliased(encoder, matrix, design.response.counts, centred=design.has_intercept)
    if not is_out.any():
        return design

    def data(columns: Ints) -> Floats:
        return matrix[columns] * scale[columns, None] + centre[columns, None]

    require_near_zero(encoder, data, is_out)
    dropped = dict.fromkeys(compress(encoder.variables, is_out))
    terms = [term.without(dropped) for term in encoder.terms]
    is_left = [bool(term.variables) for term in terms]
    note = f"Left out, because simpler terms already give them: {listing(dropped, 20)}."
    _require_sound(left := Encoder(list(compress(terms, is_left))), matrix.shape[1], [])
    return replace(
        design,
        encoder=left,
        matrix=matrix[~is_out],
        centre=centre[~is_out],
        scale=scale[~is_out],
        always=design.always[is_left],
        notes=[*design.notes, note],
        relations=relations(encoder, data, is_out),
    )


def _doubts(cells: dict[str, Cells], settings: RegressionSettings) -> Iterator[str]:
    """About columns whose part the config has not stated."""
    if settings.predictors is None and (ids := list(filter(is_named_id, cells))):
        yield f"Named like ids, but used as predictors: {listing(ids)}. See `exclude`."
    for name, (_, labels) in cells.items():
        words = [label for label in labels or () if not label.isdecimal()]
        if labels and len(words) < len(labels):
            yield (
                f"{name} has {listing(words, 3)} among its numbers, so all are read as levels. See "
                "`missing_values` and `categorical`."
            )


def _without_constants(
    cells: dict[str, Cells], settings: RegressionSettings, notes: list[str], *, selecting: bool
) -> dict[str, Cells]:
    """A constant is of use only as it stands, unscaled, or in place of the intercept."""

    def is_useless(name: str) -> bool:
        values = cells[name].values
        if values[0] != values[-1] or np.ptp(values) > 0:
            return False
        as_it_stands = not settings.standardize and not selecting
        as_intercept = not settings.intercept and values[0] != 0
        return cells[name].labels is not None or not (as_it_stands or as_intercept)

    if useless := set(filter(is_useless, cells)):
        notes.append(f"Left out, because constant: {listing(sorted(useless), 20)}.")
    return {name: column for name, column in cells.items() if name not in useless}


def _require_sound(encoder: Encoder, n: int, reserved: list[str]) -> None:
    variables = encoder.variables
    for names in map(pd.Index, (variables + reserved, [term.name for term in encoder.terms])):
        for name in names[names.duplicated()]:
            raise InputError(
                f"target.data: two variables would be named {name!r}. Rename a column."
            )
    if not variables:
        raise InputError("target.predictors: no predictor is left to fit. Add one that varies.")
    require_memory(
        8.0 * len(variables) * n, "target.data, with its indicators,", "Use fewer levels"
    )


def _standardize(
    matrix: Floats, counts: Floats, settings: RegressionSettings
) -> tuple[Floats, Floats]:
    """In place, as if each row were repeated by its count. The g-prior is the same on any scale,
    so its design is always scaled."""
    centre, scale = np.zeros(len(matrix)), np.ones(len(matrix))
    centred, skip = settings.intercept, 0
    if isinstance(settings, GlmSettings):
        if not settings.standardize:
            if max(-matrix.min(), matrix.max()) > 1e100:
                raise InputError("target.data: some values are too large to square. Rescale them.")
            return centre, scale
        # A prior on the intercept in the data's units is one on the uncentred intercept.
        centred, skip = centred and not settings.prior.names_intercept, settings.intercept
    block, total = max(1, 2**18 // matrix.shape[1]), counts.sum()
    for start in range(skip, len(matrix), block):
        rows, at = matrix[start : start + block], slice(start, start + block)
        low, high = rows.min(axis=1), rows.max(axis=1)
        # Squares may be out of range in the data's units. Dividing by a power of 2 loses nothing.
        unit = np.where(low < high, np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1]), 1.0)
        rows /= unit[:, None]
        mean = rows @ counts / total
        deviations = rows - mean[:, None]
        variance = np.square(deviations, out=deviations) @ counts / max(total - 1, 1)
        sd = np.where(low < high, np.sqrt(variance), 1.0)
        rows -= centred * mean[:, None]
        rows /= sd[:, None]
        centre[at], scale[at] = centred * mean * unit, sd * unit
    return centre, scale
