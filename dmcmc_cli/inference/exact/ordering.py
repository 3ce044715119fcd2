"""An order in which to eliminate a graph's variables, so that the tables on the way stay small.

Eliminating a variable makes a table over it and its neighbours, and then joins them to each other.
Finding the best order is NP-hard, so three greedy rules are tried (Kjærulff 1990).
"""

import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

Neighbours = list[set[int]]
Rule = Callable[[int, Neighbours, Sequence[int]], float]

MOST_NEIGHBOURS = 40  # No table over more could be held, so their score need not be worked out.
GOOD_ENTRIES = 500  # a variable. A better order would save less than it takes to find.
MOST_SAVED = 1000  # times, by the slowest rule over the quickest


class Order(NamedTuple):
    entries: float  # of all its tables
    variables: list[int]


def best_order(sizes: Sequence[int], scopes: Iterable[Sequence[int]], most: float) -> Order | None:
    """Unless its tables would hold more than `most` entries."""
    near: Neighbours = [set() for _ in sizes]
    for scope in scopes:
        for variable in scope:
            near[variable].update(scope)
    for variable, others in enumerate(near):
        others.discard(variable)
    best = _greedy(_table_size, near, sizes, MOST_SAVED * most)
    rules = (_as_numbered, _fill_in) if best else (_as_numbered,)
    for rule in rules:
        if not best or best.entries > min(GOOD_ENTRIES * len(sizes), most):
            best = _greedy(rule, near, sizes, min(best.entries, most) if best else most) or best
    return best if best and best.entries <= most else None


def _table_size(variable: int, near: Neighbours, sizes: Sequence[int]) -> float:
    return sizes[variable] * math.prod([sizes[other] for other in near[variable]])


def _as_numbered(variable: int, near: Neighbours, sizes: Sequence[int]) -> float:
    """A lattice is best taken row by row, which no local rule finds."""
    return variable


def _fill_in(variable: int, near: Neighbours, sizes: Sequence[int]) -> float:
    """The edges that it would add. Ties go to the smaller table."""
    others = near[variable]
    missing = sum([len(others - near[other]) - 1 for other in others])
    return missing + 1e-3 * math.log(_table_size(variable, near, sizes))


def _greedy(rule: Rule, graph: Neighbours, sizes: Sequence[int], most: float) -> Order | None:
    near = [set(others) for others in graph]

    def score(variable: int) -> float:
        return rule(variable, near, sizes) if len(near[variable]) <= MOST_NEIGHBOURS else math.inf

    scores = {variable: score(variable) for variable in range(len(near))}
    heap = sorted((value, variable) for variable, value in scores.items())
    entries, order = 0.0, []
    while scores:
        value, variable = heapq.heappop(heap)
        if scores.get(variable) != value:
            continue
        if value == math.inf or (entries := entries + _table_size(variable, near, sizes)) > most:
            return None
        order.append(variable)
        del scores[variable]
        touched = others = near[variable]
        for other in others:
            near[other] |= others
            near[other] -= {other, variable}
        if rule is _fill_in and value >= 1:  # New edges change their common neighbours' scores.
            touched = others.union(*(near[other] for other in others))
        for other in touched:
            if (value := score(other)) != scores[other]:
                scores[other] = value
                heapq.heappush(heap, (value, other))
    return Order(entries, order)
