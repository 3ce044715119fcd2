"""The pairs that `block_on` allows: those that agree on each of its fields, or have it blank."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Ints
from dmcmc_cli.models.linkage.fields import BLANK
from dmcmc_cli.models.linkage.records import Records

# Blocks of fewer records are handled several at a time, which is faster despite the waste.
_BUNDLE_RECORDS = 128


class Members(NamedTuple):
    records: Ints
    blocks: Ints  # of each. A pair is allowed if both its records have the same.

    def part(self, which: Ints | slice) -> Members:
        return Members(self.records[which], self.blocks[which])


def bundles(records: Records) -> Iterator[tuple[Members, Members, int]]:
    """Left and right records, with their number of allowed pairs. Each such pair comes once."""
    left, right = ([getattr(f, side) for f in records.blocking] for side in ("left", "right"))
    groups = (_by_blanks(keys, n) for keys, n in zip((left, right), records.sizes))
    for ours, theirs in product(*groups):
        shared = [
            np.append(a[ours], b[theirs])
            for a, b in zip(left, right)
            if BLANK not in (a[ours[0]], b[theirs[0]])
        ]
        blocks = _combined(shared, len(ours) + len(theirs))
        yield from _bundled(
            Members(ours, blocks[: len(ours)]), Members(theirs, blocks[len(ours) :])
        )


def _combined(columns: list[Ints], n: int) -> Ints:
    """A code for each distinct row."""
    codes = np.zeros(n, np.int64)
    for column in columns:
        codes = pd.factorize(codes + n * column.astype(np.int64))[0]
    return codes


def _places_by_code(codes: Ints) -> dict[int, Ints]:
    return pd.Series(codes).groupby(codes).indices  # type: ignore[return-value]


def _by_blanks(keys: list[Ints], n: int) -> list[Ints]:
    return list(_places_by_code(_combined([key == BLANK for key in keys], n)).values())


def _bundled(left: Members, right: Members) -> Iterator[tuple[Members, Members, int]]:
    n_blocks = 1 + max(left.blocks.max(), right.blocks.max())
    a, b = (np.bincount(side.blocks, minlength=n_blocks) for side in (left, right))
    order = np.argsort(a + b, kind="stable")
    order = order[(a * b)[order] > 0]
    bundle_of = np.full(n_blocks, -1)
    bundle_of[order] = np.cumsum((a + b)[order]) // _BUNDLE_RECORDS
    ours, theirs = (_places_by_code(bundle_of[side.blocks]) for side in (left, right))
    for bundle in np.unique(bundle_of[order]).tolist():
        members = left.part(ours[bundle])
        yield members, right.part(theirs[bundle]), int(b[members.blocks].sum())
