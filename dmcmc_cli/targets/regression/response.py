"""The response: a number, one of two values, or a count of successes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.spellings import NO, YES
from dmcmc_cli.files.table import Column, Table, folded
from dmcmc_cli.targets.regression.settings import LogisticSettings, RegressionSettings
from dmcmc_cli.targets.regression.terms import Cells, find_level


@dataclass
class Response:
    columns: list[str]  # the response's, then that of the trials if there is one
    values: Floats
    trials: Floats
    description: str

    @property
    def cells(self) -> dict[str, Cells]:
        return dict(zip(self.columns, (Cells(self.values), Cells(self.trials))))

    def of_rows(self, kept: Array) -> "Response":
        return replace(self, values=self.values[kept], trials=self.trials[kept])


def read_response(table: Table, settings: RegressionSettings, missing: Sequence[str]) -> Response:
    column = table.column(settings.response, "target.response")
    ones = np.ones(len(table.rows))
    if not isinstance(settings, LogisticSettings):
        values = column.numbers(missing, ". For a yes/no response, use logistic_regression")
        _require(column, np.isinf(values), "the value is infinite")
        return Response([column.name], values, ones, column.name)
    if settings.trials is None:
        values, positive = _binary(column, settings.positive, missing)
        counted = f"{column.name} = {positive}, in {np.nansum(values):,.0f} rows"
        return Response([column.name], values, ones, counted)
    totals = table.column(settings.trials, "target.trials")
    values, trials = column.numbers(missing), totals.numbers(missing)
    for cells, counts in ((column, values), (totals, trials)):
        odd = np.isinf(counts) | (counts < 0) | (counts > np.floor(counts))
        _require(cells, odd, "a count must be a whole number, from 0 up")
    _require(column, values > trials, f"there are more successes than {totals.name}")
    return Response([column.name, totals.name], values, trials, f"{column.name} of {totals.name}")


def _require(column: Column, wrong: Array, message: str) -> None:
    if wrong.any():
        raise column.error(wrong.argmax(), f"{message}. Correct it.")


def _binary(column: Column, positive: str | None, missing: Sequence[str]) -> tuple[Floats, str]:
    codes, labels = column.labels(missing)
    words = [folded(label).removesuffix(".0") for label in labels]
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    by_count = list(dict.fromkeys(words[i] for i in np.argsort(-counts, kind="stable")))
    if len(by_count) > 2:
        index = np.flatnonzero(codes == words.index(by_count[-1]))[0]
        raise column.error(
            index,
            f"the response must have two values, but has {len(by_count):,}: {listing(by_count)}. "
            "Correct the cell, name it in `missing_values`, or give `trials` for counts.",
        )
    if positive is not None:
        chosen = find_level(folded(positive), by_count)
        problem = f"{column.name!r} is never {positive!r}"
    else:
        yes, no = ([word for word in by_count if word in side] for side in (YES, NO))
        clear = len(yes) <= 1 and len(no) <= 1 and len(yes) + len(no) == len(by_count)
        chosen = (yes or ["1"])[0] if clear else None
        problem = f"the values of {column.name!r} do not say which is the event"
    if chosen is None:
        raise InputError(f"target.positive: {problem}. Set it to one of: {listing(labels)}.")
    return np.append([float(word == chosen) for word in words], np.nan)[codes], chosen
