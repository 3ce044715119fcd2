"""The walk over models. Move j adds or removes the predictor in slot j.

On wide data (see `working_set`), the chain runs on pairs of a model and a subset. Given the model,
the subset is uniform among those that hold its t tail predictors, so the model's own marginal is
untouched. Given the subset, that makes adding one of them (tail - t) / (subset - t) times likelier.
It is the scheme of Jankowiak (2023), for any sampler.
"""

import math
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, Struct, inline, outline
from dmcmc_cli.compiled.vector import copy, fill, log, signed
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.walk import BitWalk
from dmcmc_cli.models.regression.g_prior import SINGULAR
from dmcmc_cli.models.regression.selection.factor import Factor
from dmcmc_cli.models.regression.selection.gram import Entries
from dmcmc_cli.models.regression.selection.heredity import Heredity
from dmcmc_cli.models.regression.selection.wide_terms import WideTerms

NO_SLOT = -1
MOST_UPDATES = 8192  # Rounding error builds up with each.


class WorkingGram(Struct):
    entries: Entries
    diagonal: Floats
    products: Floats
    cross: Floats  # G between every column of the data and every working column but the subset's
    n_subset: int

    def entry(self, columns: Ints, i: int, j: int) -> float:
        """G between working columns `i` and `j`, whose places in the data `columns` gives."""
        i, j = min(i, j), max(i, j)
        if j >= self.n_subset:
            return self.cross[columns[i], j - self.n_subset]
        if i == j:
            return self.diagonal[columns[i]]
        return self.entries.between(columns[i], columns[j])


class Predictors(Struct):
    """What never changes about those that may be selected."""

    first_columns: Ints
    log_odds: Floats
    constants: Floats  # each predictor's term in the log marginal likelihood
    log_if_barred: Floats
    by_barred_and_size: Floats
    heredity: Heredity
    tail: Ints
    boosts: Floats  # the log of (tail - t) / (subset - t), by t
    members: Graph
    is_wide: Array  # by slot
    is_special: Array  # by slot, whether it has several columns or is tied by heredity
    specials: Ints
    n_always: int
    constant: float  # the term of the columns that are always in


class WorkingSet(Struct):
    slots: Ints  # by predictor
    columns: Ints  # by working column, its place in the data
    # By slot:
    predictors: Ints
    signs: Floats  # +1 if the move adds, -1 if it removes
    log_odds: Floats
    constants: Floats
    floors: Floats  # a residual variance below which the column is singular


class ModelSums(Record):
    n_in: int = 0  # predictors
    n_barred: int = 0
    from_tail: int = 0  # predictors of the tail that are in
    log_odds: float = 0.0
    constants: float = 0.0
    grow: float = 0.0  # the prior's log ratio for one more predictor, but for its own odds
    shrink: float = 0.0
    updates: int = 0


class SelectionWalk(BitWalk):
    marginal: Any
    gram: WorkingGram
    predictors: Predictors
    working: WorkingSet
    factor: Factor
    wide: WideTerms
    sums: ModelSums
    scratch: Floats

    def n_moves(self) -> int:
        return len(self.working.signs)

    def is_on(self, bit: int) -> bool:
        return self.working.signs[bit] < 0.0

    def is_dear(self, bit: int) -> bool:
        return self.predictors.is_wide[bit]

    # Scoring

    def log_ratio(self, move: int) -> float:
        if self.predictors.is_special[move]:
            return _special_ratio(self, move)
        return self.single_ratio(move) + (self.boost(move) if move < self.gram.n_subset else 0.0)

    def log_ratios(self, out: Floats) -> None:
        _all_ratios(self, out)

    def log_ratios_of_pairs(self, first: int, out: Floats) -> None:
        log_ratio = self.log_ratio(first)
        self.apply(first)
        self.log_ratios(out)
        self.apply(first)
        for move in range(len(out)):
            out[move] += log_ratio

    def single_ratio(self, slot: int) -> float:
        d, r = self.factor.variances[slot], self.factor.covariances[slot]
        sign = self.working.signs[slot]
        log_ratio = self.ratio_from(slot, self.marginal.change(r * r / d, log(abs(d)), sign))
        singular = (sign > 0.0) & (d <= self.working.floors[slot])
        return -math.inf if singular else log_ratio

    def ratio_from(self, slot: int, change: float) -> float:
        working, sign = self.working, self.working.signs[slot]
        grow, shrink = self.sums.grow, self.sums.shrink
        prior = sign * working.log_odds[slot] + (grow if sign > 0.0 else shrink)
        return prior + self.now.beta * (change + sign * working.constants[slot])

    def boost(self, slot: int) -> float:
        entering, leaving = self.boosts()
        return leaving if self.is_on(slot) else entering

    def boosts(self) -> tuple[float, float]:
        from_tail, boosts = self.sums.from_tail, self.predictors.boosts
        return boosts[from_tail], -boosts[from_tail - 1]

    # Moving

    def apply(self, move: int) -> int:
        _flip(self, move, True)
        if self.sums.updates > MOST_UPDATES:
            self.restore()
        self.mend()
        return move

    def mend(self) -> None:
        if self.factor.fit.is_spoilt:
            _make_afresh(self)

    def restore(self) -> None:
        _refit(self)

    def follow_fit(self) -> None:
        sums, fit = self.sums, self.factor.fit
        by_size = self.predictors.by_barred_and_size[sums.n_barred]
        self.marginal.follow(fit, self.continuous)
        full = fit.count == len(self.factor.active)
        sums.grow = -math.inf if full else by_size[sums.n_in + 1] - by_size[sums.n_in]
        sums.shrink = by_size[max(sums.n_in - 1, 0)] - by_size[sums.n_in]

    def assign(self, slot: int, predictor: int) -> None:
        working, predictors = self.working, self.predictors
        column = predictors.first_columns[predictor]
        working.slots[predictor], working.predictors[slot] = slot, predictor
        working.columns[slot], working.floors[slot] = column, SINGULAR * self.gram.diagonal[column]
        working.log_odds[slot] = predictors.log_odds[predictor]
        working.constants[slot] = predictors.constants[predictor]

    def unconditioned(self, count: int) -> None:
        for j in range(count):
            self.factor.variances[j] = self.gram.diagonal[self.working.columns[j]]
            self.factor.covariances[j] = self.gram.products[self.working.columns[j]]

    def log_likelihood(self) -> float:
        return self.marginal.log_marginal(self.factor.fit) + self.sums.constants

    def log_target(self) -> float:
        sums = self.sums
        prior = self.predictors.by_barred_and_size[sums.n_barred, sums.n_in] + sums.log_odds
        return self.marginal.log_evidence(self.factor.fit) + sums.constants + prior

    def pack(self, out: Array) -> None:
        """The bits, packed."""
        if len(out):
            fill(out, 0)
            for column in self.factor.active[: self.factor.fit.count]:
                if column < self.n_moves():
                    set_bit(out, self.working.predictors[column])


@outline
def set_bit(packed: Array, index: int) -> None:
    packed[index >> 3] |= np.uint8(128 >> (index & 7))


@outline
def _all_ratios(walk: SelectionWalk, out: Floats) -> None:
    for slot in range(len(out)):
        out[slot] = walk.single_ratio(slot)
    entering, leaving = walk.boosts()
    for slot in range(walk.gram.n_subset):
        out[slot] += leaving if walk.is_on(slot) else entering
    for slot in walk.predictors.specials:
        out[slot] = _special_ratio(walk, slot)


@outline
def _special_ratio(walk: SelectionWalk, slot: int) -> float:
    predictors, predictor, sums = walk.predictors, walk.working.predictors[slot], walk.sums
    if not predictors.heredity.may_flip(walk.x, predictor):
        return -math.inf
    is_single = predictors.members.degree(slot) == 1
    log_ratio = walk.single_ratio(slot) if is_single else _group_ratio(walk, slot)
    if log_ratio == -math.inf:
        return log_ratio
    freed, logs = predictors.heredity.freed_by(walk.x, predictor, predictors.log_if_barred)
    sign, table = int(walk.working.signs[slot]), predictors.by_barred_and_size
    size, n_barred = sums.n_in + sign, sums.n_barred
    return log_ratio + table[n_barred - sign * freed, size] - table[n_barred, size] - sign * logs


@inline
def _group_ratio(walk: SelectionWalk, slot: int) -> float:
    members, factor, sign = walk.predictors.members, walk.factor, walk.working.signs[slot]
    columns = members.others[members.starts[slot] : members.starts[slot + 1]]
    n_others = factor.fit.count - (len(columns) if sign < 0.0 else 0)
    if n_others + len(columns) > len(factor.active):
        return -math.inf
    if walk.is_dear(slot) and n_others < len(columns):
        gain, log_det = walk.wide.score(slot, columns, factor, walk.gram, walk.working.columns)
    else:
        for i in range(len(columns) if sign > 0.0 else 0):
            for j in range(i + 1):
                factor.block[i, j] = walk.gram.entry(walk.working.columns, columns[i], columns[j])
        gain, log_det = factor.score_group(columns)
    if log_det == -math.inf:
        return -math.inf
    return walk.ratio_from(slot, walk.marginal.change(gain, log_det, sign * len(columns)))


@outline
def _toggle_column(walk: SelectionWalk, column: int) -> None:
    factor, gram, columns = walk.factor, walk.gram, walk.working.columns
    if factor.places[column] < 0:
        row = factor.rows[factor.fit.count]
        copy(row[gram.n_subset :], gram.cross[columns[column]])
        for slot in range(gram.n_subset):
            row[slot] = gram.entry(columns, column, slot)
    factor.toggle(column)


@outline
def _flip(walk: SelectionWalk, slot: int, is_news: bool) -> None:
    """If it is not news, `x` has it already, and what that bars has been counted."""
    working, sums, sign = walk.working, walk.sums, walk.working.signs[slot]
    predictors, members = walk.predictors, walk.predictors.members
    for member in members.edges(slot):
        _toggle_column(walk, signed(members.others[member]))
    if is_news and predictors.is_special[slot]:
        predictor = working.predictors[slot]
        freed, logs = predictors.heredity.freed_by(walk.x, predictor, predictors.log_if_barred)
        sums.n_barred -= int(sign) * freed
        sums.log_odds -= sign * logs
    working.signs[slot], walk.x[working.predictors[slot]] = -sign, sign > 0.0
    sums.n_in += int(sign)
    sums.from_tail += int(sign) * (slot < walk.gram.n_subset)
    sums.log_odds += sign * working.log_odds[slot]
    sums.constants += sign * working.constants[slot]
    sums.updates += 1
    walk.follow_fit()


@outline
def _refit(walk: SelectionWalk) -> None:
    working, sums, x = walk.working, walk.sums, walk.x
    _give_slots_to_the_included(walk)
    walk.factor.clear()
    walk.unconditioned(len(working.columns))
    fill(working.signs, 1.0)
    sums.n_in = sums.from_tail = 0
    sums.n_barred, sums.log_odds = walk.predictors.heredity.barred(x, walk.predictors.log_if_barred)
    sums.constants = walk.predictors.constant
    for column in range(len(working.columns) - walk.predictors.n_always, len(working.columns)):
        _toggle_column(walk, column)
    for slot in range(walk.n_moves()):
        if x[working.predictors[slot]]:
            _flip(walk, slot, False)
    sums.updates = 0
    walk.follow_fit()
    walk.mend()


@outline
def _make_afresh(walk: SelectionWalk) -> None:
    walk.unconditioned(len(walk.working.columns))
    walk.factor.make_afresh()
    walk.follow_fit()


@outline
def _give_slots_to_the_included(walk: SelectionWalk) -> None:
    """A state from outside may include tail predictors that have no slot. Any surplus leaves."""
    working, x, slot = walk.working, walk.x, 0
    for predictor in walk.predictors.tail:
        if x[predictor] and working.slots[predictor] == NO_SLOT:
            while slot < walk.gram.n_subset and x[working.predictors[slot]]:
                slot += 1
            if slot < walk.gram.n_subset:
                working.slots[working.predictors[slot]] = NO_SLOT
                walk.assign(slot, predictor)
            else:
                x[predictor] = 0
