"""Metropolis–Hastings with a proposal that knows nothing of the target."""

import math

from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.kernels.sampler import Sampler
from dmcmc_cli.inference.walk import Walk


class Naive(Sampler):
    def is_reversible(self) -> bool:
        return True

    def step(self, walk: Walk, rng: Variates) -> bool:
        move = walk.propose(rng)
        log_ratio = walk.log_ratio(move)
        if log_ratio == -math.inf or not rng.accepts(log_ratio + walk.log_hastings(move)):
            return False
        walk.apply(move)
        return True
