"""Which predictors form the core of a wide problem. The choice affects speed, never the answer."""

from typing import TYPE_CHECKING

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints

if TYPE_CHECKING:
    from dmcmc_cli.targets.regression.selection import Selection

NARROW = 256  # predictors, up to which each has its own slot
LEAST_CORE, FEW_GUESTS, MANY_GUESTS = 96, 32, 64
NOTABLE = 0.01  # A tail predictor as likely as this belongs in the core.
# A model holds no more of the tail than there are guests, so they must far outnumber what is usual.
GUESTS_PER_MEMBER = 16


def first(target: "Selection", promise: Floats) -> dict[str, Array]:
    """`promise` ranks the predictors, as their correlation with the response does."""
    size, leaps = np.array(min(8.0, len(promise) / 2)), np.zeros((0, len(promise)), bool)
    return _shortlist(target, promise, LEAST_CORE, FEW_GUESTS) | {"size": size, "leaps": leaps}


def including(target: "Selection", predictors: Ints) -> dict[str, Array]:
    wanted = np.isin(np.arange(target.n_predictors), np.union1d(target.tuning["core"], predictors))
    return _shortlist(target, wanted.astype(float), int(wanted.sum()), target.layout.n_guests)


def revised(target: "Selection", chances: Floats, included: Array) -> dict[str, Array] | None:
    """A new core if the tail holds too much, given estimated inclusion `chances`."""
    layout, size = target.layout, chances.sum()
    tail = chances[layout.tail]
    resized = abs(np.log((size + 8) / (target.tuning["size"] + 8))) > 0.7
    if not len(tail):
        return {"size": np.array(size)} if resized else None
    promise = np.maximum(chances, _as_stand_ins(target, chances))
    # Estimates in the tail are noisy, so a predictor moves only if it is clearly out of place.
    crowded = tail.sum() * GUESTS_PER_MEMBER > 1.5 * layout.n_guests
    if promise[layout.tail].max() < 5 * NOTABLE and not crowded and not resized:
        return None
    guests = MANY_GUESTS if crowded else layout.n_guests
    left_out = size - np.cumsum(np.sort(chances)[::-1])
    surplus = (left_out * GUESTS_PER_MEMBER > guests).sum()
    count = max((promise > NOTABLE).sum() + FEW_GUESTS, surplus)
    included = included | target.leaps.any(axis=0)
    count = max(count, included.sum(), len(target.tuning["core"]))  # Growing only, it must settle.
    promise[target.tuning["core"]] *= 2
    promise[included] = np.maximum(promise[included], NOTABLE)
    return _shortlist(target, promise, int(count), guests) | {"size": np.array(size)}


def _as_stand_ins(target: "Selection", chances: Floats) -> Floats:
    """A near copy of a likely predictor is likely too, though chains may not yet have tried it."""
    core, gram = target.tuning["core"], target.gram
    likely = np.flatnonzero(chances[core] > 0.05)
    squares = gram.cross[np.ix_(target.firsts, likely)] ** 2
    squares /= np.outer(gram.diagonal[target.firsts], gram.diagonal[target.firsts[core[likely]]])
    return (squares**32 * chances[core[likely]]).max(axis=1, initial=0.0)


def _shortlist(target: "Selection", promise: Floats, count: int, guests: int) -> dict[str, Array]:
    is_group = target.widths > 1  # Only a single column can be a guest.
    count = -(-(count + int(is_group.sum())) // 32) * 32
    if target.n_predictors <= max(NARROW, count + 4 * FEW_GUESTS):
        return {"core": np.arange(target.n_predictors), "guests": np.array(0)}
    order = np.argsort(-np.where(is_group, np.inf, promise), kind="stable")
    return {"core": np.sort(order[:count]), "guests": np.array(guests)}
