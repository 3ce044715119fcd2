"""Weights of the moves from the current state, kept ready to draw from."""

from typing import Any

import numpy as np

from dmcmc_cli.arrays import Floats, Ints, frozen
from dmcmc_cli.compiled import Record, Struct, as_written, inline
from dmcmc_cli.compiled.vector import unsigned

WIDTH = 16


class Extent(Record):
    count: int = 0  # of the leaves in use


class Weights(Struct):
    """A 16-way tree of sums in one array, from the leaves up to the root.

    A sum is always recomputed from its children. Patching it by a difference would lose every
    digit when a huge weight leaves.
    """

    tree: Floats
    starts: Ints  # of each level
    extent: Extent

    @classmethod
    def empty(cls, capacity: int) -> Weights:
        starts, size = [0], max(capacity, 2)
        while size > 1:
            size = -(-size // WIDTH)
            starts.append(starts[-1] + size * WIDTH)
        return cls(np.zeros(starts[-1] + 1), frozen(starts, np.int64), Extent())

    def total(self) -> float:
        return self.tree[unsigned(len(self.tree) - 1)]

    def of(self, move: int) -> float:
        return self.tree[unsigned(move)]

    def put(self, move: int, weight: float) -> None:
        """Set one weight. The sums are stale until `resum_above`."""
        self.tree[unsigned(move)] = weight

    def leaves(self, count: int) -> tuple[Any]:
        """The first `count` weights, to be written; the rest become 0. Then call `resum`."""
        for move in range(count, self.extent.count):
            self.put(move, 0.0)
        self.extent.count = count
        return (self.tree[:count],)

    def resum(self) -> None:
        if len(self.starts) == 2:  # A few weights, all just written: add those alone.
            total = 0.0
            for move in range(self.extent.count):
                total += self.of(move)
            self.tree[WIDTH] = total
            return
        for level in range(len(self.starts) - 1):
            below, above = self.starts[level], self.starts[level + 1]
            for node in range((above - below) // WIDTH):
                total = _sum_of_children(self.tree, below + node * WIDTH)
                self.tree[unsigned(above + node)] = total

    def resum_above(self, moves: Ints) -> None:
        """Mend the sums over `moves`. It is fastest when they are nearly sorted."""
        for level in range(len(self.starts) - 1):
            below, above, done = self.starts[level], self.starts[level + 1], -1
            for move in moves:
                node = move >> (4 * level + 4)
                if node != done:
                    total = _sum_of_children(self.tree, below + node * WIDTH)
                    self.tree[unsigned(above + node)], done = total, node

    def pick(self, u: float) -> int:
        """The move at fraction `u` of the total weight, which must be positive."""
        node, mass = 0, u * self.total()
        for level in range(len(self.starts) - 2, -1, -1):
            first = self.starts[level] + node * WIDTH
            child, mass = _child_of_sixteen(self.tree, first, mass)
            node = node * WIDTH + child
        return node


class ListWeights(Struct):
    """The same for a plain-Python walk, whose number of moves has no known bound."""

    values: list[float]

    def total(self) -> float:
        return sum(self.values)

    def of(self, move: int) -> float:
        return self.values[move]

    def leaves(self, count: int) -> tuple[Any]:
        if count != len(self.values):
            self.values[:] = [0.0] * count
        return (self.values,)

    def resum(self) -> None:
        pass

    def pick(self, u: float) -> int:
        return _child_at(self.values, u * sum(self.values))[0]


@as_written
def _sum_of_children(tree: Floats, first: int) -> float:
    """Added in pairs, since a chain of sixteen additions would wait on each in turn."""
    low = _sum_of_four(tree, first) + _sum_of_four(tree, first + 4)
    return low + (_sum_of_four(tree, first + 8) + _sum_of_four(tree, first + 12))


@as_written
def _sum_of_four(tree: Floats, i: int) -> float:
    low = tree[unsigned(i)] + tree[unsigned(i + 1)]
    return low + (tree[unsigned(i + 2)] + tree[unsigned(i + 3)])


@inline
def _child_of_sixteen(tree: Floats, first: int, mass: float) -> tuple[int, float]:
    """`_child_at` without a branch to mispredict: a group of four, and then one of those."""
    sums = _sum_of_four(tree, first), _sum_of_four(tree, first + 4), _sum_of_four(tree, first + 8)
    group, rest = _one_of_four(sums, mass)
    i = first + 4 * group
    singles = tree[unsigned(i)], tree[unsigned(i + 1)], tree[unsigned(i + 2)]
    child, rest = _one_of_four(singles, rest)
    if tree[unsigned(i + child)] == 0.0:  # Only rounding leads here.
        return _child_at(tree[first : first + WIDTH], mass)
    return 4 * group + child, rest


@as_written
def _one_of_four(first_three: tuple[float, float, float], mass: float) -> tuple[int, float]:
    a, b, c = first_three
    past_a, past_b, past_c = int(mass >= a), int(mass >= a + b), int(mass >= a + b + c)
    return past_a + past_b + past_c, max(mass - (a * past_a + b * past_b + c * past_c), 0.0)


@inline
def _child_at(weights: Any, mass: float) -> tuple[int, float]:
    """The child in which `mass` falls, and how far into it. Never one of weight 0."""
    for child in range(len(weights)):
        if mass < weights[child]:
            return child, mass
        mass -= weights[child]
    child = len(weights) - 1  # Rounding carried `mass` past the end.
    while child > 0 and weights[child] == 0.0:
        child -= 1
    return child, 0.0
