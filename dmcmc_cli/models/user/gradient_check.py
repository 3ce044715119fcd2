"""Whether a user's `gradient` is that of their `log_target`, which may take only whole numbers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array
from dmcmc_cli.errors import ModelError
from dmcmc_cli.inference.walk import NO_MOVE
from dmcmc_cli.models.user.functions import Functions

MOST_MOVES, LEAST_MOVES = 1024, 64
ROUGHNESS = 0.1  # of a change, and of a typical one


def gradient_fault(
    functions: Functions, edits: Any, states: Sequence[Array], names: Sequence[str]
) -> str:
    """Along a move, the change should be near the mean of the slopes at its two ends. The more
    those differ, the less that can be expected."""
    if not (found := list(_changes(functions, edits, states))):
        return ""
    sites, true, first, last = np.array(found).T
    implied, typical = (first + last) / 2, np.sqrt(np.mean(true**2))
    room = np.abs(last - first) + ROUGHNESS * (np.abs(true) + typical) + 1e-6
    excess = np.nan_to_num(np.abs(implied - true) - room, nan=-1.0)
    if excess[worst := excess.argmax()] <= 0:
        return ""
    return (
        f"The gradient looks wrong at {(excess > 0).sum():,} of {len(true):,} moves. One of "
        f"{names[int(sites[worst])]} changes log_target by {true[worst]:.3g}, where the gradient "
        f"implies {implied[worst]:.3g}. Answers stay exact, but come more slowly."
    )


def _changes(
    functions: Functions, edits: Any, states: Sequence[Array]
) -> Iterator[tuple[int, float, float, float]]:
    """For each move its site, its change of log_target, and what the slope at each end implies."""
    count, theta = edits.count_moves(), functions.theta
    moves = np.resize(
        np.random.default_rng(0).permutation(count), np.clip(count, LEAST_MOVES, MOST_MOVES)
    )
    for x, own in zip(states, np.array_split(moves, len(states))):
        here, slopes = functions.log_target(x.copy(), theta), functions.gradient(x.copy(), theta)
        for move in own:
            if edits.edit(y := x.copy(), move) == NO_MOVE:
                continue
            site = int(np.argmax(x != y))
            with suppress(ModelError):
                if (there := functions.log_target(y.copy(), theta)) > -math.inf:
                    step, far = y[site] - x[site], functions.gradient(y.copy(), theta)
                    yield site, there - here, slopes[site] * step, far[site] * step
