"""What the first lines of delimited text say: its separator, its header and its decimal mark.

The header is the row that holds the columns that the config names, and the separator is the one
under which it does.
"""

import csv
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from dmcmc_cli.errors import InputError
from dmcmc_cli.files.table import folded

SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}
HEAD_ROWS, _HEAD_CELLS = 200, 20_000
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a thousand and more, or one?
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_LIKE_A_NUMBER = re.compile(r"[-+−]?[.,]?\d")
NUMERAL = re.compile(r"\s*[-+−]?([.,]*+\d[\d.,]*+([eE][-+]?\d+)?|\.?[iI]nf)\s*")


@dataclass(frozen=True)
class Layout:
    """What the config knows about a table."""

    expected: tuple[str, ...] = ()  # columns
    sheet: str | None = None
    decimal: str | None = None
    # Columns that stay text, digits and all; or a function that picks them from all the names.
    text: tuple[str, ...] | Callable[[list[str]], Iterable[str]] = ()
    missing_values: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    needs_header: bool = True
    keeps_blank_rows: bool = False  # but for lines with nothing at all in them


class Head(NamedTuple):
    separator: str
    header: list[str]
    skipped: int  # lines before the data
    sample: list[list[str]]  # the first rows of data
    above: list[tuple[int, list[str]]]  # titles, each with its line


def find_head(lines: list[str], layout: Layout) -> Head:
    text = "".join(lines)
    separators = [mark for mark in SEPARATORS if mark in text or mark == "\t"]  # for one column
    heads = [_head_under(separator, lines, layout) for separator in separators]
    return max(heads, key=lambda scored: scored[0])[1]


def _head_under(separator: str, lines: list[str], layout: Layout) -> tuple[Any, Head]:
    """The head as this separator would have it, and a score for how well that fits."""
    rows, ends = _first_rows(separator, lines)
    widths = [_width(row) for row in rows]
    usual = max(set(widths[-50:]), key=lambda width: (widths[-50:].count(width), width), default=0)
    wanted = {folded(name) for name in layout.expected}
    named = []  # by row, as far as the first that has them all
    for row, width in zip(rows if wanted else (), widths):
        named.append(len(wanted.intersection(map(folded, row))))
        if named[-1] == len(wanted) and width >= min(usual, 2):
            break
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
        return score, Head(separator, [], 0, [], [])
    above = list(zip(ends, rows[:top]))
    if layout.needs_header or _is_header(rows[top][: widths[top]]):
        return score, Head(separator, rows[top], ends[top], rows[top + 1 :], above)
    return score, Head(separator, [], ends[top] - 1, rows[top:], above)


def _is_header(row: list[str]) -> bool:
    """Of bare numbers. One that is mistyped is still meant for a number. After the blank cell above
    an index, the columns may be numbered."""
    numberings = ([str(i) for i in range(first, first + len(row) - 1)] for first in (0, 1))
    if not row[0] and row[1:] in numberings:
        return True
    return not (any(map(NUMERAL.fullmatch, row)) or _LIKE_A_NUMBER.match(row[-1]))


def refuse_data_above(head: Head, name: str) -> None:
    """What stands above the header is passed over, so it must not be like the rows below."""
    usual = [bool(NUMERAL.fullmatch(cell)) for cell in head.sample[0]]
    for line, row in head.above:
        if sum(usual) > 1 and [bool(NUMERAL.fullmatch(cell)) for cell in row] == usual:
            raise InputError(
                f"{name}, row {line}: it looks like data, but stands above the header, in row "
                f"{head.skipped}. Put the header first, or remove this row."
            )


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


def column_names(head: Head) -> list[str]:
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


def decimal_mark(head: Head, name: str) -> str:
    if head.separator != ";" and not any("," in "".join(row) for row in head.sample):
        return "."
    fractions = [m for row in head.sample for cell in row[:500] if (m := _FRACTION.fullmatch(cell))]
    if marks := [match[1] for match in fractions if not _GROUPED.fullmatch(match[0])]:
        return max(".,", key=marks.count)
    if fractions and head.separator == ";":
        raise InputError(
            f"{name}: {fractions[0][0]!r} could be a fraction, or thousands with a separator. "
            "Remove thousands separators, or name the decimal mark with `decimal`."
        )
    return "."
