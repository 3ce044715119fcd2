"""Ways to a start for a chain: uphill, or at random among the possible states."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled import entry_point
from dmcmc_cli.inference.neighborhoods import Box
from dmcmc_cli.inference.walk import NO_MOVE
from dmcmc_cli.models.user.density import UserWalk

MOST_CLIMBS = 40
FIRST_STRIDES, LEAST_STRIDE = 16, 8  # across the box; and in values


def wandering(
    start: Array,
    edits: Any,
    rng: np.random.Generator,
    is_possible: Callable[[Array], bool],
    *,
    trades: bool,
) -> Iterator[Array]:
    """A random walk over possible states, which keeps whatever the moves conserve."""
    x = start.copy()
    while True:
        yield x
        y, moves = x.copy(), rng.integers(max(1, edits.count_moves()), size=2)
        count = 1 + (trades and rng.random() < 0.5)
        if NO_MOVE not in [edits.edit(y, move) for move in moves[:count]] and is_possible(y):
            x = y


def strode_uphill(x: Array, box: Box, log_target: Callable[[Array], float]) -> Array:
    """By strides that halve, since from far out in a wide box short steps may never arrive."""
    here, stride = log_target(x), int(box.sizes().max()) // FIRST_STRIDES
    while stride >= LEAST_STRIDE:
        for site, way in product(range(len(x)), (-stride, stride)):
            for _ in range(FIRST_STRIDES):
                y = x.copy()
                y[site] = np.clip(x[site] + way, box.low[site], box.high[site])
                if not (there := log_target(y)) > here:
                    break
                x, here = y, there
        stride //= 2
    return x


def climbed(walk: UserWalk, log_target: Callable[[Array], float]) -> Array:
    """Make each site's best move. If together they do not gain, try the better half, and so on."""
    x, guesses = walk.x, np.zeros((len(walk.x), walk.moves.fan))
    for _ in range(MOST_CLIMBS):
        here = _guess(walk, guesses.ravel())
        gains, moves = guesses.max(axis=1), guesses.argmax(axis=1)
        sites = np.argsort(-gains, kind="stable")[: (gains > 0).sum()]
        while len(sites):
            _edit(walk.moves, y := x.copy(), sites * walk.moves.fan + moves[sites])
            if log_target(y) > here:
                break
            sites = sites[: len(sites) // 2]
        else:
            break
        x[:] = y
    return x


@entry_point
def _guess(walk: UserWalk, out: Floats) -> float:
    walk.restore()
    walk.guess_log_ratios(out)
    return walk.log_target()


@entry_point
def _edit(edits: Any, x: Array, moves: Array) -> None:
    for move in moves:
        edits.edit(x, move)
