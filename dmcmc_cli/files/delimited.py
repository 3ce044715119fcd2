"""Delimited text as people save it. Once its head is understood, Arrow parses the cells."""

import io
import re
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dmcmc_cli.errors import InputError
from dmcmc_cli.files.head import SEPARATORS, Head, Layout, column_names, decimal_mark, find_head
from dmcmc_cli.files.source import encoding_of
from dmcmc_cli.files.table import MISSING, Column, Table, folded

_HEAD_BYTES, _HEAD_ROWS = 2**22, 200


def read_delimited(content: bytes, name: str, layout: Layout) -> Table:
    encoding = encoding_of(content, name)
    text = content[:_HEAD_BYTES].decode(encoding, "ignore").removeprefix("\ufeff")
    lines = list(islice(io.StringIO(text, newline=""), _HEAD_ROWS))
    if not text.strip(" \t\r\n,;"):
        raise InputError(f"{name}: the file is empty.")
    if "\0" in text:
        raise InputError(f"{name}: this is not a table. Give CSV, TSV, Parquet or xlsx.")
    head = find_head(lines, layout)
    if head.separator == " " and re.search(r"  |(?m:^ )|(?m: \r?$)", text):  # aligned by spaces
        aligned = content.decode(encoding).splitlines()
        tabbed = "\n".join("\t".join(line.split()) for line in aligned)
        return read_delimited(tabbed.encode("utf-8-sig"), name, layout)
    if not head.sample:
        raise InputError(f"{name}: it has a header, but no rows of data.")
    names, decimal = column_names(head), layout.decimal or decimal_mark(head, name)
    text_columns = layout.text
    if isinstance(text_columns, int):
        text_columns = list(filter(None, names))[:text_columns]
    as_text = set(map(folded, text_columns))
    types = {str(i): pa.string() for i, n in enumerate(names) if folded(n) in as_text}
    options = pyarrow.csv.ConvertOptions(
        column_types=types,
        null_values=MISSING,
        true_values=[],
        false_values=[],
        decimal_point=decimal,
    )
    cells, rows = _parse(content, encoding, head, len(names), options, name)
    notes = [f"{encoding.replace('_', '-')} text with {SEPARATORS[head.separator]}"]
    notes += ["decimal commas"] * (decimal == ",") + [f"data from row {head.skipped + 1}"]
    kept = _named_columns(names, cells, name)
    columns = [cells[i] for i in kept]
    table = Table(
        name, [names[i] for i in kept], rows, lambda at: [columns[i] for i in at], decimal, notes
    )
    table.has_header = bool(head.header)
    if head.header:
        _refuse_rows_that_are_not_data(table)
    return table


def _parse(
    content: bytes, encoding: str, head: Head, width: int, options: Any, name: str
) -> tuple[list[Any], Any]:
    """The columns without blank rows, and the numbers of the rows that remain."""
    irregular: list[Any] = []

    def set_aside(row: Any) -> str:
        irregular.append(row)
        return "error" if row.text.strip(" \t,;|\x1a") else "skip"

    def parse(threads: bool) -> Any:
        irregular.clear()
        reading = pyarrow.csv.ReadOptions(
            use_threads=threads,
            block_size=min(max(2**22, 2**14 * width), 2**30),
            skip_rows=head.skipped,
            column_names=[str(i) for i in range(width)],
            encoding=encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=head.separator,
            newlines_in_values=b'"' in content,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        )
        try:
            return pyarrow.csv.read_csv(pa.BufferReader(content), reading, parsing, options)
        except pa.ArrowInvalid as error:
            return error

    parsed = parse(threads=True)
    if irregular:  # Only one thread can tell which rows they are.
        parsed = parse(threads=False)
    if isinstance(parsed, Exception):
        raise InputError(_ragged(irregular[-1], name) if irregular else f"{name}: {parsed}")
    rows = head.skipped + 1 + np.arange(parsed.num_rows + len(irregular))
    rows = rows[~np.isin(rows, [row.number for row in irregular])]
    filled = _filled_rows(parsed.columns)
    return (parsed if filled.all() else parsed.filter(filled)).columns, rows[filled]


def _ragged(row: Any, name: str) -> str:
    return (
        f"{name}, row {row.number}: it has {row.actual_columns} cells where the others have "
        f"{row.expected_columns}: {row.text[:60]!r}. Remove the row if it is a note, or quote any "
        "cell that holds the separator."
    )


def _is_filled(column: Any) -> Any:
    if pa.types.is_string(column.type):
        return pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
    return column.is_valid().to_numpy()


def _filled_rows(columns: list[Any]) -> Any:
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= _is_filled(column)
        if filled.all():
            break
    return filled


def _named_columns(names: list[str], cells: list[Any], name: str) -> list[int]:
    """A nameless column is empty, or comes first and is the index that R or pandas wrote."""
    first_named = next((i for i, text in enumerate(names) if text), 0)
    for i, text in enumerate(names):
        if not text and i > first_named and _is_filled(cells[i]).any():
            raise InputError(f"{name}: column {i + 1} has values but no name. Name or remove it.")
    return [i for i, text in enumerate(names) if text and text != "Unnamed: 0"]


def _refuse_rows_that_are_not_data(table: Table) -> None:
    columns = list(table.columns(table.names[:50]))
    if all(pa.types.is_string(column.cells.type) for column in columns):
        repeats = np.all([c.texts() == c.name for c in columns[:5]], axis=0)
        if repeats.any():
            raise columns[0].error(repeats.argmax(), "the header is repeated. Remove this row.")
    _refuse_totals(columns)


def _refuse_totals(columns: list[Column]) -> None:
    """Among small whole numbers, such as couplings of ±1, the last is often the sum of the rest
    by accident. So a row that is not called a total must also outgrow the rest."""
    numeric = [c for c in columns if c.is_typed_numeric and c.cells[-1].is_valid]
    totals = [c for c in numeric if _ends_with_its_sum(c.cells)]
    words = (folded(c.cells[-1].as_py()).rstrip(":") for c in columns)
    labelled = any(word in ("total", "totals", "grand total", "sum") for word in words)
    sizes = (np.abs(c.numbers()) for c in totals)
    plain = 2 * len(totals) > len(numeric) and any(s[-1] > np.nanmax(s[:-1]) for s in sizes)
    if totals and (labelled or plain):
        raise totals[0].error(
            -1, "this row holds the totals of the others. Remove it; or, if it is data, move it up."
        )


def _ends_with_its_sum(cells: Any) -> bool:
    last, rest = cells[-1].as_py(), pc.sum(cells[:-1], min_count=0).as_py()
    return abs(last - rest) < 1e-4 * abs(rest) and pc.sum(pc.not_equal(cells, 0)).as_py() > 4
