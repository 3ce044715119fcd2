"""What every chain of a selection shares under one tuning, and the moves that follow from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, frozen
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.flip_swap import WithSwaps
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.state import Continuous, Position
from dmcmc_cli.inference.walk import Ability
from dmcmc_cli.limits import require_memory
from dmcmc_cli.models.regression.g_prior import SINGULAR
from dmcmc_cli.models.regression.selection.factor import Factor
from dmcmc_cli.models.regression.selection.gram import GramSource
from dmcmc_cli.models.regression.selection.kernels import Leaps
from dmcmc_cli.models.regression.selection.search.rivals import FindRivals
from dmcmc_cli.models.regression.selection.space import WIDE, Space
from dmcmc_cli.models.regression.selection.walk import (
    NO_SLOT,
    ModelSums,
    Predictors,
    SelectionWalk,
    WorkingGram,
    WorkingSet,
)
from dmcmc_cli.models.regression.selection.wide_terms import WideTerms
from dmcmc_cli.models.regression.selection.working_set import CoverTail, GrowCore, Layout


@dataclass
class Workspace:
    space: Space
    tuning: Tuning
    source: GramSource
    constants: Floats  # each column's term in the log marginal likelihood
    most_columns: int  # in one model

    def __post_init__(self) -> None:
        self.layout = layout = Layout.of(self.space, self.tuning)
        width, source = len(layout.columns), self.source
        require_memory(8.0 * width * (self.space.n_columns + 8 * width), "target: its Gram matrix")
        cross = source.block(layout.columns[layout.n_subset :])
        shared = frozen(source.diagonal), frozen(source.products), frozen(cross)
        self.gram = WorkingGram(source.entries(), *shared, layout.n_subset)
        self.predictors = self._predictors()
        starts, members = layout.members.starts, layout.members.others
        wide = np.flatnonzero(self.predictors.is_wide).tolist()
        own = {slot: members[starts[slot] : starts[slot + 1]] for slot in wide}
        self.wide = WideTerms.of(self.gram, layout.columns, own, len(layout.terms))
        further = (self.tuning["best"] @ (self.space.widths - 1)).sum()
        self.usual_columns = (
            float(self.tuning["size"] + further) + len(self.space.always_columns) + 1
        )

    def _predictors(self) -> Predictors:
        space, layout, included = self.space, self.layout, np.arange(self.layout.n_subset)
        boosts = np.log((len(layout.tail) - included) / (layout.n_subset - included))
        sums = np.append(0.0, np.cumsum(self.constants))
        return Predictors(
            first_columns=frozen(space.firsts, np.int64),
            log_odds=frozen(space.prior.log_odds),
            constants=frozen(sums[space.firsts + space.widths] - sums[space.firsts]),
            log_if_barred=frozen(space.prior.log_if_barred),
            by_barred_and_size=frozen(space.prior.by_barred_and_size),
            heredity=space.heredity,
            tail=frozen(layout.tail, np.int64),
            boosts=frozen(np.append(boosts, 0.0)),
            members=layout.members,
            is_wide=frozen(space.is_wide[layout.terms], bool),
            is_special=frozen(~space.is_simple[layout.terms], bool),
            specials=frozen(np.flatnonzero(~space.is_simple[layout.terms]), np.int64),
            n_always=len(space.always_columns),
            constant=float(self.constants[space.always_columns].sum()),
        )

    def walk(self, x: Array, continuous: Continuous, marginal: Any) -> SelectionWalk:
        terms, columns, predictors = self.layout.terms, self.layout.columns, self.predictors
        slots = np.full(self.space.n_predictors, NO_SLOT, np.int32)
        slots[terms] = np.arange(len(terms))
        working = WorkingSet(
            slots=slots,
            columns=columns.copy(),
            predictors=terms.copy(),
            signs=np.ones(len(terms)),
            log_odds=predictors.log_odds[terms],
            constants=predictors.constants[terms],
            floors=SINGULAR * self.gram.diagonal[columns[: len(terms)]],
        )
        capacity = min(len(columns), self.most_columns)
        factor = Factor.empty(len(columns), capacity, self.space.widths.max())
        caches = working, factor, self.wide, ModelSums(), np.zeros(len(terms))
        return SelectionWalk(x, continuous, Position(), marginal, self.gram, predictors, *caches)

    def sampler_on(self, walk: SelectionWalk, sampler: Kernel) -> Kernel:
        return WithSwaps.around(walk, sampler) if self.space.trades else sampler

    def leaps(self) -> Leaps:
        found = [np.flatnonzero(mask).tolist() for mask in self.tuning["leaps"]]
        families = list(self.space.heredity.families())
        # However many families there are, the leaps that were found get about half of the turns.
        return Leaps.of(found * (1 + len(families) // (len(found) + 1)) + families)

    def costs(self) -> Costs:
        space, layout, k = self.space, self.layout, self.usual_columns
        apply = 100 + 0.1 * len(layout.columns) * (k + 4) + k * k
        widths = space.widths[space.widths > 1]
        others = np.where(widths < k, k - widths, k)
        groups = float(widths @ (np.where(widths < WIDE, k * k, 0.1 * others**2) + 50))
        groups += 10.0 * len(space.heredity.margins.others)
        flips = 40 + 2.5 * len(layout.terms) + groups
        leap = self.tuning["leaps"].sum() / max(len(self.tuning["leaps"]), 1)
        return Costs(
            ratio=20 + space.trades * apply,
            apply=apply,
            changed=flips + space.trades * k * (flips + 2 * apply),
            restore=k * apply + space.n_predictors,
            features=0.25 * (100 + 4 * len(layout.terms) + groups),
            auxiliary=layout.n_subset * (60 + 3 * k + self.source.entry_cost) + 2 * leap * apply,
        )

    def moves(self, new_walk: Any, *, stages: Any = (), **fields: Any) -> Moves:
        """`new_walk` gives the walk that scores models, exactly or by a surrogate."""
        space, layout, slots = self.space, self.layout, len(self.layout.terms)
        return Moves(
            n_sites=slots,
            most_moves=slots + space.trades * (slots * slots // 4),
            abilities=frozenset(() if space.trades else Ability),
            methods=("rejection_free" if space.trades else "tempered_gibbs",),
            stages=[GrowCore(space, layout, self.gram), *stages, CoverTail(layout)],
            searching_stages=[FindRivals(space, self.tuning, new_walk)],
            shortfalls=layout.shortfalls,
            **fields,
        )
