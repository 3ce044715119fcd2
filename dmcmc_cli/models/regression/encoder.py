"""From a table's columns to a regression's variables, in one way for the fit and for new rows.

A term is a number, a function of one, a category that becomes an indicator for each level but one,
a spline that becomes a curve for each knot but one, or the products of other terms' variables. A
run keeps its encoder as the table `terms`.
"""

import json
import mmap
from collections.abc import Container, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError, listing, suggestion
from dmcmc_cli.files.ids import are_too_many_levels
from dmcmc_cli.files.spellings import doubtful_twins, find_level, merged_spellings
from dmcmc_cli.files.table import Column
from dmcmc_cli.models.regression.transforms import SPLINE, spline_basis, transformed

INTERCEPT = "intercept"
_SAVED = ["variable", "predictor", "level", "centre", "column", "transform", "factors"]


class Term(NamedTuple):
    name: str
    variables: tuple[str, ...]
    column: str = ""  # that it is made from, unless it is an interaction
    transform: str = ""
    levels: tuple[str, ...] = ()  # or knots. The first have no variable, and the rest one each.
    factors: tuple[tuple[str, ...], ...] = ()  # of each variable of an interaction
    margins: tuple[str, ...] = ()

    @classmethod
    def number(cls, name: str) -> Term:
        return cls(name, (name,), name)

    @property
    def is_category(self) -> bool:
        return bool(self.levels) and not self.transform

    @property
    def n_references(self) -> int:
        return max(len(self.levels) - len(self.variables), 0)

    def without(self, dropped: Container[str]) -> Term:
        is_kept = [variable not in dropped for variable in self.variables]
        ranks = [False] * self.n_references + is_kept
        return self._replace(
            variables=tuple(compress(self.variables, is_kept)),
            levels=tuple(level for _, level in sorted(zip(ranks, self.levels), key=itemgetter(0))),
            factors=tuple(compress(self.factors, is_kept)),
        )


class Relation(NamedTuple):
    """In the rows that were fitted, a product of `factors` was always so much of other variables,
    and a constant. The fit says nothing of a row in which it is not."""

    factors: tuple[str, ...]
    others: list[str]
    weights: list[float]
    slack: float

    def is_broken(self, x: pd.DataFrame) -> Array:
        product = x[list(self.factors)].to_numpy().prod(axis=1)
        return (
            np.abs(x[self.others].to_numpy() @ self.weights[:-1] + self.weights[-1] - product)
            > self.slack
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
    others = [level for level in levels if level != first]
    return Term(name, tuple(f"{name}[{level}]" for level in others), name, "", (first, *others))


def require_domain(term: Term, column: Column, values: Floats) -> None:
    """`values` has an entry for each of the column's rows, which is NaN if it is not used."""
    if term.transform not in ("", SPLINE):
        is_outside = ~np.isfinite(transformed(values, term.transform)) & ~np.isnan(values)
        if is_outside.any():
            raise column.error(
                row := is_outside.argmax(),
                f"{term.name} has no finite value at {values[row]:g}. Correct the cell, or change "
                "the term.",
            )


def read_cells_of(term: Term, column: Column, unseen_level: str | None = None) -> Cells:
    """New rows, whose labels must be levels that the term has, unless one is to stand in."""
    if not term.is_category:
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
    def places(self) -> dict[str, int]:
        return {variable: place for place, variable in enumerate(self.variables)}

    @cached_property
    def widths(self) -> Ints:
        return np.array([len(term.variables) for term in self.terms], dtype=np.int64)

    @cached_property
    def margins(self) -> dict[int, list[int]]:
        """By number, for the terms that have any."""
        numbers = {term.name: number for number, term in enumerate(self.terms)}
        return {
            number: sorted(numbers[name] for name in term.margins if name in numbers)
            for number, term in enumerate(self.terms)
            if term.margins
        }

    def columns_of(self, terms: Iterable[int]) -> Ints:
        return np.array([self.places[v] for term in terms for v in self.terms[term].variables], int)

    def encode(self, columns: list[Cells], n_rows: int) -> Floats:
        """A row for each variable, from the cells of each term but the interactions, which come
        last. It empties `columns`, so that no data is in memory twice."""
        matrix = np.empty((len(self.variables), n_rows))
        for term in reversed(self.terms[: len(columns)]):
            first = self.places[term.variables[0]]
            _fill(matrix[first : first + len(term.variables)], term, columns.pop())
        for term in self.terms:
            for variable, factors in zip(term.variables, term.factors):
                with np.errstate(over="ignore"):
                    row = matrix[[self.places[name] for name in factors]].prod(axis=0)
                if np.isinf(row).any():
                    raise InputError(f"target.terms: {variable} is too large. Rescale its columns.")
                matrix[self.places[variable]] = row
        return matrix

    def table(self, centres: Floats) -> pd.DataFrame:
        """With each variable's centre. A reference has no variable."""
        rows: list[tuple[Any, ...]] = []
        for term in self.terms:
            source, skipped = (term.column, term.transform), term.n_references
            rows += [("", term.name, level, np.nan, *source, "") for level in term.levels[:skipped]]
            for i, variable in enumerate(term.variables):
                place, factors = self.places[variable], term.factors[i] if term.factors else ()
                level = term.levels[skipped + i] if term.levels else ""
                product = json.dumps(factors, ensure_ascii=False) if factors else ""
                rows.append((variable, term.name, level, centres[place], *source, product))
        return pd.DataFrame(rows, columns=_SAVED)

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        if "column" not in table:  # Run folders of format 1 had only plain columns.
            table = table.assign(column=table["predictor"], transform="", factors="")
        by_term: dict[str, list[Any]] = {}
        for row in table[table["predictor"] != ""].itertuples():
            by_term.setdefault(str(row.predictor), []).append(row)
        terms = [
            Term(
                name=name,
                variables=tuple(row.variable for row in rows if row.variable),
                column=rows[0].column,
                transform=rows[0].transform,
                levels=tuple(
                    r.level for r in sorted(rows, key=lambda r: r.variable != "") if r.level
                ),
                factors=tuple(tuple(json.loads(row.factors)) for row in rows if row.factors),
            )
            for name, rows in by_term.items()
        ]
        return cls(terms)


def _fill(rows: Floats, term: Term, cells: Cells) -> None:
    values, labels = cells
    if labels is not None:
        for row, level in zip(rows, term.levels[1:]):
            row[:] = values == labels.index(level)
    elif term.transform == SPLINE:
        rows[:] = spline_basis(values, list(map(float, term.levels)))[term.n_references :]
    else:
        rows[0] = transformed(values, term.transform) if term.transform else values
