"""`init`: a commented config to start from, filled in from the user's own columns."""

import json
import logging
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from dmcmc_cli.errors import InputError, listing, suggestion
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.ids import is_id
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.spellings import NO, YES
from dmcmc_cli.files.table import Column, Table, folded
from dmcmc_cli.models import KINDS
from dmcmc_cli.models.linkage.suggest import suggest_fields

log = logging.getLogger(__name__)
_RESPONSES = ("y", "response", "outcome", "target", "label", "class", "status", "count", "events")
_BLANKS: dict[str, Any] = {
    "data": "data.csv", "second": "other.csv", "response": "y", "exclude": [],
    "missing": "error", "id": None, "fields": {"surname": "name", "born": "date", "sex": "exact"},
}  # fmt: skip


def starter(
    kind: str,
    data: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    response: str | None = None,
) -> str:
    if kind not in KINDS:
        raise InputError(f"There is no kind {kind!r}. {suggestion(kind, KINDS)}")
    if not (file := files("dmcmc_cli") / "starters" / f"{kind}.yaml").is_file():
        raise InputError(f"There is no starter for {kind}. Begin with `target: {{kind: {kind}}}`.")
    template, own_files = Template(file.read_text("utf-8")), KINDS[kind].starter_files
    blanks = set(template.get_identifiers())
    wanted = len({"data", "second"} & blanks)
    if data and len(data) != wanted:
        raise InputError(f"--data: {kind} takes {('no file', 'one file', 'two files')[wanted]}.")
    if sheet and (own_files or not data):
        raise InputError("--sheet: it is for a table that is given with --data.")
    if response and not (data and "response" in blanks):
        raise InputError("--response: it is for a regression whose table is given with --data.")
    for path in data:
        if not Path(path).is_file():
            raise InputError(f"--data: there is no file {path}.")
    values = _BLANKS | dict(zip(("data", "second"), own_files))
    values |= dict(zip(("data", "second"), (str(Path(path).absolute()) for path in data)))
    columns = ""
    if data and not own_files:
        tables = [_table_at(path, sheet, encoding) for path in data]
        if "fields" in blanks:
            values |= _for_linkage(tables)
        else:
            values |= _for_regression(tables[0], KINDS[kind].response, response)
        columns = "".join(
            f"# The columns of {_as_yaml(t.name)}: {listing(map(_as_yaml, t.names), 40)}\n"
            for t in tables
        )
    given = {"sheet": sheet, "encoding": encoding}
    keys = "".join(f"  {key}: {_as_yaml(value)}\n" for key, value in given.items() if value)
    text = template.substitute({key: _as_yaml(value) for key, value in values.items()})
    return columns + text.replace(f"  kind: {kind}\n", f"  kind: {kind}\n{keys}")


def _table_at(path: str, sheet: str | None, encoding: str | None) -> Table:
    source = Source.at(Path(path))
    source.encoding = encoding
    return read_table(source, Layout(sheet=sheet))


def _as_yaml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _say_left_out(names: list[str], reason: str) -> None:
    if names:
        log.warning(f"Left out, as {reason}: {listing(names, 20)}.")


def _holds_counts(column: Column) -> bool:
    return column.is_numeric() and all(x.removesuffix(".0").isdecimal() for x in column.labels()[1])


def _has_two_values(column: Column) -> bool:
    return len(set(map(folded, column.labels()[1][:20]))) == 2


def _says_yes_or_no(column: Column) -> bool:
    return set(map(folded, column.labels()[1])) <= {*YES, *NO}


_FITS: dict[str, Callable[[Column], bool]] = {
    "numbers": Column.is_numeric,
    "two values": _has_two_values,
    "whole numbers": _holds_counts,
}


def _likeliest_response(table: Table, used: list[Column], need: str) -> Column:
    if not (fitting := list(filter(_FITS[need], used))):
        raise InputError(f"{table.name}: it has no column of {need}, to be the response.")
    if need == "two values":  # An outcome is more often yes or no than a treatment is.
        likely = [c for c in fitting if _says_yes_or_no(c) or folded(c.name) in _RESPONSES]
        fitting = likely or fitting
    named = [column for column in fitting if folded(column.name) in _RESPONSES]
    comes_first = fitting[0] is used[0] and fitting[-1] is not used[-1]
    response = named[-1] if named else fitting[0 if comes_first else -1]
    others = listing(column.name for column in fitting if column is not response)
    remedy = f" If it is not, give --response, with one of {others}." * bool(others)
    log.warning(f"Took {response.name} for the response.{remedy}")
    return response


def _for_regression(table: Table, need: str, name: str | None) -> dict[str, Any]:
    given = table.column(name, "--response") if name else None
    columns = [c for c in table.columns(table.names) if not given or c.name != given.name]
    empty = [column.name for column in columns if (column.labels()[0] < 0).mean() > 0.5]
    ids = [c.name for c in columns if is_id(c) and not (c.is_numeric() and folded(c.name) == "y")]
    used = [column for column in columns if column.name not in (*ids, *empty)]
    used += [given] if given else []
    response = given or _likeliest_response(table, used, need)
    if need == "two values" and not _says_yes_or_no(response):
        labels = " or ".join(sorted(response.labels()[1])[:2])
        log.warning(f"Set `positive` to the value of {response.name} that is the event: {labels}.")
    _say_left_out(ids, "they look like ids")
    _say_left_out(empty, "they are mostly empty")
    if gappy := [column.name for column in used if (column.labels()[0] < 0).any()]:
        log.warning(f"Rows with gaps in {listing(gappy)} will be dropped, by `missing: drop`.")
    exclude = list(dict.fromkeys(ids + empty))
    return {"response": response.name, "exclude": exclude, "missing": "drop" if gappy else "error"}


def _for_linkage(tables: list[Table]) -> dict[str, Any]:
    found = suggest_fields(tables)
    for reason, names in found.left_out.items():
        _say_left_out(names, reason)
    return {"id": found.id, "fields": found.fields}
