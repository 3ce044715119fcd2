"""The walk over a plain-Python model's states. It is never compiled."""

import math
from bisect import bisect_right
from typing import Any

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.mcmc.walk import Walk
from dmcmc_cli.targets.python.state_graph import Moves, Node, StateGraph

MOST_VALUES = 8192  # distinct values of all variables together, for `marginals`


class Cursor:
    """The walk's caches. A checkpoint leaves them out, and `restore` fills them in."""

    node: Node
    moves: Moves
    features: dict[tuple[int, Any], int]

    def __init__(self, graph: StateGraph) -> None:
        self.graph, self.features = graph, {}


class PlainWalk(Walk):
    """`x` holds the state as its one element. `labels` are the (variable, value) pairs met."""

    cursor: Cursor
    labels: list[tuple[int, Any]]

    def restore(self) -> None:
        self.go_to(self.cursor.graph.node(self.x[0]))
        if len(self.cursor.features) != len(self.labels):
            self.cursor.features = {label: i for i, label in enumerate(self.labels)}

    def go_to(self, node: Node) -> None:
        cursor = self.cursor
        cursor.node, cursor.moves = node, node.moves
        self.x[0], self.now.log_target = node.state, node.log_target

    def n_moves(self) -> int:
        return len(self.cursor.moves.nodes)

    def n_moves_after(self, move: int) -> int:
        node = self.cursor.moves.nodes[move]
        return len(node.moves.nodes) if node.log_target > -math.inf else 0

    def propose(self, rng: Variates) -> int:
        cumulative = self.cursor.moves.cumulative
        return bisect_right(cumulative, rng.uniform() * cumulative[-1]) if cumulative else -1

    def chance(self, move: int) -> float:
        return self.cursor.moves.chances[move]

    def log_hastings(self, move: int) -> float:
        moves = self.cursor.moves
        back = moves.nodes[move].moves.chances[self.cursor.node.reverse(move)]
        return math.log(back / moves.chances[move]) if back else -math.inf

    def log_ratio(self, move: int) -> float:
        if move < 0:  # There was nothing to propose.
            return -math.inf
        return self.now.beta * (self.cursor.moves.nodes[move].log_target - self.now.log_target)

    def log_ratios(self, out: Floats) -> None:
        beta, here = self.now.beta, self.now.log_target
        for move, there in enumerate(self.cursor.moves.log_targets):
            out[move] = beta * (there - here)

    def apply(self, move: int) -> int:
        origin = self.cursor.node
        self.go_to(self.cursor.moves.nodes[move])
        reverse = self.cursor.moves.places.get(origin.key)
        return origin.reverse(move) if reverse is None else reverse  # That raises the error.

    def observe(self, out: Floats) -> None:
        out[:] = self.cursor.node.reading

    def portray(self, out: Array) -> None:
        if len(out):
            out[0] = self.x[0]

    def census(self, out: Floats, weight: float) -> None:
        node, features = self.cursor.node, self.cursor.features
        for label in node.labels:
            if label not in features and len(features) < MOST_VALUES:
                features[label] = len(features)
                self.labels.append(label)
            out[features.get(label, 0)] += weight
