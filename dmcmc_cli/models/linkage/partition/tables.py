"""The tables of a de-duplication."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, triu

from dmcmc_cli.arrays import Ints
from dmcmc_cli.inference.observer import Estimates
from dmcmc_cli.models.linkage import tables
from dmcmc_cli.models.linkage.candidates import Candidates
from dmcmc_cli.models.linkage.partition.groups import joined
from dmcmc_cli.models.linkage.records import Records

MOST_PAIRED = 300  # records of a cluster, up to which `links` has every pair of them
BATCHES = 32  # of the states that were kept


def cluster_tables(records: Records, found: Candidates, estimates: Estimates) -> dict[str, Any]:
    """A record has the mean probability of its pairs in its cluster, or that of being alone."""
    n, (first, second, _) = len(records), found.pairs
    chances, alone = np.split(estimates.features.mean, [len(first)])
    x = joined(n, first, second, chances - tables.LINKED, n)
    further = _further_links(x, found, estimates)
    is_within = x[first] == x[second]
    ends = np.concatenate([first[is_within], further[0], second[is_within], further[1]])
    within = np.tile(np.append(chances[is_within], further[2]), 2)
    counts = np.bincount(ends, minlength=n)
    chances = np.where(counts > 0, np.bincount(ends, within, n) / np.maximum(counts, 1), alone)
    clusters = {"record": records.ids, "cluster": _numbered(x), "probability": chances}
    made = {"clusters": pd.DataFrame(clusters)} | tables.pair_tables(
        records, found, estimates, further
    )
    return made | {"partitions": _partitions(records, estimates)}


def _further_links(x: Ints, found: Candidates, estimates: Estimates) -> tables.Links:
    """Pairs that a cluster holds though they are no candidates, by the states that were kept."""
    members = np.flatnonzero(np.bincount(x)[x] <= MOST_PAIRED)
    holds = csr_array((np.ones(len(members), bool), (members, x[members])), (len(x), len(x)))
    first, second = triu(holds @ holds.T, 1).nonzero()
    is_new = ~np.isin(first.astype(np.int64) << 32 | second, found.pairs.keys)
    first, second, count = first[is_new], second[is_new], len(estimates.weights)
    batches = np.zeros((min(count, BATCHES), len(first)))
    places = np.arange(count) * len(batches) // count
    for place, state, weight in zip(places, estimates.snapshots, estimates.weights):
        batches[place] += weight * (state[first] == state[second])
    chances = batches.sum(axis=0).clip(0, 1)
    least = np.maximum(chances * (1 - chances), 1 / count) / count  # Even a share of 1 has one.
    shares = np.bincount(places, estimates.weights)
    variances = ((batches - np.outer(shares, chances)) ** 2).sum(axis=0)
    return tables.Links(first, second, chances, np.sqrt(np.maximum(variances, least)))


def _partitions(records: Records, estimates: Estimates) -> pd.DataFrame:
    sample, n = tables.imputed(estimates), len(records)
    return pd.DataFrame(
        {
            "imputation": np.repeat(np.arange(1, len(sample) + 1), n),
            "record": pd.Series(records.ids).array.take(np.tile(np.arange(n), len(sample))),
            "cluster": np.concatenate(list(map(_numbered, sample))),
        },
        copy=False,
    )


def _numbered(x: Ints) -> Ints:
    """From 1, in the order of their first records."""
    return np.cumsum(x == np.arange(len(x)))[x]
