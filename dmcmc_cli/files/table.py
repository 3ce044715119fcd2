"""A user's table, whatever its format: columns found by name, and cells read as what they are."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError, suggestion

MISSING = ("", "NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null")
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[iI]nf(inity)?)$"
# Numbers as they are dressed for reading: 1,234.5 or $12 or 5% or (3) or <0.1.
_DRESSED_NUMBER = r"^[-+−(<>$€£\s]*[.,]?\d[\d.,'’\s\x{a0}\x{202f}]*([eE][-+]?\d+)?[%$€£)\s]*$"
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
        kind = self.cells.type
        checks = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_null
        return any(check(kind) for check in checks)

    def labels(self, missing: Sequence[str] = MISSING) -> tuple[Ints, list[str]]:
        """A code for each cell, -1 where it is missing, and the distinct texts that they index."""
        try:
            text = pc.utf8_trim_whitespace(self.cells.cast(pa.large_string()))
        except pa.ArrowException:
            raise self.error(0, "it holds neither numbers nor text. Exclude it.") from None
        absent = pc.is_in(text, pa.array(missing, pa.large_string()))
        encoded = pc.if_else(absent, None, text).combine_chunks().dictionary_encode()
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()

    def texts(self) -> Array:
        """Every cell as text, without stray spaces."""
        codes, labels = self.labels(missing=())
        return np.array([*labels, ""], dtype=object)[codes]

    def is_numeric(self, missing: Sequence[str] = MISSING) -> bool:
        """Whether it is meant to hold numbers. One stray word does not make it a category."""
        if self.is_typed_numeric or pa.types.is_dictionary(self.cells.type):
            return self.is_typed_numeric
        codes, labels = self.labels(missing)
        numeric = _matches(labels, _DRESSED_NUMBER)[codes[codes >= 0]]
        return bool(2 * numeric.sum() >= len(numeric))

    def numbers(self, missing: Sequence[str] = MISSING, remedy: str = "") -> Floats:
        """NaN where a cell is missing. Anything else that is no number is an error."""
        if self.is_typed_numeric:
            values = self.cells.cast(pa.float64(), safe=False).to_numpy()
        else:
            codes, labels = self.labels(missing)
            plain = [self._with_decimal_point(label) for label in labels]
            if not (good := _matches(plain, _NUMBER)).all():
                index = np.flatnonzero(np.append(~good, False)[codes])[0]
                raise self.error(index, self._complaint(labels[codes[index]], remedy))
            values = np.append(np.array(plain, dtype=float), np.nan)[codes]
        codes_for_missing = [
            float(word) for word in missing[len(MISSING) :] if re.match(_NUMBER, word)
        ]
        if codes_for_missing:
            return np.where(np.isin(values, codes_for_missing), np.nan, values)
        return values

    def _with_decimal_point(self, text: str) -> str:
        text = text.replace("−", "-")
        return text.translate(str.maketrans(",.", ".,")) if self.table.decimal == "," else text

    def _complaint(self, text: str, remedy: str) -> str:
        if _matches([text], _DRESSED_NUMBER)[0]:
            return (
                f"{text!r} is not a plain number with {self.table.decimal!r} as its decimal mark. "
                "Remove thousands separators and symbols, or name the mark with `decimal`."
            )
        return (
            f"{text!r} is not a number, as the rest of the column is. Correct the cell, or remove "
            f"the row if it holds units, totals or a note{remedy}."
        )


def _matches(texts: Sequence[str], pattern: str) -> Array:
    found = pc.match_substring_regex(pa.array(texts, pa.large_string()), pattern)
    return found.to_numpy(zero_copy_only=False)


@dataclass
class Table:
    name: str
    names: list[str]
    rows: Ints  # each row's number, as the user would count it in the file
    fetch: Callable[[Sequence[int]], Sequence[Any]]  # Arrow arrays, by position in `names`
    decimal: str = "."
    notes: list[str] = field(default_factory=list)  # how it was read
    has_header: bool = True

    def __post_init__(self) -> None:
        self._positions: dict[str, int] = {}
        self._alike: dict[str, list[str]] = {}
        for position, name in enumerate(self.names):
            if self._positions.setdefault(name, position) != position:
                raise InputError(f"{self.name}: two columns are named {name!r}. Rename one.")
            self._alike.setdefault(folded(name), []).append(name)
        if not len(self.rows):
            raise InputError(f"{self.name}: it has a header, but no rows of data.")

    def has(self, name: str) -> bool:
        return folded(name) in self._alike

    def find(self, name: str, key: str) -> str:
        """The table's own spelling of a column that the config names under `key`."""
        if name in self._positions:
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
        """A batch at a time, so that a large file is never in memory twice."""
        size = max(1, _BATCH_CELLS // len(self.rows))
        for start in range(0, len(names), size):
            batch = names[start : start + size]
            for name, cells in zip(batch, self.fetch([self._positions[name] for name in batch])):
                yield Column(self, name, cells)
