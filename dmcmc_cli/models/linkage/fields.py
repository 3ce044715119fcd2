"""How well two values of a field agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA, JaroWinkler
from rapidfuzz.process import cdist

from dmcmc_cli.arrays import Array, Floats, Ints

BLANK = 0  # the code of a blank value
NAME_SIMILARITIES = (0.92, 0.8)  # Jaro–Winkler, at the foot of levels 1 and 2
MOST_EDITS = 2
UNLIKE, CROSSED = 3, 4  # levels of a name


class Compared(NamedTuple):
    """One field over a rectangle of pairs. Only distinct values are compared."""

    levels: Array
    left_codes: Ints
    rows: Ints  # of `levels`, for each left record
    columns: Ints


@dataclass
class Field:
    """Levels of agreement run from 0, for equal, to `n_levels - 1`. A blank has `n_levels`.

    Given names and surnames are often entered in each other's place. So where there are several
    names, one that is unlike its counterpart but equals another has a level of its own.
    """

    name: str
    comparison: str
    values: Array  # the distinct texts of both files, the blank first
    left: Ints  # each record's code
    right: Ints
    other_names: Sequence[Ints] = ()  # of each right record, as this field's codes

    @property
    def n_levels(self) -> int:
        return 2 if self.comparison == "exact" else 4 + bool(self.other_names)

    @property
    def frequencies(self) -> Floats:
        """Of each value, in both files together. The blank's is 1."""
        counts = np.bincount(np.append(self.left, self.right), minlength=len(self.values))
        return np.append(1.0, counts[1:] / max(int(counts[1:].sum()), 1))

    def compared(self, left: Ints, right: Ints) -> Compared:
        """For some left records and some right ones."""
        left_codes, rows = np.unique(self.left[left], return_inverse=True)
        right_codes, columns = np.unique(self.right[right], return_inverse=True)
        levels = self.levels(left_codes, right_codes)
        if not self.other_names:
            return Compared(levels, left_codes, rows, columns)
        # A right record whose other name is among the left values needs a column of its own.
        names = np.column_stack([codes[right] for codes in self.other_names])
        special = np.flatnonzero(np.isin(names, left_codes[left_codes != BLANK]).any(axis=1))
        own = levels[:, columns[special]]
        own[(own == UNLIKE) & (left_codes[:, None, None] == names[special]).any(axis=2)] = CROSSED
        columns[special] = len(right_codes) + np.arange(len(special))
        return Compared(np.hstack([levels, own]), left_codes, rows, columns)

    def levels(self, left: Ints, right: Ints) -> Array:
        """Between each of some left codes and each of some right ones."""
        differ = (left[:, None] != right).view(np.uint8)
        if self.comparison == "name":
            texts, (near, far) = (self.values[left], self.values[right]), NAME_SIMILARITIES
            similarity = cdist(*texts, scorer=JaroWinkler.similarity, score_cutoff=far - 0.01)
            differ = differ + (similarity < near) + (similarity < far)
        elif self.comparison == "edit":
            texts = self.values[left], self.values[right]
            differ = cdist(*texts, scorer=OSA.distance, score_cutoff=MOST_EDITS, dtype=np.uint8)
        differ[left == BLANK] = differ[:, right == BLANK] = self.n_levels
        return differ
