"""`init`: a commented config to start from, filled in from the user's own columns."""

import json
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from dmcmc_cli.errors import InputError, listing, suggestion
from dmcmc_cli.files.delimited import Layout
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import Column, Table, folded
from dmcmc_cli.targets import KINDS
from dmcmc_cli.targets.regression.terms import NO, YES, looks_like_ids

_RESPONSES = ("y", "response", "outcome", "target", "label", "class", "status")
_BLANKS: dict[str, Any] = {
    "data": "data.csv", "second": "other.csv", "response": "y", "positive": None, "exclude": [],
    "missing": "error", "id": None, "fields": {"surname": "name", "born": "edit", "sex": "exact"},
}  # fmt: skip
_FILE_KEYS = {"qubo": "terms.csv", "markov_network": "network.uai", "python": "model.py"}


def starter(kind: str, data: Sequence[str] = ()) -> str:
    if kind not in KINDS:
        raise InputError(f"There is no kind {kind!r}. {suggestion(kind, KINDS)}")
    template = Template((files("dmcmc_cli") / "starters" / f"{kind}.yaml").read_text("utf-8"))
    wanted = len({"data", "second"}.intersection(template.get_identifiers()))
    if data and len(data) != wanted:
        raise InputError(f"--data: {kind} takes {('no file', 'one file', 'two files')[wanted]}.")
    for path in data:
        if not Path(path).is_file():
            raise InputError(f"--data: there is no file {path}.")
    values = _BLANKS | {"data": _FILE_KEYS.get(kind, "data.csv")}
    values |= dict(zip(("data", "second"), (str(Path(path).absolute()) for path in data)))
    columns = ""
    if data and kind not in _FILE_KEYS:
        tables = [read_table(Source.at(Path(path)), Layout()) for path in data]
        values |= _for_linkage(*tables) if wanted == 2 else _for_regression(tables[0], kind)
        columns = f"# The columns: {listing(map(_as_yaml, tables[0].names), 40)}\n"
    return columns + template.substitute({key: _as_yaml(value) for key, value in values.items()})


def _as_yaml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _is_id(column: Column) -> bool:
    codes, labels = column.labels()
    if column.is_numeric():
        named_so = folded(column.name).replace("_", " ").split()[-1] == "id"
        return named_so and len(labels) == len(codes)
    return looks_like_ids(len(labels), len(codes))


def _for_regression(table: Table, kind: str) -> dict[str, Any]:
    columns = list(table.columns(table.names))
    exclude = [c.name for c in columns if _is_id(c) or not c.labels()[1]]
    used = [column for column in columns if column.name not in exclude]
    values = {column.name: set(map(folded, column.labels()[1][:20])) for column in used}
    binary = kind == "logistic_regression"
    fitting = [c for c in used if (len(values[c.name]) == 2 if binary else c.is_numeric())]
    if not fitting:
        need = "with two values" if binary else "of numbers"
        raise InputError(f"{table.name}: it has no column {need}, to be the response.")
    named = [column for column in fitting if folded(column.name) in _RESPONSES]
    response = (
        named or (fitting[:1] if fitting[0] is used[0] and fitting[-1] is not used[-1] else fitting)
    )[-1]
    codes, labels = response.labels()
    is_clear = not binary or values[response.name] <= {*YES, *NO}
    rarer = None if is_clear else labels[np.bincount(codes[codes >= 0]).argmin()]
    missing = "drop" if any((column.labels()[0] < 0).any() for column in used) else "error"
    return {"response": response.name, "positive": rarer, "exclude": exclude, "missing": missing}


def _for_linkage(left: Table, right: Table) -> dict[str, Any]:
    shared = list(left.columns([name for name in left.names if right.has(name)]))
    unique = [
        c.name
        for c in shared[:1]
        if folded(c.name).endswith("id") and len(c.labels()[1]) == len(left.rows)
    ]

    def comparison(column: Column) -> str:
        labels = column.labels()[1]
        if len(labels) < 60 or np.mean([len(label) for label in labels]) < 4:
            return "exact"
        return "name" if np.mean([label[0].isalpha() for label in labels]) > 0.5 else "edit"

    fields = {c.name: comparison(c) for c in shared if c.name not in unique}
    if not fields:
        raise InputError(f"{left.name} and {right.name} have no column name in common.")
    return {"id": unique[0] if unique else None, "fields": fields}
