"""Fitting the Gaussian that stands in for each row's logistic likelihood.

Its two parameters match the likelihood's slope and curvature, averaged over what is known of the
row's linear predictor. A poor fit costs speed, never accuracy.
"""

from typing import TYPE_CHECKING

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.targets.regression.gram import cross_products
from dmcmc_cli.targets.regression.likelihood import Likelihood, expected_softplus
from dmcmc_cli.variational.natural import laplace

if TYPE_CHECKING:
    from dmcmc_cli.targets.regression.logistic import LogisticSelection

_CANDIDATES = 64
_BLOCK = 2**14


def matched(likelihood: Likelihood, mean: Floats, root: Floats) -> dict[str, Array]:
    """For coefficients of `likelihood`'s columns with this mean, and covariance root rootᵀ."""
    slopes, curvatures = np.zeros((2, len(likelihood.trials)))
    for start in range(0, len(slopes), _BLOCK):
        rows = slice(start, start + _BLOCK)
        x, trials = likelihood.matrix[:, rows], likelihood.trials[rows]
        eta = mean @ x
        _, chance, curvature = expected_softplus(eta, ((root.T @ x) ** 2).sum(axis=0))
        curvatures[rows] = trials * curvature
        slopes[rows] = likelihood.successes[rows] - trials * chance + curvatures[rows] * eta
    return {"slopes": slopes, "curvatures": curvatures}


def first_stand_in(target: "LogisticSelection") -> tuple[dict[str, Array], Floats]:
    """From a model found by forward selection. Also how promising each column then looks."""
    data, chosen = target.design.matrix, target.always_columns
    odds = np.zeros(target.n_columns)
    free = np.setdiff1d(np.arange(target.n_columns), chosen)
    odds[free] = np.repeat(target.prior.log_odds, target.widths)
    promise = np.zeros(target.n_columns)
    for _ in range(20):
        posterior = target.posterior_of(chosen)
        fit = laplace(posterior)
        stand_in = matched(posterior.likelihood, fit.mean, fit.root)
        weights, eta = stand_in["curvatures"], fit.mean @ posterior.likelihood.matrix
        slopes = data @ (stand_in["slopes"] - weights * eta)
        scores = slopes**2 / (np.einsum("ij,ij,j->i", data, data, weights) + target.prior_sd**-2)
        scores[chosen] = np.inf
        promise = np.maximum(promise, scores)
        pool = np.argsort(-scores, kind="stable")[: len(chosen) + _CANDIDATES]
        added = _forward(target, pool, chosen, stand_in, odds)
        if not added:
            break
        chosen = np.append(chosen, added)
    return stand_in, promise


def _forward(
    target: "LogisticSelection", pool: Ints, chosen: Ints, stand_in: dict[str, Array], odds: Floats
) -> list[int]:
    """Columns of `pool` that raise the stand-in's posterior, one after another."""
    rows = target.design.matrix[pool] if len(pool) < target.n_columns else target.design.matrix
    pool = pool if len(pool) < target.n_columns else np.arange(target.n_columns)
    precision, by_size = target.prior_sd[pool] ** -2.0, target.prior.by_size
    gram = cross_products(rows, stand_in["curvatures"], np.arange(len(pool))) + np.diag(precision)
    products = rows @ stand_in["slopes"] + precision * target.prior_mean[pool]
    waiting, is_out = list(np.flatnonzero(np.isin(pool, chosen))), np.ones(len(pool), bool)
    added: list[int] = []
    while is_out.any():
        if waiting:
            best = waiting.pop()
        else:
            n_selected = len(chosen) + len(added) - len(target.always_columns)
            size = min(n_selected, target.n_predictors - 1)
            variances = np.maximum(np.diag(gram), precision)
            gains = 0.5 * (products**2 / variances - np.log(variances)) + target.constants[pool]
            gains = np.where(is_out, gains + odds[pool], -np.inf)
            best = gains.argmax()
            if by_size[size + 1] == -np.inf or gains[best] + by_size[size + 1] < by_size[size]:
                break
            added.append(int(pool[best]))
        is_out[best], lever = False, gram[best] / gram[best, best]
        gram, products = gram - np.outer(lever, gram[best]), products - lever * products[best]
    return added
