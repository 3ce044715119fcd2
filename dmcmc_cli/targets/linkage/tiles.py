"""Every pair that blocking allows, a bounded rectangle at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.limits import cores
from dmcmc_cli.targets.linkage.fields import BLANK, Compared, Field, Records

MOST_PAIRS = 4 * 10**9
_TILE_PAIRS = 2**21
_CACHE_BYTES = 2**28

T = TypeVar("T")
# Log weights for a field, from its levels between distinct values and the codes of the left ones.
Scorer = Callable[[Array, Ints], Floats]


class Tile:
    def __init__(self, left: Ints, right: Ints, fields: list[Field]) -> None:
        self.left, self.right, self.fields = left, right, fields
        self.kept: list[Compared] | None = None

    def compared(self) -> list[Compared]:
        return self.kept or [field.compared(self.left, self.right) for field in self.fields]

    def log_weights(self, compared: list[Compared], scorers: list[Scorer]) -> Array:
        total = np.zeros((len(self.right), len(self.left)), np.float32)
        for part, score in zip(compared, scorers):
            total += (
                score(part.levels, part.left_codes)
                .astype(np.float32)[part.rows]
                .T.copy()[part.columns]
            )
        return total.T


class Tiling:
    def __init__(self, records: Records) -> None:
        blocks = list(_blocks(records))
        self.n_pairs = sum(len(left) * len(right) for left, right in blocks)
        if self.n_pairs > MOST_PAIRS:
            raise InputError(
                f"target: there are {self.n_pairs:,} pairs to compare, and the limit is "
                f"{MOST_PAIRS:,}. Name a field under `block_on` that true links agree on."
            )
        self.tiles = [
            Tile(part, right, records.fields + records.blocking)
            for left, right in blocks
            for part in np.array_split(
                left, min(len(left), -(-len(left) * len(right) // _TILE_PAIRS))
            )
        ]
        self._room = _CACHE_BYTES

    def map(self, function: Callable[[Tile, list[Compared]], T], tiles: Any = None) -> Iterator[T]:
        """In order, on every core, with only a few results waiting at a time."""

        def visit(tile: Tile) -> T:
            compared = tile.compared()
            if tile.kept is None and self._room > 0:
                self._room -= sum(array.nbytes + 200 for part in compared for array in part)
                tile.kept = compared
            return function(tile, compared)

        waiting = iter(self.tiles if tiles is None else tiles)
        with ThreadPoolExecutor(cores()) as pool:
            while batch := list(islice(waiting, 8 * cores())):
                yield from pool.map(visit, batch)


def _blocks(records: Records) -> Iterator[tuple[Ints, Ints]]:
    """Left records with one key, and the right ones that agree with it. A blank agrees with all."""
    left = _grouped([field.left for field in records.blocking], len(records.left_ids))
    right = _grouped([field.right for field in records.blocking], len(records.right_ids))
    patterns = {tuple(code != BLANK for code in key) for key in right}
    for key, members in left.items():
        if BLANK in key:
            others = [k for k in right if all(a == b or BLANK in (a, b) for a, b in zip(key, k))]
        else:
            others = sorted(
                tuple(c * kept for c, kept in zip(key, pattern)) for pattern in patterns
            )
        if found := [right[other] for other in others if other in right]:
            yield members, np.concatenate(found)


def _grouped(columns: list[Ints], n: int) -> dict[tuple[int, ...], Ints]:
    if not columns:
        return {(): np.arange(n)}
    keys, codes = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(map(tuple, keys.tolist()), members))
