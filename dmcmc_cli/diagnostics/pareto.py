"""The Pareto k diagnostic of importance weights (Vehtari et al. 2024).

arviz-stats has it too, and is its test oracle, but takes longer to import than a fit takes to run.
"""

import math

import numpy as np

from dmcmc_cli.arrays import Floats


def pareto_k(log_weights: Floats) -> float:
    """The shape of the largest weights' tail. Above 0.7, their mean cannot be trusted."""
    n = math.ceil(min(len(log_weights) / 5, 3 * math.sqrt(len(log_weights))))
    top = np.sort(np.partition(log_weights, -n - 1)[-n - 1 :])
    excess = np.exp(top[1:] - top[-1]) - np.exp(top[0] - top[-1])
    quartile = excess[int(n / 4 + 0.5) - 1]
    if top[-1] - top[0] < 1e-9:  # Equal weights have no tail.
        return -math.inf
    if quartile <= 1e-300:  # A few weights are all there is.
        return math.inf
    # The posterior mean of Zhang & Stephens (2009), over a grid of scales.
    size = 30 + int(math.sqrt(n))
    grid = 1 / excess[-1] + (1 - np.sqrt(size / (np.arange(size) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-grid[:, None] * excess).mean(axis=1)
    profile = n * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max())
    shape = np.log1p(-(weights @ grid / weights.sum()) * excess).mean()
    return float((n * shape + 5) / (n + 10))
