"""Slice sampling of a state's continuous unknowns (Neal 2003), along axes that warm-up learns.

Any axes are correct. The best are the principal ones of the posterior, each an sd long.
"""

import math
from typing import Any, Self

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import Record, inline, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.saving import parts
from dmcmc_cli.compiled.vector import add_scaled, copy
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.plan import Epoch, Outlook, Plan, Tuning

CALLS_AN_AXIS = 6  # to the density, as a rule
WIDTH = 4.0  # of a bracket, in sds
WIDE_SHARE, WIDEST = 1 / 8, 1000.0  # Some are up to this many times wider, to reach other modes.
MOST_WIDENINGS, MOST_NARROWINGS = 32, 200
FARTHEST, SETTLING_STEPS = 30.0, 40  # of a new chain, from the start that was given
SETTLED = 2.0  # Axes are set once every sd is right to within this factor.
LEAST_STEPS = 16  # of all chains, for anything to be learnt


@inline
def draw_from_slice(
    curve: Any, line: Any, level: float, low: float, high: float, rng: Variates
) -> tuple[float, float]:
    """A distance, within a bracket about 0, at which `curve.height(line, distance)` reaches the
    level; and that height, which is the last to have been asked for."""
    for _ in range(MOST_NARROWINGS):
        distance = low + (high - low) * rng.uniform()
        height = curve.height(line, distance)
        if height >= level:
            return distance, height
        low, high = (distance, high) if distance < 0.0 else (low, distance)
    return 0.0, curve.height(line, 0.0)


class Visits(Record):
    count: int = 0
    has_begun: bool = True


class Slices(Kernel):
    """The state must offer `log_target_afresh`, which is -inf wherever it cannot be worked out."""

    axes: Floats  # a row each
    origin: Floats  # scratch
    visits: Visits
    # Of the values at the target's temperature:
    mean: Floats
    squares: Floats

    @classmethod
    def along(cls, axes: Floats, *, is_new: bool) -> Self:
        d, visits = len(axes), Visits(has_begun=not is_new)
        return cls(np.array(axes, order="C"), np.zeros(d), visits, np.zeros(d), np.zeros((d, d)))

    def prepare(self, state: Any, rng: Variates) -> None:
        if not self.visits.has_begun:
            self.visits.has_begun = True
            self.begin(state, rng)

    @outline
    def step(self, state: Any, rng: Variates) -> bool:
        self.slide_along_all(state, rng)
        if state.now.beta == 1.0:
            self.take_note(state.continuous.values)
        return True

    @outline
    def begin(self, state: Any, rng: Variates) -> None:
        """Chains that all began at one point could agree on the wrong mode. So they scatter, and
        then settle to their own discrete values before those are free to follow."""
        reach = FARTHEST ** (2.0 * rng.uniform() - 1.0)
        for axis in range(len(self.axes)):
            copy(self.origin, state.continuous.values)
            distance = reach * (2.0 * rng.uniform() - 1.0)
            while self.height((state, axis), distance) == -math.inf and distance != 0.0:
                distance = distance / 4 if abs(distance) > 1e-12 else 0.0
        state.restore()
        for _ in range(SETTLING_STEPS):
            self.slide_along_all(state, rng)

    @outline
    def slide_along_all(self, state: Any, rng: Variates) -> None:
        for axis in range(len(self.axes)):
            state.now.log_target = self.slide(state, axis, rng)

    def slide(self, state: Any, axis: int, rng: Variates) -> float:
        """Return the log target where it ends."""
        copy(self.origin, state.continuous.values)
        line = state, axis
        level = state.now.log_target - rng.exponential() / state.now.beta
        width = WIDTH / math.sqrt(state.now.beta)
        if rng.uniform() < WIDE_SHARE:
            width *= WIDEST ** rng.uniform()
        low = -width * rng.uniform()
        high, to_the_left = low + width, rng.below(MOST_WIDENINGS)
        for _ in range(to_the_left):
            if not self.height(line, low) > level:
                break
            low -= width
        for _ in range(MOST_WIDENINGS - 1 - to_the_left):
            if not self.height(line, high) > level:
                break
            high += width
        return draw_from_slice(self, line, level, low, high, rng)[1]

    @outline
    def height(self, line: tuple[Any, int], distance: float) -> float:
        state, axis = line
        copy(state.continuous.values, self.origin)
        add_scaled(state.continuous.values, distance, self.axes[axis])
        return state.log_target_afresh()

    def take_note(self, values: Floats) -> None:
        """By Welford's updates."""
        self.visits.count += 1
        gaps, share = self.origin, 1.0 / self.visits.count
        for i in range(len(values)):
            gaps[i] = values[i] - self.mean[i]
        add_scaled(self.mean, share, gaps)
        for i in range(len(values)):
            add_scaled(self.squares[i], (1.0 - share) * gaps[i], gaps)


def first_axes(count: int) -> Tuning:
    return {"axes": np.eye(count)}


def tune_axes(plan: Plan, epoch: Epoch) -> Plan:
    """From the covariance within chains, shrunk towards no correlation along the present axes."""
    kernels, axes = [parts(kernel, Slices)[0] for kernel in epoch.kernels], plan.tuning["axes"]
    count, d = sum(max(kernel.visits.count - 1, 0) for kernel in kernels), len(axes)
    if count < LEAST_STEPS:
        return plan.asking(Outlook.LONGER)
    inverse = np.linalg.inv(axes)
    spread = inverse.T @ np.sum([kernel.squares for kernel in kernels], axis=0) @ inverse / count
    variances, turn = np.linalg.eigh(
        (count * spread + d * np.diag(spread.diagonal())) / (count + d)
    )
    sds = np.sqrt(variances.clip(1e-12, 1e12))
    if np.abs(np.log(sds)).max() < math.log(SETTLED):
        return plan.saying("axes", "Learnt the scales and correlations of the continuous unknowns.")
    return plan.retuned(axes=(turn * sds).T @ axes)
