"""The walk over models. Move j adds or removes the predictor in slot j.

With guests (see `gram`), the chain runs on pairs of a model and a seating. Given the model, the
seating is uniform among those that seat its t tail predictors, so the model's own marginal is
untouched. Given the seating, that makes adding a guest (tail - t) / (guests - t) times likelier.
It is the subset scheme of Jankowiak (2023), for any sampler.
"""

import math
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, Struct, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import copy, fill, log, signed, unsigned
from dmcmc_cli.mcmc.graph import Graph
from dmcmc_cli.mcmc.walk import Walk
from dmcmc_cli.targets.regression.factor import SINGULAR, Factor
from dmcmc_cli.targets.regression.gram import Gram
from dmcmc_cli.targets.regression.leaps import Leaps

UNSEATED = -1
# Rounding error builds up with each update, and at once after a nearly singular one.
MOST_UPDATES, SHAKY = 8192, 1e-4


class Catalogue(Struct):
    """What never changes. Predictors are those that may be selected."""

    first_columns: Ints
    log_odds: Floats
    constants: Floats  # each predictor's term in the log marginal likelihood
    by_size: Floats
    tail: Ints
    boosts: Floats  # the log of (tail - t) / (guests - t), by t
    members: Graph
    groups: Ints  # the slots with several columns
    n_always: int
    constant: float  # the term of the columns that are always in


class Seating(Struct):
    slots: Ints  # by predictor
    columns: Ints  # by working column, its place in the data
    # By slot:
    predictors: Ints
    signs: Floats  # +1 if the move adds, -1 if it removes
    log_odds: Floats
    constants: Floats
    floors: Floats  # a residual variance below which the column is singular


class Totals(Record):
    size: int = 0
    guests: int = 0
    log_odds: float = 0.0
    constants: float = 0.0
    grow: float = 0.0  # the prior's log ratio for one more predictor, but for its own odds
    shrink: float = 0.0
    updates: int = 0


class SelectionWalk(Walk):
    family: Any
    gram: Gram
    catalogue: Catalogue
    seating: Seating
    factor: Factor
    totals: Totals
    leaps: Leaps
    scratch: Floats

    def n_moves(self) -> int:
        return len(self.seating.signs)

    def is_on(self, bit: int) -> bool:
        return self.seating.signs[bit] < 0.0

    # Scoring

    def log_ratio(self, move: int) -> float:
        if self.catalogue.members.degree(move) > 1:
            return _group_ratio(self, move)
        return self.single_ratio(move) + (self.boost(move) if move < self.gram.n_guests else 0.0)

    def log_ratios(self, out: Floats) -> None:
        _all_ratios(self, out)

    def log_ratios_after(self, first: int, out: Floats) -> None:
        log_ratio = self.log_ratio(first)
        self.apply(first)
        self.log_ratios(out)
        self.apply(first)
        for move in range(len(out)):
            out[move] += log_ratio

    def single_ratio(self, slot: int) -> float:
        d, r = self.factor.variances[slot], self.factor.covariances[slot]
        sign = self.seating.signs[slot]
        log_ratio = self.ratio_from(slot, self.family.change(r * r / d, log(abs(d)), sign))
        singular = (sign > 0.0) & (d <= self.seating.floors[slot])
        return -math.inf if singular else log_ratio

    def ratio_from(self, slot: int, change: float) -> float:
        seating, sign = self.seating, self.seating.signs[slot]
        grow, shrink = self.totals.grow, self.totals.shrink
        prior = sign * seating.log_odds[slot] + (grow if sign > 0.0 else shrink)
        return prior + self.now.beta * (change + sign * seating.constants[slot])

    def boost(self, slot: int) -> float:
        guests = self.totals.guests
        boosts = self.catalogue.boosts
        return -boosts[unsigned(guests - 1)] if self.is_on(slot) else boosts[unsigned(guests)]

    # Moving

    def apply(self, move: int) -> int:
        _flip(self, move)
        if self.totals.updates > MOST_UPDATES:
            self.restore()
        return move

    def restore(self) -> None:
        _refit(self)

    def follow_fit(self) -> None:
        totals, by_size, fit = self.totals, self.catalogue.by_size, self.factor.fit
        self.family.follow(fit, self.latent)
        full = fit.count == len(self.factor.active)
        totals.grow = -math.inf if full else by_size[totals.size + 1] - by_size[totals.size]
        totals.shrink = by_size[max(totals.size - 1, 0)] - by_size[totals.size]

    def seat(self, slot: int, predictor: int) -> None:
        seating, catalogue = self.seating, self.catalogue
        column = catalogue.first_columns[predictor]
        seating.slots[predictor], seating.predictors[slot] = slot, predictor
        seating.columns[slot], seating.floors[slot] = column, SINGULAR * self.gram.diagonal[column]
        seating.log_odds[slot] = catalogue.log_odds[predictor]
        seating.constants[slot] = catalogue.constants[predictor]

    def unconditioned(self, count: int) -> None:
        for j in range(count):
            self.factor.variances[j] = self.gram.diagonal[self.seating.columns[j]]
            self.factor.covariances[j] = self.gram.products[self.seating.columns[j]]

    def refresh(self, rng: Variates) -> bool:
        self.family.redraw(self.factor.fit, self.latent, self.now.beta, rng)
        self.follow_fit()
        self.leap(rng)
        self.invite_guests(rng)
        return True

    def leap(self, rng: Variates) -> bool:
        return self.leaps.attempt(self, self.seating.slots, rng)

    def invite_guests(self, rng: Variates) -> None:
        if self.gram.n_guests:
            _invite_guests(self, rng)

    # Reporting

    def log_likelihood(self) -> float:
        return self.family.log_marginal(self.factor.fit) + self.totals.constants

    def log_target(self) -> float:
        totals = self.totals
        prior = self.catalogue.by_size[totals.size] + totals.log_odds
        return self.family.log_evidence(self.factor.fit) + totals.constants + prior

    def observe(self, out: Floats) -> None:
        out[0] = self.totals.size

    def portray(self, out: Array) -> None:
        """The bits, packed."""
        if len(out):
            fill(out, 0)
            for column in self.factor.active[: self.factor.fit.count]:
                if column < self.n_moves():
                    set_bit(out, self.seating.predictors[column])


@outline
def set_bit(packed: Array, index: int) -> None:
    packed[index >> 3] |= np.uint8(128 >> (index & 7))


@outline
def _all_ratios(walk: SelectionWalk, out: Floats) -> None:
    for slot in range(len(out)):
        out[slot] = walk.single_ratio(slot)
    for slot in range(walk.gram.n_guests):
        out[slot] += walk.boost(slot)
    for slot in walk.catalogue.groups:
        out[slot] = _group_ratio(walk, slot)


@outline
def _group_ratio(walk: SelectionWalk, slot: int) -> float:
    members, factor, sign = walk.catalogue.members, walk.factor, walk.seating.signs[slot]
    columns = members.others[members.starts[slot] : members.starts[slot + 1]]
    if sign > 0.0:
        if factor.fit.count + len(columns) > len(factor.active):
            return -math.inf
        for i in range(len(columns)):
            for j in range(i + 1):
                factor.block[i, j] = walk.gram.entry(walk.seating.columns, columns[i], columns[j])
    gain, log_det = factor.score_group(columns)
    if log_det == -math.inf:
        return -math.inf
    return walk.ratio_from(slot, walk.family.change(gain, log_det, sign * len(columns)))


@outline
def _toggle_column(walk: SelectionWalk, column: int) -> None:
    factor, gram, columns = walk.factor, walk.gram, walk.seating.columns
    if factor.seats[column] < 0:
        row = factor.rows[factor.fit.count]
        copy(row[gram.n_guests :], gram.cross[columns[column]])
        for guest in range(gram.n_guests):
            row[guest] = gram.entry(columns, column, guest)
    elif -SHAKY * factor.variances[column] * gram.diagonal[columns[column]] > 1.0:
        walk.totals.updates = MOST_UPDATES
    factor.toggle(column)


@outline
def _flip(walk: SelectionWalk, slot: int) -> None:
    seating, totals, sign = walk.seating, walk.totals, walk.seating.signs[slot]
    members = walk.catalogue.members
    for member in members.edges(slot):
        _toggle_column(walk, signed(members.others[member]))
    seating.signs[slot], walk.x[seating.predictors[slot]] = -sign, sign > 0.0
    totals.size += int(sign)
    totals.guests += int(sign) * (slot < walk.gram.n_guests)
    totals.log_odds += sign * seating.log_odds[slot]
    totals.constants += sign * seating.constants[slot]
    totals.updates += 1
    walk.follow_fit()


@outline
def _refit(walk: SelectionWalk) -> None:
    seating, totals, x = walk.seating, walk.totals, walk.x
    _seat_the_included(walk)
    walk.factor.clear()
    walk.unconditioned(len(seating.columns))
    fill(seating.signs, 1.0)
    totals.size = totals.guests = 0
    totals.log_odds, totals.constants = 0.0, walk.catalogue.constant
    for column in range(len(seating.columns) - walk.catalogue.n_always, len(seating.columns)):
        _toggle_column(walk, column)
    for slot in range(walk.n_moves()):
        if x[seating.predictors[slot]]:
            _flip(walk, slot)
    totals.updates = 0
    walk.follow_fit()


@outline
def _seat_the_included(walk: SelectionWalk) -> None:
    """A state from outside may include tail predictors that have no slot. Any surplus leaves."""
    seating, x, slot = walk.seating, walk.x, 0
    for predictor in walk.catalogue.tail:
        if x[predictor] and seating.slots[predictor] == UNSEATED:
            while slot < walk.gram.n_guests and x[seating.predictors[slot]]:
                slot += 1
            if slot < walk.gram.n_guests:
                seating.slots[seating.predictors[slot]] = UNSEATED
                walk.seat(slot, predictor)
            else:
                x[predictor] = 0


@outline
def _invite_guests(walk: SelectionWalk, rng: Variates) -> None:
    """A Gibbs draw of the seating: guests that are not in the model make way for others."""
    seating, factor = walk.seating, walk.factor
    tail, n_guests = walk.catalogue.tail, walk.gram.n_guests
    for slot in range(n_guests):
        if not walk.is_on(slot):
            seating.slots[seating.predictors[slot]] = UNSEATED
    for slot in range(n_guests):
        if not walk.is_on(slot):
            predictor = tail[rng.below(len(tail))]
            while seating.slots[predictor] != UNSEATED:
                predictor = tail[rng.below(len(tail))]
            walk.seat(slot, predictor)
    for a in range(factor.fit.count):
        for slot in range(n_guests):
            factor.rows[a, slot] = walk.gram.entry(seating.columns, factor.active[a], slot)
    walk.unconditioned(n_guests)
    factor.rescore(n_guests)
