"""A graphical model, as either of its formats gives it."""

from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats

# How far from 1 a row of probabilities may sum: each may be rounded to two decimals, within reason.
ROUNDING, MOST_ROUNDING = 0.00501, 0.03
MOST_SCOPE = 60  # variables of one factor. An array can have few more axes.


class Network(NamedTuple):
    names: list[str]
    sizes: list[int]
    scopes: list[list[int]]
    tables: list[Floats]  # with an axis for each variable of the scope
    states: list[list[str]] | None = None  # each variable's values, where they have names


def as_conditional(table: Floats) -> Floats:
    """Over its last axis, without the rounding. Raises ValueError with a sum that is not near 1."""
    sums = table.sum(axis=-1, keepdims=True)
    for wrong in sums[np.abs(sums - 1) > min(ROUNDING * table.shape[-1], MOST_ROUNDING)][:1]:
        raise ValueError(f"{wrong:.4g}")
    return table / sums
