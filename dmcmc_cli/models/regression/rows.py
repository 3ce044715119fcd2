"""Which of a table's rows a regression uses. Each other is refused, or counted in a note."""

import numpy as np

from dmcmc_cli.arrays import Array
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.summaries import refuse_summary_rows
from dmcmc_cli.files.table import Table
from dmcmc_cli.models.regression.encoder import Cells
from dmcmc_cli.models.regression.family import Response
from dmcmc_cli.models.regression.settings import RegressionSettings


def usable_rows(
    table: Table, response: Response, predictors: dict[str, Cells], settings: RegressionSettings
) -> tuple[Array, list[str]]:
    outcomes = dict(zip(response.columns, map(Cells, (response.values, response.sizes))))
    cells = outcomes | predictors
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
