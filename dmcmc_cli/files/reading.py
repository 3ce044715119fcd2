"""The one reader for users' tables: CSV and its kin, gzip, Parquet, workbooks and DataFrames."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dmcmc_cli.errors import InputError
from dmcmc_cli.files.delimited import read_delimited
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import MISSING, Table, holds_numbers, holds_text
from dmcmc_cli.files.workbook import read_workbook

OWN_KEY = b"dmcmc"  # in the metadata of a run's copy of a table: its decimal mark and its indexes
_PARQUET, _WORKBOOKS = b"PAR1", (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(source: Source, layout: Layout) -> Table:
    table = _from_frame(source) if source.frame is not None else _from_bytes(source, layout)
    table.missing = [w for w in (*MISSING, *layout.missing_values) if w not in layout.not_missing]
    if source.path is None:
        table.used = source.uses.setdefault(layout, set())
    return table


def _from_bytes(source: Source, layout: Layout) -> Table:
    """The format is told by the content, so neither the name nor a pipe can mislead."""
    if is_text(source := source.unzipped()):
        return read_delimited(source, layout)
    return _from_parquet(source) if _start(source) == _PARQUET else read_workbook(source, layout)


def is_text(source: Source) -> bool:
    return source.frame is None and _start(source) not in (_PARQUET, *_WORKBOOKS)


def _start(source: Source) -> bytes:
    with source.open() as stream:
        return stream.read(4)


def _from_frame(source: Source) -> Table:
    frame = source.frame
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{source.name}: it must be pandas' own. Convert it, as by to_pandas().")
    levels = [name for name in frame.index.names if name is not None and name not in frame]

    columns = [column for _, column in frame.items()]

    def cells(place: int) -> Any:
        if place < frame.shape[1]:
            return _as_arrow(columns[place], source)
        return _as_arrow(frame.index.to_frame()[levels[place - frame.shape[1]]], source)

    return Table.of(
        source.name,
        [*frame.columns, *levels],
        np.arange(1, len(frame) + 1),
        lambda places: list(map(cells, places)),
        indexes=range(frame.shape[1], frame.shape[1] + len(levels)),
    )


def _as_arrow(column: pd.Series, source: Source) -> Any:
    """Numbers, truth values, categories, or else text as pandas would write it."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = pd.Series(np.asarray(column))
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels, codes = _as_arrow(column.cat.categories.to_series(), source), column.cat.codes
        return _as_category(levels.take(pa.array(codes.to_numpy(), mask=codes.to_numpy() < 0)))
    try:
        if column.dtype == np.float64:  # The usual case needs no table around it.
            return pa.chunked_array([pa.array(column.to_numpy(), from_pandas=True)])
        is_plain = column.dtype.kind in "fiub"
        return pa.table({"cells": column if is_plain else column.astype("string")})["cells"]
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise InputError(
            f"{source.name}, column {column.name!r}: it holds neither plain numbers nor text "
            f"({error}). Convert it, or exclude it."
        ) from None


def _as_category(cells: Any) -> Any:
    return cells.cast(pa.large_string()).dictionary_encode()


def _from_parquet(source: Source) -> Table:
    """As from the DataFrame, where pandas wrote it."""
    import pyarrow.parquet as pq

    def damaged(error: Exception) -> InputError:
        return InputError(f"{source.name}: the Parquet file is damaged ({error}). Save it again.")

    try:
        held = pa.BufferReader(source.content) if source.content else source.path
        schema = (file := pq.ParquetFile(held, pre_buffer=False)).schema_arrow
        about = schema.pandas_metadata or {"columns": [], "index_columns": []}
        about |= json.loads((schema.metadata or {}).get(OWN_KEY, "{}"))
        categories = {
            c["field_name"] for c in about["columns"] if c["pandas_type"] == "categorical"
        }
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise damaged(error) from None
    stored = schema.names

    def plain(name: str, cells: Any) -> Any:
        if not (holds_numbers(cells) or holds_text(cells)):
            cells = _as_arrow(cells.to_pandas().rename(name), source)
        return _as_category(cells) if name in categories else cells

    def fetch(places: Sequence[int]) -> list[Any]:
        names = [stored[place] for place in places]
        try:
            return list(map(plain, names, file.read(names).columns))
        except (pa.ArrowException, OSError) as error:
            raise damaged(error) from None

    indexes = [i for i, name in enumerate(stored) if name in about["index_columns"]]
    table = Table.of(source.name, stored, np.arange(1, file.metadata.num_rows + 1), fetch, indexes)
    table.notes, table.decimal = ["Parquet"], about.get("decimal", ".")
    return table
