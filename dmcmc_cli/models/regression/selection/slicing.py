"""Slice sampling of a coefficient under the exact likelihood (Neal 2003).

The surrogate's proposals never reach a tail that it underrates, such as one miscoded value makes.
A slice finds its own scale, so with it a poor surrogate costs only speed.
"""

import math

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.kernels.slices import draw_from_slice
from dmcmc_cli.models.regression.selection.exact_state import ExactState

# A slice's first interval is log-uniform between these, in the surrogate's sds.
NARROWEST, WIDEST = 3.0, 100.0
LEAST_LENGTH = 0.1  # sds. A mean nearer to 0 than this may have only rounding for its direction.


class Latest(Record):
    log_excess: float = 0.0


class SliceCoefficients(Kernel):
    """Along a line on which, by the surrogate, the coefficients follow one of them; or else along
    the surrogate's mean, since near separation the long tail is that of their common scale."""

    latest: Latest

    @outline
    def step(self, state: ExactState, rng: Variates) -> bool:
        factor = state.surrogate.factor
        columns = factor.active[: factor.fit.count]
        if len(columns) == 0:
            return False
        # z is the state's place on the line, in the surrogate's sds, each of which is line / scale.
        a = rng.below(2 * len(columns))
        if a < len(columns) or factor.fit.explained < LEAST_LENGTH**2:
            a %= len(columns)
            line, scale = factor.inverse[a], math.sqrt(factor.inverse[a, a])
            z = (state.coefficient(columns[a]) - factor.coefficients[a]) / scale
        else:
            line, scale, z = factor.coefficients, math.sqrt(factor.fit.explained), 0.0
            for i, column in enumerate(columns):
                product = state.surrogate.gram.products[state.place(column)]
                z += product * (state.coefficient(column) - line[i]) / scale
        level = state.now.beta * state.accepted.log_excess - 0.5 * z * z - rng.exponential()
        width = rng.log_uniform(NARROWEST, WIDEST)
        low = -width * rng.uniform()
        along = state, columns, line, scale, z
        draw_from_slice(self, along, level, low, low + width, rng)
        state.become(columns, self.latest.log_excess)
        return False  # The surrogate is as it was.

    def height(self, along: tuple[ExactState, Ints, Floats, float, float], step: float) -> float:
        state, columns, line, scale, z = along
        for i, column in enumerate(columns):
            state.vector[i] = state.coefficient(column) + step * line[i] / scale
        self.latest.log_excess = log_excess = state.log_excess(columns)
        return state.now.beta * log_excess - 0.5 * (z + step) ** 2
