"""Least-squares fits of many models at once, for a response whose sum of squares is 1."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.models.regression.g_prior import SINGULAR
from dmcmc_cli.models.regression.selection.gram import GramSource

_BLOCK = 2**18  # entries of the models' Gram matrices


class Fits(NamedTuple):
    """Of models with as many columns each. L Lᵀ is a model's Gram matrix, and b its products."""

    rows: Ints  # among the models that were given
    columns: Ints
    inverse_roots: Floats  # L⁻¹
    whitened: Floats  # L⁻¹ b

    @property
    def r2(self) -> Floats:
        return np.minimum((self.whitened**2).sum(axis=1), 1.0)

    def slopes(self, whitened: Floats) -> Floats:
        return np.einsum("mij,mi->mj", self.inverse_roots, whitened)


def fit_models(
    gram: GramSource, is_in: Array, most_columns: int, floor: float = SINGULAR
) -> Iterator[Fits]:
    """`is_in` has a row for each model. Those that are singular or too large are passed over."""
    used, sizes = np.flatnonzero(is_in.any(axis=0)), is_in.sum(axis=1)
    block, is_in = gram.block(used, used), is_in[:, used]
    for k in np.unique(sizes[sizes <= most_columns]):
        alike = np.flatnonzero(sizes == k)
        for rows in np.array_split(alike, 1 + len(alike) * k * k // _BLOCK):
            at = np.nonzero(is_in[rows])[1].reshape(len(rows), k)
            inverses, is_regular = _inverse_roots(block[at.T[:, None], at.T], floor)
            columns, inverses = used[at[is_regular]], inverses.transpose(2, 0, 1)[is_regular]
            whitened = np.einsum("mij,mj->mi", inverses, gram.products[columns])
            yield Fits(rows[is_regular], columns, inverses, whitened)


def _inverse_roots(grams: Floats, floor: float) -> tuple[Floats, Array]:
    """With the models along the last axis. LAPACK would refuse them all if one were singular."""
    inverses, is_regular = np.zeros_like(grams), np.ones(grams.shape[2], bool)
    for i in range(len(grams)):
        row = np.einsum("abm,bm->am", inverses[:i, :i], grams[i, :i])
        variance = grams[i, i] - np.einsum("am,am->m", row, row)
        is_regular &= variance > floor * grams[i, i]
        inverses[i, i] = scale = np.where(is_regular, variance, np.inf) ** -0.5
        inverses[i, :i] = -scale * np.einsum("am,abm->bm", row, inverses[:i, :i])
    return inverses, is_regular
