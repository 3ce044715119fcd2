"""Matchings among candidate pairs, each given as the numbers of its pairs."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.models.linkage.matching.paths import NONE


def greedy(scores: Floats, lefts: Ints, rights: Ints) -> Ints:
    """Each round links the pairs of positive score that are the best left for both records."""
    waiting = np.flatnonzero(scores > 0)
    waiting, links = waiting[np.argsort(-scores[waiting])], waiting[:0]
    while len(waiting):
        left, right = (np.unique(side[waiting], return_index=True)[1] for side in (lefts, rights))
        chosen = waiting[np.intersect1d(left, right)]
        links = np.append(links, chosen)
        for side in (lefts, rights):
            waiting = waiting[~np.isin(side[waiting], side[chosen])]
    return links


def every_matching(lefts: Ints, rights: Ints) -> Iterator[Ints]:
    """Blocks of rows, with the pair (or NONE) of each record of the smaller side."""
    own, other = sorted((lefts, rights), key=lambda side: len(np.unique(side)))
    choices = [np.append(NONE, np.flatnonzero(own == record)) for record in np.unique(own)]
    other, stack = np.append(other, NONE), [np.zeros((1, 0), np.int32)]
    while stack:
        if (rows := stack.pop()).shape[1] == len(choices):
            yield rows
            continue
        options = choices[rows.shape[1]]
        clash = (other[rows][:, :, None] == other[options]).any(axis=1) & (options != NONE)
        parents, picks = np.nonzero(~clash)
        rows = np.column_stack([rows[parents], options[picks]])
        stack += np.array_split(rows, -(-len(rows) * len(options) // 2**18))


def log_count(lefts: Ints, rights: Ints, most: float) -> float:
    """Counting stops once it passes `most`. Every subset of one large matching is counted first."""
    pairs = pd.DataFrame({"left": lefts, "right": rights})
    diagonal = pairs[pairs.groupby("left").cumcount() == pairs.groupby("right").cumcount()]
    least = len(diagonal.drop_duplicates("left").drop_duplicates("right")) * math.log(2)
    count = 0
    for block in every_matching(lefts, rights) if least <= math.log(most) else ():
        if (count := count + len(block)) > most:
            break
    return max(least, math.log(max(count, 1)))
