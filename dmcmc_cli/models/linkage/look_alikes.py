"""Strangers who agree on several fields at once, as those of one household or one town do.

No weight can tell them from links while they are taken for links. But a slip spoils one field at a
time, and they are unlike in two fields together. Two fields that say nothing of identity, such as a
note and its date, would look the same. So one must be a name or a birth date, by its header; and
neither may be one in which the surest links are unlike too.
"""

import re
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.models.linkage.fields import Field

# Of the seeming links that are unlike in either field, so many and such a share are in both.
LEAST_PAIRS, LEAST_SHARE = 5, 0.6
LEAST_IDLE = 0.3  # the share of them that are sure links, yet unlike in a field that says nothing
MOST_CONCENTRATION = 0.1  # of a field that can tell strangers apart
COMMONPLACE = 0.01  # Unequal values are unlike if so many strangers are as near.
_NAME, _BIRTH = re.compile("name|^title$|given|^first$|nom$"), re.compile("dob|born|birth")
_OF_ANOTHER = re.compile(
    "street|addr|place|city|town|suburb|count|state|region|employ|school|user|agent|clerk|file"
)
ALIKE, UNLIKE, UNKNOWN = range(3)


@dataclass(frozen=True)
class LookAlikes:
    """Fields are known by their numbers."""

    meanings: dict[int, Array]  # of the levels of each field that can tell strangers apart
    names: list[int]
    births: list[int]
    couples: tuple[tuple[int, int], ...] = ()  # in which look-alikes are unlike

    @classmethod
    def among(cls, fields: list[Field], stranger_rates: list[Floats]) -> LookAlikes:
        meanings = {
            f: np.array([ALIKE, *(rates.cumsum()[1:] > COMMONPLACE), UNKNOWN], np.uint8)
            for f, rates in enumerate(stranger_rates)
            if rates[0] < MOST_CONCENTRATION
        }
        own = {f: h for f in meanings if not _OF_ANOTHER.search(h := fields[f].name.lower())}
        names, births = ([f for f in own if kind.search(own[f])] for kind in (_NAME, _BIRTH))
        return cls(meanings, [f for f in names if f not in births], births)

    def read(self, f: int, levels: Array) -> Array:
        return self.meanings[f][levels[f]]

    def are_sure(self, levels: Array) -> Array:
        """Alike in a name and a birth date; or, if there is no such date, in two names."""
        names, births = (
            np.sum([self.read(f, levels) == ALIKE for f in own], axis=0)
            for own in (self.names, self.births)
        )
        is_sure = (names > 0) & (births > 0) if self.births else names > 1
        return np.broadcast_to(is_sure, levels.shape[1:])

    def are_apart(self, levels: Array) -> Array:
        """Unlike in one field of a couple, and not alike in the other."""
        found = np.zeros(levels.shape[1], bool)
        for f, g in self.couples:
            found |= np.minimum(self.read(f, levels), self.read(g, levels)) == UNLIKE
        return found & ~self.are_sure(levels) if self.couples else found

    def seen_in(self, levels: Array, chances: Floats) -> LookAlikes:
        """With any further couples that these seeming links show."""
        sure, couples = chances * self.are_sure(levels), list(self.couples)
        unlike = {f: sure[self.read(f, levels) == UNLIKE].sum() for f in self.meanings}
        telling = [f for f in unlike if unlike[f] <= LEAST_IDLE * chances.sum()]
        for f, g in combinations(telling, 2):
            # Two names may only have been exchanged, so a birth date is the better witness.
            are_names = f in self.names and g in self.names
            if {f, g} & {*self.names, *self.births} and not (self.births and are_names):
                cells = 3 * self.read(f, levels) + self.read(g, levels)
                both = np.bincount(cells, chances - sure, 9)[3 * UNLIKE + UNLIKE]
                only = np.bincount(cells, chances, 9)[[3 * UNLIKE + ALIKE, 3 * ALIKE + UNLIKE]]
                couples += [(f, g)] * _is_most(both, only.max())
        return replace(self, couples=tuple(couples))


def _is_most(some: float, others: float) -> bool:
    return bool(some > max(LEAST_PAIRS, LEAST_SHARE * (some + others)))
