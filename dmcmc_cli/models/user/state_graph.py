"""The states of a plain-Python model, discovered as a chain meets them.

The user's functions must be repeatable, so their answers for recent states are remembered.
"""

import json
import math
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from dmcmc_cli.errors import ModelError
from dmcmc_cli.models.user.user_file import UserFile, shown

MOST_REMEMBERED = 50_000


def key_of(state: Any) -> Hashable:
    """Equal for equal states, whether they come as arrays, lists or tuples."""
    if isinstance(state, int | str | float | frozenset):
        return state
    if isinstance(state, np.ndarray):
        return tuple(state.ravel().tolist())
    if isinstance(state, np.generic):
        return state.item()
    if isinstance(state, tuple | list):
        try:
            hash(key := tuple(state))
        except TypeError:
            return tuple(map(key_of, state))
        return key
    raise TypeError(f"a state must be a number, string, tuple or array, not {shown(state)}")


def coordinates_of(state: Any) -> tuple[Any, ...] | None:
    key = key_of(state)
    values = key if isinstance(key, tuple) else (key,)
    return values if all(isinstance(v, int | float | np.number) for v in values) else None


def text_of(state: Any) -> str:
    key = key_of(state)
    return str(sorted(key, key=repr) if isinstance(key, frozenset) else key)


@dataclass
class Neighbours:
    nodes: list[Node]
    places: dict[Hashable, int]
    chances: list[float]

    @cached_property
    def log_targets(self) -> list[float]:
        new = [node for node in self.nodes if "log_target" not in vars(node)]
        if new and (file := new[0].graph.file).is_vectorized:
            rows = np.array([np.atleast_1d(node.state) for node in new])
            for node, value in zip(new, file.log_densities("log_target", rows).tolist()):
                node.log_target = value
        return [node.log_target for node in self.nodes]

    @cached_property
    def cumulative(self) -> list[float]:
        return list(accumulate(self.chances))

    def draw(self, rng: Any) -> int:
        """A move, or -1 if there is none."""
        cumulative = self.cumulative
        return bisect_right(cumulative, rng.uniform() * cumulative[-1]) if cumulative else -1


class Node:
    """A state. The user's code is asked about it only when an answer is needed."""

    def __init__(self, graph: StateGraph, key: Hashable, state: Any) -> None:
        self.graph, self.key, self.state = graph, key, state

    @cached_property
    def log_target(self) -> float:
        return self.graph.file.log_density("log_target", _unshared(self.state))

    @cached_property
    def neighbours(self) -> Neighbours:
        return self.graph.neighbours_of(self)

    @cached_property
    def reading(self) -> Sequence[float]:
        return self.graph.observe(self.state)

    @cached_property
    def labels(self) -> list[tuple[int, Any]]:
        """Each variable's number and value."""
        graph, state = self.graph, self.state
        return list(enumerate(graph.coordinates(state) if graph.dimension else [text_of(state)]))

    @cached_property
    def text(self) -> str:
        """Its snapshot. Thousands of strings pass between processes far faster than objects do."""
        if not self.graph.dimension:
            return text_of(self.state)
        return json.dumps(self.graph.coordinates(self.state), default=lambda number: number.item())

    def log_hastings(self, move: int) -> float:
        near = self.neighbours
        back = near.nodes[move].neighbours.chances[self.reverse(move)]
        return math.log(back / near.chances[move]) if back else -math.inf

    def reverse(self, move: int) -> int:
        other = self.neighbours.nodes[move]
        back = other.neighbours.places.get(self.key)
        if back is None:
            x, y = shown(self.state), shown(other.state)
            raise self.graph.file.broken(
                self.graph.lister,
                f"{y} is a neighbour of {x}, but {x} is not a neighbour of {y}. Every move needs "
                "a way back",
            )
        return back


class StateGraph:
    def __init__(self, file: UserFile) -> None:
        self.file = file
        self.lister = "proposal" if file.has("proposal") else "neighbors"
        file.function(self.lister)
        self.dimension = 0  # of states that are all numbers, and all as long
        self.names: list[str] | None = None  # of the user's own observables
        self._nodes: dict[Hashable, Node] = {}
        self._expanded: list[Node] = []
        self._remembered = 0

    def node(self, state: Any, key: Hashable = None) -> Node:
        if key is None:
            try:
                key = key_of(state)
            except TypeError as error:
                raise ModelError(f"{self.file.name}: {error}.") from None
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = Node(self, key, state)
        return node

    def neighbours_of(self, origin: Node) -> Neighbours:
        if self._remembered > MOST_REMEMBERED:
            for node in self._expanded:
                del node.neighbours
            self._nodes, self._expanded, self._remembered = {}, [], 0
        convert = _with_chances if self.lister == "proposal" else _equally_likely
        listed = self.file.call(self.lister, _unshared(origin.state), convert)
        if self.lister == "neighbors":
            listed.pop(origin.key, None)
        nodes = [self.node(state, key) for key, (state, _) in listed.items()]
        total = sum(weight for _, weight in listed.values())
        chances = [weight / total for _, weight in listed.values()]
        self._expanded.append(origin)
        self._remembered += len(nodes) + 1
        index = {key: i for i, key in enumerate(listed)}
        return Neighbours(nodes, index, chances)

    def coordinates(self, state: Any) -> tuple[Any, ...]:
        values = coordinates_of(state)
        if values is None or len(values) != self.dimension:
            raise ModelError(
                f"{self.file.name}: the state {shown(state)} is not {self.dimension} numbers, as "
                "those near the start are. Give states one shape, or make them strings."
            )
        return values

    def observe(self, state: Any) -> Sequence[float]:
        if self.names is None:
            return self.coordinates(state) if self.dimension else ()
        return self.file.observed(self.names, _unshared(state))


def _unshared(state: Any) -> Any:
    """The user's code may change an array in place, or yield the same one again."""
    return state.copy() if isinstance(state, np.ndarray | list) else state


def _in_fixed_order(states: Iterable[Any]) -> Iterable[Any]:
    """The order of a set of strings differs from one process to the next."""
    return sorted(states, key=text_of) if isinstance(states, set | frozenset) else states


def _equally_likely(states: Iterable[Any]) -> dict[Hashable, tuple[Any, float]]:
    return {key_of(state): (_unshared(state), 1.0) for state in _in_fixed_order(states)}


def _with_chances(proposal: Any) -> dict[Hashable, tuple[Any, float]]:
    states, log_chances = (proposal, proposal.values()) if isinstance(proposal, dict) else proposal
    states, logs = [_unshared(state) for state in states], [float(v) for v in log_chances]
    highest = max(logs, default=0.0)
    if len(states) != len(logs) or not math.isfinite(highest) or any(map(math.isnan, logs)):
        raise ValueError("it must return the neighbours, and a log probability for each")
    listed: dict[Hashable, tuple[Any, float]] = {}
    for state, log_chance in zip(states, logs):
        earlier = listed.get(key := key_of(state), (state, 0.0))[1]
        listed[key] = state, earlier + math.exp(log_chance - highest)
    return listed
