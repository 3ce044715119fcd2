"""The tables of variable selection."""

from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.models.regression.selection.gram import GramSource
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.settings import COEFFICIENT_DRAWS
from dmcmc_cli.models.regression.units import Units

MOST_MODELS = 1000
COVERAGE, LEAST_CORRELATION, COPY = 0.95, 0.5, 1 - 1e-9
# The probability that a predictor needs to be looked at; and, with its copies, to join a set.
LEAST_CHANCE, LEAST_MEMBER = 2e-4, 1e-3
LEAST_SEED, LEAST_NEARBY = 0.01, 0.85  # to begin a set: its own, and that of all that are like it
MOST_POOLED = 2000
MOST_DOUBLED = 0.2  # the probability that two of a set are in at once
STAND_IN = 2.0  # times likelier, that a member must be when the others are out than when one is in
_SET_COLUMNS: dict[str, Any] = {"set": int, "variable": "str"}
_SET_COLUMNS |= dict.fromkeys(["probability", "coverage", "min_abs_corr", "mcse"], float)


def probabilities(space: Space, estimates: Estimates) -> Floats:
    return np.minimum(estimates.features.mean[: space.n_predictors], 1.0)


def moments(space: Space, estimates: Estimates) -> tuple[Floats, Floats]:
    """The mean and the sd of each column's coefficient."""
    mean, square = np.split(estimates.features.mean[space.n_predictors :], 2)
    return mean, np.sqrt(np.maximum(square - mean**2, 0.0))


def inclusion(space: Space, units: Units, estimates: Estimates) -> pd.DataFrame:
    """A row for each column. The indicators of one predictor share its probability."""
    mean, sd = moments(space, estimates)
    per_unit = units.per_unit[: len(mean)]
    table = pd.DataFrame(
        {
            "variable": space.encoder.variables,
            "probability": space.by_column(probabilities(space, estimates), 1.0),
            "mcse": space.by_column(estimates.features.mcse[: space.n_predictors], 0.0),
            "prior": space.by_column(space.prior.inclusion, 1.0),
            "coef_mean": mean * per_unit,
            "coef_sd": sd * per_unit,
        }
    )
    return table[table.index != units.intercept].reset_index(drop=True)


def distinct_models(space: Space, snapshots: Array, weights: Floats) -> tuple[Array, Floats, Ints]:
    """Packed models and their total weights, the heaviest first; and each snapshot's rank."""
    packed = np.ascontiguousarray(snapshots[:, : len(space.blank_snapshot)])
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(codes, weights)
    order = np.argsort(-totals, kind="stable")
    return packed[firsts[order]], totals[order], np.argsort(order)[codes]


def models(space: Space, estimates: Estimates) -> pd.DataFrame:
    sample = estimates.leaders or (estimates.snapshots, estimates.weights)
    packed, weights, ranks = distinct_models(space, *sample)
    bits, names = space.bits(packed[:MOST_MODELS]), np.array(space.names, object)
    return pd.DataFrame(
        {
            "predictors": pd.array([", ".join(names[row > 0]) for row in bits], dtype="str"),
            "size": bits.sum(axis=1, dtype=int),
            "probability": weights[:MOST_MODELS],
            "mcse": estimates.mcse_of_events(ranks, len(bits)),
        }
    )


def sizes(space: Space, estimates: Estimates) -> pd.DataFrame:
    packed, count = estimates.snapshots[:, : len(space.blank_snapshot)], space.prior.most + 1
    found = np.bitwise_count(packed).sum(axis=1, dtype=int)
    chances = np.bincount(found, estimates.weights, count) / estimates.weights.sum()
    errors = estimates.mcse_of_events(found, count)
    return pd.DataFrame({"size": range(count), "probability": chances, "mcse": errors})


def credible_sets(space: Space, gram: GramSource, estimates: Estimates) -> pd.DataFrame:
    """Disjoint sets of correlated predictors, of which at least one is in with 95% probability.

    A set stands for one effect, so a second member is seldom in. A predictor that is itself
    95% likely is a set of one.
    """
    chances = probabilities(space, estimates)
    pool = np.argsort(-chances, kind="stable")[
        : min(MOST_POOLED, int((chances > LEAST_CHANCE).sum()))
    ]
    correlations = _correlations(space, gram, pool)
    copied = (correlations > COPY) @ chances[pool]  # each one's probability, with its copies'
    is_kept = copied > LEAST_MEMBER
    pool, copied, correlations = pool[is_kept], copied[is_kept], correlations[is_kept][:, is_kept]
    is_in = (estimates.snapshots[:, pool >> 3] & (128 >> (pool & 7)).astype(np.uint8)).T > 0
    finder = _SetFinder(is_in, estimates.weights, correlations)
    rows, count = [], 0
    nearby = (finder.correlations >= LEAST_CORRELATION) @ chances[pool]
    for seed in np.flatnonzero((nearby > LEAST_NEARBY) & (copied > LEAST_SEED)).tolist():
        chance = chances[pool[seed]]
        members, coverage = ([seed], chance) if chance >= COVERAGE else finder.grow(seed)
        if coverage >= COVERAGE and finder.free[seed]:
            finder.free[members], count = False, count + 1
            purity = finder.correlations[np.ix_(members, members)].min()
            is_lone = chance >= COVERAGE
            has_copies = (correlations[members] > COPY).sum() > len(members)
            found = _with_copies(space, gram, pool[members]) if has_copies else pool[members]
            found = found[np.argsort(-chances[found], kind="stable")]
            mcse = estimates.mcse_of_events(is_in[members].any(axis=0).astype(int), 2)[1]
            mcse = estimates.features.mcse[pool[seed]] if is_lone else mcse
            rows += [(count, space.names[i], chances[i], coverage, purity, mcse) for i in found]
    table = pd.DataFrame(rows, columns=list(_SET_COLUMNS))
    return table.astype(_SET_COLUMNS)


def _with_copies(space: Space, gram: GramSource, members: Ints) -> Ints:
    """Among hundreds of copies, a run may never have visited some. They are as likely as any."""
    columns, diagonal = space.firsts[members[space.widths[members] == 1]], gram.diagonal
    squares = gram.block(columns)[space.firsts] ** 2 / diagonal[columns]
    is_copy = (squares > COPY**2 * diagonal[space.firsts, None]).any(axis=1) & (space.widths == 1)
    return np.union1d(members, np.flatnonzero(is_copy))


def _correlations(space: Space, gram: GramSource, pool: Ints) -> Floats:
    """Absolute. A categorical predictor, or an interaction, is taken as like no other."""
    matrix = np.abs(gram.correlations(space.firsts[pool]))
    is_single = (space.widths[pool] == 1) & ~np.isin(pool, space.heredity.heirs)
    matrix *= np.outer(is_single, is_single)
    np.fill_diagonal(matrix, 1.0)
    return matrix


class _SetFinder:
    def __init__(self, is_in: Array, weights: Floats, correlations: Floats) -> None:
        self.is_in, self.weights, self.correlations = is_in, weights / weights.sum(), correlations
        self.shares = np.array([self.weights[row].sum() for row in is_in])
        self.free = np.ones(len(is_in), bool)

    def grow(self, seed: int) -> tuple[list[int], float]:
        """Add whichever predictor covers most of what is left, with its exact copies."""
        members: list[int] = []
        n_in = np.zeros(len(self.weights), int)  # in each snapshot, with copies counted once
        allowed, uncovered, pick = self.free.copy(), self.weights.copy(), seed
        while allowed[pick]:
            copies = np.flatnonzero(allowed & (self.correlations[pick] > COPY))
            if self._stands_in(is_picked := self.is_in[copies].any(axis=0), n_in):
                members, n_in = members + copies.tolist(), n_in + is_picked
                uncovered[n_in > 0] = 0.0
                allowed &= self.correlations[pick] >= LEAST_CORRELATION
            allowed[copies] = False
            coverage = 1.0 - uncovered.sum()
            if coverage >= COVERAGE or coverage + self.shares[allowed].sum() < COVERAGE:
                return members, float(coverage)
            candidates, left = np.flatnonzero(allowed), np.flatnonzero(uncovered)
            pick = candidates[np.argmax(self.is_in[np.ix_(candidates, left)] @ uncovered[left])]
        return members, 0.0

    def _stands_in(self, is_picked: Array, n_in: Ints) -> bool:
        """One that merely happens to be in now and then would add to the coverage too."""
        picked, is_out = self.weights * is_picked, n_in == 0
        alone, beside, out = picked @ is_out, picked @ ~is_out, self.weights @ is_out
        is_doubled = self.weights @ (n_in + is_picked > 1) >= MOST_DOUBLED
        return not is_doubled and (is_out.all() or alone * (1 - out) >= STAND_IN * beside * out)


def resampled(estimates: Estimates, rng: np.random.Generator) -> Array:
    """Snapshots of equal weight, by systematic resampling."""
    cumulative = np.cumsum(estimates.weights)
    points = (np.arange(COEFFICIENT_DRAWS) + rng.random()) / COEFFICIENT_DRAWS * cumulative[-1]
    return estimates.snapshots[np.searchsorted(cumulative, points)]
