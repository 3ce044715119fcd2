"""The log of the exact posterior over the surrogate's, in compiled form.

The surrogate is made at fixed hyperparameters, so all that a change in them does is counted here.
`logs` are those of any dispersion, and then of any sd that is learnt.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.compiled import Struct, outline
from dmcmc_cli.compiled.vector import VectorMath, unsigned
from dmcmc_cli.inference.variational.posterior import REACH
from dmcmc_cli.models.regression.likelihood import Likelihood
from dmcmc_cli.models.regression.normal_prior import CoefficientPrior

# Of a Chebyshev series. Its function's poles are π from the real line, so it is good to 1e-13.
_DEGREE = 200
_STEP = 0.02  # in η


@cache
def compiled_cumulant(cumulant: Any) -> Any:
    """A struct with a family's own function as a method, and so with itself as `xp`."""
    members = {"cumulant": cumulant, "__module__": cumulant.__module__}
    return type(VectorMath)(cumulant.__qualname__.split(".")[0], (VectorMath,), members)()  # type: ignore[misc]


class ExactRows(Struct):
    """Each row's size · b(η + offset), and the likelihood's constant. At a dispersion α, a size
    gains the row's weight / α, and an offset log α. Without one, both arrays are empty."""

    family: Any
    sizes: Floats
    weights: Floats
    offsets: Floats
    # The constant, as a Chebyshev series in (log α - middle) / reach:
    series: Floats
    middle: float
    reach: float

    @classmethod
    def of(cls, likelihood: Likelihood) -> ExactRows:
        family, none = compiled_cumulant(likelihood.family.cumulant), frozen([])
        if (prior := likelihood.family.dispersion) is None:
            return cls(
                family,
                frozen(likelihood.sizes),
                none,
                none,
                frozen([likelihood.constant]),
                0.0,
                1.0,
            )
        middle, reach = math.log(prior.median), REACH * prior.log_sd
        nodes = chebyshev.chebpts1(_DEGREE + 1)
        constants = [likelihood.given(middle + reach * x).constant for x in nodes]
        series, at_one = chebyshev.chebfit(nodes, constants, _DEGREE), likelihood.given(0.0)
        rows = frozen(at_one.values), frozen(at_one.sizes - at_one.values)
        return cls(family, *rows, frozen(np.asarray(at_one.offsets)), frozen(series), middle, reach)

    def at(self, logs: Floats, is_dispersed: bool) -> tuple[bool, float, float]:
        """What `cumulant` needs of the hyperparameters."""
        return (True, logs[0], math.exp(-logs[0])) if is_dispersed else (False, 0.0, 0.0)

    def cumulant(self, row: int, eta: float, given: tuple[bool, float, float]) -> float:
        (is_dispersed, log_dispersion, inverse), size = given, self.sizes[unsigned(row)]
        if is_dispersed:
            size += inverse * self.weights[unsigned(row)]
            eta += log_dispersion + self.offsets[unsigned(row)]
        return size * self.family.cumulant(eta)

    def constant_at(self, logs: Floats) -> float:
        """By Clenshaw's recurrence."""
        x = (self.at(logs, len(self.weights) > 0)[1] - self.middle) / self.reach
        last = 0.0
        before = 0.0
        for k in range(len(self.series) - 1, 0, -1):
            last, before = 2.0 * x * last + (self.series[k] - before), last
        return self.series[0] + x * last - before


class ExactPrior(Struct):
    """It differs from the surrogate's only where the sd is learnt."""

    is_learnt: bool
    is_scaled: Array
    diagonal: Floats
    tie_places: Ints
    ties: Floats
    sd: float  # of the surrogate

    @classmethod
    def of(cls, prior: CoefficientPrior, *, is_learnt: bool) -> ExactPrior:
        diagonal, places, ties = prior.shape
        shape = frozen(diagonal), frozen(places, np.int64), frozen(ties)
        return cls(is_learnt, frozen(prior.is_scaled, bool), *shape, prior.sd)

    def shape(self, first: int, second: int) -> float:
        tie = self.ties[self.tie_places[first], self.tie_places[second]]
        return self.diagonal[first] if first == second else tie

    def change(self, logs: Floats) -> float:
        """In 1 / sd²."""
        return math.exp(-2.0 * logs[-1]) - self.sd**-2.0 if self.is_learnt else 0.0

    @outline
    def log_ratio(self, places: Ints, columns: Ints, coefficients: Floats, logs: Floats) -> float:
        """`places` are those of the working columns in the data."""
        if not self.is_learnt:
            return 0.0
        count, squares = 0, 0.0
        for i, column in enumerate(columns):
            count += self.is_scaled[places[column]]
            for j, other in enumerate(columns):
                squares += (
                    self.shape(places[column], places[other]) * coefficients[i] * coefficients[j]
                )
        return count * (math.log(self.sd) - logs[-1]) - 0.5 * squares * self.change(logs)


class Excess(Struct):
    exact: ExactRows
    prior: ExactPrior
    data: Floats
    linear: Floats  # y - c
    curvatures: Floats  # w

    def of_rows(self, start: int, eta: Floats, logs: Floats) -> float:
        """Each case gets a loop of its own, since one that had to choose would not vectorise."""
        if len(self.exact.weights):
            return self.sum_over(start, eta, self.exact.at(logs, True))
        return self.sum_over(start, eta, self.exact.at(logs, False))

    def sum_over(self, start: int, eta: Floats, given: Any) -> float:
        linear, curvatures, total = self.linear[start:], self.curvatures[start:], 0.0
        for row in range(len(eta)):
            quadratic = (linear[row] + 0.5 * curvatures[row] * eta[row]) * eta[row]
            total += quadratic - self.exact.cumulant(start + row, eta[row], given)
        return total

    @outline
    def expand(self, start: int, eta: Floats, logs: Floats, bends: Floats) -> None:
        """Replace each η by the slope there, and give the curvature."""
        if len(self.exact.weights):
            self.take_differences(start, eta, self.exact.at(logs, True), bends)
        else:
            self.take_differences(start, eta, self.exact.at(logs, False), bends)

    def take_differences(self, start: int, eta: Floats, given: Any, bends: Floats) -> None:
        """They will do for derivatives, which only make proposals."""
        linear, curvatures = self.linear[start:], self.curvatures[start:]
        for row in range(len(eta)):
            below = self.exact.cumulant(start + row, eta[row] - _STEP, given)
            here = self.exact.cumulant(start + row, eta[row], given)
            above = self.exact.cumulant(start + row, eta[row] + _STEP, given)
            eta[row] = linear[row] + curvatures[row] * eta[row] - (above - below) / (2 * _STEP)
            bends[row] = max((above + below - 2.0 * here) / _STEP**2, 0.0) - curvatures[row]
