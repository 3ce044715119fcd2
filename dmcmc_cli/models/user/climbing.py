"""A quick way uphill, by many moves at once, for a model that can weigh them all cheaply."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled import entry_point
from dmcmc_cli.models.user.density import UserWalk

MOST_CLIMBS = 40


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
