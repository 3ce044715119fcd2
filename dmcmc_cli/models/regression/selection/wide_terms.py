"""Scoring a term of many columns in time that grows only as their number does.

The fit with the term is that of the term alone, which never changes, and that of the model's other
columns to what the term leaves. The fit without it is that of the others alone.
"""

import math
from typing import Any, Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints, frozen
from dmcmc_cli.compiled import Struct, outline
from dmcmc_cli.compiled.linear_algebra import cholesky, solve_lower
from dmcmc_cli.compiled.vector import dot
from dmcmc_cli.models.regression.g_prior import SINGULAR, regular_root
from dmcmc_cli.models.regression.selection.factor import OUT, Factor


class WideTerms(Struct):
    """L Lᵀ is a term's own part of G."""

    starts: Ints  # by slot, of its columns in `whitened`
    whitened: Floats  # L⁻¹ G, with a row for each column of the data; and last, L⁻¹ b
    log_dets: Floats  # by slot; -inf if it is singular

    @classmethod
    def of(cls, gram: Any, places: Ints, members: dict[int, Ints], n_slots: int) -> Self:
        """`members` has each wide slot's working columns, and `places` theirs in the data."""
        starts, log_dets = np.zeros(n_slots, np.int64), np.full(n_slots, -np.inf)
        parts = [np.zeros((len(gram.products) + 1, 0))]
        for slot, own in members.items():
            cross = np.vstack([gram.cross[:, own - gram.n_subset], gram.products[places[own]]])
            if (root := regular_root(cross[places[own]])) is not None:
                starts[slot] = sum(part.shape[1] for part in parts)
                log_dets[slot] = 2 * np.log(root.diagonal()).sum()
                parts.append(np.linalg.solve(root, cross.T).T)
        return cls(frozen(starts, np.int64), frozen(np.hstack(parts)), frozen(log_dets))

    @outline
    def score(
        self, slot: int, columns: Ints, factor: Factor, gram: Any, places: Ints
    ) -> tuple[float, float]:
        """As `Factor.score_group` does, for a model that has fewer other columns than these."""
        if self.log_dets[slot] == -math.inf:
            return 0.0, -math.inf
        # The first of a term's working columns is its slot, and the rest are in a row.
        entering, count, others = factor.places[columns[0]] == OUT, 0, factor.block_columns
        for column in factor.active[: factor.fit.count]:
            if column != slot and not columns[1] <= column <= columns[-1]:
                others[count], count = column, count + 1
        span = slice(self.starts[slot], self.starts[slot] + len(columns) * entering)
        response, vector = self.whitened[-1][span], factor.block_vector[:count]
        for i in range(count):
            row = self.whitened[places[others[i]]][span]
            vector[i] = gram.products[places[others[i]]] - dot(row, response)
            for j in range(i + 1):
                explained = dot(row, self.whitened[places[others[j]]][span])
                factor.block[i, j] = gram.entry(places, others[i], others[j]) - explained
        log_det = cholesky(factor.block, count, 0.0) + (self.log_dets[slot] if entering else 0.0)
        for i in range(count if entering else 0):
            if (
                log_det == -math.inf
                or factor.block[i, i] ** 2 <= SINGULAR * gram.diagonal[places[others[i]]]
            ):
                return 0.0, -math.inf
        solve_lower(factor.block, vector)
        explained = dot(response, response) + dot(vector, vector)
        return explained - factor.fit.explained, log_det - factor.fit.log_det
