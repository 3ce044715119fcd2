"""Splitting a model into parts that barely affect each other, so that each has modes of its own.

Ten parts of two modes each make 1,024 modes of the whole, which no search could list.
"""

import math
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import entry_point
from dmcmc_cli.compiled.vector import copy
from dmcmc_cli.inference.graph import Graph

# A part's ties to all the rest are under this many nats, and under a share of those within it.
WEAK, WEAK_SHARE = 6.0, 0.25
UNDERRATING = 2.0  # of ties, as they were measured between a few values only
ROUNDING, STRONGEST = 1e-6, 1e3  # nats. A hard constraint counts as the second.


@entry_point
def _measure_ties(walk: Any, x: Array, y: Array, graph: Graph, gains: Floats, out: Floats) -> None:
    """By how much giving one site its value in `y` changes the gain from giving another its own."""
    copy(walk.x, x)
    walk.restore()
    for site in range(len(x)):
        gains[site] = walk.gain_from(site, y[site]) if x[site] != y[site] else 0.0
    for site in range(len(x)):
        if x[site] != y[site] and gains[site] > -math.inf:
            walk.set_value(site, y[site])
            for edge in graph.edges(site):
                other = graph.others[edge]
                gain = walk.gain_from(other, y[other]) if x[other] != y[other] else 0.0
                if gain != gains[other]:
                    out[edge] = max(out[edge], min(abs(gain - gains[other]), STRONGEST))
            walk.set_value(site, x[site])


def ties_between(walk: Any, graph: Graph, pairs: list[tuple[Array, Array]]) -> Floats:
    """Beside `graph.others`: the strongest that is seen from any of these states toward another."""
    ties = np.zeros(len(graph.others))
    for x, y in pairs:
        _measure_ties(walk, x.copy(), y.copy(), graph, np.zeros(len(x)), ties)
    return ties


def weakly_tied_parts(graph: Graph, ties: Floats) -> Ints:
    """A label for each site. In Borůvka's way, each part that is not yet weakly tied to the rest
    joins the one that it is most tied to."""
    n, is_tied = len(graph.starts) - 1, ties > ROUNDING
    first = np.repeat(np.arange(n), np.diff(graph.starts))[is_tied]
    second, ties = graph.others[is_tied].astype(np.int64), ties[is_tied] / 2
    first, second, ties = np.append(first, second), np.append(second, first), np.tile(ties, 2)
    labels, within = np.arange(n), np.zeros(n)
    while True:
        is_inside = first == second
        within += np.bincount(first[is_inside], ties[is_inside], n) / 2
        pairs, codes = np.unique((first * n + second)[~is_inside], return_inverse=True)
        (first, second), ties = np.divmod(pairs, n), np.bincount(codes, ties[~is_inside])
        is_bound = np.bincount(first, ties, n) > np.minimum(WEAK, WEAK_SHARE * within)
        if not is_bound.any():
            return np.unique(labels, return_inverse=True)[1]
        order, partners = np.lexsort((-second, ties)), np.arange(n)
        partners[first[order]] = second[order]
        roots = _roots(np.where(is_bound, partners, np.arange(n)))
        labels, first, second = roots[labels], roots[first], roots[second]
        within = np.bincount(roots, within, n)


def _roots(partners: Ints) -> Ints:
    """Following partners leads to a cycle, whose least member stands for all who reach it."""
    least = np.arange(len(partners))
    for _ in range(len(partners).bit_length()):
        least, partners = np.minimum(least, least[partners]), partners[partners]
    return least[partners]


def slack_of(graph: Graph, ties: Floats, labels: Ints) -> Floats:
    """How much each part's gain may depend on the others, if its ties were measured fairly. Those
    of a mixture are not: they vanish in each of its modes."""
    owners = np.repeat(labels, np.diff(graph.starts))
    outer = ties * (owners != labels[graph.others])
    sums = sum(
        np.bincount(ends, outer, labels.max() + 1) for ends in (owners, labels[graph.others])
    )
    return np.minimum(UNDERRATING * sums, WEAK)
