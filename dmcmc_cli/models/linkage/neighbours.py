"""Pairs of records that lie near each other in some sorting (Hernández & Stolfo 1995).

Records that share a key of one field are sorted by each other field in turn. So a pair is found if
it agrees roughly on any two fields, in time close to linear.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Ints
from dmcmc_cli.limits import thread_pool
from dmcmc_cli.models.linkage.fields import BLANK, Field
from dmcmc_cli.models.linkage.records import Records

MOST_FIELDS = 8  # to sort by. Those with the most varied values are taken.


def every_pair(records: Records, among: Array) -> Ints:
    """In order, each as its first record << 32 | its second."""
    files = np.split(np.arange(len(records)), np.cumsum(records.sizes)[:-1])
    firsts, seconds = files[0][among[files[0]], None], files[-1][among[files[-1]]]
    return (firsts << 32 | seconds)[firsts < seconds]


class Neighbours:
    def __init__(self, records: Records, among: Array) -> None:
        self.is_right = np.arange(len(records)) >= records.sizes[0]
        fields = sorted(records.fields, key=lambda field: field.concentration)[:MOST_FIELDS]
        codes = [field.codes for field in fields]
        self.orders = [np.lexsort((codes[i:] + codes[:i])[2::-1]) for i in range(len(codes))]
        self.ranks = list(map(np.argsort, self.orders))
        self.groups = [_grouped(f, blocks, among) for blocks in _blocks(records) for f in fields]

    def at(self, distances: range, is_active: Array) -> Ints:
        """The pairs of an active record and one so far from it, as `every_pair` gives them."""

        def sharing_keys(members: Ints, keys: Ints) -> Ints:
            is_wanted = np.bincount(keys, is_active[members])[keys] > 0
            members, keys, found = members[is_wanted], keys[is_wanted] << 32, [keys[:0]]
            for order, ranks in zip(self.orders, self.ranks):
                found += self._along(np.sort(keys | ranks[members]), order, distances, is_active)
            return distinct(np.concatenate(found))

        with thread_pool() as pool:
            return distinct(np.concatenate(list(pool.map(sharing_keys, *zip(*self.groups)))))

    def _along(
        self, entries: Ints, order: Ints, distances: range, is_active: Array
    ) -> Iterator[Ints]:
        """An entry is a key << 32 | a rank. With two files, only the other's records count."""
        records = order[entries & 0xFFFFFFFF]
        is_right = self.is_right[records]
        sides = (
            [(is_right, ~is_right), (~is_right, is_right)]
            if self.is_right[-1]
            else [(~is_right, ~is_right)]
        )
        for is_own, is_other in sides:
            own = np.flatnonzero(is_own & is_active[records])
            others = np.flatnonzero(is_other)
            after = np.cumsum(is_other)[own]
            before = after - 1 - is_other[own]
            for distance in distances if len(others) else ():
                for places in (after + distance, before - distance):
                    partners = others[places.clip(0, len(others) - 1)]
                    is_near = entries[partners] >> 32 == entries[own] >> 32
                    a, b = records[own[is_near]], records[partners[is_near]]
                    yield (np.minimum(a, b) << 32 | np.maximum(a, b))[a != b]


def distinct(keys: Ints) -> Ints:
    """By sorting, which for numbers is far quicker than numpy's hashing."""
    keys = np.sort(keys)
    return keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]


def _blocks(records: Records) -> list[Ints]:
    """For each rule, each record's block. A blank agrees with anything, and so is sought in all."""
    blocks = []
    for rule in records.rules:
        blocks.append(np.zeros(len(records), np.int64))
        for field in rule:
            blocks[-1] = pd.factorize(blocks[-1] << 32 | field.codes)[0]
    has_blanks = any((field.codes == BLANK).any() for rule in records.rules for field in rule)
    return blocks + [np.zeros(len(records), np.int64)] * (has_blanks or not blocks)


def _grouped(field: Field, blocks: Ints, among: Array) -> tuple[Ints, Ints]:
    """Records, once for each key that they share with another in their block; and those keys."""
    members, rough = np.flatnonzero(among & (field.codes != BLANK)), field.comparison.keys()
    codes = field.codes[members]
    keys = np.concatenate([-2 - codes, *(own[codes] for own in rough)])
    members = np.tile(members, 1 + len(rough))[keys != -1]
    keys = pd.factorize((blocks[members] << 32) + keys[keys != -1])[0]
    is_shared = np.bincount(keys)[keys] > 1
    return members[is_shared], keys[is_shared]
