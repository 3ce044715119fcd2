"""The exact answer from a list of every state, which is read in blocks and never held whole."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.diagnostics.estimates import Averages
from dmcmc_cli.inference.model import Enumerable, ExactAnswer, Rows, Tabulated, impossible
from dmcmc_cli.inference.observer import Estimates

BLOCK_COST, MOST_COST, GROWTH = 5e6, 5e8, 1.1  # declared nanoseconds


class Sums:
    """Means over the states so far, the best of them, and independent draws from among them."""

    def __init__(self, n_draws: int, rng: np.random.Generator, first: Rows) -> None:
        self.rng, self.log_total, self.labels = rng, -math.inf, first.labels
        self.mean = self.variance = np.zeros(first.readings.shape[1])
        self.features = 0.0 * first.add_up(np.zeros(len(first.readings)))
        self.best, self.highest = first.snapshots[0], -math.inf
        self.readings = np.repeat(first.readings[:1], n_draws, axis=0)
        self.snapshots = np.repeat(first.snapshots[:1], n_draws, axis=0)

    def add(self, rows: Rows) -> None:
        logs = rows.readings[:, 0]
        if (highest := logs.max()) == -math.inf:
            return
        if highest > self.highest:
            self.best, self.highest = rows.snapshots[logs.argmax()].copy(), highest
        weights = np.exp(logs - highest)
        log_mass = highest + math.log(weights.sum())
        weights /= weights.sum()
        before, self.log_total = self.log_total, float(np.logaddexp(self.log_total, log_mass))
        old, new = math.exp(before - self.log_total), math.exp(log_mass - self.log_total)

        mean, variance = weighted_moments(rows.readings, weights)
        self.variance = old * self.variance + new * variance + old * new * (mean - self.mean) ** 2
        self.mean = old * self.mean + new * mean
        self.features = old * self.features + new * rows.add_up(weights)
        if len(replaced := np.flatnonzero(self.rng.random(len(self.readings)) < new)):
            picks = self.rng.choice(len(weights), len(replaced), p=weights)
            self.readings[replaced] = rows.readings[picks]
            self.snapshots[replaced] = rows.snapshots[picks]


def weighted_moments(readings: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """An impossible state has no weight, and its readings may be anything."""
    readings = np.where(weights[:, None] > 0, readings, 0.0)
    mean = weights @ readings
    return mean, weights @ (readings - mean) ** 2


def enumerate_states(
    model: Enumerable, n_draws: int, rng: np.random.Generator, watch: Callable[[int], None]
) -> ExactAnswer:
    """`watch` is told how many states have been read."""
    assert isinstance(model, Tabulated)
    sums, count = None, 0
    for xs in _blocks(model):
        rows = model.tabulate(xs)
        sums = sums or Sums(n_draws, rng, rows)
        sums.add(rows)
        watch(count := count + len(xs))
    if sums is None or sums.log_total == -math.inf:
        raise impossible()
    equal = np.full(n_draws, 1 / n_draws)
    return ExactAnswer(
        method="enumeration",
        log_evidence=sums.log_total,
        mean=sums.mean,
        variance=sums.variance,
        estimates=Estimates(
            Averages.exact(sums.features), sums.snapshots, equal, None, sums.labels
        ),
        best=sums.best,
        best_log_target=sums.highest,
        draws=(sums.readings, sums.snapshots),
    )


def _blocks(model: Enumerable) -> Iterator[Array]:
    """They grow, so that a slow model soon shows its pace, and a quick one loses little by them."""
    height = BLOCK_COST / model.cost_of_a_state
    for xs in model.states():
        while len(xs):
            block, xs = np.split(xs, [min(math.ceil(height), len(xs))])
            height = min(GROWTH * height, MOST_COST / model.cost_of_a_state)
            yield block
