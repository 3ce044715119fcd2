"""Every linear model, in depth-first order.

A model's children add one predictor later than all of its own. So each keeps its reduced Gram
matrix for the later columns only, which on average is one or two, and no error builds up.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled import Record, Struct, entry_point, outline
from dmcmc_cli.compiled.random import Stream
from dmcmc_cli.compiled.vector import fill
from dmcmc_cli.diagnostics.estimates import Averages
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.observer import Estimates, Observer
from dmcmc_cli.limits import thread_pool
from dmcmc_cli.models.regression.g_prior import SINGULAR
from dmcmc_cli.models.regression.selection.gram import GramSource
from dmcmc_cli.models.regression.selection.heredity import Heredity
from dmcmc_cli.models.regression.selection.space import Space
from dmcmc_cli.models.regression.selection.tally import Tally, pooled
from dmcmc_cli.models.regression.selection.walk import set_bit
from dmcmc_cli.models.regression.selection.weighed import Weighed

MOST_COLUMNS = 512
KEPT = 16384
SHARES = 4
SHARED_DEPTH = 5  # Subtrees at this depth are dealt out to the threads.


class Level(Record):
    depth: int = 0
    nodes: int = 0  # at SHARED_DEPTH or above, met so far
    log_target: float = 0.0
    first: float = 0.0  # E g / (1 + g)
    second: float = 0.0  # of its square


class Kept(Record):
    used: int = 0
    floor: float = -math.inf


class Leaders(Struct):
    """The models with the highest keys."""

    kept: Kept
    keys: Floats
    log_targets: Floats
    snapshots: Array

    @classmethod
    def empty(cls, snapshot: Array) -> Leaders:
        snapshots = np.zeros((2 * KEPT, len(snapshot)), np.uint8)
        return cls(Kept(), np.zeros(2 * KEPT), np.zeros(2 * KEPT), snapshots)

    def offer(self, key: float, state: Any) -> bool:
        if key > self.kept.floor:
            row = self.kept.used
            self.keys[row], self.log_targets[row] = key, state.log_target()
            state.pack(self.snapshots[row])
            self.kept.used += 1
        return self.kept.used == len(self.keys)

    def prune(self) -> None:
        if self.kept.used > KEPT:
            order = np.argsort(-self.keys[: self.kept.used])
            self.kept.floor, self.kept.used = self.keys[order[KEPT]], KEPT
            for column in (self.keys, self.log_targets, self.snapshots):
                column[:KEPT] = column[order[:KEPT]]


class Enumeration(Struct):
    """The path to the present model. It can be read as a state can.

    Columns are ordered: those always in, each predictor's in turn, then the response.
    `reduced[depth, j]` is column j's coefficients on the model's columns, and its residual
    covariances with the others.
    """

    marginal: Any
    order: Ints  # of the predictors, which are known by their ranks in it
    starts: Ints  # of each one's columns
    log_odds: Floats
    log_if_barred: Floats
    by_barred_and_size: Floats
    heredity: Heredity
    most: int  # predictors in a model
    share: int
    level: Level
    x: Array
    # By depth:
    last: Ints  # the rank that was added, or last tried as a child
    n_columns: Ints
    log_priors: Floats
    reduced: Floats
    inverse_diagonals: Floats  # 0 for columns that are not in the model

    def descend(self, rank: int) -> bool:
        """Add a predictor, unless it is barred or would make the model singular."""
        depth, predictor = self.level.depth, self.order[rank]
        if self.heredity.is_barred(self.x, predictor, predictor):
            return False
        first, end = self.starts[rank], self.starts[rank + 1]
        self.n_columns[depth + 1] = self.n_columns[depth] + end - first
        for column in range(first, end):
            source = depth if column == first else depth + 1
            if self.reduced[source, column, column] <= SINGULAR * self.reduced[-1, column, column]:
                return False
            is_leaf = column == end - 1 and depth + 1 == self.most
            _pivot_on(self, source, depth + 1, column, is_leaf)
        self.log_priors[depth + 1] = self.log_priors[depth] + self.log_odds[predictor]
        self.last[depth + 1], self.level.depth = rank, depth + 1
        self.x[predictor] = 1
        return self.n_columns[depth + 1] <= self.marginal.dof or self.ascend()

    def ascend(self) -> bool:
        self.level.depth -= 1
        if self.level.depth >= 0:
            self.x[self.order[self.last[self.level.depth]]] = 0
        return False

    def to_next(self) -> bool:
        """Go to the next model that is this thread's. Return False at the end."""
        level = self.level
        while level.depth >= 0:
            child = self.last[level.depth] = self.last[level.depth] + 1
            if child == len(self.log_odds) or level.depth == self.most:
                self.ascend()
            elif self.descend(child):
                if level.depth > SHARED_DEPTH:
                    return True
                level.nodes += 1
                if level.nodes % SHARES == self.share:
                    return True
                if level.depth == SHARED_DEPTH:
                    self.ascend()
        return False

    def r_squared(self) -> float:
        y = self.starts[-1]
        return 1.0 - self.reduced[self.level.depth, y, y]

    def evaluate(self) -> None:
        level, depth = self.level, self.level.depth
        log_bayes_factor, level.first, level.second = self.marginal.integrate(
            self.r_squared(), self.n_columns[depth]
        )
        n_barred, logs = self.heredity.barred(self.x, self.log_if_barred)
        log_prior = self.log_priors[depth] + logs + self.by_barred_and_size[n_barred, depth]
        level.log_target = log_bayes_factor + log_prior

    def log_target(self) -> float:
        return self.level.log_target

    def pack(self, out: Array) -> None:
        fill(out, 0)
        for depth in range(self.level.depth):
            set_bit(out, self.order[self.last[depth]])


class EnumerationObserver(Observer):
    def observe(self, state: Enumeration, out: Floats) -> None:
        out[0] = state.level.depth

    def add_features(self, state: Enumeration, out: Floats, weight: float) -> None:
        _add_moments(state, out, weight)


@outline
def _pivot_on(state: Enumeration, source: int, depth: int, column: int, is_leaf: bool) -> None:
    old, new, y = state.reduced[source], state.reduced[depth], state.starts[-1]
    own, scale = old[column], 1.0 / old[column, column]
    before, after = state.inverse_diagonals[source], state.inverse_diagonals[depth]
    for i in range(len(after)):
        after[i] = before[i] + (scale * own[i] * own[i] if before[i] > 0.0 else 0.0)
    after[column] = scale
    for later in range(y if is_leaf else column + 1, y + 1):
        coefficient, row, out = scale * old[later, column], old[later], new[later]
        for i in range(len(out)):
            out[i] = row[i] - coefficient * own[i]
        out[column] = coefficient


@outline
def _add_moments(state: Enumeration, out: Floats, weight: float) -> None:
    """Three rows: whether each column is in, its coefficient's mean, and its mean square."""
    level, diagonal = state.level, state.inverse_diagonals[state.level.depth]
    fitted, width = state.reduced[level.depth, state.starts[-1]], len(diagonal)
    noise = (level.first - level.second * state.r_squared()) / (state.marginal.dof - 2.0)
    first, second = level.first, level.second
    counts, means, squares = out[:width], out[width:], out[2 * width :]
    for i in range(width):
        share = weight if diagonal[i] > 0.0 else 0.0
        counts[i] += share
        means[i] += share * first * fitted[i]
        squares[i] += share * (second * fitted[i] * fitted[i] + noise * diagonal[i])


@entry_point
def _enumerate(
    state: Enumeration,
    observer: Observer,
    tally: Tally,
    best: Leaders,
    sample: Leaders,
    rng: Stream,
) -> bool:
    """Take in the present model and those after it. Return True if there are more to come."""
    for _ in range(2**20):
        state.evaluate()
        tally.absorb(observer, state)
        log_target, u = state.log_target(), 1.0 - rng.uniform()
        full = best.offer(log_target, state)
        if log_target + 1.0 / u > sample.kept.floor:  # A bound on the key, which spares a log.
            full |= sample.offer(log_target - math.log(u), state)
        if not state.to_next():
            return False
        if full:
            break
    return True


@entry_point
def _begin(state: Enumeration) -> bool:
    """Pivot on the columns that are always in. Return whether this thread has any model."""
    for column in range(state.starts[0]):
        _pivot_on(state, 0, 0, column, False)
    return state.share == 0 or state.to_next()


def enumerate_models(space: Space, source: GramSource, new_prior: Callable[[], Any]) -> Weighed:
    if space.n_columns > MOST_COLUMNS:
        raise InputError(f"target: exact takes at most {MOST_COLUMNS} columns. Use `dmcmc sample`.")
    order = space.columns_for(_widest_first(space))
    y = len(order)
    gram = np.zeros((-(-(y + 1) // 16) * 16,) * 2)
    gram[:y, :y], gram[y, y] = source.block(order, order), 1.0
    gram[y, :y] = gram[:y, y] = source.products[order]
    with thread_pool() as pool:
        shares = list(pool.map(lambda share: _run(space, gram, new_prior(), share), range(SHARES)))
    tallies, best, sample = zip(*shares)
    log_evidence, mean, variance, sums = pooled(tallies)
    counts, *moments = sums.reshape(3, -1)[:, np.argsort(order)]
    features = Averages.exact(np.concatenate([counts[space.firsts], *moments]))
    snapshots, log_targets, _ = _merged(best)
    leaders = snapshots, np.exp(log_targets - log_evidence)
    # Priority sampling (Duffield, Lund & Thorup 2007): exact weights for the likely models, and
    # unbiased ones for the rest.
    snapshots, sampled, floor = _merged(sample)
    weights = np.exp(np.maximum(sampled, floor) - log_evidence)
    estimates = Estimates(features, snapshots, weights, leaders)
    return Weighed(
        log_evidence=log_evidence,
        mean=mean,
        variance=variance,
        estimates=estimates,
        log_targets=sampled,
    )


def _widest_first(space: Space) -> Ints:
    """The first is added once, and the last to half of all models. Margins come before heirs."""
    widths = space.widths.copy()
    for heir in space.heredity.heirs:
        np.maximum.at(widths, space.heredity.margins_of(heir), space.widths[heir])
    return np.argsort(-widths, kind="stable")


def _run(space: Space, gram: Floats, marginal: Any, share: int) -> tuple[Tally, Leaders, Leaders]:
    depths = space.prior.most + 2
    n_always = len(space.always_columns)
    state = Enumeration(
        marginal=marginal,
        order=frozen(order := _widest_first(space), np.int64),
        starts=frozen(n_always + np.append(0, np.cumsum(space.widths[order])), np.int64),
        log_odds=frozen(space.prior.log_odds),
        log_if_barred=frozen(space.prior.log_if_barred),
        by_barred_and_size=frozen(space.prior.by_barred_and_size),
        heredity=space.heredity,
        most=space.prior.most,
        share=share,
        level=Level(),
        x=np.zeros(space.n_predictors, np.int8),
        last=np.full(depths, -1),
        n_columns=np.full(depths, n_always),
        log_priors=np.zeros(depths),
        reduced=np.tile(gram, (depths, 1, 1)),  # The last stays as it is, for the diagonal.
        inverse_diagonals=np.zeros((depths, len(gram))),
    )
    tally = Tally.empty(2, 3 * len(gram))
    best, sample = Leaders.empty(space.blank_snapshot), Leaders.empty(space.blank_snapshot)
    rng, more = Stream.seeded(share), _begin(state)
    while more:
        more = _enumerate(state, EnumerationObserver(), tally, best, sample, rng)
        best.prune()
        sample.prune()
    return tally, best, sample


def _merged(shares: Any) -> tuple[Array, Floats, float]:
    """Snapshots and log targets of the models above every share's floor, by key; and that floor."""
    floor = max(share.kept.floor for share in shares)
    keys, log_targets, snapshots = (
        np.concatenate([getattr(share, field)[: share.kept.used] for share in shares])
        for field in ("keys", "log_targets", "snapshots")
    )
    order = np.argsort(-keys)[: int((keys > floor).sum())]
    return snapshots[order], log_targets[order], floor
