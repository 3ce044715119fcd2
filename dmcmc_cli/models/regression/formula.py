"""Which terms a config asks for. Their text is parsed, and never evaluated.

A *part* is one column, as it stands or transformed, and a term is a product of parts. A term's
*margins* are the simpler terms without which it would mean nothing: the main effects of an
interaction, and any lower power that is also a term.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.table import Table
from dmcmc_cli.models.regression.settings import RegressionSettings
from dmcmc_cli.models.regression.transforms import CENTRE, FUNCTIONS, POWER, SPLINE

MOST_PARTS, MOST_POWER = 5, 9
USUAL_DF, MOST_DF = 4, 50
_CALL = re.compile(r"(\w+)\s*\((.*)\)", re.S)
_RAISED = re.compile(r"(.*)\^\s*(\d{1,9})", re.S)
_WITH_DF = re.compile(r"(.*),\s*(?:df\s*=\s*)?(\d{1,9})\s*", re.S)
_WITH_NUMBER = re.compile(r"(.*),\s*([-+]?\d{1,15}(?:\.\d{1,15})?)\s*", re.S)
_PIECES = re.compile(r"`[^`]*`|.", re.S)
_FORMS = "a*b, spline(x, 4), x^2, center(x), center(x, 60), or " + listing(
    f"{name}(x)" for name in FUNCTIONS
)


class Part(NamedTuple):
    column: str  # as the table spells it
    transform: str = ""
    degree: int = 1  # a power, or a spline's degrees of freedom
    origin: float | None = None  # to centre at; by default, the mean

    def named(self, column: str) -> str:
        forms = {"": column, POWER: f"{column}^{self.degree}"}
        forms[SPLINE] = f"spline({column}, {self.degree})"
        if self.origin is not None:
            forms[CENTRE] = f"center({column}, {self.origin:.15g})"
        return forms.get(self.transform, f"{self.transform}({column})")

    @property
    def rank(self) -> int:
        """Among the parts of one column that can be margins of each other; otherwise 0."""
        return {"": 1, CENTRE: 1, POWER: self.degree, SPLINE: 2}.get(self.transform, 0)

    def is_margin_of(self, other: Part) -> bool:
        return (
            self.column == other.column and 0 < self.rank < other.rank and self.transform != SPLINE
        )


Product = tuple[Part, ...]


@dataclass
class Formula:
    columns: dict[str, str]  # from the table's spelling to the one to report
    terms: list[Product]  # each after its margins
    margins: dict[Product, list[Product]]
    always: set[Product]

    def name(self, term: Product) -> str:
        return ":".join(part.named(self.columns[part.column]) for part in term)


def read_formula(table: Table, settings: RegressionSettings, taken: Sequence[str]) -> Formula:
    """`taken` are the columns that make up the response."""
    excluded = {table.find(name, "target.exclude") for name in settings.exclude}
    listed = {table.find(name, "target.predictors"): name for name in settings.predictors or ()}
    always = [_parse(table, text, "target.always") for text in settings.always]
    written = [_parse(table, text, "target.terms") for text in settings.terms]
    for name in listed.keys() & set(taken):
        raise InputError(f"target.predictors: {name!r} is part of the response. Remove it.")
    for key, terms in (("target.always", always), ("target.terms", written)):
        for name in (part.column for term in terms for part in term):
            if name in taken:
                raise InputError(f"{key}: {name!r} is part of the response. Remove it.")
            if name in excluded:
                raise InputError(f"{key}: {name!r} is also under `exclude`. Keep one.")

    centred = _centred(written + always)
    written, always = (
        [tuple(centred.get(p, p) for p in t) for t in own] for own in (written, always)
    )
    parts = dict.fromkeys(part for term in written + always for part in term)
    if settings.predictors is None:
        replaced = {part.column for part in parts if Part(part.column) not in parts}
        listed = {name: name for name in table.names if name not in taken and name not in replaced}
    plain = {name: shown for name, shown in listed.items() if name not in excluded}
    columns = {part.column: part.column for part in parts} | plain
    columns |= {table.find(text, ""): text for text in settings.always if table.has(text)}
    singles = dict.fromkeys([*(centred.get(part, part) for part in map(Part, plain)), *parts])
    margins = _with_margins(written + always, singles)
    spelling = {frozenset(term): term for term in margins}
    fixed = {spelling[frozenset(term)] for term in always}
    fixed |= {margin for term in fixed for margin in margins[term]}
    terms = list(dict.fromkeys([*((part,) for part in singles), *margins]))
    return Formula(columns, sorted(terms, key=_complexity), margins, fixed)


def _centred(terms: list[Product]) -> dict[Part, Part]:
    """A column that is centred in one term is so wherever it stands, for the two are collinear."""
    found: dict[Part, Part] = {}
    for part in (part for term in terms for part in term if part.transform == CENTRE):
        if found.setdefault(Part(part.column), part) != part:
            raise InputError(f"target.terms: {part.column!r} has two centres. Give it one.")
    return found


def _complexity(term: Product) -> tuple[int, int]:
    return len(term), sum(max(part.rank, 1) for part in term)


def _with_margins(terms: list[Product], singles: dict[Part, None]) -> dict[Product, list[Product]]:
    """These terms and their margins, each with its own. b:a is spelt a:b if that came first."""

    @cache
    def lower(part: Part) -> list[Part]:
        return [other for other in singles if other.is_margin_of(part)] if part.rank > 1 else []

    def within(term: Product) -> Iterator[Product]:
        choices = [[part, *lower(part), None] for part in term]
        return filter(None, (tuple(filter(None, chosen)) for chosen in product(*choices)))

    spelling: dict[frozenset[Part], Product] = {}
    for term in terms:
        for other in sorted(within(term), key=len):
            spelling.setdefault(frozenset(other), other)
    return {
        term: [spelling[frozenset(other)] for other in within(term) if other != term]
        for term in spelling.values()
    }


def _parse(table: Table, text: str, key: str) -> Product:
    if table.has(text):
        return (Part(table.find(text, key)),)
    key = f"{key}: in {text!r:.80}" if re.search(r"[(*:^+]", text) else key
    term = tuple(_part(table, piece, key) for piece in _factors(text, key))
    if len({part.column for part in term}) < len(term):
        raise InputError(f"{key}, a column is multiplied by itself. Write a square as x^2.")
    if len(term) > MOST_PARTS:
        raise InputError(f"{key}, more than {MOST_PARTS} columns interact. Give fewer.")
    return term


def _factors(text: str, key: str) -> list[str]:
    """The text between those of its * and : that are outside brackets and backticks."""
    factors, depth = [""], 0
    for piece in _PIECES.findall(text):
        depth += (piece == "(") - (piece == ")")
        if depth == 0 and piece in "*:":
            factors.append("")
        else:
            factors[-1] += piece
    if depth:
        raise InputError(
            f"{key}, the brackets do not match. If a comma has split the term in two, put it in "
            'quotes, as in ["spline(x, 4)"].'
        )
    return [factor.strip() for factor in factors]


def _part(table: Table, text: str, key: str) -> Part:
    def column(name: str) -> str:
        name = name.strip()
        if not table.has(name) and re.fullmatch(r"`[^`]+`", name):
            return table.find(name[1:-1], key)
        if not table.has(name) and re.search(r"^\d*$|[()+^/~]|\s-\s", name):
            raise InputError(f"{key}, {name!r:.80} is no column. Each term is one of: {_FORMS}.")
        return table.find(name, key)

    if not table.has(text) and (raised := _RAISED.fullmatch(text)):
        if not 2 <= int(raised[2]) <= MOST_POWER:
            raise InputError(f"{key}, the power must be from 2 to {MOST_POWER}.")
        return Part(column(raised[1]), POWER, int(raised[2]))
    if table.has(text) or not (call := _CALL.fullmatch(text)):
        return Part(column(text))
    function, inside = call[1].lower(), call[2]
    if function in FUNCTIONS:
        return Part(column(inside), function)
    if function in (CENTRE, "centre"):
        at = None if table.has(inside) else _WITH_NUMBER.fullmatch(inside)
        return Part(column(at[1] if at else inside), CENTRE, origin=float(at[2]) if at else None)
    if function != SPLINE:
        raise InputError(f"{key}, there is no function {call[1]!r:.40}. Choose from: {_FORMS}.")
    with_df = None if table.has(inside) else _WITH_DF.fullmatch(inside)
    inside, df = (with_df[1], int(with_df[2])) if with_df else (inside, USUAL_DF)
    if not 2 <= df <= MOST_DF:
        raise InputError(f"{key}, a spline needs from 2 to {MOST_DF} degrees of freedom.")
    return Part(column(inside), SPLINE, df)
