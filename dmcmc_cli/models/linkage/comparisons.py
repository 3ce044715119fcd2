"""How well two values agree. Levels run from 0, for equal, to the last, for unlike."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA, JaroWinkler, Postfix
from rapidfuzz.process import cdist, cpdist

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.limits import cores
from dmcmc_cli.models.linkage.trigrams import Trigrams


class Exact:
    """Values are known by their places. Two lists of them are compared one with one; or, if the
    first is a column, each with each."""

    # Each level, with its count in the prior for links. That prior expects links to agree.
    levels: ClassVar = {"equal": 6, "different": 1}

    def __init__(self, values: Array) -> None:
        self.values = values

    def of_unequal(self, a: Ints, b: Ints) -> Array:
        return np.ones(np.broadcast_shapes(a.shape, b.shape), np.uint8)

    def keys(self) -> list[Array]:
        """Columns of a key for each value, such that near values often share one. -1 is no key."""
        return []

    def _measure(self, scorer: Any, a: Ints, b: Ints, **options: Any) -> Array:
        between = cdist if a.ndim == 2 else cpdist
        texts = self.values[a.ravel()], self.values[b]
        return between(*texts, scorer=scorer, workers=cores(), **options)

    def _edits(self, a: Ints, b: Ints) -> Array:
        """Up to 3, which stands for more."""
        return self._measure(OSA.distance, a, b, score_cutoff=2, dtype=np.uint8)

    def _part(self, start: int | None, end: int | None) -> Ints:
        return pd.factorize(pd.Series(self.values, dtype="str").str.slice(start, end))[0]


class Name(Exact):
    """By the Jaro–Winkler similarity."""

    levels: ClassVar = {"equal": 9, "similarity ≥ 0.92": 1, "similarity ≥ 0.8": 1, "different": 1}

    def of_unequal(self, a: Ints, b: Ints) -> Array:
        similarity = self._measure(JaroWinkler.similarity, a, b, score_cutoff=0.79)
        return np.uint8(1) + (similarity < 0.92) + (similarity < 0.8)

    def keys(self) -> list[Array]:
        return [self._part(None, 3)]


class Edit(Exact):
    levels: ClassVar = {"equal": 9, "1 edit": 1, "2 edits": 1, "different": 1}

    def of_unequal(self, a: Ints, b: Ints) -> Array:
        return self._edits(a, b)

    def keys(self) -> list[Array]:
        return [self._part(None, 4)]


class Digits(Exact):
    """One number may lack the other's prefix, as a telephone's does its country code."""

    levels: ClassVar = {"equal": 9, "1 edit, or a prefix": 2, "2 edits": 1, "different": 1}
    LEAST_SHARED = 7

    def __init__(self, values: Array) -> None:
        self.values, self.lengths = values, np.fromiter(map(len, values), np.int32)

    def of_unequal(self, a: Ints, b: Ints) -> Array:
        shorter = np.minimum(self.lengths[a], self.lengths[b]).clip(self.LEAST_SHARED)
        return np.where(self._measure(Postfix.similarity, a, b) == shorter, 1, self._edits(a, b))

    def keys(self) -> list[Array]:
        return [self._part(-5, None)]


class Date(Exact):
    """A slip is one edit of yyyymmdd, or the day and the month exchanged."""

    levels: ClassVar = {"equal": 9, "within 3 days": 1, "within 10 days": 1, "1 slip": 1}
    levels |= {"within 31 days": 1, "2 slips": 1, "different": 1}

    def __init__(self, values: Array) -> None:
        self.values, self.digits = values, np.append(0, values[1:].astype(np.int32))
        year, month, day = self.digits // 10_000, self.digits // 100 % 100, self.digits % 100
        self.exchanged = 10_000 * year + 100 * day + month
        months = 12 * (year + 30) + month - 1  # from 1970, to a year with the same calendar
        self.days = months.astype("M8[M]").astype("M8[D]").astype(np.int32) + day

    def of_unequal(self, a: Ints, b: Ints) -> Array:
        gap = np.abs(self.days[a] - self.days[b])
        slips = np.where(self.exchanged[a] == self.digits[b], 1, self._edits(a, b))
        tests = [gap <= 3, gap <= 10, slips == 1, gap <= 31, slips == 2]
        return np.select(tests, np.arange(1, 6, dtype=np.uint8), np.uint8(6))

    def keys(self) -> list[Array]:
        return [self.days // 20, (self.days + 10) // 20]


class Number(Exact):
    """By the difference, as a share of the larger."""

    SHARES = (0.003, 0.01, 0.03, 0.1, 0.3)
    levels: ClassVar = {"equal": 6, **{f"within {100 * s:g}%": 1 for s in SHARES}, "different": 1}

    def of_unequal(self, a: Ints, b: Ints) -> Array:
        x, y = self.values[a], self.values[b]
        gap = np.abs(x - y) / np.maximum(np.maximum(np.abs(x), np.abs(y)), 1e-300)
        return _level_above(gap, np.array(self.SHARES) * (1 + 1e-9))

    def keys(self) -> list[Array]:
        return [(4 * np.log(np.abs(np.nan_to_num(self.values)) + 1e-9) + 100).astype(int)]


class Words(Exact):
    """By the cosine between the words' trigrams, of which a rare one counts for more."""

    COSINES = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
    levels: ClassVar = {"equal": 4, **{f"cosine ≥ {c}": 1 + (c > 0.4) for c in COSINES}}
    levels |= {"different": 1}

    def __init__(self, values: Array) -> None:
        self.values, self.trigrams = values, Trigrams(values)

    def of_unequal(self, a: Ints, b: Ints) -> Array:
        return _level_above(-self.trigrams.cosines(a, b), -np.array(self.COSINES))

    def keys(self) -> list[Array]:
        return self.trigrams.rarest_words()


def _level_above(distances: Floats, bounds: Floats) -> Array:
    levels = np.ones(distances.shape, np.uint8)
    for bound in bounds:
        levels += distances > bound
    return levels


BY_NAME = {kind.__name__.lower(): kind for kind in (Exact, Name, Edit, Digits, Date, Number, Words)}
