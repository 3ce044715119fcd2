"""Which predictors form the core of a wide problem. The choice affects speed, never the answer."""

from typing import TYPE_CHECKING

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints

if TYPE_CHECKING:
    from dmcmc_cli.targets.regression.selection import Selection

NARROW = 256  # predictors, up to which each has its own slot
GUESTS, LEAST_CORE = 32, 96
# A tail predictor as likely as this belongs in the core, as does the tail's excess over its mass.
NOTABLE, MOST_TAIL_MASS = 0.01, 2.0


def first(target: "Selection", promise: Floats) -> dict[str, Array]:
    """`promise` ranks the predictors, as their correlation with the response does."""
    return _shortlist(target, promise, LEAST_CORE) | {"size": np.array(min(8.0, len(promise) / 2))}


def including(target: "Selection", predictors: Ints) -> dict[str, Array]:
    wanted = np.isin(np.arange(target.n_predictors), np.union1d(target.tuning["core"], predictors))
    return _shortlist(target, wanted.astype(float), int(wanted.sum()))


def revised(target: "Selection", chances: Floats, included: Array) -> dict[str, Array] | None:
    """A new core if the tail holds too much, given estimated inclusion `chances`."""
    layout, size = target.layout, chances.sum()
    tail = chances[layout.tail]
    resized = abs(np.log((size + 8) / (target.tuning["size"] + 8))) > 0.7
    if not len(tail):
        return {"size": np.array(size)} if resized else None
    promise = np.maximum(chances, _as_stand_ins(target, chances))
    # Estimates in the tail are noisy, so a predictor moves only if it is clearly out of place.
    if (
        promise[layout.tail].max() < 5 * NOTABLE
        and tail.sum() < 1.5 * MOST_TAIL_MASS
        and not resized
    ):
        return None
    left_out = size - np.cumsum(np.sort(chances)[::-1])
    count = max(LEAST_CORE, (promise > NOTABLE).sum() + GUESTS, (left_out > MOST_TAIL_MASS).sum())
    count = max(count, included.sum(), len(target.tuning["core"]))  # Growing only, it must settle.
    promise[target.tuning["core"]] *= 2
    promise[included] = np.maximum(promise[included], NOTABLE)
    return _shortlist(target, promise, int(count)) | {"size": np.array(size)}


def _as_stand_ins(target: "Selection", chances: Floats) -> Floats:
    """A near copy of a likely predictor is likely too, though chains may not yet have tried it."""
    core, gram = target.tuning["core"], target.gram
    likely = np.flatnonzero(chances[core] > 0.05)
    squares = gram.cross[np.ix_(target.firsts, likely)] ** 2
    squares /= np.outer(gram.diagonal[target.firsts], gram.diagonal[target.firsts[core[likely]]])
    return (squares**32 * chances[core[likely]]).max(axis=1, initial=0.0)


def _shortlist(target: "Selection", promise: Floats, count: int) -> dict[str, Array]:
    is_group = target.widths > 1  # Only a single column can be a guest.
    count = -(-(count + int(is_group.sum())) // 32) * 32
    if target.n_predictors <= max(NARROW, count + 4 * GUESTS):
        return {"core": np.arange(target.n_predictors), "guests": np.array(0)}
    order = np.argsort(-np.where(is_group, np.inf, promise), kind="stable")
    return {"core": np.sort(order[:count]), "guests": np.array(GUESTS)}
