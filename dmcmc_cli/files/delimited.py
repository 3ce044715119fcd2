"""Delimited text as people save it.

Arrow parses the cells. What is ours is what only the config knows: the header is the row that
holds the columns that it names, and the separator is the one under which it does.
"""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dmcmc_cli.errors import InputError
from dmcmc_cli.files.source import encoding_of
from dmcmc_cli.files.table import MISSING, Table, folded

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
_HEAD_BYTES, _HEAD_ROWS, _HEAD_CELLS = 2**22, 200, 20_000
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a thousand and more, or one?
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_NUMERAL = re.compile(r"\s*[-+−]?([\d.,]*\d[\d.,]*([eE][-+]?\d+)?|\.?[iI]nf)\s*")


@dataclass(frozen=True)
class Layout:
    """What the config knows about a table. With nothing `expected`, a header is optional."""

    expected: Sequence[str] = ()
    sheet: str | None = None
    decimal: str | None = None
    text: Sequence[str] | int = ()  # columns that stay text, digits and all; or the first so many
    needs_header: bool = True


class _Head(NamedTuple):
    separator: str
    header: list[str]
    skipped: int  # lines before the data
    sample: list[list[str]]  # the first rows of data


def read_delimited(content: bytes, name: str, layout: Layout) -> Table:
    encoding = encoding_of(content, name)
    text = content[:_HEAD_BYTES].decode(encoding, "ignore").removeprefix("\ufeff")
    lines = list(islice(io.StringIO(text, newline=""), _HEAD_ROWS))
    if not text.strip(" \t\r\n,;"):
        raise InputError(f"{name}: the file is empty.")
    if "\0" in text:
        raise InputError(f"{name}: this is not a table. Give CSV, TSV, Parquet or xlsx.")
    head = _find_head(lines, layout)
    if head.separator == " " and re.search(r"  |(?m:^ )|(?m: \r?$)", text):  # aligned by spaces
        aligned = content.decode(encoding).splitlines()
        tabbed = "\n".join("\t".join(line.split()) for line in aligned)
        return read_delimited(tabbed.encode("utf-8-sig"), name, layout)
    if not head.sample:
        raise InputError(f"{name}: it has a header, but no rows of data.")
    names, decimal = _column_names(head), layout.decimal or _decimal_mark(head, name)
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


def _find_head(lines: list[str], layout: Layout) -> _Head:
    heads = [_head_under(separator, lines, layout) for separator in SEPARATORS]
    return max(heads, key=lambda scored: scored[0])[1]


def _head_under(separator: str, lines: list[str], layout: Layout) -> tuple[Any, _Head]:
    """The head as this separator would have it, and a score for how well that fits."""
    rows, ends = _first_rows(separator, lines)
    widths = [_width(row) for row in rows]
    usual = max(set(widths[-50:]), key=lambda width: (widths[-50:].count(width), width), default=0)
    wanted = {folded(name) for name in layout.expected}
    named = [len(wanted.intersection(map(folded, row))) if wanted else 0 for row in rows]
    if any(named):
        fits = [
            (count, width >= min(usual, 2), -i)
            for i, (count, width) in enumerate(zip(named, widths))
        ]
        top = -max(fits)[2]
    else:
        top = next(
            (i for i, width in enumerate(widths) if width >= max(usual - 1, min(usual, 2))), 0
        )
    score = max(named, default=0), usual > 1
    if not rows:
        return score, _Head(separator, [], 0, [])
    if (
        layout.needs_header
        or not _NUMERAL.fullmatch(rows[top][widths[top] - 1])
        or not rows[top][0]
    ):
        return score, _Head(separator, rows[top], ends[top], rows[top + 1 :])
    return score, _Head(separator, [], ends[top] - 1, rows[top:])


def _first_rows(separator: str, lines: list[str]) -> tuple[list[list[str]], list[int]]:
    """The first rows that are not blank, and the line on which each ends."""
    rows, ends, cells = [], [], 0
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(map(str.strip, row)):
                rows.append([cell.strip() for cell in row])
                ends.append(reader.line_num)
                cells += len(row)
            if cells > _HEAD_CELLS and len(rows) > 8:
                break
    except csv.Error:  # A cell of absurd length: this is not the separator.
        return [], []
    return rows, ends


def _width(row: list[str]) -> int:
    return next(i for i in range(len(row), 0, -1) if row[i - 1])


def _column_names(head: _Head) -> list[str]:
    lengths = [len(row) for row in head.sample]
    length = max(set(lengths), key=lengths.count)
    if not head.header:
        return [
            str(i + 1) if any(row[i : i + 1] > [""] for row in head.sample) else ""
            for i in range(length)
        ]
    header = head.header[: max(length, _width(head.header))]
    has_row_names = length == len(header) + 1 and all(row[-1] for row in head.sample[:3])
    if has_row_names:  # R's write.table gives them no header cell.
        return ["", *header]
    return header + [""] * (length - len(header))


def _decimal_mark(head: _Head, name: str) -> str:
    fractions = [m for row in head.sample for cell in row[:500] if (m := _FRACTION.fullmatch(cell))]
    if marks := [match[1] for match in fractions if not _GROUPED.fullmatch(match[0])]:
        return max(".,", key=marks.count)
    if fractions and head.separator == ";":
        raise InputError(
            f"{name}: {fractions[0][0]!r} could be a fraction, or thousands with a separator. "
            "Remove thousands separators, or name the decimal mark with `decimal`."
        )
    return "."


def _parse(
    content: bytes, encoding: str, head: _Head, width: int, options: Any, name: str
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
    numeric = [
        c
        for c in columns
        if pa.types.is_floating(c.cells.type) or pa.types.is_integer(c.cells.type)
    ]
    ends = [(c, c.cells[-1].as_py(), pc.sum(c.cells[:-1]).as_py()) for c in numeric]
    # A last value that equals the sum of the rest is no accident, unless the rest are few.
    totals = [
        c
        for c, last, rest in ends
        if last and rest and abs(last - rest) < 1e-4 * abs(rest) and _nonzero(c.cells) > 4
    ]
    words = (folded(c.cells[-1].as_py()).rstrip(":") for c in columns)
    labelled = any(word in ("total", "totals", "grand total", "sum") for word in words)
    if totals and (labelled or 2 * len(totals) > sum(last is not None for _, last, _ in ends)):
        raise totals[0].error(-1, "this row holds the totals of the others. Remove it.")


def _nonzero(cells: Any) -> int:
    return pc.sum(pc.not_equal(cells, 0)).as_py()
