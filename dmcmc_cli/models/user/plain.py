"""A model that lists its own neighbours. The samplers run on it as plain Python."""

import json
import math
import numbers
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array
from dmcmc_cli.inference.backend import INTERPRETED
from dmcmc_cli.inference.costs import Costs
from dmcmc_cli.inference.kernels.kernel import Every, InTurn
from dmcmc_cli.inference.model import Model, Report, Rows
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.observer import Estimates, Readings
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.state import discrete_only
from dmcmc_cli.models.box import indexed_names
from dmcmc_cli.models.user.captured import checksums
from dmcmc_cli.models.user.plain_walk import MOST_VALUES, Cursor, Labels, PlainObserver, PlainWalk
from dmcmc_cli.models.user.state_graph import Node, StateGraph, coordinates_of
from dmcmc_cli.models.user.tunnels import TRIES, Tunnels, outwards
from dmcmc_cli.models.user.user_file import UserFile, shown

PROBE_STATES, PROBE_CALLS = 200, 20_000
DISPERSAL_STEPS = 100
WALLS_A_STATE = 4  # impossible states to look behind, for each possible one that may be listed


class PlainPython(Model):
    most_enumerable = 2**18

    def __init__(self, file: UserFile) -> None:
        file.function("log_target")
        self.file, self.graph, self.checksums = file, StateGraph(file), checksums(file)
        initial = file.get("initial", "`initial = …`, a possible state")
        self.initial = self._possible(initial, file.name)
        nodes = self._probe()
        lengths = {len(coordinates_of(node.state) or ()) for node in nodes}
        self.graph.dimension = dimension = lengths.pop() if len(lengths) == 1 else 0
        scalar = not dimension or isinstance(self.initial.state, numbers.Number)
        self.variables = file.names(["x"] if scalar else indexed_names(dimension))
        observables = list(self.variables) if dimension else []
        if file.has("observables"):
            self.graph.names = observables = file.observable_names(self.initial.state)
        self.readings = Readings(np.empty(1, object), MOST_VALUES, observables, features="values")
        self._test_repeatable(nodes)
        if file.is_vectorized:
            rows = [np.atleast_1d(node.state) for node in nodes[:20]]
            file.require_separate_rows("log_target", np.array(rows))
        self.degree = max(1, *(len(node.neighbours.nodes) for node in nodes))
        # Counting the states is as much work as weighing them, and is lost if there are too many.
        self.cost_of_a_state = 2e5 + 5e3 * self.degree
        self.description = [
            f"plain Python, starting from {shown(self.initial.state)}",
            "near the start, neighbours are symmetric and values are finite and repeatable",
        ]

    def moves(self, tuning: Tuning) -> Moves:
        listing = 500 * self.degree  # Even one move needs its own neighbours listed.
        costs = Costs(
            ratio=1000 + listing,
            apply=1000,
            changed=2 * listing,
            restore=1000,
            features=100 + 100 * self.graph.dimension,
            auxiliary=TRIES * (1000 + listing),
            auxiliary_share=8.0,
            is_spare=True,
            observe=200 + 200 * len(self.readings.observables),
        )
        return Moves(
            new_state=lambda x: PlainWalk(*discrete_only(x), Cursor(self.graph, x[0])),
            costs=costs,
            n_sites=self.degree,
            most_moves=self.degree,
            compose=lambda chain: InTurn(chain.sampler, Every.of(chain.stride, Tunnels())),
            backend=INTERPRETED,
            methods=("naive", "informed"),
            rugged=True,
        )

    def observer(self, state: Any) -> PlainObserver:
        return PlainObserver(Labels())

    def _possible(self, state: Any, place: str) -> Node:
        node = self.graph.node(state)
        if node.log_target == -math.inf:
            raise self.file.broken(
                "log_target",
                f"the start {shown(state)}, from {place}, is impossible: its log_target is -inf. "
                "Start from a possible state",
            )
        return node

    def _probe(self) -> list[Node]:
        """Check the moves near the start, so that most faults show before anything is written."""
        nodes, calls = [], 0
        for node in islice(outwards(self.initial, self.graph, 1), PROBE_STATES):
            nodes.append(node)
            for move, other in enumerate(node.neighbours.nodes):
                if other.log_target > -math.inf and calls < PROBE_CALLS:
                    node.reverse(move)
                    calls += len(other.neighbours.nodes)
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
            if twin.neighbours.places.keys() != node.neighbours.places.keys():
                raise self.file.broken(
                    self.graph.lister,
                    f"the neighbours of {shown(node.state)} differ from call to call. They must be "
                    "repeatable: list them all",
                )

    def log_target(self, x: Array) -> float:
        return self.file.log_density("log_target", x[0])

    def raise_fault(self, state: Any) -> None:
        """Plain Python raises its own at once."""

    def fingerprint(self, x: Array) -> list[float]:
        near = (node := self.graph.node(x[0])).neighbours
        return [node.log_target, *node.reading, *near.log_targets, *near.chances]

    def dispersed_start(self, rng: np.random.Generator) -> Array:
        node = self.initial
        for _ in range(min(DISPERSAL_STEPS, PROBE_CALLS // self.degree) + rng.integers(2)):
            if possible := [
                other for other in node.neighbours.nodes if other.log_target > -math.inf
            ]:
                node = possible[rng.integers(len(possible))]
        return _boxed([node.state])[0]

    def given_start(self, initial: Any) -> Array:
        return _boxed([self._possible(_like(self.initial.state, initial), "run.initial").state])[0]

    def columns(self, snapshots: Array) -> Any:
        if not self.graph.dimension:
            return pd.DataFrame({"x": pd.array(snapshots[:, 0], dtype="str")})
        rows = json.loads(f"[{','.join(snapshots[:, 0])}]")
        return np.array(rows).reshape(len(rows), self.graph.dimension)

    def report(self, estimates: Estimates) -> Report:
        if not estimates.labels:
            note = f"There is no marginals table: there are over {MOST_VALUES:,} values."
            return Report({}, facts=lambda: {"notes": [note]})
        table = {
            "variable": [self.variables[i] for i, _ in estimates.labels],
            "value": [value for _, value in estimates.labels],
            "probability": estimates.features.mean,
            "mcse": estimates.features.mcse,
        }
        return Report({"marginals": pd.DataFrame(table)})

    def log_n_states(self, most: float) -> float:
        """While a wall has not been looked behind, there may be any number."""
        possible = walls = 0
        for node in outwards(self.initial, self.graph):
            possible += node.log_target > -math.inf
            walls += node.log_target == -math.inf
            if max(possible, walls / WALLS_A_STATE) > most:
                return math.log(most + 1)
        return math.log(possible)

    def states(self) -> Iterator[Array]:
        yield _boxed(self._every_state)

    @cached_property
    def _every_state(self) -> list[Any]:
        nodes = outwards(self.initial, self.graph)
        return [node.state for node in nodes if node.log_target > -math.inf]

    @cached_property
    def _features(self) -> dict[Any, int]:
        """The number of each (variable, value), unless there are too many to report."""
        labels = {label for state in self._every_state for label in self.graph.node(state).labels}
        return (
            {label: i for i, label in enumerate(sorted(labels))}
            if len(labels) < MOST_VALUES
            else {}
        )

    def tabulate(self, xs: Array) -> Rows:
        nodes, features = [self.graph.node(state) for state in xs[:, 0]], self._features
        places = np.array([[features[label] for label in n.labels if features] for n in nodes], int)
        return Rows(
            readings=np.array([[node.log_target, *node.reading] for node in nodes]),
            snapshots=_boxed([node.text for node in nodes]),
            add_up=lambda w: np.bincount(places.ravel(), w.repeat(places.shape[1]), len(features)),
            labels=list(features),
        )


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
