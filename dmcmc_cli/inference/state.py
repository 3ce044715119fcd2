"""Where a chain is: the discrete unknowns, the continuous ones, and the inverse temperature.

Under tempering a chain's law is reference^(1 - β) · target^β, where β is `now.beta`.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled import Record, Struct


class Continuous(Struct):
    """Real unknowns. A subclass names them: each further field is a view of a part of `values`."""

    values: Floats

    @classmethod
    def of(cls, **starts: ArrayLike) -> Self:
        named = [np.atleast_1d(starts[name]) for name in cls._fields[1:]]
        values = np.concatenate([np.zeros(0), *named])
        return cls(
            values, *np.split(values, np.cumsum([len(part) for part in named], dtype=int))[:-1]
        )


class Position(Record):
    log_target: float = 0.0
    beta: float = 1.0


class State(Struct):
    """`x` and `continuous` are the whole state. Any further field is a cache, or shared data."""

    x: Array
    continuous: Any  # a `Continuous`
    now: Position

    def restore(self) -> None:
        """Recompute every cache, after `x`, `continuous` or `now.beta` was set from outside."""
        raise NotImplementedError

    def log_target(self) -> float:
        """The target's own, whatever the temperature."""
        return self.now.log_target

    def log_likelihood(self) -> float:
        """The log of target over reference, up to a constant: the part that β multiplies."""
        return self.log_target()


def discrete_only(x: Array) -> tuple[Array, Continuous, Position]:
    """The first fields of a state that has no continuous part."""
    return x, Continuous.of(), Position()
