"""Files of bare numbers: a vector, a matrix, or values with labels. A header is optional."""

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import Column, Table


def read_bare(source: Source, labels: int = 0) -> Table:
    """The first `labels` columns stay text."""
    return read_table(source, Layout(needs_header=False, text=labels))


def complete_numbers(column: Column, *, logs: bool = False) -> Floats:
    """Every cell must be finite, although `logs` may be -inf."""
    values = column.numbers()
    bad = ~np.isfinite(values) & ~(logs & (values == -np.inf))
    if bad.any():
        raise column.error(bad.argmax(), "the number is missing or infinite. Fill it in.")
    return values


def as_matrix(table: Table, *, logs: bool = False) -> Floats:
    return np.column_stack([complete_numbers(c, logs=logs) for c in table.columns(table.names)])
