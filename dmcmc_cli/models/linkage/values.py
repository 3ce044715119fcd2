"""A field's cells as values, without the differences that come from how a file was saved."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.table import Column, folded
from dmcmc_cli.models.linkage import dates

# What programs and people write for no value, beyond what any table takes as missing.
_WORDS = "none", "unk", "unknown", "missing", "not known"
UNKNOWN = [
    "<NA>",
    "NaT",
    "-",
    "--",
    "?",
    ".",
    *_WORDS,
    *map(str.upper, _WORDS),
    *map(str.title, _WORDS),
]
_WHOLE = re.compile(r"[0-9]+(\.0*)?|[0-9](\.[0-9]+)?e\+[0-9]{1,2}")
PEEKED = 1000  # values, which show a column's format
CODE_DIGITS = 4  # at the least


def read_values(
    columns: Sequence[Column], comparison: str, blanks: Sequence[str]
) -> tuple[Array, Ints]:
    """The distinct values in order, after the blank; and each cell's place among them."""
    if comparison == "number":
        numbers = np.concatenate([c.numbers(", or compare it by `edit`") for c in columns])
        codes, amounts = pd.factorize(np.where(np.isinf(numbers), np.nan, numbers), sort=True)
        return np.append(np.nan, amounts), codes + 1
    labels = [[folded(text).removesuffix(".") for text in c.labels()[1]] for c in columns]
    if comparison == "date" or (comparison != "digits" and any(map(dates.are_dates, labels))):
        texts = _as_dates(columns, labels, is_required=comparison == "date")
    elif comparison == "digits":
        texts = [[re.sub(r"\D", "", _plain(text)).lstrip("0") for text in own] for own in labels]
    else:
        texts = [list(map(_plain, own)) for own in labels]
        if len(columns) == 2 and comparison in ("exact", "edit"):
            _require_one_format(columns, texts)
    joined = pd.Series(["", *(text for own in texts for text in own)], dtype="str")
    codes, values = pd.factorize(joined.mask(joined.isin(spellings_of(blanks)), ""), sort=True)
    firsts = np.cumsum([1, *map(len, texts)])
    places = [np.where((own := c.labels()[0]) < 0, 0, own + i) for c, i in zip(columns, firsts)]
    return np.asarray(values, object), codes[np.concatenate(places)]


def spellings_of(words: Sequence[str]) -> list[str]:
    """What these words of a config become, if they are dates or whole numbers."""
    plain = [_plain(text) for text in map(folded, words) if _WHOLE.fullmatch(text)]
    return plain + [date for word in words if (date := dates.rewritten([[folded(word)]])[0][0])]


def _plain(text: str) -> str:
    """7, 07 and 7.0 are one number, and so are 1e+10 and 10000000000."""
    return format(Decimal(text).to_integral(), "f") if _WHOLE.fullmatch(text) else text


def _as_dates(
    columns: Sequence[Column], labels: list[list[str]], *, is_required: bool
) -> list[list[str]]:
    try:
        found = dates.rewritten(labels)
    except dates.UnknownOrder as fault:
        number, text = fault.args
        raise columns[number].error(
            (columns[number].labels()[0] == labels[number].index(text)).argmax(),
            f"{text!r} could have its day or its month first, and no date in the column tells "
            "which. Write them as year-month-day.",
        ) from None
    if not is_required:
        return [[date or text for date, text in zip(*both)] for both in zip(found, labels)]
    for column, own in zip(columns, found):
        codes = column.labels()[0]
        is_other = np.array([date is None for date in own] + [False])[codes]
        if 2 * is_other.sum() > (codes >= 0).sum():
            raise column.error(
                is_other.argmax(),
                f"{column.texts()[is_other.argmax()]!r:.60} is no date with a day, a month and a "
                "year, nor are most of the column. Compare it by `edit`, or list it under "
                "`missing_values`.",
            )
    return [[(date or "")[:8] for date in own] for own in found]


def _require_one_format(columns: Sequence[Column], texts: list[list[str]]) -> None:
    """Codes that each file punctuates in its own way would never agree."""
    left, right = ({re.sub(r"\d+", "9", text) for text in own[:PEEKED]} for own in texts)
    are_codes = all(
        len(re.findall(r"\d", text)) >= CODE_DIGITS for own in texts for text in own[:PEEKED]
    )
    if left and right and not left & right and are_codes:
        examples = (f"{c.labels()[1][0]!r} in {c.table.name}" for c in columns)
        raise InputError(
            f"target: {columns[0].name} is written like {', but like '.join(examples)}. Compare "
            "it by `digits` or as a `number`, or save both in one format."
        )
