"""The one reader for users' tables: CSV and its kin, gzip, Parquet, workbooks and DataFrames."""

import csv
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dmcmc_cli.errors import InputError, suggestion
from dmcmc_cli.files.delimited import read_delimited
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import Table, folded

_PARQUET, _WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(source: Source, layout: Layout) -> Table:
    """The format is told by the content, so neither the name nor a pipe can mislead."""
    if source.frame is not None:
        return _from_frame(source)
    source = source.unzipped()
    with source.open() as stream:
        start = stream.read(4)
    if start == _PARQUET:
        return _from_parquet(source)
    if start in _WORKBOOKS:
        return _from_workbook(source, layout)
    return read_delimited(source.read(), source.name, layout)


def _named(names: Sequence[Any]) -> dict[int, str]:
    """The columns that are data, by position: an index that pandas wrote out is not."""
    stripped = (str(name).strip() for name in names)
    indexes = ("Unnamed: 0", "__index_level_0__", "")
    return {i: name for i, name in enumerate(stripped) if name not in indexes}


def _from_frame(source: Source) -> Table:
    frame, named = source.frame, _named(source.frame.columns)
    places = list(named)

    def fetch(positions: Sequence[int]) -> list[Any]:
        columns = (frame.iloc[:, places[position]] for position in positions)
        typed = (
            column.astype("string") if column.dtype == object else column for column in columns
        )
        return [pa.table({"cells": column})["cells"] for column in typed]

    return Table(source.name, list(named.values()), np.arange(1, len(frame) + 1), fetch)


def _from_parquet(source: Source) -> Table:
    import pyarrow.parquet as pq

    try:
        held = pa.BufferReader(source.content) if source.content else source.path
        file = pq.ParquetFile(held, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source.name}: the Parquet file is damaged ({error}).") from None
    stored = file.schema_arrow.names
    named = _named(stored)
    places = list(named)

    def fetch(positions: Sequence[int]) -> list[Any]:
        return file.read([stored[places[position]] for position in positions]).columns

    rows = np.arange(1, file.metadata.num_rows + 1)
    return Table(source.name, list(named.values()), rows, fetch, notes=["Parquet"])


def _from_workbook(source: Source, layout: Layout) -> Table:
    """A sheet is written out as CSV, so that it meets the same rules as any other."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with source.open() as stream:
            book = CalamineWorkbook.from_filelike(stream)
        names = _sheet_names(book.sheet_names, layout.sheet, source.name)
        loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheets = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in loaded}
    except CalamineError as error:
        raise InputError(f"{source.name}: it cannot be read as a workbook ({error}).") from None
    wanted = {folded(name) for name in layout.expected}
    fitting = [
        name
        for name, rows in sheets.items()
        if any(wanted <= {folded(_cell(cell)) for cell in row} for row in rows[:200])
    ]
    if len(fitting) > 1:
        raise InputError(f"{source.name}: the sheets {fitting} all fit. Name one with `sheet`.")
    name = (fitting or names)[0]
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(map(_cell, row) for row in sheets[name])
    table = read_delimited(text.getvalue().encode("utf-8-sig"), source.name, layout)
    table.notes[0] = f"sheet {name!r}"
    return table


def _sheet_names(names: list[str], asked: str | None, file: str) -> list[str]:
    if asked is None:
        return names
    if found := [name for name in names if folded(name) == folded(asked)]:
        return found[:1]
    raise InputError(f"target.sheet: {file} has no sheet {asked!r}. {suggestion(asked, names)}")


def _cell(value: Any) -> str:
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
