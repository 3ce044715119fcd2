"""Successes in so many trials, with the logit link: logistic regression.

The logistic function is a mixture of normal distribution functions to within 3e-9 (Monahan &
Stefanski 1992), which makes its expectations closed-form however wide the Gaussian is.
"""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln, ndtr

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.spellings import NO, YES, find_level
from dmcmc_cli.files.table import Column, Table, folded
from dmcmc_cli.models.regression.family import ExponentialFamily, Response, read_counts, refuse_rows
from dmcmc_cli.models.regression.settings import GlmSettings
from dmcmc_cli.schema import Label

_SHARES = np.array([
    0.003246343272134, 0.051517477033972, 0.195077912673858, 0.315569823632818,
    0.274149576158423, 0.131076880695470, 0.027912418727972, 0.001449567805354,
])  # fmt: skip
_SLOPES = np.array([
    1.365340806296348, 1.059523971016916, 0.830791313765644, 0.650732166639391,
    0.508135425366489, 0.396313345166341, 0.308904252267995, 0.238212616409306,
])  # fmt: skip
_LINEAR = 40.0  # Beyond this, log(1 + e^η) is η to every digit.
_VARIANCES = _SLOPES[:, None] ** -2
_DENSITY_SHARES = _SHARES / math.sqrt(2 * math.pi)


class BinomialSettings(GlmSettings):
    positive: Label | None = None
    trials: Label | None = None


class Logit(ExponentialFamily):
    @staticmethod
    def cumulant(xp: Any, eta: Any) -> Any:
        return xp.maximum(xp.log(xp.exp(xp.minimum(eta, _LINEAR)) + 1.0), eta)

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-eta))

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)


class Binomial(Logit):
    ratio_columns = ("odds_ratio", "or_low", "or_high")

    def log_base(self, values: Floats, sizes: Floats) -> Floats:
        logs, (y, n) = np.zeros(len(values)), (each[sizes > 1] for each in (values, sizes))
        logs[sizes > 1] = gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)
        return logs

    def expected(self, mean: Floats, variance: Floats) -> tuple[Floats, ...]:
        sd = np.sqrt(variance + _VARIANCES)
        z = mean / sd
        chance, bell = _SHARES @ ndtr(z), np.exp(-0.5 * z * z)
        return mean * chance + _DENSITY_SHARES @ (bell * sd), chance, _DENSITY_SHARES @ (bell / sd)

    def read_response(self, table: Table, settings: BinomialSettings) -> Response:
        column = table.column(settings.response, "target.response")
        if settings.trials is None:
            values, positive = _binary(column, settings.positive)
            return Response([column.name], values, np.ones(len(values)), positive)
        totals = table.column(settings.trials, "target.trials")
        if totals.name == column.name:
            raise InputError("target.trials: it is the response. Name another column.")
        values, trials = read_counts(column), read_counts(totals)
        refuse_rows(column, values > trials, f"there are more successes than {totals.name}")
        return Response([column.name, totals.name], values, trials, are_trials=True)


def _binary(column: Column, positive: str | None) -> tuple[Floats, str]:
    codes, labels = column.labels()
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
