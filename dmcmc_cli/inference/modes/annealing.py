"""The weight of a mode, by annealed importance sampling from its law q (Neal 2001).

A particle is drawn from q and moved through the laws target^β · q^(1 - β). At each β its weight is
an unbiased estimate of that law's normalising constant, which at β = 1 is the mode's weight.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Struct, entry_point
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import copy, fill
from dmcmc_cli.inference.modes.sites import Sites
from dmcmc_cli.inference.neighborhoods import Box

STEEP = 300.0  # nats


class Annealing(Struct):
    base: Array  # the state of the sites that stay still
    moving: Ints
    log_law: Floats
    cumulative: Floats
    betas: Floats
    log_weights: Floats  # by particle and β
    ends: Array  # by particle


class Curve(NamedTuple):
    betas: Floats
    log_weights: Floats
    ends: Array

    @property
    def log_masses(self) -> Floats:
        """At each β. By Markov's inequality, each is too high by t with a chance below e^-t."""
        return np.logaddexp.reduce(self.log_weights, axis=0) - math.log(len(self.log_weights))

    @property
    def spread(self) -> float:
        """The variance of the final log weights, which is about twice what they fall short by."""
        finite = self.log_weights[np.isfinite(self.log_weights[:, -1]), -1]
        return float(finite.var()) if len(finite) else 0.0


def schedule(stages: int, shortfall: float = 0.0) -> Floats:
    """Close at both ends, where the law or the target lets go of what it had ruled out. Draws that
    fall far short of their mode, as under a steep penalty, need as many again on a log scale."""
    betas = np.sin(np.linspace(0, np.pi / 2, stages + 1)) ** 2
    if shortfall < STEEP:
        return betas
    return np.union1d(betas, np.geomspace(0.1 / shortfall, 1, stages, endpoint=False))


def distribution_functions(laws: Floats, box: Box) -> Floats:
    """Along the last axis, for each site."""
    totals, sizes = np.cumsum(laws, axis=-1, dtype=float), box.sizes()
    return totals - np.repeat((totals - laws)[..., box.firsts()], sizes, axis=-1)


@entry_point
def anneal(walk: Any, sites: Sites, task: Annealing, rng: Variates) -> None:
    for particle, log_weights in enumerate(task.log_weights):
        copy(walk.x, task.base)
        sites.draw(walk.x, task.moving, task.cumulative, rng)
        walk.restore()
        if walk.log_target() == -math.inf:
            fill(log_weights[1:], -math.inf)
            continue
        for stage in range(1, len(task.betas)):
            if stage > 1:
                sites.sweep(walk, task.moving, task.betas[stage - 1], task.log_law, math.inf, rng)
            excess = walk.log_target() - sites.log_chance(walk.x, task.moving, task.log_law)
            step = task.betas[stage] - task.betas[stage - 1]
            log_weights[stage] = log_weights[stage - 1] + step * excess
        copy(task.ends[particle], walk.x)
