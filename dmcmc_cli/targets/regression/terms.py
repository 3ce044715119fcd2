"""Predictors: a number, or a category that becomes an indicator for each level but one."""

import mmap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError, suggestion
from dmcmc_cli.files.spellings import merged_spellings
from dmcmc_cli.files.table import Column, folded

MOST_LEVELS = 1000


class Term(NamedTuple):
    name: str
    levels: tuple[str, ...] = ()  # the reference first; none for a number

    @property
    def variables(self) -> list[str]:
        return (
            [f"{self.name}[{level}]" for level in self.levels[1:]] if self.levels else [self.name]
        )


class Cells(NamedTuple):
    """A column as read: numbers, or codes into `labels`. NaN is a missing cell."""

    values: Floats
    labels: list[str] | None = None


def read_cells(column: Column, missing: Sequence[str], *, categorical: bool) -> Cells:
    if categorical or not column.is_numeric(missing):
        codes, labels = merged_spellings(*column.labels(missing))
        return Cells(np.where(codes < 0, np.nan, codes), labels)
    values = column.numbers(missing, ", or name it in `missing_values` or `categorical`")
    if np.isinf(values).any():
        raise column.error(np.isinf(values).argmax(), "the value is infinite. Correct or blank it.")
    return Cells(_releasable(values))


def _releasable(values: Floats) -> Floats:
    """A copy, so that the reader's buffer can go. A large one has its own pages, which go back to
    the system as soon as it is freed; the heap might keep them."""
    if values.nbytes < 2**20:
        return values.copy()
    copy = np.frombuffer(mmap.mmap(-1, values.nbytes))
    copy[:] = values
    return copy


def looks_like_ids(n_levels: int, n_rows: int) -> bool:
    return n_levels > max(3, min(n_rows / 2, MOST_LEVELS))


def categorical_term(name: str, cells: Cells, reference: str | None, *, declared: bool) -> Term:
    labels = cells.labels or []
    counts = np.bincount(cells.values.astype(int), minlength=len(labels))
    seen = {label: count for label, count in zip(labels, counts) if count}
    if not declared and looks_like_ids(len(seen), len(cells.values)):
        raise InputError(
            f"target.data: the text column {name!r} has {len(seen):,} different values in "
            f"{len(cells.values):,} rows, as ids do. List it under `exclude`, or under "
            "`categorical` if it really is a predictor."
        )
    levels = sorted(seen, key=lambda level: (not level.isdigit() or len(level), level))
    first = (
        max(levels, key=seen.__getitem__) if reference is None else find_level(reference, levels)
    )
    if first is None:
        raise InputError(
            f"target.reference.{name}: there is no level {reference!r}. "
            f"{suggestion(reference or '', levels)}"
        )
    return Term(name, (first, *(level for level in levels if level != first)))


def find_level(text: str, levels: Sequence[str]) -> str | None:
    if text in levels:
        return text
    alike = [level for level in levels if _meaning(level) == _meaning(text)]
    return alike[0] if len(alike) == 1 else None


def _meaning(label: str) -> float | str:
    try:
        return float(label)
    except ValueError:
        word = folded(label).removesuffix(".")
        return {"true": "yes", "false": "no"}.get(word, word)


def write_term(term: Term, cells: Cells, out: Floats) -> None:
    """Fill one row of `out` for each of the term's variables."""
    if cells.labels is None:
        out[0] = cells.values
        return
    for row, level in zip(out, term.levels[1:]):
        row[:] = cells.values == cells.labels.index(level)
