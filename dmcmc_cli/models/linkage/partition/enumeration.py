"""Every partition of a few records, and its weight with the hyperparameters integrated out."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, logsumexp, roots_legendre

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled.saving import as_plain
from dmcmc_cli.models.linkage.agreement import MOST_UNLIKE
from dmcmc_cli.models.linkage.partition.state import Partition, size_prior

NODES = 16  # of the quadrature, for each field's agreement and for its discount


def log_count(n: int, most: float) -> float:
    """Of the partitions of n records, by Bell's triangle. Counting stops once it passes `most`."""
    row = [1]
    while len(row) < n and row[-1] <= most:
        row = np.cumsum([row[-1], *row]).tolist()
    return math.log(row[-1])


def every_partition(n: int) -> Iterator[Ints]:
    """Blocks of rows, in which each record has the first record of its cluster."""
    stack = [np.zeros((1, 1), np.int32)]
    while stack:
        if (count := (rows := stack.pop()).shape[1]) == n:
            yield rows
            continue
        parents, firsts = np.nonzero(
            np.pad(rows == np.arange(count), ((0, 0), (0, 1)), constant_values=True)
        )
        rows = np.column_stack([rows[parents], firsts.astype(np.int32)])
        stack += np.array_split(rows, -(-len(rows) // 2**12))


class Nodes(NamedTuple):
    bounds: Floats  # on the rate of the last level, by agreement
    log_weights: Floats  # by agreement and discount
    terms: Floats  # of log PY, for each of those


class Weigher:
    def __init__(self, state: Partition) -> None:
        self.state = as_plain(state)
        self.of_cluster = cache(self._of_cluster)
        self.quadratures = list(map(self._quadrature, range(len(state.agreement_priors))))

    def _quadrature(self, field: int) -> Nodes:
        """The bound on unlike values begins to bind at one agreement, so the range is cut there."""
        likelihood, (equal, unequal) = self.state.likelihood, self.state.agreement_priors[field]
        points, weights = roots_legendre(NODES)
        points, cut, terms = (points + 1) / 2, 1 - MOST_UNLIKE, []
        agreements = np.append(cut * points, cut + (1 - cut) * points)
        for a, discount in product(agreements, points):
            likelihood.set_terms(field, a, discount, len(self.state.x))
            terms.append(likelihood.values.weights[field] * likelihood.terms[field].ravel())
        masses = np.outer([cut, 1 - cut], weights).ravel()
        masses *= agreements ** (equal - 1) * (1 - agreements) ** (unequal - 1)
        return Nodes(
            MOST_UNLIKE / (1 - agreements), np.log(np.outer(masses, weights)), np.array(terms)
        )

    def _log_integrals(self, field: int, uses: Floats, linked: Floats) -> Floats:
        nodes, agreement = self.quadratures[field], self.state.likelihood.values.agreement
        own = linked[:, agreement.starts[field] : agreement.starts[field + 1]]
        _, rows, places = np.unique(
            np.hstack([uses, own]), return_index=True, return_inverse=True, axis=0
        )
        logs = (uses[rows] @ nodes.terms.T).reshape(
            -1, *nodes.log_weights.shape
        ) + nodes.log_weights
        logs += agreement.log_marginals(linked[rows], field, nodes.bounds)[..., None]
        return logsumexp(logs, axis=(1, 2))[places]

    def _of_cluster(self, members: int) -> Floats:
        """What the records at these bits add to each of the state's sums."""
        state, likelihood = self.state, self.state.likelihood
        records = np.flatnonzero([members >> i & 1 for i in range(len(state.x))])
        likelihood.clear()
        state.by_size[:] = 0
        if state.is_connected(records, records.copy()):
            state.form(records)
        else:
            likelihood.sums.fixed = -np.inf
        sums = (
            [likelihood.sums.fixed],
            state.by_size[1:],
            likelihood.linked,
            likelihood.uses.ravel(),
        )
        return np.concatenate(sums)

    def log_targets(self, xs: Ints) -> Floats:
        """Relative to every record being alone."""
        n, likelihood, total = xs.shape[1], self.state.likelihood, 0
        for first in range(n):
            clusters, places = np.unique((xs == first) @ 2 ** np.arange(n), return_inverse=True)
            total += np.array(list(map(self.of_cluster, clusters.tolist())))[places]
        sizes = np.arange(1, len(self.state.by_size))
        fixed, by_size, linked, uses = np.split(
            total, np.cumsum([1, len(sizes), len(likelihood.linked)]), axis=1
        )
        logs = (
            fixed[:, 0]
            + by_size @ gammaln(sizes + 1)
            + gammaln(by_size + size_prior(sizes)).sum(axis=1)
        )
        logs -= gammaln(n * (sizes == 1) + size_prior(sizes)).sum()
        for field, own in enumerate(np.split(uses, len(self.quadratures), axis=1)):
            logs += self._log_integrals(field, own, linked)
            logs -= self._log_integrals(field, 0 * own[:1], 0 * linked[:1])
        return logs
