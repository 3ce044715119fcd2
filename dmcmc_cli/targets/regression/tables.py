"""The tables of variable selection."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.mcmc.target import Findings
from dmcmc_cli.targets.regression.settings import COEFFICIENT_DRAWS

if TYPE_CHECKING:
    from dmcmc_cli.targets.regression.selection import Selection

MOST_MODELS = 1000
COVERAGE, LEAST_CORRELATION = 0.95, 0.5
_SET_COLUMNS: dict[str, Any] = {"set": int, "variable": "str"}
_SET_COLUMNS |= dict.fromkeys(["probability", "coverage", "min_abs_corr"], float)


def inclusion(target: "Selection", findings: Findings) -> pd.DataFrame:
    """A row for each column. The indicators of one predictor share its probability."""
    design, p, features = target.design, target.n_predictors, findings.features

    def by_column(values: Floats, if_always: float) -> Floats:
        by_term = np.full(len(design.terms), if_always)
        by_term[~design.always] = values
        return np.repeat(by_term, design.widths)

    mean, square = np.split(features.mean[p:], 2)
    table = pd.DataFrame(
        {
            "variable": design.variables,
            "probability": by_column(np.minimum(features.mean[:p], 1.0), 1.0),
            "mcse": by_column(features.mcse[:p], 0.0),
            "prior": by_column(target.prior.inclusion, 1.0),
            "coef_mean": mean * target.coefficient_scale,
            "coef_sd": np.sqrt(np.maximum(square - mean**2, 0.0)) * target.coefficient_scale,
        }
    )
    return table.iloc[int(design.has_intercept_term) :].reset_index(drop=True)


def distinct_models(target: "Selection", portraits: Array, weights: Floats) -> tuple[Array, Floats]:
    """Packed models and their total weights, the heaviest first."""
    packed = np.ascontiguousarray(portraits[:, : len(target.blank_portrait)])
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(codes, weights)
    order = np.argsort(-totals, kind="stable")
    return packed[firsts[order]], totals[order]


def models(target: "Selection", findings: Findings) -> pd.DataFrame:
    sample = findings.leaders or (findings.portraits, findings.weights)
    packed, probabilities = distinct_models(target, *sample)
    bits, names = target.state_columns(packed[:MOST_MODELS]), np.array(target.state_names, object)
    return pd.DataFrame(
        {
            "predictors": pd.array([", ".join(names[row > 0]) for row in bits], dtype="str"),
            "size": bits.sum(axis=1, dtype=int),
            "probability": probabilities[:MOST_MODELS],
        }
    )


def credible_sets(target: "Selection", findings: Findings) -> pd.DataFrame:
    """Disjoint sets of correlated predictors, of which at least one is in with 95% probability.

    A predictor that is itself 95% likely is a set of one.
    """
    chances = target.probabilities(findings.features.mean)
    pool = np.argsort(-chances, kind="stable")[: min(2000, int((chances > 1e-3).sum()))]
    is_in = (findings.portraits[:, pool >> 3] & (128 >> (pool & 7)).astype(np.uint8)).T > 0
    finder = _SetFinder(is_in, findings.weights, _correlations(target, pool))
    rows, count = [], 0
    for seed in range(int((chances[pool] > 0.01).sum())):
        chance = chances[pool[seed]]
        members, coverage = ([seed], chance) if chance >= COVERAGE else finder.grow(seed)
        if coverage >= COVERAGE and finder.free[seed]:
            finder.free[members], count = False, count + 1
            purity = finder.correlations[np.ix_(members, members)].min()
            found = sorted(pool[members], key=lambda i: -chances[i])
            rows += [(count, target.state_names[i], chances[i], coverage, purity) for i in found]
    table = pd.DataFrame(rows, columns=list(_SET_COLUMNS))
    return table.astype(_SET_COLUMNS)


def _correlations(target: "Selection", pool: Ints) -> Floats:
    """Absolute. A categorical predictor is taken as like no other."""
    columns = target.design.matrix[target.firsts[pool], :: max(1, target.n // 20_000)]
    with np.errstate(all="ignore"):
        matrix = np.nan_to_num(np.abs(np.corrcoef(columns))).reshape(len(pool), len(pool))
    is_single = target.widths[pool] == 1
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
        allowed, uncovered, pick = self.free.copy(), self.weights.copy(), seed
        while allowed[pick]:
            copies = np.flatnonzero(allowed & (self.correlations[pick] > 1 - 1e-9))
            members += copies.tolist()
            uncovered[self.is_in[copies].any(axis=0)] = 0.0
            allowed &= self.correlations[pick] >= LEAST_CORRELATION
            allowed[copies] = False
            coverage = 1.0 - uncovered.sum()
            if coverage >= COVERAGE or coverage + self.shares[allowed].sum() < COVERAGE:
                return members, float(coverage)
            candidates, left = np.flatnonzero(allowed), np.flatnonzero(uncovered)
            pick = candidates[np.argmax(self.is_in[np.ix_(candidates, left)] @ uncovered[left])]
        return members, 0.0


def resampled(findings: Findings, rng: np.random.Generator) -> Array:
    """Portraits of equal weight, by systematic resampling."""
    cumulative = np.cumsum(findings.weights)
    points = (np.arange(COEFFICIENT_DRAWS) + rng.random()) / COEFFICIENT_DRAWS * cumulative[-1]
    return findings.portraits[np.searchsorted(cumulative, points)]


def long_form(draws: Ints, columns: Ints, values: Floats, names: list[str]) -> pd.DataFrame:
    order = np.argsort(draws, kind="stable")
    variables = pd.array(names, dtype="str").take(columns[order])
    return pd.DataFrame({"draw": draws[order], "variable": variables, "value": values[order]})
