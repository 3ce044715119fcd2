"""The plan that warm-up revises, and the statistics that it revises it by. Both are plain data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.diagnostics.verdict import APART_R_HAT
from dmcmc_cli.inference.observer import Estimates

Tuning = dict[str, Array]
FLAT, FITTED = "flat", "fitted"  # references: the model's own, and one that is made from its modes


class Outlook(IntEnum):
    """What the stages so far ask of the next epoch. The highest request is granted."""

    READY = 0  # None is needed.
    RETUNED = 1  # One of the same length, to try a new tuning.
    LONGER = 2
    AFRESH = 3  # The kernel has changed, so this epoch's statistics no longer apply.


class Depth(IntEnum):
    """Of a search for modes."""

    NONE = 0
    QUICK = 1
    THOROUGH = 2


@dataclass(frozen=True)
class Plan:
    """How the chains run."""

    method: str
    chains: int
    tuning: Tuning = field(default_factory=dict)
    # For each ladder, FLAT or FITTED, its rungs' `betas` and `anchors`. The target is on both.
    ladders: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    reference: dict[str, Array] | None = None  # of the fitted one
    rates: Sequence[float] = (1.0,)  # steps in a unit of the sampler's own time, at each flat rung
    size: float = 0.0  # of most steps of `multi_flip`, once it is tuned

    search: int = Depth.NONE  # that is due before the next epoch
    searches: int = 0  # made so far
    n_modes: int = 1  # that they found, apart from symmetries
    least_log_evidence: float = -math.inf  # as in their `Findings`
    doubt: str = ""

    outlook: int = Outlook.READY
    epochs: int = 0  # since warm-up began, or tempering did
    steps_apart: float = 0.0  # the longest epoch that the chains spent apart
    next_steps: int = 0  # of an epoch that starts afresh; by default, as few as can be judged
    # While another method is on trial: what to go back to, and what it must beat.
    incumbent: dict[str, Any] | None = None
    cluster_size: float = 0.0  # the mean, in the last trial of cluster moves
    # By chain, the x and the continuous values from which it is to go on; by default, its own.
    restarts: Sequence[tuple[Array, Floats]] = ()
    decisions: dict[str, str] = field(default_factory=dict)  # the last word on each topic

    @property
    def tempered(self) -> bool:
        return bool(self.ladders)

    @property
    def hot_rungs(self) -> list[tuple[str, float]]:
        """The ladder and the β of each rung but the target's."""
        return [(name, beta) for name, own in self.ladders.items() for beta in own["betas"][1:]]

    @property
    def n_rungs(self) -> int:
        return 1 + len(self.hot_rungs)

    @property
    def n_flat_rungs(self) -> int:
        return len(self.ladders[FLAT]["betas"]) if FLAT in self.ladders else 1

    @property
    def is_on_trial(self) -> bool:
        return self.incumbent is not None

    def asking(self, outlook: Outlook, **changes: Any) -> Self:
        return replace(self, outlook=max(self.outlook, outlook), **changes)

    def retuned(self, **tuning: Array) -> Self:
        return self.asking(Outlook.RETUNED, tuning=self.tuning | tuning)

    def saying(self, topic: str, sentence: str) -> Self:
        return replace(self, decisions=self.decisions | {topic: sentence})


class ClockStatistics(NamedTuple):
    """For each flat rung, summed over the chains."""

    steps: Floats
    elapsed: Floats  # in the sampler's own time


class LadderStatistics(NamedTuple):
    """For each pair of neighbouring rungs."""

    rejection: Floats  # the share of swaps
    gap: Floats  # between their slopes
    highest: Floats  # slope


# Looser than the verdict's limits, since warm-up need only show that the chains have met.
AGREED_R_HAT = 1.05
AGREED_GAP, APART_GAP = 0.4, 0.5
LEAST_ESS_A_CHAIN = 25  # below which R-hat is mostly noise


@dataclass(frozen=True, kw_only=True)
class Epoch:
    """What the chains did in one epoch of warm-up."""

    steps: int  # of each chain
    acceptance: float
    r_hat: float  # the worst of any observable, as are the next three
    unsplit_r_hat: float
    ess: float
    ess_within: Callable[[], float]  # of a typical chain on its own, worked out on request
    gap: float  # the largest between two chains' estimates of a probability
    most_log_masses: Callable[[], Floats]  # by chain, a bound on the weight of all that it visited
    clocks: ClockStatistics
    ladders: dict[str, LadderStatistics]
    estimates: Estimates
    states: Sequence[Any]  # by chain
    kernels: Sequence[Any]
    stream: Callable[[str], Any]  # of random numbers, for a named purpose

    def positions(self) -> list[tuple[Array, Floats]]:
        return [(state.x.copy(), state.continuous.values.copy()) for state in self.states]

    @property
    def agree(self) -> bool:
        enough = self.ess >= LEAST_ESS_A_CHAIN * len(self.states)
        return enough and self.r_hat <= AGREED_R_HAT and self.gap <= AGREED_GAP

    @property
    def apart(self) -> bool:
        return self.r_hat > APART_R_HAT or self.gap > APART_GAP

    @property
    def held_apart(self) -> bool:
        """Chains that climb from their starts in step are held by no mode."""
        return self.unsplit_r_hat > APART_R_HAT or self.gap > APART_GAP


Stage = Callable[[Plan, Epoch], Plan]
