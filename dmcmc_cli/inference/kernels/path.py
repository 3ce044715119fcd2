"""Several moves in a row, to be kept or taken back together."""

import math
from typing import Self

import numpy as np

from dmcmc_cli.arrays import Ints
from dmcmc_cli.compiled import Record, Struct, outline
from dmcmc_cli.inference.walk import NO_MOVE, ValueWalk


class Origin(Record):
    log_target: float = 0.0
    moves_since: int = 0


class Path(Struct):
    moves: Ints
    way_back: Ints
    origin: Origin

    @classmethod
    def of_up_to(cls, length: int) -> Self:
        return cls(np.zeros(length, np.int64), np.zeros(length, np.int64), Origin())

    @outline
    def follow(self, walk: ValueWalk, length: int) -> float:
        """Return the whole log ratio, which is -inf if the way is barred."""
        self.origin.log_target, total = walk.now.log_target, 0.0
        for i in range(length):
            self.way_back[i], log_ratio = walk.pass_by(self.moves[i])
            if self.way_back[i] == NO_MOVE:
                self.origin.moves_since = i
                return -math.inf
            total += log_ratio
        self.origin.moves_since = length
        return total + walk.arrive()

    @outline
    def retrace(self, walk: ValueWalk) -> None:
        for i in range(self.origin.moves_since - 1, -1, -1):
            walk.pass_back(self.way_back[i])
        walk.now.log_target = self.origin.log_target
