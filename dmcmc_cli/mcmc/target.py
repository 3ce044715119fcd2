"""What the engine asks of a discrete target, outside compiled code."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.diagnostics.estimates import Averages
from dmcmc_cli.diagnostics.verdict import Shortfall
from dmcmc_cli.mcmc.walk import Ability, Walk


class Costs(NamedTuple):
    """Rough nanoseconds for each thing that a walk does.

    They set how often a chain is read and which sampler `auto` picks. They are declared and not
    measured, so that a seed gives the same run on any machine.
    """

    ratio: float
    apply: float
    changed: float  # to find anew the ratios that one move changes
    restore: float
    census: float
    observe: float = 0.0
    refresh: float = 0.0
    visit: float | None = None  # one site of a sweep, where that is cheaper than a ratio
    reweigh: float = 0.0  # to weigh every move after a refresh, for samplers that hold weights
    stretch: float = 0.0  # lost by interrupting the moves for a reading


@dataclass
class Findings:
    """What a run learnt, for a target to make its tables from."""

    features: Averages
    portraits: Array  # a sample of whole states
    weights: Floats  # their probabilities
    leaders: tuple[Array, Floats] | None = None  # the most probable states, where known exactly


class Target(ABC):
    """A distribution with a neighborhood."""

    costs: Costs
    most_moves: int
    n_sites: int
    n_features: int
    state_names: Sequence[str]
    blank_portrait: Array

    abilities: frozenset[Ability] = frozenset({Ability.ANY_KERNEL})
    # Names with a leading underscore serve `derived`, and are not reported.
    observables: Sequence[str] = ()
    main_table = "summary"
    # The longest list that the walk's `changed` can give.
    most_changed = 0
    # The method that `auto` begins with, and any that it turns to if moves are seldom accepted.
    auto_methods: tuple[str, ...] = ("scan", "rejection_free")
    # Whether the walk is plain Python, which runs the same samplers uncompiled.
    plain = False
    # Whether modes may hide from a few chains, so that warm-up should send out more.
    rugged = False
    # Whether `costs` can be trusted. A user's function may take any time at all.
    knows_costs = True
    # Whether every feature is 0 or 1.
    indicators_only = False
    # Whether they are conditional expectations.
    smooth_features = False
    # Nanoseconds of moves for each that is spent on `refresh`.
    refresh_share = 8.0
    # How many whole states a chain keeps for `tables`, and how much longer their portraits are.
    gallery_size = 0
    gallery_extra = 0
    # log Σ exp(log_target - log_likelihood) over the possible states, where it is known.
    log_reference_mass: float | None = None
    # Where impossible states get a finite penalty: a log_target that only they are below.
    least_possible = -np.inf
    most_enumerable = 2**25
    # What was done to the input that the user should know of.
    notes: Sequence[str] = ()

    @abstractmethod
    def log_target(self, x: Array) -> float:
        """The slow and obvious definition, against which the walk is tested."""

    @abstractmethod
    def walk(self, x: Array) -> Walk:
        """A walk at `x`, whose caches `restore` will fill."""

    @abstractmethod
    def dispersed_start(self, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def given_start(self, initial: Any) -> Array:
        """The state that `run.initial` describes. Raises InputError if there is none."""

    @abstractmethod
    def state_columns(self, portraits: Array) -> Any:
        """A row for each portrait and a column for each of `state_names`."""

    @abstractmethod
    def tables(self, findings: Findings) -> dict[str, Any]:
        """The tables that are this target's own: DataFrames, or functions that make them."""

    @abstractmethod
    def log_n_states(self, most: float) -> float:
        """The log of the number of states. Counting may stop once it passes `most`."""

    @abstractmethod
    def states(self) -> Iterator[Array]:
        """Every state, in blocks of rows."""

    def enumeration_cost(self) -> float:
        """Rough nanoseconds a state."""
        return 50.0 + self.costs.restore + self.costs.census + self.costs.observe

    def shortfalls(self, findings: Findings) -> list[Shortfall]:
        """Reasons for doubt that only the target can see."""
        return []

    def facts(self, findings: Findings) -> dict[str, Any]:
        """Further entries of run.json."""
        return {}

    def describe(self) -> list[str]:
        """How the input was understood, for `dmcmc check`."""
        return [f"{len(self.state_names):,} variables"]

    def probabilities(self, features: Array) -> Array:
        """The first features, along the last axis: those that are probabilities, with errors."""
        return features

    def derived(self, mean: dict[str, Any], variance: dict[str, Any]) -> dict[str, Any]:
        """Further rows of the summary, as functions of the observables' moments."""
        return {}

    def aligned(self, walks: Sequence[Any], sums: list[Floats]) -> list[Floats]:
        """Each chain's sums of features, in columns that mean the same for every chain."""
        return sums

    def raise_fault(self, walk: Any) -> None:  # noqa: B027
        """Raise any error that compiled code could only take note of."""

    def enumerated(self) -> "Enumeration | None":
        """The exact answer, from a target that has a faster way than visiting `states`."""
        return None

    # A target may tune itself during warm-up. `tuning` is saved with each checkpoint.

    @property
    def tuning(self) -> dict[str, Array]:
        return {}

    def adopt(self, tuning: dict[str, Array]) -> None:  # noqa: B027
        """Make later walks use this tuning."""

    def least_warmup(self) -> float:
        """Declared nanoseconds, over all chains, that the last epoch of warm-up must take."""
        return 0.0

    def retuned(self, walks: Sequence[Any], findings: Findings) -> dict[str, Array] | None:
        """A better tuning, or None if the present one will do."""
        return None

    def refocused(self, findings: Findings) -> dict[str, Array] | None:
        """The same, for a tuning of the walk's own `sweep`. Only a run that sweeps asks."""
        return None

    def shortcuts(self, x: Array, findings: Findings, rng: Variates) -> dict[str, Array] | None:
        """The same, for moves to modes that a chain at `x` would seldom reach.

        Only `auto` asks: while the chains are apart, and before it ends warm-up.
        """
        return None


@dataclass
class Enumeration:
    log_evidence: float
    mean: Floats  # of log_target, then of the observables
    variance: Floats
    findings: Findings
    best: Array  # a portrait
    best_log_target: float
    log_evidence_mcse: float = 0.0
