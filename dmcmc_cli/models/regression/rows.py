"""Which of a table's rows a regression uses. Each other is refused, or counted in a note."""

import numpy as np

from dmcmc_cli.arrays import Array
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.summaries import refuse_summary_rows
from dmcmc_cli.files.table import Table
from dmcmc_cli.models.regression.encoder import Cells
from dmcmc_cli.models.regression.family import Family, Response, read_counts
from dmcmc_cli.models.regression.settings import RegressionSettings


def read_outcomes(
    table: Table, family: Family, settings: RegressionSettings
) -> tuple[Response, dict[str, Cells]]:
    """The response with its weights, and the columns that they come from."""
    response = family.read_response(table, settings)
    cells = dict(zip(response.columns, map(Cells, (response.values, response.sizes))))
    if settings.weights is not None:
        column = table.column(settings.weights, "target.weights")
        if column.name in cells:
            raise InputError(f"target.weights: {column.name!r} has another part already.")
        response.weights = read_counts(column, "a weight is a number of rows, and")
        cells[column.name] = Cells(response.weights)
    return response, cells


def usable_rows(
    table: Table, response: Response, cells: dict[str, Cells], settings: RegressionSettings
) -> tuple[Array, list[str]]:
    if settings.summary_rows == "error":
        numbers = {name: column.values for name, column in cells.items() if column.labels is None}
        refuse_summary_rows(table, numbers, "set `summary_rows: data`")
    counted = response.counts != 0
    notes = [f"Left out {(~counted).sum():,} rows that count for nothing."] * (not counted.all())
    kept, costs = counted.copy(), {}
    for name, column in cells.items():
        if (gaps := np.isnan(column.values) & counted).any():
            kept &= ~gaps
            costs[name] = gaps.sum()
            if settings.missing == "error" or gaps.all():
                raise table.column(name, "target").error(
                    gaps.argmax(),
                    f"the value is missing, as it is in {gaps.sum():,} of {len(gaps):,} rows. Fill "
                    "it in, `exclude` the column, or set `missing: drop` to leave out such rows."
                    + _doubt(table, name, column, gaps),
                )
            notes += filter(None, [_doubt(table, name, column, gaps).strip()])
    costliest = [f"{name} ({costs[name]:,})" for name in sorted(costs, key=lambda n: -costs[n])]
    if not kept.any():
        remedy = f" Exclude some of {listing(costliest)}." * bool(costs)
        raise InputError(f"{table.name}: every row lacks a value, or counts for nothing.{remedy}")
    if costs:
        dropped = f"{(counted & ~kept).sum():,} of {len(kept):,}"
        notes.insert(0, f"Dropped {dropped} rows with missing values in {listing(costliest)}.")
    return kept, notes


def _doubt(table: Table, name: str, cells: Cells, gaps: Array) -> str:
    """Among codes such as EU and SA, NA may be North America."""
    is_coded = any(label.isupper() and len(label) <= 4 for label in cells.labels or ())
    if is_coded and "NA" in table.column(name, "target").texts()[gaps]:
        return f" In {name}, NA is taken as missing. If it is a level, set `not_missing: [NA]`."
    return ""
