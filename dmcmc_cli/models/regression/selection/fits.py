"""Least-squares fits of many models at once, for a response whose sum of squares is 1.

Models that have the same wide terms share a *base* of those columns, which is factorised once. The
rest of each model is then fitted to what the base leaves.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.models.regression.g_prior import SINGULAR, regular_root
from dmcmc_cli.models.regression.selection.gram import GramSource
from dmcmc_cli.models.regression.selection.space import Space

_BLOCK = 2**18  # entries of the models' Gram matrices


class Fits(NamedTuple):
    """Of models with as many columns each, the base's first. L Lᵀ is a model's Gram matrix, and b
    its products."""

    rows: Ints  # among the models that were given
    columns: Ints
    whitened: Floats  # L⁻¹ b
    base_inverse: Floats  # the two diagonal blocks of L⁻¹
    inverses: Floats
    levers: Floats  # the coefficients of each further column on the base

    @property
    def r2(self) -> Floats:
        return np.minimum((self.whitened**2).sum(axis=1), 1.0)

    def slopes(self, whitened: Floats) -> Floats:
        first, rest = np.hsplit(whitened, [len(self.base_inverse)])
        rest = np.einsum("mij,mi->mj", self.inverses, rest)
        return np.hstack([first @ self.base_inverse - np.vecmat(rest, self.levers), rest])

    def variances(self) -> Floats:
        """The diagonal of the inverse of each Gram matrix."""
        first = (self.base_inverse**2).sum(axis=0) + ((self.inverses @ self.levers) ** 2).sum(
            axis=1
        )
        return np.hstack([first, (self.inverses**2).sum(axis=1)])


def fit_models(
    space: Space, gram: GramSource, models: Array, most_columns: int, floor: float = SINGULAR
) -> Iterator[Fits]:
    """Those that are singular or too large are passed over."""
    is_in = space.columns_of(models)
    used, sizes = np.flatnonzero(is_in.any(axis=0)), is_in.sum(axis=1)
    block, products = gram.block(used, used), gram.products[used]
    is_wide = space.by_column(space.is_wide, True)[used]
    patterns = np.unique(models[:, space.is_wide], axis=0, return_inverse=True)[1]
    for pattern in np.unique(patterns[sizes <= most_columns]):
        alike = np.flatnonzero((patterns == pattern) & (sizes <= most_columns))
        base = np.flatnonzero(is_wide & is_in[alike[0], used])
        if (root := regular_root(block[np.ix_(base, base)], floor)) is None:
            continue
        base_inverse, others = np.linalg.inv(root), np.flatnonzero(~is_wide)
        cross, first = block[np.ix_(others, base)] @ base_inverse.T, base_inverse @ products[base]
        left = block[np.ix_(others, others)] - cross @ cross.T
        floors, levers = floor * block.diagonal()[others], cross @ base_inverse
        left_products = products[others] - cross @ first
        for rows, at in _by_size(alike, is_in[np.ix_(alike, used[others])], len(base)):
            inverses, is_regular = _inverse_roots(left[at.T[:, None], at.T], floors[at.T])
            at, inverses = at[is_regular], inverses.transpose(2, 0, 1)[is_regular]
            rest = np.matvec(inverses, left_products[at])
            columns = np.hstack([np.tile(used[base], (len(at), 1)), used[others[at]]])
            whitened = np.hstack([np.tile(first, (len(at), 1)), rest])
            yield Fits(rows[is_regular], columns, whitened, base_inverse, inverses, levers[at])


def _by_size(rows: Ints, is_in: Array, n_base: int) -> Iterator[tuple[Ints, Ints]]:
    """Blocks of the rows that have as many columns each, and those columns."""
    sizes = is_in.sum(axis=1)
    for k in np.unique(sizes):
        alike = np.flatnonzero(sizes == k)
        for some in np.array_split(alike, 1 + len(alike) * k * (k + n_base) // _BLOCK):
            yield rows[some], np.nonzero(is_in[some])[1].reshape(len(some), k)


def _inverse_roots(grams: Floats, floors: Floats) -> tuple[Floats, Array]:
    """With the models along the last axis. LAPACK would refuse them all if one were singular."""
    inverses, is_regular = np.zeros_like(grams), np.ones(grams.shape[2], bool)
    for i in range(len(grams)):
        row = np.einsum("abm,bm->am", inverses[:i, :i], grams[i, :i])
        variance = grams[i, i] - np.einsum("am,am->m", row, row)
        is_regular &= variance > floors[i]
        inverses[i, i] = scale = np.where(is_regular, variance, np.inf) ** -0.5
        inverses[i, :i] = -scale * np.einsum("am,abm->bm", row, inverses[:i, :i])
    return inverses, is_regular
