"""A stray quotation mark makes one cell of all the rows up to the next, or to the file's end."""

import re
from typing import Any

import numpy as np
import pyarrow.compute as pc

from dmcmc_cli.files.head import NUMERAL, Head
from dmcmc_cli.files.table import MISSING, holds_text

STRAY_QUOTE = (
    "a cell opens a quotation mark that is not closed in its row, so it swallows the rows below. "
    'Close the quote or remove it; inside quotes, write one as "".'
)


def swallowing_row(columns: list[Any], head: Head, ends_in_quote: bool) -> int | None:
    """The first row with a cell that is not a text of several lines, but several rows."""
    found = []
    for place, cells in enumerate(columns):
        if holds_text(cells):
            spanning = np.flatnonzero(pc.match_substring_regex(cells, r"[\r\n]").to_numpy())
            for row, text in zip(spanning, cells.take(spanning).to_pylist()):
                is_last = (row, place) == (len(cells) - 1, len(columns) - 1)
                if (is_last and not ends_in_quote) or _holds_rows(text, place, columns, head):
                    found.append(int(row))
                    break
    return min(found, default=None)


def _holds_rows(text: str, place: int, columns: list[Any], head: Head) -> bool:
    """Whether, with the quotes taken for letters, its lines would begin with two sound rows."""
    separator, width = head.separator, len(columns)
    lines = re.split(r"[\r\n]+", separator * place + text + separator * (width - 1 - place))

    def is_row(line: str) -> bool:
        cells = [cell.strip(' "') for cell in line.split(separator)]
        return len(cells) == width and all(
            holds_text(column) or cell in MISSING or NUMERAL.fullmatch(cell)
            for cell, column in zip(cells, columns)
        )

    return is_row(lines[0]) and is_row(lines[1])
