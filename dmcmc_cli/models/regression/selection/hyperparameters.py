"""Moves of a dispersion, or of a learnt sd, given the coefficients."""

import math
from collections.abc import Sequence
from typing import Self

from dmcmc_cli.arrays import Floats, frozen
from dmcmc_cli.compiled import Struct, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.variational.posterior import REACH, Hyperparameter
from dmcmc_cli.models.regression.selection.exact_state import ExactState

SHORTEST, LONGEST = 1.0, 6.0  # A step's sd is log-uniform between these, in posterior sds.


class LogPriors(Struct):
    middles: Floats
    sds: Floats

    @classmethod
    def of(cls, priors: Sequence[Hyperparameter]) -> Self:
        middles = [math.log(prior.median) for prior in priors]
        return cls(frozen(middles), frozen([prior.log_sd for prior in priors]))

    @outline
    def log_density(self, logs: Floats) -> float:
        """But for a constant."""
        total = 0.0
        for i in range(len(logs)):
            z = (logs[i] - self.middles[i]) / self.sds[i]
            total -= 0.5 * z * z if abs(z) < REACH else math.inf
        return total


class UpdateHyperparameters(Kernel):
    """Random-walk Metropolis on each log in turn."""

    priors: LogPriors
    widths: Floats  # rough sds of their posteriors

    @outline
    def step(self, state: ExactState, rng: Variates) -> bool:
        logs, factor = state.continuous.logs, state.surrogate.factor
        columns = factor.active[: factor.fit.count]
        state.load_coefficients(columns)
        for i in range(len(logs)):
            old, before = logs[i], self.priors.log_density(logs)
            logs[i] += self.widths[i] * rng.log_uniform(SHORTEST, LONGEST) * rng.normal()
            log_ratio, log_excess = self.priors.log_density(logs) - before, 0.0
            if log_ratio > -math.inf:
                log_excess = state.log_excess(columns)
                log_ratio += state.now.beta * (log_excess - state.accepted.log_excess)
            if rng.accepts(log_ratio):
                state.become(columns, log_excess)
            else:
                logs[i] = old
        return False  # The surrogate is as it was.
