"""The walk over a plain-Python model's states. It is never compiled."""

import math
from typing import Any

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.saving import SelfSaving
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.walk import Walk
from dmcmc_cli.models.user.state_graph import Neighbours, Node, StateGraph

MOST_VALUES = 8192  # distinct values of all variables together, for `marginals`


class Cursor(SelfSaving):
    """The walk's caches, which are saved as the state that they belong to."""

    node: Node
    neighbours: Neighbours

    def __init__(self, graph: StateGraph, state: Any) -> None:
        self.graph = graph
        self.reinstate(state)

    def contents(self) -> Any:
        return self.node.state

    def reinstate(self, contents: Any) -> None:
        self.node = self.graph.node(contents)
        self.neighbours = self.node.neighbours


class PlainWalk(Walk):
    """`x` holds the state as its one element."""

    cursor: Cursor

    def restore(self) -> None:
        self.go_to(self.cursor.graph.node(self.x[0]))

    def go_to(self, node: Node) -> None:
        cursor = self.cursor
        cursor.node, cursor.neighbours = node, node.neighbours
        self.x[0], self.now.log_target = node.state, node.log_target

    def n_moves(self) -> int:
        return len(self.cursor.neighbours.nodes)

    def n_moves_after(self, move: int) -> int:
        node = self.cursor.neighbours.nodes[move]
        return len(node.neighbours.nodes) if node.log_target > -math.inf else 0

    def propose(self, rng: Variates) -> int:
        return self.cursor.neighbours.draw(rng)

    def chance(self, move: int) -> float:
        return self.cursor.neighbours.chances[move]

    def log_hastings(self, move: int) -> float:
        return self.cursor.node.log_hastings(move)

    def log_ratio(self, move: int) -> float:
        if move < 0:  # There was nothing to propose.
            return -math.inf
        return self.now.beta * (self.cursor.neighbours.nodes[move].log_target - self.now.log_target)

    def log_ratios(self, out: Floats) -> None:
        beta, here = self.now.beta, self.now.log_target
        for move, there in enumerate(self.cursor.neighbours.log_targets):
            out[move] = beta * (there - here)

    def apply(self, move: int) -> int:
        origin = self.cursor.node
        self.go_to(self.cursor.neighbours.nodes[move])
        reverse = self.cursor.neighbours.places.get(origin.key)
        return origin.reverse(move) if reverse is None else reverse  # That raises the error.


class Labels(SelfSaving):
    """The (variable, value) pairs that a chain has met, each with the number of its feature."""

    def __init__(self) -> None:
        self.features: dict[tuple[int, Any], int] = {}

    def contents(self) -> Any:
        return list(self.features)

    def reinstate(self, contents: Any) -> None:
        self.features = {label: i for i, label in enumerate(contents)}


class PlainObserver(Observer):
    labels: Labels

    def observe(self, state: PlainWalk, out: Floats) -> None:
        out[:] = state.cursor.node.reading

    def add_features(self, state: PlainWalk, out: Floats, weight: float) -> None:
        features = self.labels.features
        for label in state.cursor.node.labels:
            if label not in features and len(features) < MOST_VALUES:
                features[label] = len(features)
            out[features.get(label, 0)] += weight

    def snapshot(self, state: PlainWalk, out: Array) -> None:
        if len(out):
            out[0] = state.cursor.node.text

    def feature_labels(self) -> list[Any]:
        return self.labels.contents()
