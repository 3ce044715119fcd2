"""The prior on which predictors are in: log p(model) = by_size[size] + Σ log_odds[those in]."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.numbers import as_matrix, complete_numbers, read_bare
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import folded
from dmcmc_cli.models.regression.settings import InclusionRule, ModelPriorSettings

_KEY = "target.prior.inclusion"


class ModelPrior(NamedTuple):
    by_size: Floats  # for sizes 0 to p + 1; -inf past the largest allowed
    log_odds: Floats
    inclusion: Floats  # each predictor's prior probability
    log_n_models: float
    description: str

    def log_probability(self, x: Array) -> Any:
        """Of a model, or of each row of them."""
        return self.by_size[x.sum(axis=-1)] + x @ self.log_odds


def model_prior(settings: ModelPriorSettings, names: list[str], n: float) -> ModelPrior:
    p = len(names)
    most = min(settings.max_size or p, p)
    sizes = np.arange(most + 1)
    log_counts = _log_products((p - sizes[:-1]) / sizes[1:])
    rule = settings.inclusion
    if rule is None:
        rule = InclusionRule(beta=[1, p if p >= n / 2 else 1])
    if isinstance(rule, InclusionRule) and rule.beta:
        a, b = rule.beta
        said = f"each is in with one probability, which is Beta({a:g}, {b:g})"
        by_size, log_odds = _log_products((a + sizes[:-1]) / (b + p - sizes[1:])), np.zeros(p)
    else:
        chances = _chances(rule, names)
        said = f"each is in with probability {chances[0]:.3g}"
        said = said if np.ptp(chances) == 0 else "each is in with its own probability"
        by_size, log_odds = np.zeros(most + 1), np.log(chances) - np.log1p(-chances)
    if np.ptp(log_odds) == 0:
        log_masses = log_counts + by_size + sizes * log_odds[0]
        log_total = np.logaddexp.reduce(log_masses)
        inclusion = np.full(p, np.exp(log_masses - log_total) @ sizes / p)
    elif most == p:
        log_total, inclusion = -np.log1p(-chances).sum(), chances
    else:
        log_total, inclusion = _truncated(log_odds, most)
    by_size = np.append(by_size - log_total, np.full(p + 1 - most, -np.inf))
    said += f", and at most {most:,} at once" * (most < p)
    said = f"prior on the {p:,} predictors to select from: {said}; {inclusion.sum():.3g} expected"
    return ModelPrior(by_size, log_odds, inclusion, float(np.logaddexp.reduce(log_counts)), said)


def _log_products(ratios: Floats) -> Floats:
    return np.append(0.0, np.cumsum(np.log(ratios)))


def _truncated(log_odds: Floats, most: int) -> tuple[float, Floats]:
    """The normaliser and the marginals of independent bits, given that at most `most` are on."""

    def masses_by_size(logs: Floats) -> Floats:
        table = np.full((len(logs) + 1, most + 1), -np.inf)
        table[:, 0] = 0.0
        for size in range(1, most + 1):
            table[1:, size] = np.logaddexp.accumulate(table[:-1, size - 1] + logs)
        return table

    before = masses_by_size(log_odds)
    after = np.logaddexp.accumulate(masses_by_size(log_odds[::-1]), axis=1)[-2::-1]
    log_total = np.logaddexp.reduce(before[-1])
    others = np.logaddexp.reduce(before[:-1, :most] + after[:, most - 1 :: -1], axis=1)
    return float(log_total), np.exp(log_odds + others - log_total)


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
    if len(table.rows) == 1 and len(columns) > 1 and columns[0].is_numeric():
        chances = np.concatenate([complete_numbers(column) for column in columns])
        if table.first_row or not any(map(table.has, names)):
            return chances
        labels = pd.Index([folded(column.name) for column in columns])
    elif len(columns) < 2:
        return as_matrix(table)[:, 0]
    else:
        chances = complete_numbers(columns[-1])
        labels = pd.Index([folded(text) for text in columns[0].texts()])
    if labels.has_duplicates:
        raise InputError(
            f"{source.name}: {labels[labels.duplicated()][0]!r} is repeated. Keep one."
        )
    places = labels.get_indexer(pd.Index(map(folded, names)))
    if absent := [name for name, place in zip(names, places) if place < 0]:
        raise InputError(f"{source.name}: it gives no probability for {listing(absent)}. Add them.")
    return chances[places]
