"""The records of one file or of two, numbered through both, with each field coded alike in all."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Ints
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.table import Column, Table, folded
from dmcmc_cli.models.linkage import cleaning
from dmcmc_cli.models.linkage.fields import BLANK, Field
from dmcmc_cli.models.linkage.settings import FieldSettings, RecordSettings
from dmcmc_cli.models.linkage.values import UNKNOWN, read_values, spellings_of
from dmcmc_cli.timing import report_stage


@dataclass(frozen=True)
class Records:
    ids: Array
    sizes: tuple[int, ...]  # of each file
    fields: list[Field]
    rules: list[list[Field]]  # A pair must not disagree on any field of some one of them.
    columns: dict[str, list[Column]]  # as each file has them
    exchanges: list[cleaning.Exchange]
    description: list[str]
    notes: list[str]

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def n_pairs(self) -> int:
        return self.pairs_among(np.ones(len(self), bool))

    def pairs_among(self, is_among: Array) -> int:
        n, *other = (int(own.sum()) for own in np.split(is_among, np.cumsum(self.sizes)[:-1]))
        return n * other[0] if other else n * (n - 1) // 2

    def allows(self, first: Ints, second: Ints) -> Array:
        is_allowed = np.full(len(first), not self.rules)
        for rule in self.rules:
            ends = ((field.codes[first], field.codes[second]) for field in rule)
            is_allowed |= np.all([(a == b) | (a == BLANK) | (b == BLANK) for a, b in ends], axis=0)
        return is_allowed


def read_records(settings: RecordSettings, *, as_they_are: bool = False) -> Records:
    """A field that is blocked on is compared too, since agreeing on it is evidence."""
    blocking = {name: how for rule in settings.block_on for name, how in rule.items()}
    named = settings.fields | {n: how for n, how in blocking.items() if n not in settings.fields}
    tables = {side: _table(settings, side, list(named.values())) for side in settings.files}
    ids = [_ids(table, getattr(settings.id, side, None)) for side, table in tables.items()]
    keys = {name: "fields" if name in settings.fields else "block_on" for name in named}
    columns = {name: _columns(how, tables, keys[name]) for name, how in named.items()}
    fields = []
    for name, how in named.items():
        values = read_values(columns[name], how.compare, settings.missing_values)
        fields.append(Field(name, how.compare, *values))
        report_stage("reading", len(fields) / len(named))
    protected = [*map(folded, settings.not_missing), *spellings_of(settings.not_missing)]
    by_name = {field.name: field for field in fields}  # The user's rules see them as they are.
    fields, notes = cleaning.without_stand_ins(fields, protected)
    if all(np.count_nonzero(field.counts) < 2 for field in fields):
        notes.append("No field varies, so the records say nothing about which are the same.")
    exchanges: list[cleaning.Exchange] = []
    if not as_they_are:
        fields, said = cleaning.without_composites(fields)
        fields, exchanges = cleaning.with_names_in_place(fields)
        notes += [*said, *map(str, exchanges)]
    description = [
        f"{table.name}: {', '.join([*table.notes, f'{len(table.rows):,} records'])}"
        for table in tables.values()
    ]
    description += [
        f"{field.name}: {field.compare}, {np.count_nonzero(field.counts):,} values, "
        f"{(field.codes == BLANK).sum():,} blank"
        for field in fields
    ]
    rules = [[by_name[name] for name in rule] for rule in settings.block_on]
    sizes = tuple(map(len, ids))
    return Records(
        np.concatenate(ids), sizes, fields, rules, columns, exchanges, description, notes
    )


def _table(settings: RecordSettings, side: str, fields: Sequence[FieldSettings]) -> Table:
    named = {getattr(how, side): how.compare for how in [*fields, *filter(None, [settings.id])]}
    texts = [name for name, compare in named.items() if compare != "number"]
    decimal = settings.decimal if len(texts) < len(named) else "."
    table = read_table(settings.files[side], settings.layout(named, texts, decimal))
    table.missing = [*table.missing, *(w for w in UNKNOWN if w not in settings.not_missing)]
    return table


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


def _columns(how: FieldSettings, tables: dict[str, Table], key: str) -> list[Column]:
    lacking = [table for table in tables.values() if not table.has(how.left)]
    if how.left == how.right and 0 < len(lacking) < len(tables):
        raise InputError(
            f"target.{key}: {lacking[0].name} has no column {how.left!r}, only "
            f"{listing(map(repr, lacking[0].names), 20)}. For a field with a name in each file, "
            "write born: {left: dob, right: birth_date}."
        )
    return [table.column(getattr(how, side), f"target.{key}") for side, table in tables.items()]
