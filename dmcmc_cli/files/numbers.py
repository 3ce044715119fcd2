"""Files of bare numbers: a vector, a matrix, or values with labels.

A header is optional, and so are comment lines and a line of sizes, as published formats have them.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.reading import is_text, read_table
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.summaries import refuse_summary_rows
from dmcmc_cli.files.table import Column, Table

# A line such as `#tag,b,0.5`, with no space after its mark and a number at its end, is data. So is
# a spreadsheet's error, such as #DIV/0!.
_COMMENT = rb"(?!#N/A|#[A-Z/0]+[!?])[#%](?:[ \t#%][^\r\n]*|[^\r\n]*[^\d\s][ \t]*)?"
_LETTERED = rb"|[cp](?:[ \t][^\r\n]*)?"  # in DIMACS's manner, which a `p` line announces
_PROBLEM = re.compile(rb"(?m)^p[ \t]+[a-z]+[ \t]+\S+[ \t]+\d+(?:[ \t]+(\d+)[ \t]+(\d+))?[ \t]*\r?$")
_SIZES = re.compile(rb"\s*(\d{1,12})[ \t,;]+(\d{1,12})[ \t,;]*(?=[\r\n]\s*(\S+[ \t,;]+){2}[^\s,;])")
_HEAD_BYTES = 2**16


class Bare(NamedTuple):
    table: Table
    comments: list[str]
    n_sites: int | None = None  # by a line of sizes
    written: bytes = b""


def read_bare(
    source: Source,
    text: Callable[[list[str]], Iterable[str]] | None = None,
    *,
    is_graph: bool = False,
) -> Bare:
    """`text` picks the columns that are labels."""
    layout = Layout(needs_header=False, text=text or ())
    if not is_text(source := source.unzipped()):
        return Bare(read_table(source, layout), [])
    content = written = source.utf8()[0]
    comments, n_sites, n_rows = [], None, None
    if (problem := is_graph and _PROBLEM.search(content[:_HEAD_BYTES])) and problem[1]:
        n_rows = int(problem[1][:12]) + int(problem[2][:12])
    if problem or b"#" in content or b"%" in content:
        pattern = rb"(?<![^\r\n])[ \t]*(%b)(?![^\r\n])" % (_COMMENT + _LETTERED * bool(problem))
        comments = [
            line.decode()
            for line in re.findall(pattern, content[:_HEAD_BYTES].rpartition(b"\n")[0])
        ]
        content = re.sub(pattern, b"", content)  # The line stays, so that rows keep their numbers.
    if is_graph and (sizes := _SIZES.match(content[:_HEAD_BYTES])):
        n_sites, n_rows = int(sizes[1]), int(sizes[2])
        content = content[: sizes.start(1)] + content[sizes.end() :]
    table = read_table(Source.of_utf8(source.name, content), layout)
    if n_rows is not None and n_rows != len(table.rows):
        raise InputError(
            f"{source.name}: its line of sizes promises {n_rows:,} rows, and {len(table.rows):,} "
            "follow. The file may be cut short; or, if that line is an edge, give it a value."
        )
    return Bare(table, comments, n_sites, written)


def refuse_numbered_header(table: Table, header: str) -> None:
    """For where nothing else would show that the first row is not data."""
    if list(table.first_row) == [str(i) for i in range(len(table.names))]:
        raise InputError(
            f"{table.name}, row {table.rows[0]}: {','.join(table.first_row)} may be data, or the "
            f"header that pandas writes by default. Put the header `{header}` in its place, or "
            "above it if it is data."
        )


def refuse_blank_rows(bare: Bare) -> None:
    """For a column whose length nothing else gives. A missing number would shift all the rest."""
    table, lines = bare.table, bare.written.splitlines()
    passed_over = np.setdiff1d(np.arange(table.header_row + 1, table.rows[-1]), table.rows)
    for row in passed_over if len(table.names) == 1 else ():
        if not (lines and re.fullmatch(_COMMENT, lines[row - 1].lstrip())):
            raise InputError(
                f"{table.name}, row {row}: it is blank, which may be a missing number. Fill it in, "
                "or remove the row."
            )


def complete_numbers(column: Column, *, logs: bool = False) -> Floats:
    """Every cell must be finite, although `logs` may be -inf."""
    values, table = column.numbers(), column.table
    bad = ~np.isfinite(values) & ~(logs & (values == -np.inf))
    if bad.any():
        raise column.error(bad.argmax(), "the number is missing or infinite. Fill it in.")
    if not table.first_row and len(table.names) <= 3:
        refuse_summary_rows(
            table,
            {column.name: np.where(np.isinf(values), np.nan, values)},
            "give the file as text, with no header",
        )
    return values


def read_matrix(source: Source, *, logs: bool = False) -> Floats:
    return as_matrix(read_bare(source).table, logs=logs)


def as_matrix(table: Table, *, logs: bool = False) -> Floats:
    if not table.names:
        raise InputError(f"{table.name}: it has no column of numbers.")
    return np.column_stack([complete_numbers(c, logs=logs) for c in table.columns(table.names)])
