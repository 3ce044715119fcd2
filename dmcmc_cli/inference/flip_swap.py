"""The `flip_swap` neighborhood, made from any walk that flips bits."""

import math
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import Record
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.kernels.kernel import Kernel, Through
from dmcmc_cli.inference.walk import Walk


class Ones(Record):
    count: int = 0


class FlipSwap(Walk):
    """Adds, to a walk that flips n bits, the trades of a 1 for a 0.

    `order` lists the ones and then the zeros. Moves below n are flips. Move n + a · zeros + b
    trades the a-th one for the b-th zero, and is its own reverse. Flips and trades are proposed
    equally often, where there are trades.
    """

    inner: Any
    ones: Ones
    order: Ints
    places: Ints  # of each bit in `order`
    scratch: Floats

    @classmethod
    def around_walk(cls, inner: Any, n: int) -> FlipSwap:
        order, places = np.zeros(n, np.int64), np.zeros(n, np.int64)
        return cls(inner.x, inner.continuous, inner.now, inner, Ones(), order, places, np.zeros(n))

    def restore(self) -> None:
        self.inner.restore()
        self.sort_bits()

    def sort_bits(self) -> None:
        self.ones.count = 0
        for bit in range(len(self.order)):
            self.order[bit] = self.places[bit] = bit
            if self.inner.is_on(bit):
                self.trade_places(bit, self.order[self.ones.count])
                self.ones.count += 1

    def trade_places(self, i: int, j: int) -> None:
        a, b = self.places[i], self.places[j]
        self.order[a], self.order[b], self.places[i], self.places[j] = j, i, b, a

    def n_trades(self, ones: int) -> int:
        return ones * (len(self.order) - ones)

    def traded(self, move: int) -> tuple[int, int]:
        a, b = divmod(move - len(self.order), len(self.order) - self.ones.count)
        return self.order[a], self.order[self.ones.count + b]

    def ones_after(self, move: int) -> int:
        if move >= len(self.order):
            return self.ones.count
        return self.ones.count + (-1 if self.inner.is_on(move) else 1)

    def n_moves(self) -> int:
        return len(self.order) + self.n_trades(self.ones.count)

    def n_moves_after(self, move: int) -> int:
        return len(self.order) + self.n_trades(self.ones_after(move))

    def propose(self, rng: Variates) -> int:
        trades = self.n_trades(self.ones.count)
        if trades > 0 and rng.uniform() < 0.5:
            return len(self.order) + rng.below(trades)
        return rng.below(len(self.order))

    def share_of_flips(self, ones: int) -> float:
        return 0.5 if self.n_trades(ones) > 0 else 1.0

    def chance(self, move: int) -> float:
        if move < len(self.order):
            return self.share_of_flips(self.ones.count) / len(self.order)
        return 0.5 / self.n_trades(self.ones.count)

    def log_hastings(self, move: int) -> float:
        before, after = self.ones.count, self.ones_after(move)
        return 2.0 * math.log(2.0) * (self.share_of_flips(after) - self.share_of_flips(before))

    def log_ratio(self, move: int) -> float:
        if move < len(self.order):
            return self.inner.log_ratio(move)
        one, zero = self.traded(move)
        return self.inner.log_ratio_of_pair(one, zero)

    def log_ratios(self, out: Floats) -> None:
        n, ones = len(self.order), self.ones.count
        self.inner.log_ratios(out[:n])
        for a in range(ones):
            self.inner.log_ratios_of_pairs(self.order[a], self.scratch)
            for b in range(n - ones):
                out[n + a * (n - ones) + b] = self.scratch[self.order[ones + b]]

    def apply(self, move: int) -> int:
        if move < len(self.order):
            ones = self.ones_after(move)
            first, second = move, self.order[min(ones, self.ones.count)]
            self.ones.count = ones
        else:
            first, second = self.traded(move)
        for flip in range(1 if move < len(self.order) else 2):
            self.inner.apply(second if flip else first)
        self.trade_places(first, second)
        return move

    def log_target(self) -> float:
        return self.inner.log_target()

    def log_likelihood(self) -> float:
        return self.inner.log_likelihood()


class WithSwaps(Through):
    """A kernel that moves by flips and trades, on a state that knows only flips."""

    @classmethod
    def around(cls, walk: Any, kernel: Kernel) -> WithSwaps:
        return cls(FlipSwap.around_walk(walk, walk.n_moves()), kernel)

    def prepare(self, state: Any, rng: Variates) -> None:
        self.walk.sort_bits()
        self.kernel.prepare(self.walk, rng)
