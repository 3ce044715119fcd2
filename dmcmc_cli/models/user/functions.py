"""The functions of a user's model in a box, in plain Python, each as one of x and theta."""

import inspect
import math
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.errors import ModelError
from dmcmc_cli.models.user.user_file import UserFile, is_reserved, shown

MOST_CONTINUOUS = 1000


class Functions:
    """Without continuous unknowns, theta is empty."""

    def __init__(self, file: UserFile) -> None:
        self.file, self.takes_theta = file, cache(self._takes_theta)
        starts = _continuous(file)
        self.theta_names, self.theta = list(starts), np.array(list(starts.values()), float)
        gradient = vars(file.module).get("gradient")
        self.has_gradient = callable(gradient) and gradient is not np.gradient
        self.observable_names: list[str] = []

    def name_observables(self, x: Array) -> None:
        self.observable_names = self.file.observable_names(
            *self._given("observables", x, self.theta)
        )

    def _takes_theta(self, name: str) -> bool:
        return bool(len(self.theta)) and _accepts(self.file.function(name), 2)

    def _given(self, name: str, x: Array, theta: Floats) -> tuple[Array, ...]:
        return (x, theta.copy()) if self.takes_theta(name) else (x,)

    def thetas_near_start(self, count: int) -> Floats:
        return self.theta + np.random.default_rng(0).uniform(-1, 1, (count, len(self.theta)))

    def log_target(self, x: Array, theta: Floats) -> float:
        return self.file.log_density("log_target", *self._given("log_target", x, theta))

    def log_targets(self, xs: Array, theta: Floats) -> Floats:
        return self.file.log_densities("log_target", *self._given("log_target", xs, theta))

    def observables(self, x: Array, theta: Floats) -> list[float]:
        return self.file.observed(self.observable_names, *self._given("observables", x, theta))

    def gradient(self, x: Array, theta: Floats) -> Floats:
        """It is only a guide, so where it is NaN it is taken as 0."""

        def as_slopes(value: Any) -> Floats:
            if (slopes := np.asarray(value, float).ravel()).size != x.size:
                raise ValueError(f"it must return {x.size:,} numbers, not {shown(value)}")
            return np.where(slopes == slopes, slopes, 0.0)

        state, *rest = self._given("gradient", x, theta)
        return self.file.call("gradient", state, as_slopes, *rest)


def _accepts(function: Any, count: int) -> bool:
    """Whether it may be called with so many arguments."""
    with suppress(ValueError):  # It has no signature to look at.
        try:
            inspect.signature(function).bind(*range(count))
        except TypeError:
            return False
    return True


def _continuous(file: UserFile) -> dict[str, float]:
    given, log_target = vars(file.module).get("continuous"), file.function("log_target")
    if not isinstance(given, dict) and _accepts(log_target, 1):
        return {}
    example = '`continuous = {"mu": 0.0, …}`, with a name and a start for each real unknown'
    if given is None and not _accepts(log_target, 2):
        raise file.broken("log_target", "log_target must take x, or x and theta")
    try:
        starts = {name: float(start) for name, start in file.get("continuous", example).items()}
    except AttributeError, TypeError, ValueError:
        starts = {"": math.nan}
    if not all(isinstance(name, str) and math.isfinite(starts[name]) for name in starts):
        raise ModelError(f"{file.name}: write {example}.")
    for name in filter(is_reserved, starts):
        raise ModelError(
            f"{file.name}: in `continuous`, {name!r} is reserved. Choose another name."
        )
    if len(starts) > MOST_CONTINUOUS:
        raise ModelError(
            f"{file.name}: `continuous` may have at most {MOST_CONTINUOUS:,} unknowns."
        )
    if starts and not _accepts(log_target, 2):
        raise file.broken("log_target", "with `continuous`, it must be log_target(x, theta)")
    return starts
