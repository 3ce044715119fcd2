"""The plan that warm-up revises, and the statistics that it revises it by. Both are plain data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Self

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.inference.observer import Estimates

Tuning = dict[str, Array]


class Outlook(IntEnum):
    """What the stages so far ask of the next epoch. The highest request is granted."""

    READY = 0  # None is needed.
    RETUNED = 1  # One of the same length, to try a new tuning.
    LONGER = 2
    AFRESH = 3  # The kernel has changed, so this epoch's statistics no longer apply.


@dataclass(frozen=True)
class Plan:
    """How the chains run. Each list has an entry for each rung of the ladder."""

    method: str
    chains: int
    tuning: Tuning = field(default_factory=dict)
    betas: Sequence[float] = (1.0,)
    anchors: Sequence[float] = (0.0,)  # high log likelihoods, which keep exponentials in range
    rates: Sequence[float] = (1.0,)  # steps in a unit of the sampler's own time

    outlook: int = Outlook.READY
    epochs: int = 0  # since warm-up began, or tempering did
    steps_apart: float = 0.0  # the longest epoch that the chains spent apart
    next_steps: int = 0  # of an epoch that starts afresh; by default, as few as can be judged
    # While another method is on trial: what to go back to, and what it must beat.
    incumbent: dict[str, Any] | None = None
    decisions: dict[str, str] = field(default_factory=dict)  # the last word on each topic

    @property
    def tempered(self) -> bool:
        return len(self.betas) > 1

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
    """For each rung, summed over the chains."""

    steps: Floats
    elapsed: Floats  # in the sampler's own time


class LadderStatistics(NamedTuple):
    """For each pair of neighbouring rungs."""

    rejection: Floats  # the share of swaps
    highest: Floats  # log likelihood


# Looser than the verdict's limits, since warm-up need only show that the chains have met.
AGREED_R_HAT, APART_R_HAT = 1.05, 1.1
AGREED_GAP, APART_GAP = 0.4, 0.5
LEAST_ESS_A_CHAIN = 25  # below which R-hat is mostly noise


@dataclass(frozen=True, kw_only=True)
class Epoch:
    """What the chains did in one epoch of warm-up."""

    steps: int  # of each chain
    acceptance: float
    r_hat: float  # the worst of any observable, as are the next two
    ess: float
    ess_within: Callable[[], float]  # of a typical chain on its own, worked out on request
    gap: float  # the largest between two chains' estimates of a probability
    clocks: ClockStatistics
    ladder: LadderStatistics | None
    estimates: Estimates
    states: Sequence[Any]  # by chain
    kernels: Sequence[Any]
    stream: Callable[[str], Any]  # of random numbers, for a named purpose

    @property
    def agree(self) -> bool:
        enough = self.ess >= LEAST_ESS_A_CHAIN * len(self.states)
        return enough and self.r_hat <= AGREED_R_HAT and self.gap <= AGREED_GAP

    @property
    def apart(self) -> bool:
        return self.r_hat > APART_R_HAT or self.gap > APART_GAP


Stage = Callable[[Plan, Epoch], Plan]
