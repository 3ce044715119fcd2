"""What a chain writes down as it runs, in memory that does not grow.

The recorder has a random stream of its own, so what is kept has no effect on where the chain goes.
"""

import math
from collections.abc import Callable

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, Struct
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import copy
from dmcmc_cli.diagnostics.batches import Batches, MomentBatches
from dmcmc_cli.inference.kernels.kernel import Clock, Countdown
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.state import State


class Rows(Record):
    used: int = 0
    spilled: int = 0  # times that they were emptied into the run's folder


class Draws(Struct):
    """Kept readings. It has one row to spare, so it is full only once it holds too many."""

    until_kept: Countdown
    rows: Rows
    step_numbers: Ints
    moved: Array
    values: Floats
    snapshots: Array

    @classmethod
    def empty(cls, capacity: int, stride: int, n_values: int, snapshot: Array) -> Draws:
        rows = capacity + 1
        snapshots = np.zeros((rows, len(snapshot)), snapshot.dtype)
        columns = np.zeros(rows, np.int64), np.zeros(rows, bool), np.zeros((rows, n_values))
        return cls(Countdown.every(stride), Rows(), *columns, snapshots)

    def keep(
        self, observer: Observer, state: State, values: Floats, step: int, moved: bool
    ) -> bool:
        row = self.rows.used
        self.step_numbers[row], self.moved[row] = step, moved
        copy(self.values[row], values)
        observer.snapshot(state, self.snapshots[row])
        self.rows.used = row + 1
        return self.is_full()

    def is_full(self) -> bool:
        return self.rows.used == len(self.moved)

    def halve(self) -> None:
        """Keep one draw of each pair, by a fixed coin, and keep half as many from now on."""
        pairs = self.rows.used // 2
        coins = np.random.default_rng(self.until_kept.ticks.stride).integers(2, size=pairs)
        rows = 2 * np.arange(pairs) + coins
        for column in (self.step_numbers, self.moved, self.values, self.snapshots):
            column[:pairs] = column[rows]
        self.rows.used = pairs
        self.until_kept.ticks.stride *= 2


class Marks(Record):
    best_log_target: float = -math.inf
    accepted: int = 0  # the clock's count at the last reading


class Recorder(Struct):
    rng: Variates
    marks: Marks
    reading: Floats  # log_target, then the observables
    moments: MomentBatches
    until_features: Countdown
    features: Batches
    draws: Draws
    sample: Draws  # whole states, for the model's own tables
    best: Array

    def read(self, observer: Observer, state: State, clock: Clock) -> bool:
        """Take note of the current state. Return whether any part needs room."""
        reading, marks, rng = self.reading, self.marks, self.rng
        observer.draw_symmetry(rng)
        reading[0] = log_target = state.log_target()
        observer.observe(state, reading[1:])
        full = self.moments.add(reading)
        if self.until_features.is_due(rng):
            observer.add_features(state, self.features.sums[self.features.open_row()], 1.0)
            full |= self.features.count_one()
        if self.draws.until_kept.is_due(rng):
            moved = clock.accepted > marks.accepted
            full |= self.draws.keep(observer, state, reading, clock.steps, moved)
        if len(self.sample.moved) > 1 and self.sample.until_kept.is_due(rng):
            full |= self.sample.keep(observer, state, reading, clock.steps, True)
        if log_target > marks.best_log_target:
            marks.best_log_target = log_target
            observer.snapshot(state, self.best)
        marks.accepted = clock.accepted
        return full

    def make_room(self, spill: Callable[[Draws], None] | None) -> None:
        """Thin the draws, unless there is somewhere to `spill` them all."""
        self.moments.batches.merge_if_full()
        self.features.merge_if_full()
        if self.sample.is_full():
            self.sample.halve()
        if self.draws.is_full() and spill:
            spill(self.draws)
            self.draws.rows.used = 0
            self.draws.rows.spilled += 1
        elif self.draws.is_full():
            self.draws.halve()
