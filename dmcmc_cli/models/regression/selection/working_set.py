"""The predictors that a walk scores at any one time. The choice affects speed, never the answer.

A walk has *slots*, each holding one predictor that it may add or remove. Narrow data has a slot
for every predictor. Wide data has slots for a *core* of likely predictors, and for a small random
*subset* of the rest, which are the *tail*. A step then costs the same however wide the data.

Working columns are laid out as: the subset, the first column of each core predictor, the further
columns of categorical ones, and the columns that are always in.
"""

from dataclasses import dataclass

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled.saving import parts
from dmcmc_cli.diagnostics.verdict import Shortfall
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.inference.plan import Epoch, Outlook, Plan, Tuning
from dmcmc_cli.models.regression.selection.kernels import RedrawSubset
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.walk import WorkingGram

NARROW = 256  # predictors, up to which each has its own slot
LEAST_CORE, SMALL_SUBSET, LARGE_SUBSET = 96, 32, 64
LANES = 32  # A core is a multiple of this, to fill the vector loops.
USUAL_SIZE = 8  # of a model, until warm-up knows better
NOTABLE = 0.01  # A tail predictor as likely as this belongs in the core.
# Estimates in the tail are noisy, so nothing changes until they are clearly out of place.
CLEARLY_NOTABLE, CLEARLY_CROWDED, CLEARLY_RESIZED = 5 * NOTABLE, 1.5, 2.0
# A model holds no more of the tail than the subset does, so that must far exceed what is usual.
SLOTS_A_MEMBER, LEAST_SLOTS_A_MEMBER = 16, 2.5
LIKENESS_POWER = 64  # of the correlation: 0.99 passes on half of a probability, and 0.9 none
TAIL_PASSES = 6  # times that an epoch must offer each predictor of the tail


@dataclass
class Layout:
    terms: Ints  # by slot, as a walk begins
    columns: Ints  # by working column, its place in the data
    members: Graph  # the working columns of each slot
    tail: Ints
    n_subset: int

    @classmethod
    def of(cls, space: Space, tuning: Tuning) -> Layout:
        core, n_subset, firsts = tuning["core"], int(tuning["subset"]), space.firsts
        tail = np.setdiff1d(np.arange(len(firsts)), core)
        terms = np.concatenate([tail[:n_subset], core])
        owners = np.repeat(np.arange(len(terms)), space.widths[terms] - 1)
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1
        further = firsts[terms[owners]] + ranks
        columns = np.concatenate([firsts[terms], further, space.always_columns])
        slots = np.concatenate([np.arange(len(terms)), owners])
        order = np.argsort(slots, kind="stable")
        members = Graph.of_sorted_edges(slots[order], order, len(terms))
        return cls(terms, columns, members, tail, n_subset)

    def shortfalls(self, estimates: Estimates) -> list[Shortfall]:
        if estimates.features.mean[self.tail].sum() <= self.n_subset / LEAST_SLOTS_A_MEMBER:
            return []
        symptom = "warm-up ended before it had found room for every predictor that matters"
        remedy = "Start a new run with a larger run.max_seconds, and no fixed budget."
        return [Shortfall(symptom, remedy=remedy, hopeless=True)]


def first_core(space: Space, promise: Floats) -> Tuning:
    """`promise` ranks the predictors, as their correlation with the response does."""
    size = np.array(min(USUAL_SIZE, len(promise) / 2), float)
    return _core(space, promise, LEAST_CORE, SMALL_SUBSET) | {"size": size}


def core_including(space: Space, tuning: Tuning, predictors: Ints) -> Tuning:
    wanted = np.isin(np.arange(space.n_predictors), np.union1d(tuning["core"], predictors))
    return _core(
        space, wanted.astype(float), int(wanted[space.is_simple].sum()), int(tuning["subset"])
    )


def _core(space: Space, promise: Floats, count: int, n_subset: int) -> Tuning:
    """`count` is of single, untied columns. Only they can be in the subset."""
    is_group = ~space.is_simple
    count = -(-(count + int(is_group.sum())) // LANES) * LANES
    if space.n_predictors <= max(NARROW, count + 4 * SMALL_SUBSET):
        return {"core": np.arange(space.n_predictors), "subset": np.array(0)}
    order = np.argsort(-np.where(is_group, np.inf, promise), kind="stable")
    return {"core": np.sort(order[:count]), "subset": np.array(n_subset)}


@dataclass(frozen=True)
class GrowCore:
    """The stage that moves likely predictors out of the tail. Growing only, it must settle."""

    space: Space
    layout: Layout
    gram: WorkingGram

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        chances, tail = epoch.estimates.features.mean[: self.space.n_predictors], self.layout.tail
        size, core, n_subset = chances.sum(), plan.tuning["core"], self.layout.n_subset
        growth = (size + USUAL_SIZE) / (plan.tuning["size"] + USUAL_SIZE)
        is_resized = not 1 / CLEARLY_RESIZED < growth < CLEARLY_RESIZED
        if not len(tail):
            return plan.retuned(size=np.array(size)) if is_resized else plan
        plan = plan.saying(
            "working set",
            f"Scored {len(core):,} likely predictors at every step, with {n_subset} drawn at "
            f"random from the other {len(tail):,}.",
        )
        promise = np.maximum(chances, self._of_near_copies(core, chances))
        is_crowded = chances[tail].sum() * SLOTS_A_MEMBER > CLEARLY_CROWDED * n_subset
        if promise[tail].max() < CLEARLY_NOTABLE and not is_crowded and not is_resized:
            return plan
        n_subset = LARGE_SUBSET if is_crowded else n_subset
        left_out = size - np.cumsum(np.sort(chances)[::-1])
        surplus = (left_out * SLOTS_A_MEMBER > n_subset).sum()
        needed = np.any(
            [*(state.x for state in epoch.states), *plan.tuning["leaps"], *plan.tuning["best"]],
            axis=0,
        )
        needed[plan.tuning.get("misjudged", [])] = True  # Jumps count on their slots.
        is_simple, notable = self.space.is_simple, (promise > NOTABLE).sum() + SMALL_SUBSET
        count = np.max([notable, surplus, needed[is_simple].sum(), is_simple[core].sum()])
        promise[core] *= 2  # On a near tie, a predictor stays where it is.
        promise[needed] = np.inf
        return plan.retuned(**_core(self.space, promise, int(count), n_subset), size=np.array(size))

    def _of_near_copies(self, core: Ints, chances: Floats) -> Floats:
        """A near copy of a likely predictor is likely too, though chains may not have tried it."""
        firsts, diagonal = self.space.firsts, self.gram.diagonal
        likely = np.flatnonzero(chances[core] > CLEARLY_NOTABLE)
        squares = self.gram.cross[np.ix_(firsts, likely)] ** 2
        squares /= np.outer(diagonal[firsts], diagonal[firsts[core[likely]]])
        return (squares ** (LIKENESS_POWER // 2) * chances[core[likely]]).max(axis=1, initial=0.0)


@dataclass(frozen=True)
class CoverTail:
    """The stage that keeps warm-up going until an epoch has tried the whole tail."""

    layout: Layout

    def __call__(self, plan: Plan, epoch: Epoch) -> Plan:
        redraws = sum(k.count.redraws for own in epoch.kernels for k in parts(own, RedrawSubset))
        if redraws * self.layout.n_subset >= TAIL_PASSES * len(self.layout.tail):
            return plan
        # Until the core is settled, a longer epoch would be wasted.
        return plan if plan.outlook == Outlook.RETUNED else plan.asking(Outlook.LONGER)
