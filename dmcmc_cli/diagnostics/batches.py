"""Sums over consecutive readings. When the rows run out, neighbours merge and batches double."""

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import Record, Struct
from dmcmc_cli.compiled.vector import copy
from dmcmc_cli.diagnostics.estimates import Series


class Filling(Record):
    count: int = 0
    doublings: int = 0


class Batches(Struct):
    sums: Floats
    filling: Filling

    @classmethod
    def empty(cls, width: int, *, counts: bool = False) -> Batches:
        """Few, long batches. Wide rows of `counts` never see 2^32 readings, and can be small."""
        rows, dtype = (16, np.uint32) if counts and width > 1024 else (32, np.float64)
        return cls(np.zeros((rows, width), dtype), Filling())

    def open_row(self) -> int:
        return self.filling.count >> self.filling.doublings

    def count_one(self) -> bool:
        self.filling.count += 1
        return self.is_full()

    def is_full(self) -> bool:
        return self.open_row() == len(self.sums)

    def merge_if_full(self) -> None:
        if self.is_full():
            half = len(self.sums) // 2
            for row in range(half) if half < 32 else [np.arange(half)]:  # Wide rows, one by one.
                self.sums[row] = self.sums[2 * row] + self.sums[2 * row + 1]
            self.sums[half:] = 0.0
            self.filling.doublings += 1

    def series(self) -> Series:
        return Series(self.sums, int(self.filling.count), 1 << int(self.filling.doublings))


class MomentBatches(Struct):
    """Sums and sums of squares, about the first reading so that no digits cancel."""

    batches: Batches
    origin: Floats

    @classmethod
    def empty(cls, width: int) -> MomentBatches:
        """Many short batches, from which autocorrelations can be estimated."""
        rows = 4096 if width <= 16 else 512 if width <= 256 else 64
        return cls(Batches(np.zeros((rows, 2 * width)), Filling()), np.zeros(width))

    def add(self, values: Floats) -> bool:
        row = self.batches.sums[self.batches.open_row()]
        width, first = len(values), self.batches.filling.count == 0
        if first:
            copy(self.origin, values)
        for i in range(width):
            deviation = values[i] - self.origin[i]
            row[i] += deviation
            row[width + i] += deviation * deviation
        return self.batches.count_one()
