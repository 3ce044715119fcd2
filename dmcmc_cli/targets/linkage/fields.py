"""The two files' records, and how well two values of a field agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA, JaroWinkler
from rapidfuzz.process import cdist

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.delimited import Layout
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.table import Table, folded
from dmcmc_cli.targets.linkage.settings import FieldSettings, LinkageSettings

BLANK = 0  # the code of a blank value
NAME_SIMILARITIES = (0.92, 0.8)  # Jaro–Winkler, at the foot of levels 1 and 2
MOST_EDITS = 2
UNLIKE, CROSSED = 3, 4  # levels of a name


class Compared(NamedTuple):
    """One field over a rectangle of pairs. Only distinct values are compared."""

    levels: Array
    left_codes: Ints
    rows: Ints  # of `levels`, for each left record
    columns: Ints


@dataclass
class Field:
    """Levels of agreement run from 0, for equal, to `n_levels - 1`. A blank has `n_levels`.

    Given names and surnames are often entered in each other's place. So where there are several
    names, one that is unlike its counterpart but equals another has a level of its own.
    """

    name: str
    comparison: str
    values: Array  # the distinct texts of both files, the blank first
    left: Ints  # each record's code
    right: Ints
    other_names: Sequence[Ints] = ()  # of each right record, as this field's codes

    @property
    def n_levels(self) -> int:
        return 2 if self.comparison == "exact" else 4 + bool(self.other_names)

    @property
    def frequencies(self) -> Floats:
        """Of each value, in both files together. The blank's is 1."""
        counts = np.bincount(np.append(self.left, self.right), minlength=len(self.values))
        return np.append(1.0, counts[1:] / max(counts[1:].sum(), 1))

    def compared(self, left: Ints, right: Ints) -> Compared:
        """For some left records and some right ones."""
        left_codes, rows = np.unique(self.left[left], return_inverse=True)
        right_codes, columns = np.unique(self.right[right], return_inverse=True)
        levels = self.levels(left_codes, right_codes)
        if not self.other_names:
            return Compared(levels, left_codes, rows, columns)
        # A right record whose other name is among the left values needs a column of its own.
        names = np.column_stack([codes[right] for codes in self.other_names])
        special = np.flatnonzero(np.isin(names, left_codes[left_codes != BLANK]).any(axis=1))
        own = levels[:, columns[special]]
        own[(own == UNLIKE) & (left_codes[:, None, None] == names[special]).any(axis=2)] = CROSSED
        columns[special] = len(right_codes) + np.arange(len(special))
        return Compared(np.hstack([levels, own]), left_codes, rows, columns)

    def levels(self, left: Ints, right: Ints) -> Array:
        """Between each of some left codes and each of some right ones."""
        differ = (left[:, None] != right).view(np.uint8)
        if self.comparison == "name":
            texts, (near, far) = (self.values[left], self.values[right]), NAME_SIMILARITIES
            similarity = cdist(*texts, scorer=JaroWinkler.similarity, score_cutoff=far - 0.01)
            differ = differ + (similarity < near) + (similarity < far)
        elif self.comparison == "edit":
            texts = self.values[left], self.values[right]
            differ = cdist(*texts, scorer=OSA.distance, score_cutoff=MOST_EDITS, dtype=np.uint8)
        differ[left == BLANK] = differ[:, right == BLANK] = self.n_levels
        return differ


class Records(NamedTuple):
    left_ids: Array
    right_ids: Array
    fields: list[Field]
    blocking: list[Field]
    reading: list[str]

    @property
    def sizes(self) -> tuple[int, int]:
        return len(self.left_ids), len(self.right_ids)


def read_records(settings: LinkageSettings) -> Records:
    columns = [*settings.fields.values(), *settings.block_on.values(), *filter(None, [settings.id])]
    tables, ids = [], []
    for side in ("left", "right"):
        names = [getattr(column, side) for column in columns]
        tables.append(
            read_table(getattr(settings, side), Layout(names, settings.sheet, ".", names))
        )
        ids.append(_ids(tables[-1], getattr(settings.id, side, None)))
    blocking = [_field(name, how, tables, "block_on") for name, how in settings.block_on.items()]
    # A field that is blocked on has given its evidence already.
    compared = {name: how for name, how in settings.fields.items() if name not in settings.block_on}
    fields = [_field(name, how, tables, "fields") for name, how in compared.items()]
    _cross([field for field in fields if field.comparison == "name"])
    reading = [f"{t.name}: {', '.join([*t.notes, f'{len(t.rows):,} records'])}" for t in tables]
    return Records(ids[0], ids[1], fields, blocking, reading)


def _cross(names: list[Field]) -> None:
    for field in names:
        field.other_names = [
            pd.Index(field.values).get_indexer(pd.Index(other.values))[other.right].clip(BLANK)
            for other in names
            if other is not field
        ]


def _ids(table: Table, name: str | None) -> Array:
    if name is None:
        return np.arange(1, len(table.rows) + 1)
    column = table.column(name, "target.id")
    ids = column.texts()
    for index in np.flatnonzero(ids == "")[:1]:
        raise column.error(index, "the id is blank. Fill it in, or remove `id` to use row numbers.")
    for index in np.flatnonzero(pd.Index(ids).duplicated())[:1]:
        earlier = table.rows[(ids == ids[index]).argmax()]
        raise column.error(
            index,
            f"the id {ids[index]!r} is also in row {earlier}. Make ids unique, or remove `id` to "
            "use row numbers.",
        )
    return ids


def _field(name: str, how: FieldSettings, tables: list[Table], key: str) -> Field:
    if how.left == how.right and tables[0].has(how.left) != tables[1].has(how.left):
        lacking = tables[tables[0].has(how.left)]
        raise InputError(
            f"target.{key}: {lacking.name} has no column {how.left!r}, only "
            f"{listing(map(repr, lacking.names), 20)}. For a field with a name in each file, write "
            "born: {left: dob, right: birth_date}."
        )
    sides = [t.column(n, f"target.{key}").labels() for t, n in zip(tables, (how.left, how.right))]
    texts = ["", *(folded(label) for _, labels in sides for label in labels)]
    codes, values = pd.factorize(np.array(texts, dtype=object))
    firsts = 1, 1 + len(sides[0][1])
    left, right = (
        codes[np.where(own < 0, 0, own + first)] for (own, _), first in zip(sides, firsts)
    )
    return Field(name, how.compare, values, left, right)
