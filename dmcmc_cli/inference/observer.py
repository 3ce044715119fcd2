"""What is read from a state, and what the readings add up to.

A reading has three parts. *Observables* are a few numbers, which get a row of the summary each.
*Features* are many numbers, of which only the means are wanted; the first are probabilities. A
*snapshot* is the state in the form in which it is kept.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled import Struct
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import copy
from dmcmc_cli.diagnostics.estimates import Averages


class Observer(Struct):
    def observe(self, state: Any, out: Floats) -> None:
        """Write the observables, in order."""

    def add_features(self, state: Any, out: Floats, weight: float) -> None:
        raise NotImplementedError

    def snapshot(self, state: Any, out: Array) -> None:
        """`out` is empty if states are not kept."""
        copy(out, state.x)

    def draw_symmetry(self, rng: Variates) -> None:
        """Choose a symmetry of the target, under which the next reading is to be taken."""

    # These two are never compiled.

    def extra_width(self) -> int:
        """How much longer than a draw's a snapshot is in the sample that tables are made from."""
        return 0

    def feature_labels(self) -> Sequence[Any] | None:
        """What each feature stands for, if they are numbered as a chain comes upon them."""
        return None


class Readings(NamedTuple):
    """The shape of a model's readings."""

    blank_snapshot: Array
    n_features: int
    # Names with a leading underscore serve `derived`, and are not reported.
    observables: Sequence[str] = ()
    # Further rows of the summary, from the observables' means and variances by name.
    derived: Callable[[dict[str, Any], dict[str, Any]], dict[str, Any]] = lambda mean, variance: {}
    has_quantiles: bool = False  # in the summary
    n_probabilities: int | None = None  # by default, every feature is one
    features: Literal["indicators", "values", "conditional means"] = "indicators"
    # With more probabilities than this in doubt, a run is judged by their typical error.
    most_judged_singly: float = np.inf
    sample_size: int = 0  # the snapshots that a chain keeps for the model's own tables
    # Where impossible states get a finite penalty: a log_target that only they are below.
    least_possible: float = -np.inf


@dataclass
class Estimates:
    """What a run learnt, for a model to make its tables from."""

    features: Averages
    snapshots: Array  # a sample of whole states
    weights: Floats  # their probabilities
    leaders: tuple[Array, Floats] | None = None  # the most probable states, where known exactly
    labels: Sequence[Any] = ()  # of the features, if the observers gave any
    # The errors of the probabilities of so many events, given the number of each snapshot's own:
    mcse_of_events: Callable[[Array, int], Floats] = lambda events, count: np.zeros(count)


def aligned(observers: Sequence[Observer], sums: list[Floats]) -> tuple[list[Floats], list[Any]]:
    """Each chain's sums of features, in columns that mean the same for all; and their labels.

    If any chain ran out of columns, no feature is left.
    """
    met = [labels for observer in observers if (labels := observer.feature_labels()) is not None]
    if not met:
        return sums, []
    labels = sorted(set().union(*met)) if max(map(len, met)) < sums[0].shape[1] else []
    places = {label: i for i, label in enumerate(labels)}
    result = [np.zeros((len(rows), len(places))) for rows in sums]
    for own, rows, out in zip(met, sums, result if places else ()):
        out[:, [places[label] for label in own]] = rows[:, : len(own)]
    return result, labels
