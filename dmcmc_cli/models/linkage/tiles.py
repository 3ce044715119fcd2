"""Every pair that blocking allows, a bounded rectangle at a time."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.limits import cores, thread_pool
from dmcmc_cli.models.linkage.blocks import Members, bundles
from dmcmc_cli.models.linkage.fields import Compared, Field
from dmcmc_cli.models.linkage.records import Records

MOST_PAIRS = 4 * 10**9
_TILE_PAIRS = 2**21
_CACHE_BYTES = 2**28

# Log weights for a field, from its levels between distinct values and the codes of the left ones.
Scorer = Callable[[Array, Ints], Floats]


class Tile:
    def __init__(self, left: Members, right: Members, fields: list[Field]) -> None:
        self.left, self.right, self.fields = left.records, right.records, fields
        is_whole = np.ptp(np.append(left.blocks, right.blocks)) == 0
        self.forbidden = None if is_whole else left.blocks[:, None] != right.blocks
        self.kept: list[Compared] | None = None

    def compared(self) -> list[Compared]:
        return self.kept or [field.compared(self.left, self.right) for field in self.fields]

    def log_weights(self, compared: list[Compared], scorers: list[Scorer]) -> Array:
        total = np.zeros((len(self.right), len(self.left)), np.float32)
        for part, score in zip(compared, scorers):
            by_value = score(part.levels, part.left_codes).astype(np.float32)
            total += by_value[part.rows].T.copy()[part.columns]  # Whole rows are fastest to gather.
        if self.forbidden is not None:
            total[self.forbidden.T] = -np.inf
        return total.T

    def level_counts(self, part: Compared) -> Floats:
        """Of the allowed pairs, up to the highest level that occurs."""
        if self.forbidden is not None:
            return np.bincount(part.levels[np.ix_(part.rows, part.columns)][~self.forbidden])
        columns = np.bincount(part.columns, minlength=part.levels.shape[1])
        repeats = np.outer(np.bincount(part.rows), columns)
        return np.bincount(part.levels.ravel(), repeats.ravel())


class Tiling:
    def __init__(self, records: Records) -> None:
        found = list(bundles(records))
        self.n_pairs = sum(count for _, _, count in found)
        if self.n_pairs > MOST_PAIRS:
            raise InputError(
                f"target: there are {self.n_pairs:,} pairs to compare, and the limit is "
                f"{MOST_PAIRS:,}. Name a field under `block_on` that true links agree on."
            )
        self.tiles: list[Tile] = []
        fields = records.fields + records.blocking
        for left, right, _ in found:
            height = max(1, _TILE_PAIRS // len(right.records))
            for top in range(0, len(left.records), height):
                self.tiles.append(Tile(left.part(slice(top, top + height)), right, fields))
        self._room = _CACHE_BYTES

    def map[T](self, function: Callable[[Tile, list[Compared]], T]) -> Iterator[T]:
        """In order, on every core, with only a few results waiting at a time."""

        def visit(tile: Tile) -> T:
            compared = tile.compared()
            if tile.kept is None and self._room > 0:
                self._room -= sum(array.nbytes + 200 for part in compared for array in part)
                tile.kept = compared
            return function(tile, compared)

        waiting = iter(self.tiles)
        with thread_pool() as pool:
            while batch := list(islice(waiting, 8 * cores())):
                yield from pool.map(visit, batch)
