"""The two files' records, with each field's values coded alike in both."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.table import Table, folded
from dmcmc_cli.models.linkage.fields import BLANK, Field
from dmcmc_cli.models.linkage.settings import FieldSettings, LinkageSettings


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
        layout = settings.layout(names, text=names, decimal=".")
        tables.append(read_table(getattr(settings, side), layout))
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
    _require_one_format(name, tables, [labels for _, labels in sides])
    texts = ["", *(folded(label).removesuffix(".") for _, labels in sides for label in labels)]
    codes, values = pd.factorize(np.array(texts, dtype=object))
    firsts = 1, 1 + len(sides[0][1])
    left, right = (
        codes[np.where(own < 0, 0, own + first)] for (own, _), first in zip(sides, firsts)
    )
    return Field(name, how.compare, values, left, right)


def _require_one_format(name: str, tables: list[Table], labels: list[list[str]]) -> None:
    """Dates or codes that each file writes in its own way would never agree."""
    left, right = ({re.sub(r"\d", "9", folded(text)) for text in side[:1000]} for side in labels)
    if left and right and not left & right and all(form.count("9") >= 4 for form in left | right):
        examples = (f"{side[0]!r} in {table.name}" for table, side in zip(tables, labels))
        raise InputError(
            f"target: {name} is written like {', but like '.join(examples)}. Fields are compared "
            "as text, so save both in one format, or leave the field out."
        )
