"""Delimited text as people save it. Once its head is understood, Arrow parses the cells.

Every row is accounted for: it is a title, the header, data or blank, or else the file is refused.
"""

import csv
import io
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dmcmc_cli.arrays import Array, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.head import (
    HEAD_ROWS,
    NUMERAL,
    SEPARATORS,
    Head,
    Layout,
    column_names,
    decimal_mark,
    find_head,
    refuse_data_above,
)
from dmcmc_cli.files.quotes import STRAY_QUOTE, swallowing_row
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import MISSING, Table, folded, holds_numbers, holds_text

_HEAD_BYTES = 2**22


def read_delimited(source: Source, layout: Layout) -> Table:
    (content, encoding), name = source.utf8(), source.name
    text = content[:_HEAD_BYTES].decode(errors="ignore")
    if not text.strip(" \t\r\n,;"):
        raise InputError(f"{name}: the file is empty.")
    if "\0" in text:
        raise InputError(f"{name}: this is not a table. Give CSV, TSV, Parquet or xlsx.")
    lines = list(islice(io.StringIO(text, newline=""), HEAD_ROWS))
    head = find_head(lines, layout)
    if head.separator == " " and _is_aligned(content):
        tabbed = b"\n".join(b"\t".join(line.split()) for line in content.splitlines())
        return read_delimited(Source.of_utf8(name, tabbed), layout)
    if not head.sample:
        cause = STRAY_QUOTE if text.count('"') % 2 else "it has a header, but no rows of data."
        raise InputError(f"{name}: {cause}")
    refuse_data_above(head, name)
    names, decimal = column_names(head), layout.decimal or decimal_mark(head, name)
    cells, rows = Parser(content, head, len(names), decimal, name).cells(
        _texts(names, head, layout)
    )
    is_kept = _filled_rows(cells)
    notes = [f"{encoding} text with {SEPARATORS[head.separator]}"]
    notes += ["decimal commas"] * (decimal == ",") + [f"data from row {head.skipped + 1}"]
    if not is_kept.all():
        if layout.keeps_blank_rows:
            is_kept |= ~_is_empty_line(content, head, rows) | (len(names) == 1)
        notes.append(f"blank rows passed over: {(~is_kept).sum():,}")
        cells, rows = [column.filter(is_kept) for column in cells], rows[is_kept]
    table = Table.of(name, _header(names, cells, name), rows, lambda at: [cells[i] for i in at])
    table.decimal, table.notes = decimal, notes
    if head.header:
        table.header_row = head.skipped
        _refuse_repeated_header(table)
    else:
        table.first_row = head.sample[0]
    return table


def _is_aligned(content: bytes) -> bool:
    has_runs = any(run in content for run in (b"  ", b" \n", b" \r", b"\n ", b"\r "))
    return has_runs or content.startswith(b" ") or content.endswith(b" ")


def _texts(names: list[str], head: Head, layout: Layout) -> set[int]:
    """Columns that the config calls labels, the nameless, and any that begins with a word."""
    asked = layout.text(list(filter(None, names))) if callable(layout.text) else layout.text
    labels = {"", *map(folded, asked)}
    words = (cell not in MISSING and not NUMERAL.fullmatch(cell) for cell in head.sample[0])
    return {i for i, name in enumerate(names) if folded(name) in labels} | {
        i for i, is_word in enumerate(words) if is_word
    }


class Parser:
    def __init__(self, content: bytes, head: Head, width: int, decimal: str, name: str) -> None:
        self.content, self.head, self.width = content, head, width
        self.decimal, self.name, self.has_quotes = decimal, name, b'"' in content
        self.irregular: list[Any] = []

    def cells(self, texts: set[int]) -> tuple[list[Any], Ints]:
        """Each column, as numbers or as the text that was written; and each row's number."""
        parsed = self._parse(texts, threads=True)
        if self.irregular:  # Only one thread can tell which rows they are.
            parsed = self._parse(texts, threads=False)
        if isinstance(parsed, Exception):
            raise self._ragged() if self.irregular else InputError(f"{self.name}: {parsed}")
        columns = parsed.columns
        if dates := {i for i, c in enumerate(columns) if not (holds_numbers(c) or holds_text(c))}:
            return self.cells(texts | dates)
        rows = self.head.skipped + 1 + np.arange(parsed.num_rows + len(self.irregular))
        rows = rows[~np.isin(rows, [row.number for row in self.irregular])]
        if self.has_quotes:
            ends_in_quote = self.content[-4096:].rstrip(b" \t\r\n,;\x1a").endswith(b'"')
            if (row := swallowing_row(columns, self.head, ends_in_quote)) is not None:
                raise InputError(f"{self.name}, row {rows[row]}: {STRAY_QUOTE}")
        return columns, rows

    def _parse(self, texts: Iterable[int], *, threads: bool) -> Any:
        self.irregular.clear()
        reading = pyarrow.csv.ReadOptions(
            use_threads=threads,
            block_size=min(max(2**22, 2**14 * self.width), 2**30),
            skip_rows=self.head.skipped,
            column_names=[str(i) for i in range(self.width)],
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.head.separator,
            newlines_in_values=self.has_quotes,
            ignore_empty_lines=False,
            invalid_row_handler=self._set_aside,
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types={str(i): pa.string() for i in texts},
            null_values=MISSING,
            true_values=[],
            false_values=[],
            decimal_point=self.decimal,
        )
        try:
            return pyarrow.csv.read_csv(pa.BufferReader(self.content), reading, parsing, converting)
        except pa.ArrowInvalid as error:
            if self.has_quotes and "straddl" in str(error):  # a cell of megabytes
                raise InputError(f"{self.name}: {STRAY_QUOTE}") from None
            return error

    def _set_aside(self, row: Any) -> str:
        self.irregular.append(row)
        return "error" if row.text.strip(" \t,;|\x1a") else "skip"

    def _ragged(self) -> InputError:
        row = self.irregular[-1]
        cause = (
            f"it has {row.actual_columns} cells where the others have {row.expected_columns}: "
            f"{row.text[:60]!r}. Remove the row if it is a note, or quote any cell that holds the "
            "separator."
        )
        is_stray = row.text.count('"') % 2 and re.search(r"[\r\n]", row.text)
        return InputError(f"{self.name}, row {row.number}: {STRAY_QUOTE if is_stray else cause}")


def _is_filled(column: Any) -> Array:
    if holds_text(column):
        return pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
    return column.is_valid().to_numpy()


def _filled_rows(columns: list[Any]) -> Array:
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= _is_filled(column)
        if filled.all():
            break
    return filled


def _is_empty_line(content: bytes, head: Head, rows: Ints) -> Array:
    lines = islice(io.StringIO(content.decode(), newline=""), head.skipped, None)
    records = csv.reader(lines, delimiter=head.separator)
    return np.isin(rows, [i for i, row in enumerate(records, head.skipped + 1) if not row])


def _header(names: list[str], cells: list[Any], name: str) -> list[str | None]:
    """A nameless column is empty, or comes first and is the index that R or pandas wrote."""
    first_named = next((i for i, text in enumerate(names) if text), 0)
    header = [text if text or _is_filled(cells[i]).any() else None for i, text in enumerate(names)]
    if "" in header[first_named:]:
        place = header.index("", first_named) + 1
        raise InputError(f"{name}: column {place} has values but no name. Name or remove it.")
    return header


def _refuse_repeated_header(table: Table) -> None:
    columns = list(table.peek(table.names[:50]))
    if columns and all(holds_text(column.cells) for column in columns):
        repeats = np.all([c.texts() == c.name for c in columns[:5]], axis=0)
        if repeats.any():
            raise columns[0].error(repeats.argmax(), "the header is repeated. Remove this row.")
