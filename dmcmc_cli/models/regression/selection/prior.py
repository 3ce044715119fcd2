"""The prior on which predictors are in: log p(model) = by_size[size] + Σ log_odds[those in].

That is so unless the model bars some, as `heredity` describes.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.numbers import as_matrix, complete_numbers, read_bare
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import folded
from dmcmc_cli.models.regression.selection.heredity import Heredity
from dmcmc_cli.models.regression.settings import InclusionRule, ModelPriorSettings

_KEY = "target.prior.inclusion"


class ModelPrior(NamedTuple):
    # By the number barred, and for sizes 0 to p + 1; -inf past the largest allowed:
    by_barred_and_size: Floats
    log_odds: Floats
    log_if_barred: Floats  # what each predictor adds when it is barred, if their odds differ
    heredity: Heredity
    inclusion: Floats  # each predictor's prior probability
    description: str

    @property
    def by_size(self) -> Floats:
        return self.by_barred_and_size[0]

    @property
    def most(self) -> int:
        return int((self.by_size > -np.inf).sum()) - 1

    def log_probability(self, x: Array) -> Any:
        """Of a model, or of each row of them."""
        heirs, is_barred = self.heredity.heirs, self.heredity.bars(x)
        logs = self.by_barred_and_size[is_barred.sum(axis=-1), x.sum(axis=-1)] + x @ self.log_odds
        logs += is_barred @ self.log_if_barred[heirs]
        return np.where((x[..., heirs] * is_barred).any(axis=-1), -np.inf, logs)[()]


def model_prior(
    settings: ModelPriorSettings,
    names: list[str],
    n: float,
    heredity: Heredity,
    weights: Floats | None,
) -> ModelPrior:
    """`weights` leave the law of the size as it is. Given that, a model is as likely as the product
    of its predictors' weights."""
    p = len(names)
    most = min(settings.max_size or p, p)
    sizes, rule = np.arange(most + 1), settings.inclusion
    if rule is None:
        rule = InclusionRule(beta=[1, default_beta(n, p)])
    if isinstance(rule, InclusionRule) and rule.beta:
        a, b = rule.beta
        said = f"each is in with one probability, which is Beta({a:g}, {b:g})"
        by_size, log_odds = _log_products((a + sizes[:-1]) / (b + p - sizes[1:])), np.zeros(p)
    else:
        chances = _chances(rule, names)
        said = f"each is in with probability {chances[0]:.3g}"
        said = said if np.ptp(chances) == 0 else "each is in with its own probability"
        by_size, log_odds = np.zeros(most + 1), np.log(chances) - np.log1p(-chances)
    if weights is not None:
        by_size = by_size + _masses_by_size(log_odds, most)[-1]
        log_odds = log_odds + np.log(weights)
        by_size -= _masses_by_size(log_odds, most)[-1]
        log_total, inclusion = _marginals(log_odds, by_size)
        said += ", and in proportion to its weight"
    elif np.ptp(log_odds) == 0:
        log_total, inclusion = _exchangeable(by_size + sizes * log_odds[0], heredity, p)
    elif most == p:
        log_total, inclusion = -np.log1p(-chances).sum(), chances.copy()
        for heir in heredity.heirs:
            inclusion[heir] *= chances[heredity.margins_of(heir)].prod()
    elif len(heredity.heirs):
        raise InputError(
            f"{_KEY}: with interactions, a probability for each predictor cannot be combined with "
            "max_size. Leave out one of them."
        )
    else:
        log_total, inclusion = _marginals(log_odds, by_size)
    table = np.full((len(heredity.heirs) + 1, p + 2), -np.inf)
    table[0, : most + 1] = by_size - log_total
    for above, row in pairwise(table):
        row[:-1] = np.logaddexp(above[:-1], above[1:] + log_odds[0])
    if_barred = np.logaddexp(0, log_odds) - np.logaddexp(0, log_odds[0])
    said += f", and at most {most:,} at once" * (most < p)
    said += ", but dropped if it lacks a main effect" * bool(len(heredity.heirs))
    said = f"prior on the {p:,} predictors to select from: {said}; {inclusion.sum():.3g} expected"
    return ModelPrior(table, log_odds, if_barred, heredity, inclusion, said)


def default_beta(n: float, p: int) -> float:
    """Near 1 among many rows, so that every size is as likely; and near p among few, where models
    that fit exactly would otherwise win even on noise."""
    return 1 + p * p / (4 * n + p)


def log_choices(p: int, most: int) -> Floats:
    """Of the number of ways to choose 0, 1, … `most` among p."""
    sizes = np.arange(min(most, p))
    return _log_products((p - sizes) / (sizes + 1))


def _exchangeable(by_size: Floats, heredity: Heredity, p: int) -> tuple[float, Floats]:
    """The normaliser, and the chance that each predictor is drawn with all of its margins."""
    log_masses = log_choices(p, len(by_size) - 1) + by_size
    log_total = np.logaddexp.reduce(log_masses)
    n_margins, sizes = np.diff(heredity.margins.starts), np.arange(len(by_size))
    others = np.arange(n_margins.max() + 1)[:, None]
    chances = np.cumprod((sizes - others) / (p - others), axis=0) @ np.exp(log_masses - log_total)
    return float(log_total), chances[n_margins]


def _log_products(ratios: Floats) -> Floats:
    return np.append(0.0, np.cumsum(np.log(ratios)))


def _masses_by_size(log_odds: Floats, most: int) -> Floats:
    """For the first 0, 1, … p predictors, the log sum of the odds of the models of each size."""
    table = np.full((len(log_odds) + 1, most + 1), -np.inf)
    table[:, 0] = 0.0
    for size in range(1, most + 1):
        table[1:, size] = np.logaddexp.accumulate(table[:-1, size - 1] + log_odds)
    return table


def _marginals(log_odds: Floats, by_size: Floats) -> tuple[float, Floats]:
    """The normaliser, and the chance of each predictor."""
    before = _masses_by_size(log_odds, len(by_size) - 1)
    after = np.tile(by_size, (len(log_odds) + 1, 1))
    for size in range(len(by_size) - 2, -1, -1):  # all the ways to go on, from so many
        ways = np.append(by_size[size], (log_odds + after[1:, size + 1])[::-1])
        after[:, size] = np.logaddexp.accumulate(ways)[::-1]
    others = np.logaddexp.reduce(before[:-1, :-1] + after[1:, 1:], axis=1)
    return float(after[0, 0]), np.exp(log_odds + others - after[0, 0])


def _chances(rule: object, names: list[str]) -> Floats:
    p = len(names)
    if isinstance(rule, InclusionRule):
        if (expected := rule.expected or 0) >= p:
            raise InputError(
                f"{_KEY}.expected: it must be below the {p} predictors to choose from."
            )
        return np.full(p, expected / p)
    chances = _read_chances(rule, names) if isinstance(rule, Source) else np.asarray(rule)
    if chances.shape not in ((), (p,)):
        raise InputError(
            f"{_KEY}: it has {chances.size} numbers for {p} predictors: {listing(names)}."
        )
    if not ((chances > 0) & (chances < 1)).all():
        raise InputError(
            f"{_KEY}: a probability must lie between 0 and 1. For certainty use `always` or "
            "`exclude`, and for a number of predictors {expected: k}."
        )
    return np.resize(chances, p)


def _read_chances(source: Source, names: list[str]) -> Floats:
    """One column, in the order of the predictors; or with their names, beside it or above."""
    table = read_bare(source, lambda names: names[:-1]).table
    columns = list(table.columns(table.indexes + table.names))[-max(2, len(table.names)) :]
    if table.indexes and len(columns) == 2 and columns[0].is_numeric():
        del columns[0]  # It numbers the rows, and does not name them.
    if len(columns) < 2:
        return as_matrix(table)[:, 0]
    if len(table.rows) > 1 or not columns[0].is_numeric():
        return _by_name(source, names, columns[0].texts(), complete_numbers(columns[-1]))
    chances = np.concatenate([complete_numbers(column) for column in columns])
    if table.first_row or not any(map(table.has, names)):
        return chances
    return _by_name(source, names, [column.name for column in columns], chances)


def _by_name(source: Source, names: list[str], given: Iterable[str], chances: Floats) -> Floats:
    labels = pd.Index(map(folded, given))
    if labels.has_duplicates:
        raise InputError(
            f"{source.name}: {labels[labels.duplicated()][0]!r} is repeated. Keep one."
        )
    places = labels.get_indexer(pd.Index(map(folded, names)))
    if absent := [name for name, place in zip(names, places) if place < 0]:
        raise InputError(f"{source.name}: it gives no probability for {listing(absent)}. Add them.")
    return chances[places]
