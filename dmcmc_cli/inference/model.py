"""What the engine asks of a distribution on a discrete space, outside compiled code.

`Model` is all that sampling needs. What only some models can do is a protocol each.
"""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.errors import InputError
from dmcmc_cli.inference.couplings import Couplings
from dmcmc_cli.inference.factors import Factors, Solution
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.observer import Estimates, Observer, Readings
from dmcmc_cli.inference.plan import Tuning
from dmcmc_cli.inference.state import State


class Report(NamedTuple):
    tables: dict[str, Any]  # DataFrames, or functions that make them
    main_table: str = "summary"
    # Further entries of run.json, with any `notes`. An interrupted run does not wait for them.
    facts: Callable[[], dict[str, Any]] = dict
    remark: str = ""  # that follows the verdict

    def after(self, verdict: str) -> str:
        return f"{verdict} {self.remark}".rstrip()


class _Immutable(ABCMeta):
    def __call__(cls, *args: Any, **keys: Any) -> Any:
        model = super().__call__(*args, **keys)
        vars(model)["_is_built"] = True
        return model


class Model(metaclass=_Immutable):
    """It cannot be changed once it is built, so chains, workers and epochs all share one."""

    variables: Sequence[str]
    readings: Readings
    description: Sequence[str]  # how the input was understood
    notes: Sequence[str] = ()  # what was done to the input that the user should know of

    @abstractmethod
    def log_target(self, x: Array) -> float:
        """The slow and obvious definition, against which the walk is tested."""

    @abstractmethod
    def dispersed_start(self, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def given_start(self, initial: Any) -> Array:
        """The state that `run.initial` describes. Raises InputError if there is none."""

    @abstractmethod
    def moves(self, tuning: Tuning) -> Moves:
        """How a chain gets about. The tuning is empty unless the model is `Tunable`."""

    @abstractmethod
    def observer(self, state: Any) -> Observer: ...

    @abstractmethod
    def columns(self, snapshots: Array) -> Any:
        """A row for each snapshot and a column for each variable."""

    @abstractmethod
    def report(self, estimates: Estimates) -> Report: ...

    def __setattr__(self, name: str, value: Any) -> None:
        if "_is_built" in vars(self):
            raise AttributeError(f"A model cannot change, so {name} cannot be set.")
        super().__setattr__(name, value)


@runtime_checkable
class Tunable(Protocol):
    """Its kernels have a tuning, which the `stages` of its moves improve in warm-up."""

    def first_tuning(self, starts: Sequence[Array]) -> Tuning: ...


def first_moves(model: Model, starts: Sequence[Array] = ()) -> tuple[Tuning, Moves]:
    tuning = model.first_tuning(starts) if isinstance(model, Tunable) else {}
    return tuning, model.moves(tuning)


@runtime_checkable
class Enumerable(Protocol):
    """It is `Tabulated` or `Solvable` too."""

    most_enumerable: int
    cost_of_a_state: float

    def log_n_states(self, most: float) -> float:
        """Counting may stop once it passes `most`."""

    def states(self) -> Iterator[Array]:
        """Every state, in blocks of rows."""


class Rows(NamedTuple):
    """What an observer would read from each of some states."""

    readings: Floats  # log_target, then the observables
    snapshots: Array
    add_up: Callable[[Floats], Floats]  # the features, under a weight for each state
    labels: Sequence[Any] = ()  # of the features, as an observer gives them


@runtime_checkable
class Tabulated(Protocol):
    def tabulate(self, xs: Array) -> Rows: ...


@dataclass(kw_only=True)
class ExactAnswer:
    method: str
    log_evidence: float
    # Of log_target, then of the observables. NaN leaves one to be estimated from the draws.
    mean: Floats
    variance: Floats
    estimates: Estimates
    best: Array  # a snapshot
    best_log_target: float
    draws: tuple[Floats, Array]  # independent readings, and their snapshots
    # Where each state's weight is itself an estimate:
    log_evidence_mcse: float = 0.0
    mcse: Floats | float = 0.0  # of `mean`
    is_sound: bool = True


def impossible() -> InputError:
    return InputError(
        "target: every state has probability 0, so its evidence is impossible or its zeros rule "
        "each other out. Check them."
    )


@runtime_checkable
class Solvable(Protocol):
    """It has a faster way through its states than tabulating them."""

    def solve(self, n_draws: int, rng: np.random.Generator) -> ExactAnswer: ...


@runtime_checkable
class Factorised(Tabulated, Protocol):
    def factors(self) -> Factors: ...

    def read_solution(self, solution: Solution) -> tuple[Floats, dict[str, tuple[float, float]]]:
        """The means of the features; and the mean and variance of each observable that follows."""


@runtime_checkable
class Pairwise(Protocol):
    @property
    def as_pairs(self) -> Couplings: ...


@runtime_checkable
class RunsUserCode(Protocol):
    checksums: dict[str, float]  # of the data that it uses, by name

    def raise_fault(self, state: State) -> None:
        """Raise any error that compiled code could only take note of."""

    def fingerprint(self, x: Array) -> list[float]:
        """All that the user's code says of a state."""
