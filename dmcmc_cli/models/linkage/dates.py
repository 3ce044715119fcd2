"""Dates as people write them, each rewritten as yyyymmdd.

Days and months are kept as they were typed, even impossible ones, since a typing slip is evidence.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, None)
}
_DATE = re.compile(
    r"""(?: (?P<compact>\d{7,8}) (?:\.0)?
        | (?P<a>\d{1,4}|[a-z]{3,9}) (?:st|nd|rd|th)? (?:[-/.,\s]+|(?<=\d)(?=[a-z]))
          (?P<b>\d\d?|[a-z]{3,9}) (?:st|nd|rd|th)? (?:[-/.,\s]+|(?<=[a-z])) (?P<c>\d{1,4}) )
        (?: [t\s] (?P<time>\d\d?:\d\d(?::\d\d)?) (?:\.\d+)? \s* (?P<half>[ap]m)?
            (?:z|[-+]\d\d:?\d\d)? )?""",
    re.VERBOSE | re.ASCII,
)
_YEAR = re.compile(r"1[5-9]\d\d|20\d\d")
LAST_OF_THIS_CENTURY = 35  # among years of two digits that nothing else places


class Date(NamedTuple):
    year: str
    month: int
    day: int
    time: str
    is_ordered: bool  # If not, the month is only the first of two numbers.

    @property
    def is_ambiguous(self) -> bool:
        return not self.is_ordered and self.month != self.day and max(self.month, self.day) <= 12


class UnknownOrder(Exception):
    """Its arguments are the number of a column, and a text in it."""


def are_dates(texts: Sequence[str]) -> bool:
    """Digits with nothing between them may be any code."""
    sample = texts[:: 1 + len(texts) // 500]
    dates = _parsed([text for text in sample if not text.removesuffix(".0").isdecimal()])
    valid = [d for d in dates if d and min(d.month, d.day) <= 12 and max(d.month, d.day) <= 31]
    return 2 * len(valid) > len(sample)


def rewritten(columns: Sequence[Sequence[str]]) -> list[list[str | None]]:
    """Any time but midnight follows the date. None stands for what is no date."""
    parsed = list(map(_parsed, columns))
    day_firsts = list(map(_is_day_first, parsed))
    is_any_placed = any(d and not d.is_ambiguous and d.month != d.day for c in parsed for d in c)
    for number, (texts, dates) in enumerate(zip(columns, parsed)):
        doubtful = (text for text, date in zip(texts, dates) if date and date.is_ambiguous)
        # If no date at all can be placed, either reading gives the same agreements.
        if day_firsts[number] is None and is_any_placed and (text := next(doubtful, None)):
            raise UnknownOrder(number, text)
    known = {_text(d, first) for c, first in zip(parsed, day_firsts) for d in c if d}
    return [
        [date and _with_century(_text(date, first), len(date.year), known) for date in dates]
        for dates, first in zip(parsed, day_firsts)
    ]


def _parsed(texts: Sequence[str]) -> list[Date | None]:
    matches = list(map(_DATE.fullmatch, texts))
    compact = [m["compact"].zfill(8) for m in matches if m and m["compact"]]
    as_first = sum(bool(_YEAR.fullmatch(t[:4])) and t[4:6] <= "12" for t in compact)
    is_year_first = as_first >= sum(bool(_YEAR.fullmatch(t[4:])) for t in compact)
    return [match and _date(match, is_year_first) for match in matches]


def _date(match: re.Match[str], is_year_first: bool) -> Date | None:
    parts = match["a"], match["b"], match["c"]
    if digits := match["compact"] and match["compact"].zfill(8):
        cut = 4 if is_year_first else 2
        parts = digits[:cut], digits[cut : cut + 2], digits[cut + 2 :]
    a, b, c = (_MONTH_NUMBERS.get(part, part) for part in parts)
    if not (a + b + c).isdecimal():
        return None
    time = ""
    if match["time"]:
        hours, *rest = map(int, f"{match['time']}:0".split(":")[:3])
        hours = hours % 12 + 12 * (match["half"] == "pm") if match["half"] else hours
        time = " {:02}{:02}{:02}".format(hours, *rest).removeprefix(" 000000")
    if len(a) == 4 and len(c) <= 2:
        return Date(a, int(b), int(c), time, True)
    if len(a) > 2 or len(c) not in (2, 4):
        return None
    month, day = (b, a) if parts[1].isalpha() else (a, b)
    return Date(c, int(month), int(day), time, parts[0].isalpha() or parts[1].isalpha())


def _is_day_first(dates: Sequence[Date | None]) -> bool | None:
    votes = sum((d.month > 12) - (d.day > 12) for d in dates if d and not d.is_ordered)
    return votes > 0 if votes else None


def _text(date: Date, is_day_first: bool | None) -> str:
    month, day = date.month, date.day
    if not date.is_ordered and (is_day_first if (month > 12) == (day > 12) else month > 12):
        month, day = day, month
    return f"{date.year}{month:02}{day:02}{date.time}"


def _with_century(text: str, year_digits: int, known: set[str]) -> str:
    if year_digits == 4:
        return text
    centuries = ("20", "19") if int(text[:2]) <= LAST_OF_THIS_CENTURY else ("19", "20")
    return next((c for c in centuries if c + text in known), centuries[0]) + text
