"""The part of the Gram matrix that a selection walk works on.

A walk has *slots*, each holding one predictor that it may add or remove. Narrow data has a slot
for every predictor. Wide data has slots for a *core* of likely predictors, and a few *guest* slots
that the rest (the *tail*) take in random turns. A step then costs the same however wide the data.

Working columns are laid out as: guests, the first column of each core predictor, the further
columns of categorical ones, and the columns that are always in.
"""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled import Struct, outline
from dmcmc_cli.compiled.vector import dot
from dmcmc_cli.limits import cores
from dmcmc_cli.mcmc.graph import Graph


class Gram(Struct):
    """G = X W Xᵀ + a ridge, and b, where X is `data` with a row for each column."""

    data: Floats
    row_weights: Floats  # W; empty for the identity
    diagonal: Floats
    products: Floats  # b
    cross: Floats  # G between every column of the data and every working column but the guests
    n_guests: int

    def entry(self, columns: Ints, i: int, j: int) -> float:
        """G between working columns `i` and `j`, whose places in the data `columns` gives."""
        i, j = min(i, j), max(i, j)
        if j >= self.n_guests:
            return self.cross[columns[i], j - self.n_guests]
        if i == j:
            return self.diagonal[columns[i]]
        first, second = self.data[columns[i]], self.data[columns[j]]
        if len(self.row_weights):
            return _weighted_dot(first, second, self.row_weights)
        return dot(first, second)


@outline
def _weighted_dot(a: Floats, b: Floats, weights: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i] * weights[i]
    return total


def cross_products(data: Floats, weights: Floats, columns: Ints) -> Floats:
    """X W X[columns]ᵀ, a block of rows at a time so that no large copy is made."""
    cross, block = np.zeros((len(data), len(columns))), max(2048, 2**20 // (1 + len(columns)))
    # BLAS threads spin after their work, and would hold up the chains, so it is seldom given more.
    with threadpool_limits(cores(), "blas") if data.size * len(columns) > 2e9 else nullcontext():
        for start in range(0, data.shape[1], block):
            rows = slice(start, start + block)
            weighted = data[columns, rows] * (weights[rows] if len(weights) else 1.0)
            cross += data[:, rows] @ weighted.T
    return cross


def build_gram(
    data: Floats, weights: Floats, ridge: Floats, products: Floats, layout: "Layout"
) -> Gram:
    resident = layout.columns[layout.n_guests :]
    cross = cross_products(data, weights, resident)
    cross[resident, np.arange(len(resident))] += ridge[resident]
    squares = (data, data, weights) if len(weights) else (data, data)
    diagonal = np.einsum("ij,ij,j->i" if len(weights) else "ij,ij->i", *squares) + ridge
    shared = frozen(data), frozen(weights), frozen(diagonal), frozen(products), frozen(cross)
    return Gram(*shared, layout.n_guests)


@dataclass
class Layout:
    terms: Ints  # by slot, as a walk begins
    columns: Ints  # by working column, its place in the data
    members: Graph  # the working columns of each slot
    tail: Ints
    n_guests: int
    n_always: int

    @classmethod
    def of(cls, core: Ints, n_guests: int, firsts: Ints, widths: Ints, always: Array) -> "Layout":
        """`firsts` and `widths` give each selectable predictor's columns. `always` lists others."""
        tail = np.setdiff1d(np.arange(len(firsts)), core)
        terms = np.concatenate([tail[:n_guests], core])
        owners = np.repeat(np.arange(len(terms)), widths[terms] - 1)
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1
        columns = np.concatenate([firsts[terms], firsts[terms[owners]] + ranks, always])
        slots = np.concatenate([np.arange(len(terms)), owners])
        order = np.argsort(slots, kind="stable")
        members = Graph.of_sorted_edges(slots[order], order, len(terms))
        return cls(terms, columns, members, tail, n_guests, len(always))
