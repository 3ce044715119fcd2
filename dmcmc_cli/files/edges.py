"""Files of two sites and a value: plain lists, Gset, BiqMac, qbsolv, dimod's COO, MatrixMarket."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.matrix_market import matrix_entries
from dmcmc_cli.files.numbers import Bare, complete_numbers, read_bare, refuse_numbered_header
from dmcmc_cli.files.reading import is_text
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.spellings import word_of
from dmcmc_cli.files.table import Column, Table, folded
from dmcmc_cli.limits import require_memory

SITE_BYTES = 1000.0
_ENDS = (("i", "j"), ("source", "target"), ("from", "to"), ("u", "v"))
_VALUES = ("value", "weight", "coupling", "field", "bias", "coefficient", "w", "h", "q")
_WHOLE_FLOAT = re.compile(r"\d+\.0*|\d\.\d+[eE]\+\d{1,2}")  # as numpy and pandas write a site
_OTHER_NUMBER = re.compile(r"-\d+|-?\d*[.,]\d+([eE][-+]?\d+)?")


@dataclass
class EdgeList:
    file: str
    names: list[str]
    first: Ints
    second: Ints
    values: Floats
    rows: Ints | None = None  # in the file. A matrix has none.
    vartype: str | None = None  # SPIN or BINARY, where the file says

    def place(self, *indexes: Any) -> str:
        if self.rows is None:
            entries = (f"({self.first[i] + 1}, {self.second[i] + 1})" for i in indexes)
            return f"{self.file}, at {' and '.join(entries)}"
        rows = " and ".join(str(self.rows[i]) for i in indexes)
        return f"{self.file}, row{'s' * (len(indexes) > 1)} {rows}"


def read_edges(source: Source) -> EdgeList:
    """Sites that are whole numbers are put in numeric order."""
    source = source.unzipped()
    if is_text(source):
        content = source.utf8()[0]
        source = Source.of_utf8(source.name, content)
        if content[:14].lower() == b"%%matrixmarket":
            return _from_matrix_market(source.text(), source.name)
    bare = read_bare(source, _all_but_the_value, is_graph=True)
    table, (*ends, value), is_named = bare.table, *_three_columns(bare)
    codes, names = site_codes(np.column_stack([site_labels(end) for end in ends]).ravel())
    if not is_named:
        _refuse_other_readings(bare, names, codes)
    refuse_two_spellings(table, names)
    if bare.n_sites is not None:
        names += _unlisted_sites(bare.n_sites, names, table.name)
    if all(name.isascii() and name.isdigit() for name in names):
        order = sorted(range(len(names)), key=lambda i: (len(names[i]), names[i]))
        codes, names = np.argsort(order)[codes], [names[i] for i in order]
    vartype = re.search(r"VARTYPE\s*[=:]\s*(SPIN|BINARY)", " ".join(bare.comments).upper())
    values = complete_numbers(value)
    return EdgeList(
        table.name, names, codes[::2], codes[1::2], values, table.rows, vartype and vartype[1]
    )


def _all_but_the_value(names: list[str]) -> set[str]:
    return set(names) - {_value_of(names) or "".join(names[-1:])}


def _value_of(names: list[str]) -> str | None:
    """A letter may as well name a site, unless it is last or the sites have their own names."""
    lettered = names if _ends_in(names) else names[-1:]
    found = (
        name
        for word in _VALUES
        for name in (names if len(word) > 1 else lettered)
        if folded(name) == word
    )
    return next(found, "J" if "J" in names and "I" not in names else None)


def _ends_in(names: list[str]) -> list[int]:
    """The places of the two sites, if they are named."""
    places = list(map(folded, names))
    return next(([places.index(end) for end in pair] for pair in _ENDS if {*pair} <= {*places}), [])


def _three_columns(bare: Bare) -> tuple[list[Column], bool]:
    """The two sites and the value; and whether a header, even in a comment, named the value."""
    table = bare.table
    headings = table.names
    if table.first_row and bare.comments:
        words = re.findall(r"[^\s#%,;]+", bare.comments[-1])
        headings = words if len(words) == len(headings) and _ends_in(words) else headings
    value, ends = _value_of(headings), _ends_in(headings)
    if len(headings) == 3:
        last = headings.index(value) if value else 2
        order = [*(place for place in range(3) if place != last), last]
    elif value and ends:
        order = [*ends, headings.index(value)]
    else:
        raise InputError(
            f"{table.name}, row {table.rows[0]}: it has {len(headings)} columns. Give three: "
            "two sites and a value. Or head those three i, j and value."
        )
    return list(table.columns([table.names[place] for place in order])), value is not None


def site_labels(column: Column) -> Array:
    labels = column.texts()
    if (labels == "").any():
        raise column.error((labels == "").argmax(), "the site has no name. Fill it in.")
    return labels


def site_codes(labels: Array) -> tuple[Ints, list[str]]:
    """0.0 is the site 0, unless other fractions show that these are codes such as 1.0 and 1.1."""
    codes, names = pd.factorize(labels)
    dotted = [name for name in names if "." in name and name[0].isdigit()]
    are_whole = all(_WHOLE_FLOAT.fullmatch(name) and float(name).is_integer() for name in dotted)
    plain = {name: f"{float(name):.0f}" for name in dotted if are_whole}
    spelt = [plain.get(name) or unicodedata.normalize("NFC", name) for name in names]
    merged, names = pd.factorize(np.array(spelt, object))
    return merged[codes], list(names)


def _refuse_other_readings(bare: Bare, names: list[str], codes: Ints) -> None:
    """With no header to say so, the columns may not be two sites and then a value."""
    table, remedy = bare.table, "If these are edges, head the columns i, j and value."
    if bare.n_sites is None and not bare.comments:
        refuse_numbered_header(table, "i,j,value")
    refuse_data_taken_for_header(table, names)
    has_numbers = any(name.isdigit() for name in names)
    for place, name in enumerate(names):
        is_comment = has_numbers and name[0] in "#%"
        if not name.isdigit() and (is_comment or _OTHER_NUMBER.fullmatch(name)):
            what = "a comment, which needs a space after its mark" if is_comment else "a value"
            row = table.rows[(codes == place).argmax() // 2]
            raise InputError(
                f"{table.name}, row {row}: the site {name!r} looks like {what}. {remedy}"
            )
    if len(table.rows) == 3 and bare.n_sites is None and all(map(str.isdecimal, names)):
        matrix = np.column_stack([c.numbers() for c in table.columns(table.names)])
        if (matrix == matrix.T).all() or not (
            np.triu(matrix, 1).any() and np.tril(matrix, -1).any()
        ):
            raise InputError(
                f"{table.name}: it looks like a 3 × 3 matrix. Give a row of i, j and value for "
                f"each entry, or a MatrixMarket file. {remedy}"
            )


def refuse_data_taken_for_header(table: Table, sites: Iterable[str]) -> None:
    *ends, last = table.names
    is_numbered = table.names == [str(i) for i in range(len(table.names))]
    is_doubtful = not (table.first_row or is_numbered or folded(last) in (*_VALUES, "j"))
    if is_doubtful and set(ends).intersection(sites):
        raise InputError(
            f"{table.name}, row {table.rows[0] - 1}: {last!r} is not a number. Correct it; or, if "
            "this is a header, call the column `value`."
        )


def refuse_two_spellings(table: Table, names: Iterable[str]) -> None:
    """They may be a slip, or two variables."""
    firsts: dict[str, str] = {}
    for name in names:
        if not name.isdigit() and (first := firsts.setdefault(word_of(name), name)) != name:
            raise InputError(
                f"{table.name}: the sites {first!a} and {name!a} differ only in case, form or a "
                "full stop. Spell them alike if they are one site, or rename one."
            )


def _unlisted_sites(count: int, names: list[str], file: str) -> list[str]:
    """Those that have no edge. They are numbered from 1, unless there is a site 0."""
    require_memory(SITE_BYTES * count, f"{file}: its {count:,} sites")
    first = int("0" not in names)
    sites = pd.Index(np.arange(first, first + count).astype(str))
    for name in pd.Index(names).difference(sites)[:1]:
        raise InputError(
            f"{file}: its line of sizes gives {count:,} sites, from {first}, but there is a site "
            f"{name!r}. Correct one of them."
        )
    return list(sites.difference(names))


def _from_matrix_market(text: str, file: str) -> EdgeList:
    try:
        n, first, second, values = matrix_entries(text)
    except ValueError as error:
        raise InputError(f"{file}: this MatrixMarket file cannot be used: {error}.") from None
    require_memory(SITE_BYTES * n, f"{file}: its {n:,} sites")
    return EdgeList(file, [str(i + 1) for i in range(n)], first, second, values)
