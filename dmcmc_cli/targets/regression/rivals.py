"""The search for models that explain the data as well as a chain's own, with other predictors.

Chains from any start may all climb to one of two such models, and never learn of the other. So each
predictor that some chain is sure of is barred in turn, and a greedy climb finds what replaces it.
"""

import math

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled import inline, kernel, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.mcmc.target import Costs
from dmcmc_cli.targets.regression.walk import SelectionWalk

SURE = 0.9
NEGLIGIBLE = 1e-3  # odds of a rival
TAIL_PASSES = 3  # with no gain, after which a climb ends
FORCED = 3  # additions that begin a climb
MOST_FLIPS = 200
MOST_WORK = 2e9  # declared nanoseconds, past which no more predictors are barred
NOBODY = -1


def rivals(walk: SelectionWalk, chances: Floats, costs: Costs, rng: Variates) -> list[Array]:
    """Where each rival differs from the mode above `walk`. `chances` are the highest seen."""
    height = _climb(walk, walk.x.copy(), NOBODY, rng)
    mode, masks = walk.x.copy(), []
    each = 4 * FORCED * (costs.apply + costs.changed) + _patience(walk) * costs.refresh
    for predictor in np.flatnonzero(mode & (chances > SURE))[: math.ceil(MOST_WORK / each)]:
        log_odds = _climb(walk, mode, predictor, rng) - height
        unvisited = log_odds > math.log(3 * abs(1 - chances[predictor]) + NEGLIGIBLE)
        if unvisited and (mask := walk.x != mode).sum() > 1:
            masks.append(mask)
    return masks


@inline
def _patience(walk: SelectionWalk) -> int:
    """Seatings of guests."""
    return TAIL_PASSES * len(walk.catalogue.tail) // max(walk.gram.n_guests, 1)


@kernel
def _climb(walk: SelectionWalk, start: Array, barred: int, rng: Variates) -> float:
    """Take the best flip until none gains, and return the log target there.

    Stand-ins may pay only together, so the first few are added even at a loss.
    """
    if barred == NOBODY:
        walk.restore()
    else:
        _go_to(walk, start, barred)
        for _ in range(FORCED):
            _take_best_flip(walk, barred, True)
    flips = idle = 0
    while flips < MOST_FLIPS and idle <= _patience(walk):
        if _take_best_flip(walk, barred, False):
            flips, idle = flips + 1, 0
        else:
            walk.invite_guests(rng)
            idle += 1
    return walk.log_target()


@outline
def _go_to(walk: SelectionWalk, model: Array, barred: int) -> None:
    """By removals and then additions, which costs far less than a fresh fit."""
    for adding in (False, True):
        for slot, predictor in enumerate(walk.seating.predictors):
            wanted = model[predictor] == 1 and predictor != barred
            if wanted == adding and walk.is_on(slot) != adding:
                walk.apply(slot)


@outline
def _take_best_flip(walk: SelectionWalk, barred: int, must_add: bool) -> bool:
    gains = walk.scratch
    walk.log_ratios(gains)
    for slot in range(walk.gram.n_guests):
        gains[slot] -= walk.boost(slot)
    best, highest = NOBODY, -math.inf if must_add else 1e-6
    for slot in range(len(gains)):
        allowed = walk.seating.predictors[slot] != barred and not (must_add and walk.is_on(slot))
        if allowed and gains[slot] > highest:
            best, highest = slot, gains[slot]
    if best != NOBODY:
        walk.apply(best)
    return best != NOBODY
