"""Balancing functions: g(t) = t · g(1/t), where t is a move's probability ratio (Zanella 2020).

A log ratio is clipped to ±LIMIT before g sees it, so that weights neither overflow nor vanish.
Every sampler corrects for the clipping exactly.
"""

import math

from dmcmc_cli.compiled import Struct
from dmcmc_cli.compiled.callbacks import call_on_number
from dmcmc_cli.compiled.vector import exp
from dmcmc_cli.inference.settings import BALANCINGS

LIMIT = 300.0
BARKER, SQRT, MIN, MAX, LINEAR = range(len(BALANCINGS))


class Balancing(Struct):
    """One of `BALANCINGS`. A branch on its number is free, and spares a compilation for each."""

    code: int

    def g(self, t: float) -> float:
        if self.code == BARKER:
            return t / (1.0 + t)
        if self.code == SQRT:
            return math.sqrt(t)
        if self.code == MIN:
            return t if t < 1.0 else 1.0
        if self.code == MAX:
            return t if t > 1.0 else 1.0
        return t

    def weight(self, log_ratio: float) -> float:
        return self.g(exp(log_ratio if abs(log_ratio) < LIMIT else math.copysign(LIMIT, log_ratio)))

    def jump_rate(self, log_ratio: float) -> float:
        """g(t), slowed past the limit by a factor that the reverse jump shares."""
        if log_ratio < -LIMIT:
            return self.weight(log_ratio) * exp(log_ratio + LIMIT)
        return self.weight(log_ratio)

    def is_balanced(self) -> bool:
        ratios = (1.01, 1.5, 2.0, math.pi, 10.0, 1e3, 1e6, 1e30)
        return all(math.isclose(self.g(t), t * self.g(1 / t), rel_tol=1e-6) for t in ratios)


class OwnBalancing(Balancing):
    """The user's function, whose address is `code`."""

    def g(self, t: float) -> float:
        return call_on_number(self.code, t)
