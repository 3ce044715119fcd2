"""The pairs worth sampling over, and a bound on what the rest would add.

A pair is kept unless its weight is negligible beside staying unlinked, or beside a better partner
for each of its two records. Weights here come from cautious guesses at the hyperparameters.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.models.linkage.fields import Compared
from dmcmc_cli.models.linkage.tiles import Scorer, Tile, Tiling

KEEP_ALL = 10_000  # pairs, up to which none is pruned
MOST_KEPT = 4_000_000


@dataclass
class Candidates:
    """Sorted by left record, then by right."""

    left: Ints
    right: Ints
    levels: Array  # a column for each field
    log_weights: Floats  # as guessed, prior odds included


def level_totals(tiling: Tiling, n_levels: list[int]) -> list[Floats]:
    """How many of all the pairs, pruned or not, are at each level of each field."""

    def count(tile: Tile, compared: list[Compared]) -> list[Floats]:
        return [tile.level_counts(part)[:n] for part, n in zip(compared, n_levels)]

    totals = [np.zeros(n) for n in n_levels]
    for counts in tiling.map(count):
        for total, more in zip(totals, counts):
            total[: len(more)] += more
    return totals


def best_scores(
    tiling: Tiling, scorers: list[Scorer], sizes: tuple[int, int]
) -> tuple[Floats, Floats]:
    """For each left record and each right one, the log weight of its best pair."""

    def best(tile: Tile, compared: list[Compared]) -> Any:
        weights = tile.log_weights(compared, scorers)
        return tile, weights.max(axis=1), weights.max(axis=0)

    left, right = (np.full(size, -np.inf, np.float32) for size in sizes)
    for tile, of_left, of_right in tiling.map(best):
        left[tile.left] = np.maximum(left[tile.left], of_left)
        right[tile.right] = np.maximum(right[tile.right], of_right)
    return left, right


def select(
    tiling: Tiling,
    scorers: list[Scorer],
    bests: tuple[Floats, Floats],
    log_odds: float,
    prune: float,
) -> Candidates:
    rivals = [np.maximum(best, np.float32(-log_odds)) for best in bests]
    least = -np.inf
    if prune and tiling.n_pairs > KEEP_ALL:
        # If no pair is likely, the least unlikely are kept, so that there is something to sample.
        least = min(np.log(prune), bests[0].max() + log_odds - 0.01)

    def pick(tile: Tile, compared: list[Compared]) -> list[Array]:
        weights = tile.log_weights(compared, scorers)
        margins = weights - np.minimum(rivals[1][tile.right, None], rivals[0][tile.left]).T
        j, i = np.nonzero(least < margins.T)
        levels = np.column_stack([part.levels[part.rows[i], part.columns[j]] for part in compared])
        return [tile.left[i], tile.right[j], levels, weights[i, j], margins[i, j]]

    parts: list[list[Array]] = []
    count = 0
    for part in tiling.map(pick):
        parts.append(part)
        if (count := count + len(part[0])) > 2 * MOST_KEPT:
            parts, least = _strongest(parts)
            count = len(parts[0][0])
    ((left, right, levels, weights, _),) = _strongest(parts, least)[0]
    order = np.lexsort((right, left))
    return Candidates(left[order], right[order], levels[order], weights[order] + log_odds)


def _strongest(parts: list[list[Array]], least: float = -np.inf) -> tuple[list[list[Array]], float]:
    """One part of at most MOST_KEPT pairs, and the margin that a further one must beat."""
    columns = [np.concatenate(column) for column in zip(*parts)]
    if len(margins := columns[-1]) > MOST_KEPT:
        least = max(least, np.partition(margins, -MOST_KEPT)[-MOST_KEPT])
    kept = np.argsort(-margins, kind="stable")[: min(MOST_KEPT, (margins >= least).sum())]
    return [[column[kept] for column in columns]], least


def pruned_links(
    tiling: Tiling,
    kept: Candidates,
    scorers: list[Scorer],
    log_odds: float,
    free: tuple[Floats, Floats],
) -> float:
    """A bound on the expected number of links among pruned pairs, at these hyperparameters.

    A pair's probability is its weight times the chance that both its records are unlinked, and
    that chance is at most the smaller of the two in `free`.
    """
    is_kept = np.ones(len(kept.left), bool)
    kept_pairs = csr_array((is_kept, (kept.left, kept.right)), (len(free[0]), len(free[1])))

    def mass(tile: Tile, compared: list[Compared]) -> float:
        weights = np.exp(np.minimum(tile.log_weights(compared, scorers) + np.float32(log_odds), 80))
        weights[kept_pairs[tile.left][:, tile.right].nonzero()] = 0.0
        weights *= np.minimum(free[1][tile.right, None], free[0][tile.left], dtype=np.float32).T
        return float(np.minimum(weights.sum(axis=1, dtype=float), 1.0).sum())

    return sum(tiling.map(mass))
