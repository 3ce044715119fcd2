"""A model that lists its own neighbours. The samplers run on it as plain Python."""

import math
import numbers
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.mcmc.target import Costs, Findings, Target
from dmcmc_cli.mcmc.walk import Position
from dmcmc_cli.targets.box import indexed_names
from dmcmc_cli.targets.python.plain_walk import MOST_VALUES, Cursor, PlainWalk
from dmcmc_cli.targets.python.state_graph import Node, StateGraph, coordinates_of, text_of
from dmcmc_cli.targets.python.user_file import UserFile, shown

PROBE_STATES, PROBE_CALLS = 200, 20_000
DISPERSAL_STEPS = 100


class PlainPython(Target):
    plain = True
    rugged = True
    knows_costs = False
    auto_methods = ("naive", "informed")
    n_features = MOST_VALUES
    most_enumerable = 2**18

    def __init__(self, file: UserFile) -> None:
        file.function("log_target")
        self.file, self.graph = file, StateGraph(file)
        initial = file.get("initial", "`initial = …`, a possible state")
        self.initial = self._possible(initial, file.name)
        self.blank_portrait = np.empty(1, object)
        nodes = self._probe()
        lengths = {len(coordinates_of(node.state) or ()) for node in nodes}
        self.graph.dimension = dimension = lengths.pop() if len(lengths) == 1 else 0
        scalar = not dimension or isinstance(self.initial.state, numbers.Number)
        self.state_names = ["x"] if scalar else indexed_names(dimension)
        if file.has("observables"):
            self.graph.names = self.observables = observable_names(file, self.initial.state)
        else:
            self.observables = self.state_names if dimension else ()
        self._test_repeatable(nodes)
        self.most_moves = self.n_sites = max(1, *(len(node.moves.nodes) for node in nodes))
        listing = 500 * self.most_moves  # Even one move needs its own neighbours listed.
        self.costs = Costs(
            ratio=1000 + listing, apply=1000, changed=2 * listing, restore=1000,
            census=100 + 100 * dimension, observe=200 + 200 * len(self.observables),
        )  # fmt: skip

    def _possible(self, state: Any, place: str) -> Node:
        node = self.graph.node(state)
        if node.log_target == -math.inf:
            raise self.file.broken(
                "log_target",
                f"the start {shown(state)}, from {place}, is impossible: its log_target is -inf. "
                "Start from a possible state",
            )
        return node

    def _reachable(self) -> Iterator[Node]:
        """The possible states, outwards from the start."""
        yield self.initial
        queue, seen = [self.initial.state], {self.initial.key}
        for state in queue:
            for other in self.graph.node(state).moves.nodes:
                if other.log_target > -math.inf and other.key not in seen:
                    seen.add(other.key)
                    queue.append(other.state)
                    yield other

    def _probe(self) -> list[Node]:
        """Check the moves near the start, so that most faults show before anything is written."""
        nodes, calls = [], 0
        for node in islice(self._reachable(), PROBE_STATES):
            nodes.append(node)
            for move, other in enumerate(node.moves.nodes):
                if other.log_target > -math.inf and calls < PROBE_CALLS:
                    node.reverse(move)
                    calls += len(other.moves.nodes)
            if calls >= PROBE_CALLS:
                break
        return nodes

    def _test_repeatable(self, nodes: list[Node]) -> None:
        again = StateGraph(self.file)
        for node in nodes[:20]:
            self.graph.observe(node.state)
            twin = again.node(node.state)
            if twin.log_target != node.log_target:
                raise self.file.broken(
                    "log_target",
                    f"log_target({shown(node.state)}) gave {node.log_target}, then "
                    f"{twin.log_target}. It must be repeatable: remove any randomness",
                )
            if twin.moves.places.keys() != node.moves.places.keys():
                raise self.file.broken(
                    self.graph.lister,
                    f"the neighbours of {shown(node.state)} differ from call to call. They must be "
                    "repeatable: list them all",
                )

    def describe(self) -> list[str]:
        return [
            f"plain Python, starting from {shown(self.initial.state)}",
            "near the start, neighbours are symmetric and values are finite and repeatable",
        ]

    def log_target(self, x: Array) -> float:
        return self.file.log_density("log_target", x[0])

    def walk(self, x: Array) -> PlainWalk:
        return PlainWalk(x, np.zeros(0), Position(), Cursor(self.graph), [])

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        node = self.initial
        for _ in range(min(DISPERSAL_STEPS, PROBE_CALLS // self.most_moves) + rng.integers(2)):
            if possible := [other for other in node.moves.nodes if other.log_target > -math.inf]:
                node = possible[rng.integers(len(possible))]
        return _boxed([node.state])[0]

    def given_start(self, initial: Any) -> Array:
        return _boxed([self._possible(_like(self.initial.state, initial), "run.initial").state])[0]

    def state_columns(self, portraits: Array) -> Any:
        if not self.graph.dimension:
            return pd.DataFrame({"x": pd.array([text_of(x) for x in portraits[:, 0]], dtype="str")})
        rows = [self.graph.coordinates(state) for state in portraits[:, 0]]
        return np.array(rows).reshape(len(rows), self.graph.dimension)

    def aligned(self, walks: Sequence[Any], sums: list[Floats]) -> list[Floats]:
        """Each chain numbers the values in the order in which it meets them."""
        met = {label for walk in walks for label in walk.labels}
        self._labels = sorted(met) if all(len(w.labels) < MOST_VALUES for w in walks) else []
        places = {label: i for i, label in enumerate(self._labels)}
        result = [np.zeros((len(rows), len(places))) for rows in sums]
        for walk, rows, out in zip(walks, sums, result if places else ()):
            out[:, [places[label] for label in walk.labels]] = rows[:, : len(walk.labels)]
        return result

    def tables(self, findings: Findings) -> dict[str, pd.DataFrame]:
        if not self._labels:
            self.notes = [f"There is no marginals table: there are over {MOST_VALUES:,} values."]
            return {}
        table = {
            "variable": [self.state_names[i] for i, _ in self._labels],
            "value": [value for _, value in self._labels],
            "probability": findings.features.mean,
            "mcse": findings.features.mcse,
        }
        return {"marginals": pd.DataFrame(table)}

    def log_n_states(self, most: float) -> float:
        return math.log(sum(1 for _ in islice(self._reachable(), int(most) + 1)))

    def states(self) -> Iterator[Array]:
        yield _boxed([node.state for node in self._reachable()])


def observable_names(file: UserFile, state: Any) -> list[str]:
    names = file.call("observables", state, lambda values: [str(name) for name in values.keys()])  # noqa: SIM118
    for name in names:
        if name in ("", "log_target", "chain", "draw", "step", "accepted") or name[0] == "_":
            raise file.broken("observables", f"the name {name!r} is reserved. Choose another")
    return names


def _boxed(states: list[Any]) -> Array:
    """A column of objects, which numpy would otherwise take apart."""
    return np.fromiter(states, object, len(states))[:, None]


def _like(model: Any, given: Any) -> Any:
    """A value from a config, in the form of the file's own states."""
    if isinstance(model, np.ndarray):
        return np.array(given) if np.ndim(given) else np.full(model.shape, given, model.dtype)
    if isinstance(model, tuple | list):
        items = given if isinstance(given, list) else [given] * len(model)
        return type(model)(_like(model[0], item) if model else item for item in items)
    return str(given) if isinstance(model, str) else given
