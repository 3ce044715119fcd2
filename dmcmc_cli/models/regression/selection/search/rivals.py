"""The search for models that explain the data as well as a chain's own, with other predictors.

Chains from any start may all climb to one of two such models, and never learn of the other. So each
predictor that some chain is sure of is barred in turn, and a greedy climb finds what replaces it.
A chain that stays apart is also given a leap to the best model that was found before sampling.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled import entry_point, inline, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.plan import Epoch, Outlook, Plan, Tuning
from dmcmc_cli.inference.warmup.agreement import SCOUTING_EPOCHS
from dmcmc_cli.models.regression.selection.kernels import redraw_subset
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.walk import SelectionWalk
from dmcmc_cli.models.regression.selection.working_set import core_including

SURE = 0.9
# A rival is unvisited if its odds are well above the chains' odds against the predictor.
WELL_ABOVE, NEGLIGIBLE = 3, 1e-3
TAIL_PASSES = 3  # with no gain, after which a climb ends
FORCED = 3  # additions that begin a climb
MOST_FLIPS, MOST_BARRED, MOST_LEAPS = 200, 256, 32
NOBODY = -1


@dataclass(frozen=True)
class FindRivals:
    """The stage that searches from each chain in turn, while they are apart and at the end."""

    space: Space
    tuning: Tuning  # under which `new_walk` was made
    new_walk: Callable[[Array], SelectionWalk]

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        known, is_due = plan.tuning["leaps"], plan.outlook == Outlook.READY or epoch.apart
        is_retuned = any(not np.array_equal(plan.tuning[k], v) for k, v in self.tuning.items())
        if not is_due or is_retuned or len(known) >= MOST_LEAPS:
            return plan
        chances = epoch.estimates.features.by_chain[:, : self.space.n_predictors].max(axis=0)
        walk = self.new_walk(epoch.states[plan.epochs % len(epoch.states)].x.copy())
        mode, found = rivals(walk, chances, epoch.stream("rivals"))
        if epoch.apart and plan.epochs >= SCOUTING_EPOCHS:
            found += [mask for best in plan.tuning["best"] if (mask := best != mode).sum() > 1]
        leaps = np.unique(np.vstack([known, *found]), axis=0) if found else known
        if len(leaps) == len(known):
            none = "Searched for rival models that the chains had not visited, and found none."
            return plan if len(known) else plan.saying("rivals", none)
        core = core_including(self.space, plan.tuning, np.flatnonzero(leaps.any(axis=0)))
        return plan.retuned(**core, leaps=leaps).saying(
            "rivals", f"Found rival models, and added moves that leap to them: {len(leaps)} in all."
        )


def rivals(walk: SelectionWalk, chances: Floats, rng: Variates) -> tuple[Array, list[Array]]:
    """The mode above `walk`, and where each rival differs. `chances` are the highest seen."""
    height = _climb(walk, walk.x.copy(), NOBODY, rng)
    mode, masks = walk.x.copy(), []
    for predictor in np.flatnonzero(mode & (chances > SURE))[:MOST_BARRED]:
        log_odds = _climb(walk, mode, predictor, rng) - height
        unvisited = log_odds > math.log(WELL_ABOVE * abs(1 - chances[predictor]) + NEGLIGIBLE)
        if unvisited and (mask := walk.x != mode).sum() > 1:
            masks.append(mask)
    return mode, masks


@inline
def _patience(walk: SelectionWalk) -> int:
    """Draws of the subset."""
    return TAIL_PASSES * len(walk.predictors.tail) // max(walk.gram.n_subset, 1)


@entry_point
def _climb(walk: SelectionWalk, start: Array, barred: int, rng: Variates) -> float:
    """Take the best flip until none gains, and return the log target there.

    Substitutes may pay only together, so the first few are added even at a loss.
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
            redraw_subset(walk, rng)
            idle += 1
    return walk.log_target()


@outline
def _go_to(walk: SelectionWalk, model: Array, barred: int) -> None:
    """By removals and then additions, which costs far less than a fresh fit."""
    for adding in (False, True):
        for slot, predictor in enumerate(walk.working.predictors):
            wanted = model[predictor] == 1 and predictor != barred
            wanted = wanted and not walk.predictors.heredity.needs(predictor, barred)
            if wanted == adding and walk.is_on(slot) != adding:
                walk.apply(slot)


@outline
def _take_best_flip(walk: SelectionWalk, barred: int, must_add: bool) -> bool:
    gains = walk.scratch
    walk.log_ratios(gains)
    for slot in range(walk.gram.n_subset):
        gains[slot] -= walk.boost(slot)
    best, highest = NOBODY, -math.inf if must_add else 1e-6
    for slot in range(len(gains)):
        allowed = walk.working.predictors[slot] != barred and not (must_add and walk.is_on(slot))
        if allowed and gains[slot] > highest:
            best, highest = slot, gains[slot]
    if best != NOBODY:
        walk.apply(best)
    return best != NOBODY
