"""The fields that `init` suggests for one file or for two, and how to compare each."""

import re
from collections import defaultdict
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.errors import InputError
from dmcmc_cli.files.ids import is_id, is_named_id
from dmcmc_cli.files.table import Column, Table, folded
from dmcmc_cli.models.linkage.dates import are_dates

LEAST_SHARED = 0.05  # of their values, by two columns that are taken for one field
FEW_VALUES = 60  # among which a near miss is another value, and no slip
_AMOUNT = re.compile(r"amount|price|cost|total|salary|income|balance|weight|height|value")
_ANSWER = re.compile(r"cluster|entity|(ground.?)?truth|match|duplicate")
_DATE = re.compile(r"date|dob|born|birth")
_NUMBERED = re.compile(r"phone|tel\b|mobile|fax|ssn|soc.?sec|nhs")
_DOCUMENT = re.compile(r"passport|national|licen[cs]e|tax|insurance|\b(vat|isbn|ean|upc)\b")


class Suggestion(NamedTuple):
    id: Any
    fields: dict[str, Any]
    left_out: dict[str, list[str]]  # by the reason


def suggest_fields(tables: list[Table]) -> Suggestion:
    alone = [(column,) for column in tables[0].columns(tables[0].names)]
    fields, left_out, ids = {}, defaultdict(list), []
    for columns in _counterparts(*tables) if len(tables) == 2 else alone:
        name, other = columns[0].name, columns[-1].name
        sides = {} if folded(name) == folded(other) else {"left": name, "right": other}
        if any(map(_is_key, columns)):
            left_out["they look like ids"].append(name)
            ids += [sides or name] * all(len(c.labels()[1]) == len(c.cells) for c in columns)
        elif _ANSWER.fullmatch(folded(name)):
            left_out["they may already say which records match"].append(name)
        elif not all(column.labels()[1] for column in columns):
            left_out["they are empty"].append(name)
        else:
            compare = _comparison(columns)
            fields[name] = sides | {"compare": compare} if sides else compare
    if not fields:
        names = " and ".join(table.name for table in tables)
        raise InputError(f"{names}: there is no field to compare. Give columns of the same names.")
    return Suggestion(ids[0] if ids else None, fields, left_out)


def _is_key(column: Column) -> bool:
    """Names and addresses seldom repeat either, but they are what is to be compared."""
    is_personal = any(kind.search(folded(column.name)) for kind in (_NUMBERED, _DOCUMENT))
    return not is_personal and (is_named_id(column.name) or (column.is_numeric() and is_id(column)))


def _comparison(columns: tuple[Column, ...]) -> str:
    name, labels = folded(columns[0].name), columns[0].labels()[1]
    texts = [folded(label) for c in columns for label in c.labels()[1][:500]]

    def share(pattern: str) -> float:
        return float(np.mean([bool(re.fullmatch(pattern, text)) for text in texts]))

    if are_dates(texts) or (_DATE.search(name) and share(r"\d{8}(\.0)?") > 0.9):
        return "date"
    is_numbered = _NUMBERED.search(name) and share(r".*\d.*") > 0.5
    if is_numbered or share(r"(?=.*[-() +])(?!-)\W*(\d\W*){7,}") > 0.5:
        return "digits"
    if _holds_numbers(columns) and (_AMOUNT.search(name) or share(r".*\.\d*[1-9].*") > 0.2):
        return "number"
    if np.mean([len(text.split()) for text in texts]) > 2.5 or share(r"\D+, \D+") > 0.3:
        return "words"
    if "name" in name:
        return "name"
    if len(labels) < FEW_VALUES or np.mean(list(map(len, texts))) < 4:
        return "exact"
    return "name" if share(r"[^\d@]+") > 0.5 else "edit"


def _holds_numbers(columns: tuple[Column, ...]) -> bool:
    try:
        return all(np.isfinite(column.numbers()).any() for column in columns)
    except InputError:
        return False


def _counterparts(left: Table, right: Table) -> list[tuple[Column, Column]]:
    """Columns of one name; then those that share more values with each other than with the rest."""
    ours, theirs = ({c.name: c for c in t.columns(t.names)} for t in (left, right))
    partners = {
        name: right.find(name, "--data") for name in ours if folded(name) in map(folded, theirs)
    }
    mine, yours = (
        {name: set(map(folded, side[name].labels()[1])) for name in side if name not in taken}
        for side, taken in ((ours, partners), (theirs, partners.values()))
    )
    shares = np.zeros((len(mine), len(yours)))
    for (i, a), (j, b) in product(enumerate(mine.values()), enumerate(yours.values())):
        shares[i, j] = len(a & b) / max(len(a | b), 1)
    rivals = shares.sum(axis=0) + shares.sum(axis=1, keepdims=True) - 2 * shares
    for i, j in np.argwhere(shares > np.maximum(rivals, LEAST_SHARED)):
        partners[list(mine)[i]] = list(yours)[j]
    return [(column, theirs[partners[name]]) for name, column in ours.items() if name in partners]
