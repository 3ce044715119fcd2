"""A user's table, whatever its format: columns found by name, and cells read as what they are."""

import re
import unicodedata
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError, suggestion

MISSING = ("", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null")
INDEX = "index"  # for a column of row names, which R and pandas leave nameless
_NAMELESS = re.compile(r"|Unnamed: 0|__index_level_\d+__")
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[iI]nf(inity)?)$"
# Numbers as they are dressed for reading: 1,234.5 or $12 or 5% or (3).
_DRESSED_NUMBER = r"^[-+−($€£\s]*[.,]?\d[\d.,'’\s\x{a0}\x{202f}]*([eE][-+]?\d+)?[%$€£)\s]*$"
# <25, 25-29, 3+, 6 or more, over 60; and words that stand for no value.
_BAND = r"^[<>≤≥]|\d\s*(\+|[-–—,]\s*\d|\s[a-z])|[a-z]\s+\d"
_MARK = r"(?i)^(n\W?[acdkrs]\W?|dk|b[dlq]{2}|lo[dq]|unk.*|miss.*|refused|not? .*|nil|null|err.*)$"
FEW_NUMBERS = 20  # which may be levels, beside bands
_BATCH_CELLS = 2**23


def folded(name: object) -> str:
    """A name without the differences that people do not mean: case, spaces and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).split()).casefold()


@dataclass
class Column:
    table: Table
    name: str
    cells: Any  # an Arrow array

    def error(self, index: Any, message: str) -> InputError:
        place = f"{self.table.name}, row {self.table.rows[index]}, column {self.name!r}"
        return InputError(f"{place}: {message}")

    @property
    def is_typed_numeric(self) -> bool:
        return holds_numbers(self.cells)

    def labels(self, missing: Sequence[str] | None = None) -> tuple[Ints, list[str]]:
        """A code for each cell, -1 where it is missing, and the distinct texts that they index."""
        return self._usual_labels if missing is None else self._labels_but(missing)

    @cached_property
    def _usual_labels(self) -> tuple[Ints, list[str]]:
        return self._labels_but(self.table.missing)

    def _labels_but(self, missing: Sequence[str]) -> tuple[Ints, list[str]]:
        words = [*missing, *(f"{word}.0" for word in missing if word.lstrip("-").isdigit())]
        text = pc.utf8_trim_whitespace(self.cells.cast(pa.large_string()))
        absent = pc.is_in(text, pa.array(words, pa.large_string()))
        encoded = pc.if_else(absent, None, text).combine_chunks().dictionary_encode()
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()

    def texts(self) -> Array:
        """Every cell as text, without stray spaces."""
        codes, labels = self.labels(missing=())
        return np.array([*labels, ""], dtype=object)[codes]

    def is_numeric(self) -> bool:
        """Whether it is meant to hold numbers. A stray word does not make it a category, however
        often it stands there. But a few whole numbers beside bands or names, as in 1, 2, 3+ or
        4, 6, rotary, are levels."""
        if self.is_typed_numeric or pa.types.is_dictionary(self.cells.type):
            return self.is_typed_numeric
        codes, labels = self.labels()
        is_number, codes = _matches(labels, _DRESSED_NUMBER), codes[codes >= 0]
        if labels and not is_number.any():
            return False
        is_number &= ~_matches(labels, r", |\.\d\d?\.")  # (0, 1) is an interval; 1.2.2020, a date.
        is_level = _matches(labels, r"^\d+$") | _matches(labels, _BAND)
        if 4 * len(labels) <= len(codes):
            is_level |= _matches(labels, r"^\pL\D*$") & ~_matches(labels, _MARK)
        if is_level.all() and not is_number.all() and is_number.sum() <= FEW_NUMBERS:
            return False
        return bool(2 * is_number.sum() >= len(labels) or 2 * is_number[codes].sum() >= len(codes))

    def numbers(self, remedy: str = "") -> Floats:
        """NaN where a cell is missing. Anything else that is no number is an error."""
        if self.is_typed_numeric:
            values = self.cells.cast(pa.float64(), safe=False).to_numpy()
        else:
            codes, labels = self.labels([*MISSING, *self.table.missing])
            plain = [self._with_decimal_point(label) for label in labels]
            if not (good := _matches(plain, _NUMBER)).all():
                index = np.flatnonzero(np.append(~good, False)[codes])[0]
                raise self.error(index, self._complaint(labels[codes[index]], remedy))
            values = np.append(np.array(plain, dtype=float), np.nan)[codes]
        if marks := self.table.missing_numbers:  # as the column's own precision would store them
            precision = (
                self.cells.type.to_pandas_dtype()
                if pa.types.is_floating(self.cells.type)
                else float
            )
            return np.where(np.isin(values, np.array(marks, precision)), np.nan, values)
        return values

    def _with_decimal_point(self, text: str) -> str:
        text = text.replace("−", "-")
        return text.translate(str.maketrans(",.", ".,")) if self.table.decimal == "," else text

    def _complaint(self, text: str, remedy: str) -> str:
        if _matches([text], _DRESSED_NUMBER)[0]:
            return (
                f"{text!r:.60} is not a plain number with {self.table.decimal!r} as its decimal "
                "mark. Remove thousands separators and symbols, or name the mark with `decimal`."
            )
        return (
            f"{text!r:.60} is not a number, as the rest of the column is. Correct the cell, or "
            f"remove the row if it holds units, totals or a note{remedy}."
        )


def holds_numbers(cells: Any) -> bool:
    checks = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null
    return any(check(cells.type) for check in checks)


def holds_text(cells: Any) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def _matches(texts: Sequence[str], pattern: str) -> Array:
    found = pc.match_substring_regex(pa.array(texts, pa.large_string()), pattern)
    return found.to_numpy(zero_copy_only=False)


Fetch = Callable[[Sequence[int]], Sequence[Any]]  # Arrow arrays, by their places in the source


@dataclass
class Table:
    name: str
    names: list[str]
    indexes: list[str]  # columns that name the rows. They can be asked for, but are not data.
    places: dict[str, int]
    rows: Ints  # each row's number, as the user would count it in the file
    fetch: Fetch
    decimal: str = "."
    missing: Sequence[str] = MISSING
    notes: list[str] = field(default_factory=list)  # how it was read
    first_row: Sequence[str] = ()  # as it was written, where there is no header
    header_row: int = 0  # its number in the file, or 0
    used: set[str] = field(default_factory=set)

    @classmethod
    def of(
        cls,
        name: str,
        header: Sequence[Any],
        rows: Ints,
        fetch: Fetch,
        indexes: Container[int] = (),
    ) -> Table:
        """A column that is None in the header is passed over."""
        if not len(rows):
            raise InputError(f"{name}: it has a header, but no rows of data.")
        table = cls(name, [], [], {}, rows, fetch)
        texts = {i: str(cell).strip() for i, cell in enumerate(header) if cell is not None}
        for place, text in texts.items():
            is_nameless = bool(_NAMELESS.fullmatch(text))
            if is_nameless:
                text = INDEX
                while text in table.places or text in map(folded, texts.values()):
                    text += "_"
            if table.places.setdefault(text, place) != place:
                raise InputError(f"{name}: two columns are named {text!r}. Rename one.")
            (table.indexes if is_nameless or place in indexes else table.names).append(text)
        return table

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for name in self.places:
            alike.setdefault(folded(name), []).append(name)
        return alike

    @cached_property
    def missing_numbers(self) -> list[float]:
        return [float(word) for word in self.missing if re.match(_NUMBER, word)]

    def has(self, name: str) -> bool:
        return folded(name) in self._alike

    def find(self, name: str, key: str) -> str:
        """The table's own spelling of a column that the config names under `key`."""
        if name in self.places:
            return name
        alike = self._alike.get(folded(name), [])
        if len(alike) == 1:
            return alike[0]
        raise InputError(
            f"{key}: {self.name} has no column {name!r}. {suggestion(name, self.names)}"
        )

    def column(self, name: str, key: str) -> Column:
        return next(self.columns([self.find(name, key)]))

    def columns(self, names: Sequence[str]) -> Iterator[Column]:
        self.used.update(names)
        return self.peek(names)

    def peek(self, names: Sequence[str]) -> Iterator[Column]:
        """Without counting them as used. A batch at a time, so that none is in memory twice."""
        size = max(1, _BATCH_CELLS // len(self.rows))
        for start in range(0, len(names), size):
            batch = names[start : start + size]
            for name, cells in zip(batch, self.fetch([self.places[name] for name in batch])):
                yield Column(self, name, cells)
