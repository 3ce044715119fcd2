"""The Gram matrix G and the cross products b: all that scoring a model asks of the data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmcmc_cli.arrays import Floats, Ints, frozen
from dmcmc_cli.compiled import Struct
from dmcmc_cli.compiled.vector import dot, weighted_dot
from dmcmc_cli.limits import threads_for
from dmcmc_cli.models.regression.ridge import Ridge

_MEMORY_BOUND = 100  # products that could be worked out in the time that it takes to fetch a number
_MOST_CORRELATED = 4 * 10**7  # numbers. Past that, some rows are passed over.


class Entries(Struct):
    """G off its diagonal, for compiled code."""

    def between(self, first: int, second: int) -> float:
        raise NotImplementedError


class GramSource(ABC):
    products: Floats

    @property
    @abstractmethod
    def diagonal(self) -> Floats: ...

    @abstractmethod
    def block(self, columns: Ints, others: Ints | None = None) -> Floats:
        """G[others, columns]. By default the others are all the columns."""

    @abstractmethod
    def times(self, columns: Ints, values: Floats) -> Floats:
        """G[:, columns] @ values."""

    @abstractmethod
    def projections(self, count: int, rng: np.random.Generator) -> Floats:
        """A row for each column. Their columns are random, with a covariance near G."""

    @abstractmethod
    def correlations(self, columns: Ints) -> Floats: ...

    @abstractmethod
    def entries(self) -> Entries: ...

    def condensed(self) -> GramSource:
        """The same G, from only as many rows as it has columns."""
        values, vectors = np.linalg.eigh(self.block(np.arange(len(self.products))))
        root = np.ascontiguousarray(vectors * np.sqrt(values.clip(0)))
        return RowGram(root, np.zeros(0), self.products)

    @property
    @abstractmethod
    def entry_cost(self) -> float: ...


class RowEntries(Entries):
    data: Floats
    weights: Floats

    def between(self, first: int, second: int) -> float:
        if len(self.weights):
            return weighted_dot(self.data[first], self.data[second], self.weights)
        return dot(self.data[first], self.data[second])


@dataclass
class RowGram(GramSource):
    """G = X W Xᵀ + a ridge, where X is `data` with a row for each column."""

    data: Floats
    weights: Floats  # empty for the identity
    products: Floats
    ridge: Ridge | None = None

    @cached_property
    def diagonal(self) -> Floats:
        ridge = self.ridge.diagonal if self.ridge else 0.0
        if len(self.weights):
            return np.einsum("ij,ij,j->i", self.data, self.data, self.weights) + ridge
        return np.einsum("ij,ij->i", self.data, self.data) + ridge

    def block(self, columns: Ints, others: Ints | None = None) -> Floats:
        """A few rows of the data at a time, so that no large copy is made."""
        (width, n), which = self.data.shape, slice(None) if others is None else others
        others = np.arange(width)[which]
        total = np.zeros((len(others), len(columns)))
        height = max(2048, 2**20 // (1 + len(columns)))
        with threads_for(total.size * n):
            for start in range(0, n, height):
                rows = slice(start, start + height)
                weighted = self.data[columns, rows]
                if len(self.weights):
                    weighted *= self.weights[rows]
                total += self.data[which, rows] @ weighted.T
        if self.ridge:
            self.ridge.add_to(total, others, columns)
        return total

    def times(self, columns: Ints, values: Floats) -> Floats:
        fitted = values @ self.data[columns]
        with threads_for(_MEMORY_BOUND * self.data.size):
            product = self.data @ (fitted * self.weights if len(self.weights) else fitted)
        if self.ridge:
            product += self.ridge.times(np.bincount(columns, values, len(product)))
        return product

    def projections(self, count: int, rng: np.random.Generator) -> Floats:
        """The rows are first added up in as many groups, with random signs, in one pass."""
        (width, n), groups = self.data.shape, min(count // 2, self.data.shape[1])
        signs = np.where(rng.random(n) < 0.5, -1.0, 1.0)
        if len(self.weights):
            signs *= np.sqrt(self.weights)
        whole = n - n % groups
        rows = self.data[:, :whole].reshape(width, -1, groups)
        sums = np.einsum("cbg,bg->cg", rows, signs[:whole].reshape(-1, groups))
        sums[:, : n - whole] += self.data[:, whole:] * signs[whole:]
        with threads_for(sums.size * count):
            return sums.astype(np.float32) @ rng.standard_normal((groups, count), np.float32)

    def correlations(self, columns: Ints) -> Floats:
        some = slice(None, None, max(1, len(columns) * self.data.shape[1] // _MOST_CORRELATED))
        rows, weights = self.data[columns, some], self.weights[some] if len(self.weights) else None
        rows -= np.average(rows, axis=1, weights=weights, keepdims=True)
        rows *= 1.0 if weights is None else np.sqrt(weights)
        with np.errstate(all="ignore"):
            rows = np.nan_to_num(rows / np.linalg.norm(rows, axis=1, keepdims=True))
        return (rows @ rows.T).clip(-1, 1)

    def entries(self) -> RowEntries:
        return RowEntries(frozen(self.data), frozen(self.weights))

    @property
    def entry_cost(self) -> float:
        return 0.1 * self.data.shape[1]


class MatrixEntries(Entries):
    matrix: Floats

    def between(self, first: int, second: int) -> float:
        return self.matrix[first, second]


@dataclass
class MatrixGram(GramSource):
    """G itself, as summary statistics give it."""

    matrix: Floats
    products: Floats
    entry_cost: float = 10.0

    @cached_property
    def diagonal(self) -> Floats:
        return self.matrix.diagonal().copy()

    def block(self, columns: Ints, others: Ints | None = None) -> Floats:
        rows = self.matrix[columns]
        return np.ascontiguousarray((rows if others is None else rows.take(others, axis=1)).T)

    def times(self, columns: Ints, values: Floats) -> Floats:
        return values @ self.matrix[columns]

    def projections(self, count: int, rng: np.random.Generator) -> Floats:
        """Their covariance is near G², which tells like columns from unlike ones as well."""
        return RowGram(self.matrix, np.zeros(0), self.products).projections(count, rng)

    def correlations(self, columns: Ints) -> Floats:
        scales = self.diagonal[columns] ** -0.5
        return (self.block(columns, columns) * np.outer(scales, scales)).clip(-1, 1)

    def entries(self) -> MatrixEntries:
        return MatrixEntries(frozen(self.matrix))
