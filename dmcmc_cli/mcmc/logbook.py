"""What a chain writes down as it runs, in memory that does not grow.

The logbook has a random stream of its own, so what is kept has no effect on where the chain goes.
"""

import math
from collections.abc import Callable

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, Struct
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import copy
from dmcmc_cli.diagnostics.batches import Batches, MomentBatches
from dmcmc_cli.mcmc.samplers.base import Clock
from dmcmc_cli.mcmc.walk import Walk


class Count(Record):
    stride: int
    left: int = 1


class Countdown(Struct):
    """Falls due at random gaps, which a periodic chain cannot keep time with."""

    ticks: Count

    @classmethod
    def every(cls, stride: float) -> "Countdown":
        return cls(Count(stride=max(1, round(stride))))

    def is_due(self, rng: Variates) -> bool:
        ticks = self.ticks
        if ticks.left > 1:
            ticks.left -= 1
            return False
        ticks.left = rng.around(ticks.stride)
        return True


class Pages(Record):
    used: int = 0
    spilled: int = 0  # times that the album was emptied into the run's folder


class Album(Struct):
    """Kept draws. It has one row to spare, so it is full only once it holds too many."""

    until_kept: Countdown
    pages: Pages
    step_numbers: Ints
    moved: Array
    values: Floats
    portraits: Array

    @classmethod
    def empty(cls, capacity: int, stride: int, n_values: int, portrait: Array) -> "Album":
        rows = capacity + 1
        portraits = np.zeros((rows, len(portrait)), portrait.dtype)
        columns = np.zeros(rows, np.int64), np.zeros(rows, bool), np.zeros((rows, n_values))
        return cls(Countdown.every(stride), Pages(), *columns, portraits)

    def keep(self, walk: Walk, values: Floats, step: int, moved: bool) -> bool:
        row = self.pages.used
        self.step_numbers[row], self.moved[row] = step, moved
        copy(self.values[row], values)
        walk.portray(self.portraits[row])
        self.pages.used = row + 1
        return self.is_full()

    def is_full(self) -> bool:
        return self.pages.used == len(self.moved)

    def halve(self) -> None:
        """Keep one draw of each pair, by a fixed coin, and keep half as many from now on."""
        pairs = self.pages.used // 2
        coins = np.random.default_rng(self.until_kept.ticks.stride).integers(2, size=pairs)
        rows = 2 * np.arange(pairs) + coins
        for column in (self.step_numbers, self.moved, self.values, self.portraits):
            column[:pairs] = column[rows]
        self.pages.used = pairs
        self.until_kept.ticks.stride *= 2


class Marks(Record):
    best_log_target: float = -math.inf
    accepted: int = 0  # the clock's count at the last reading


class Logbook(Struct):
    rng: Variates
    marks: Marks
    reading: Floats  # log_target, then the observables
    moments: MomentBatches
    until_census: Countdown
    features: Batches
    draws: Album
    gallery: Album  # whole states, for the target's own tables
    best: Array

    def read(self, walk: Walk, clock: Clock) -> bool:
        """Take note of the current state. Return whether any part needs room."""
        reading, marks, rng = self.reading, self.marks, self.rng
        reading[0] = log_target = walk.log_target()
        walk.observe(reading[1:])
        full = self.moments.add(reading)
        if self.until_census.is_due(rng):
            walk.census(self.features.sums[self.features.open_row()], 1.0)
            full |= self.features.count_one()
        if self.draws.until_kept.is_due(rng):
            full |= self.draws.keep(walk, reading, clock.steps, clock.accepted > marks.accepted)
        if len(self.gallery.moved) > 1 and self.gallery.until_kept.is_due(rng):
            full |= self.gallery.keep(walk, reading, clock.steps, True)
        if log_target > marks.best_log_target:
            marks.best_log_target = log_target
            walk.portray(self.best)
        marks.accepted = clock.accepted
        return full

    def make_room(self, spill: Callable[[Album], None] | None) -> None:
        """Thin the draws, unless there is somewhere to `spill` them all."""
        self.moments.batches.merge_if_full()
        self.features.merge_if_full()
        if self.gallery.is_full():
            self.gallery.halve()
        if self.draws.is_full() and spill:
            spill(self.draws)
            self.draws.pages.used = 0
            self.draws.pages.spilled += 1
        elif self.draws.is_full():
            self.draws.halve()
