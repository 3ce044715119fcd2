"""A climb toward the states that the known modes explain worst.

A narrow mode may pull on a chain only faintly, far less than the broad one that it is in. Dividing
the target by the mixture of the known modes' laws takes their pull away, and leaves the other's.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import Struct, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import exp, signed
from dmcmc_cli.inference.modes.sites import Sites
from dmcmc_cli.inference.walk import ValueWalk


class KnownModes(Struct):
    log_laws: Floats
    log_weights: Floats
    repulsion: float  # Where no pull is felt, a climber wanders as the mixture to minus this power.
    scores: Floats  # scratch: each mode's term of the mixture

    @classmethod
    def of(cls, log_laws: Floats, log_weights: Sequence[float], repulsion: float) -> Self:
        return cls(log_laws, np.array(log_weights, float), repulsion, np.zeros(len(log_laws)))

    @outline
    def climb(
        self, walk: ValueWalk, sites: Sites, order: Ints, greed: float, rng: Variates
    ) -> None:
        """One sweep, on the ratio to the power `greed`."""
        for k in range(len(self.scores)):
            self.scores[k] = self.log_weights[k] + sites.log_chance(walk.x, order, self.log_laws[k])
        here = self.log_mixture(0, 0)
        for site in order:
            value = signed(walk.x[site])
            other = sites.propose(site, value, math.inf, rng)
            if other != value:
                old, new = sites.place(site, value), sites.place(site, other)
                there = self.log_mixture(old, new)
                rise = there - here
                if rng.accepts(
                    greed * (walk.gain_from(site, other) - rise) - self.repulsion * rise
                ):
                    walk.set_value(site, other)
                    here = there
                    for k in range(len(self.scores)):
                        self.scores[k] = self.term(k, old, new)

    def term(self, k: int, old: int, new: int) -> float:
        return self.scores[k] + (self.log_laws[k, new] - self.log_laws[k, old])

    @outline
    def log_mixture(self, old: int, new: int) -> float:
        """With one value exchanged for another."""
        top, total = -math.inf, 0.0
        for k in range(len(self.scores)):
            top = max(top, self.term(k, old, new))
        for k in range(len(self.scores)):
            total += exp(self.term(k, old, new) - top)
        return top + math.log(total)
