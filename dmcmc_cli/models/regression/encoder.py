"""From a table's columns to a regression's variables, in one way for the fit and for new rows.

A term is a number, or a category that becomes an indicator for each level but one. A run keeps its
encoder as the table `terms`.
"""

import mmap
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.errors import InputError, listing, suggestion
from dmcmc_cli.files.ids import are_too_many_levels
from dmcmc_cli.files.spellings import doubtful_twins, find_level, merged_spellings
from dmcmc_cli.files.table import Column

INTERCEPT = "intercept"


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


def read_cells(column: Column, n_observations: float, *, categorical: bool) -> Cells:
    if categorical or not column.is_numeric():
        codes, labels = merged_spellings(*column.labels())
        if not categorical:
            _require_levels(column, codes, labels, n_observations)
        return Cells(np.where(codes < 0, np.nan, codes), labels)
    values = column.numbers(", or name it in `missing_values`, or the column in `categorical`")
    if np.isinf(values).any():
        raise column.error(np.isinf(values).argmax(), "the value is infinite. Correct or blank it.")
    return Cells(_releasable(values))


def _require_levels(column: Column, codes: Ints, labels: list[str], n: float) -> None:
    if are_too_many_levels(len(labels), n):
        raise InputError(
            f"target.data: the text column {column.name!r} has {len(labels):,} different values in "
            f"{len(codes):,} rows, as ids do. List it under `exclude`, or under `categorical` if "
            "it really is a predictor."
        )
    if twins := doubtful_twins(labels):
        raise column.error(
            (codes == labels.index(twins[1])).argmax(),
            f"{twins[1]!r} and {twins[0]!r} differ only in case. Spell them alike; or, if they are "
            "two levels, list the column under `categorical`.",
        )


def _releasable(values: Floats) -> Floats:
    """A copy, so that the reader's buffer can go. A large one has its own pages, which go back to
    the system as soon as it is freed; the heap might keep them."""
    if values.nbytes < 2**20:
        return values.copy()
    copy = np.frombuffer(mmap.mmap(-1, values.nbytes))
    copy[:] = values
    return copy


def categorical_term(name: str, cells: Cells, counts: Floats, reference: str | None) -> Term:
    labels = cells.labels or []
    counts = np.bincount(cells.values.astype(int), counts, len(labels)).astype(float)
    seen = {label: count for label, count in zip(labels, counts) if count}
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


def read_cells_of(term: Term, column: Column, unseen_level: str | None = None) -> Cells:
    """New rows, whose labels must be levels that the term has, unless one is to stand in."""
    if not term.levels:
        values = column.numbers()
        return Cells(np.where(np.isfinite(values), values, np.nan))
    codes, labels = column.labels()
    # Where the table holds numbers, their spelling is lost already, and 2 is the level 2.0.
    endings = ("", ".0") if column.is_typed_numeric else ("",)
    found = [
        next(
            filter(None, (find_level(label + ending, term.levels) for ending in endings)),
            unseen_level,
        )
        for label in labels
    ]
    if None in found:
        unseen = found.index(None)
        raise column.error(
            (codes == unseen).argmax(),
            f"the level {labels[unseen]!r} was not in the data that the model was fitted to, which "
            f"had {listing(term.levels)}. Correct it, or remove the row.",
        )
    return Cells(
        np.append([term.levels.index(level or "") for level in found], np.nan)[codes],
        list(term.levels),
    )


@dataclass(frozen=True)
class Encoder:
    terms: list[Term]

    @cached_property
    def variables(self) -> list[str]:
        return [variable for term in self.terms for variable in term.variables]

    @cached_property
    def widths(self) -> Ints:
        return np.array([max(1, len(term.levels) - 1) for term in self.terms], dtype=np.int64)

    def encode(self, columns: list[Cells], n_rows: int) -> Floats:
        """A row for each variable. It empties `columns`, so that no data is in memory twice."""
        matrix, end = np.empty((len(self.variables), n_rows)), len(self.variables)
        for term, width in zip(reversed(self.terms), reversed(self.widths)):
            (values, labels), rows = columns.pop(), matrix[end - width : end]
            if labels is None:
                rows[0] = values
            else:
                for row, level in zip(rows, term.levels[1:]):
                    row[:] = values == labels.index(level)
            end -= width
        return matrix

    def table(self, centres: Floats, spreads: Floats) -> pd.DataFrame:
        """With each variable's centre and sd. A reference level has no variable."""
        rows: list[tuple[Any, ...]] = []
        moments = zip(centres, spreads)
        for term in self.terms:
            rows += [("", term.name, level, np.nan, np.nan) for level in term.levels[:1]]
            levels = term.levels[1:] or [""]
            for variable, level, (centre, sd) in zip(term.variables, levels, moments):
                rows.append((variable, term.name, level, centre, 1.0 if level or not sd else sd))
        return pd.DataFrame(rows, columns=["variable", "predictor", "level", "centre", "spread"])

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        levels: dict[str, list[str]] = {}
        for variable, name, level in zip(table["variable"], table["predictor"], table["level"]):
            own = levels.setdefault(name, [])
            if level:
                own.insert(len(own) if variable else 0, level)
        return cls([Term(name, tuple(own)) for name, own in levels.items() if name])
