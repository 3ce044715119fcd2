"""Gibbs draws of one ordered variable from its whole range, which step over any valley in it."""

import math
from typing import Any

import numpy as np

from dmcmc_cli.compiled import outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import signed
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.neighborhoods import Box

MOST_VALUES = 1024  # Of a longer range it takes evenly spaced ones, the present among them.


class Lines(Kernel):
    box: Box

    def is_reversible(self) -> bool:
        return True

    @outline
    def step(self, walk: Any, rng: Variates) -> bool:
        """Each value in turn replaces the one drawn, by its share of the weight so far."""
        site = rng.below(len(walk.x))
        low, high, old = self.box.low[site], self.box.high[site], signed(walk.x[site])
        stride, drawn, log_total = (high - low) // MOST_VALUES + 1, old, 0.0
        for value in range(low + (old - low) % stride, high + 1, stride):
            gain = walk.now.beta * walk.gain_from(site, value) if value != old else -math.inf
            if gain > -math.inf:
                log_total = np.logaddexp(log_total, gain)
                if rng.accepts(gain - log_total):
                    drawn = value
        if drawn != old:
            walk.set_value(site, drawn)
        return drawn != old
