"""Fitting the Gaussian that stands in for each row's likelihood.

Its two parameters match the likelihood's slope and curvature, averaged over what is known of the
row's linear predictor.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled.saving import parts
from dmcmc_cli.inference.plan import Epoch, Plan, Tuning
from dmcmc_cli.inference.variational.grid import best_node
from dmcmc_cli.models.regression.normal_prior import CoefficientPrior
from dmcmc_cli.models.regression.posterior import RegressionPosterior
from dmcmc_cli.models.regression.selection.correction import CoefficientCorrection
from dmcmc_cli.models.regression.selection.exact_state import unpacked, unpacked_logs
from dmcmc_cli.models.regression.selection.gram import RowGram
from dmcmc_cli.models.regression.selection.space import Space

CANDIDATES, MOST_ROUNDS = 64, 20  # of forward selection
# Below the first rate of passed tests the surrogate is refitted; below the second, after that, the
# coefficients' steps are made smaller.
GOOD_RATE, POOR_RATE = 0.65, 0.25
LEAST_TESTS_A_CHAIN = 50  # to judge that rate by
MOST_REFITS, REFIT_DRAWS = 3, 200
LEAST_PCN_STEP = 1 / 8
_BLOCK = 2**14


class Surrogate(NamedTuple):
    """By row. They give away each outcome, so a tuning holds only the fit that they come from."""

    slopes: Floats
    curvatures: Floats
    data: Floats
    prior: CoefficientPrior  # at the fit's hyperparameters

    def gram(self) -> RowGram:
        products = self.data @ self.slopes + self.prior.fixed * self.prior.mean
        return RowGram(self.data, self.curvatures, products, self.prior.precision)


def matched(whole: RegressionPosterior, tuning: Tuning) -> Surrogate:
    """For coefficients of the fit's columns with its mean, and covariance root rootᵀ."""
    whole = whole.given(tuning["fit_logs"].tolist())
    likelihood = whole.likelihood.of_columns(tuning["fit_columns"])
    slopes, curvatures = np.zeros((2, len(likelihood.sizes)))
    for start in range(0, len(slopes), _BLOCK):
        rows = slice(start, start + _BLOCK)
        eta, _, slope, curvatures[rows] = likelihood.by_row(
            rows, tuning["fit_mean"], tuning["fit_root"]
        )
        slopes[rows] = slope + curvatures[rows] * eta  # at η = 0
    return Surrogate(slopes, curvatures, whole.likelihood.matrix, whole.prior)


def fit_at(whole: RegressionPosterior, columns: Ints) -> Tuning:
    node, spacing = best_node(whole.of_columns(columns))
    return _as_tuning(columns, *node.q, np.array(node.logs), spacing)


def _as_tuning(columns: Ints, mean: Floats, root: Floats, logs: Floats, widths: Floats) -> Tuning:
    """`logs` and `widths` are the hyperparameters' places and rough sds. The root is in the order
    that a checkpoint gives back, since another would round differently."""
    fit = {"fit_columns": columns, "fit_mean": mean, "fit_root": np.ascontiguousarray(root)}
    return fit | {"fit_logs": logs, "fit_widths": widths}


def first_surrogate(space: Space, whole: RegressionPosterior) -> tuple[Floats, Tuning]:
    """How promising each column looks, and the fit of a model from forward selection."""
    chosen, promise = space.always_columns, np.zeros(space.n_columns)
    for _ in range(MOST_ROUNDS):
        fit = fit_at(whole, chosen)
        gram = (surrogate := matched(whole, fit)).gram()
        eta = fit["fit_mean"] @ whole.likelihood.matrix[chosen]
        scores = (gram.products - gram.data @ (gram.weights * eta)) ** 2 / gram.diagonal
        scores[chosen] = np.inf
        promise = np.maximum(promise, scores)
        pool = np.argsort(-scores, kind="stable")[: len(chosen) + CANDIDATES]
        added = _forward(space, surrogate.prior, gram, pool, len(chosen))
        if not len(added):
            break
        chosen = np.append(chosen, added)
    return promise, fit


def _forward(space: Space, prior: CoefficientPrior, gram: RowGram, pool: Ints, known: int) -> Ints:
    """The columns of `pool`, past the `known` first, that each raise the surrogate's posterior."""
    odds = space.by_column(space.prior.log_odds, 0.0)
    block, products, by_size = gram.block(pool, pool), gram.products[pool], space.prior.by_size
    chosen, floors = list(range(known)), np.exp(2 * prior.log_scales[pool])
    while len(chosen) < len(pool):
        levers = np.linalg.solve(block[np.ix_(chosen, chosen)], block[chosen])
        variances = np.maximum(block.diagonal() - (block[chosen] * levers).sum(axis=0), floors)
        gains = 0.5 * ((products - products[chosen] @ levers) ** 2 / variances - np.log(variances))
        gains += prior.log_at_zero[pool] + odds[pool]
        gains[chosen] = -np.inf
        size = min(len(chosen) - len(space.always_columns), space.n_predictors - 1)
        if by_size[size + 1] == -np.inf or gains.max() + by_size[size + 1] < by_size[size]:
            break
        chosen.append(int(gains.argmax()))
    return pool[chosen[known:]]


@dataclass(frozen=True)
class TuneSurrogate:
    """The stage that refits the surrogate to the chains' coefficients, and shortens their steps."""

    space: Space

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        tests = [c.tests for kernel in epoch.kernels for c in parts(kernel, CoefficientCorrection)]
        made = sum(t.made for t in tests)
        refits = plan.tuning["refits"]
        step = plan.tuning["pcn_step"]
        if made < LEAST_TESTS_A_CHAIN * len(tests):
            return plan
        rate = sum(t.passed for t in tests) / made
        plan = plan.saying(
            "surrogate",
            f"Proposed models from a Gaussian surrogate, of which the exact likelihood accepted "
            f"{rate:.0%}. The coefficients' pCN step size is {step:.2g}.",
        )
        if rate < GOOD_RATE and refits < MOST_REFITS:
            plan = plan.retuned(**self._refitted(plan.tuning, epoch), refits=refits + 1)
        if rate < POOR_RATE and refits > 0 and step > 1.01 * LEAST_PCN_STEP:
            plan = plan.retuned(pcn_step=step / math.sqrt(2))
        return plan

    def _refitted(self, tuning: Tuning, epoch: Epoch) -> Tuning:
        snapshots = epoch.estimates.snapshots
        snapshots = snapshots[:: max(1, len(snapshots) // REFIT_DRAWS)]
        draws, columns, values = unpacked(self.space, snapshots)
        used, places = np.unique(columns, return_inverse=True)
        dense = np.zeros((len(used), len(snapshots)))
        dense[places, draws] = values
        mean = dense.mean(axis=1)
        root = (dense - mean[:, None]) / len(snapshots) ** 0.5
        logs = unpacked_logs(snapshots, len(tuning["fit_logs"]))
        widths = np.maximum(logs.std(axis=0), tuning["fit_widths"] / 2)
        return _as_tuning(used, mean, root, np.log(np.exp(logs).mean(axis=0)), widths)
