"""Hamiltonian moves of all the coefficients at once, for where the surrogate is poor.

In coordinates that whiten the surrogate, its part of the motion is a rotation, and the excess gives
the kicks (Shahbaba et al. 2014). Unlike a pCN step, this goes far among hundreds of coefficients.
"""

import math
from typing import Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import linear_algebra as la
from dmcmc_cli.compiled import outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import add_scaled, copy, dot
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.models.regression.selection.correction import CoefficientCorrection
from dmcmc_cli.models.regression.selection.exact_state import ExactState

# In radians: a whole move, and the range within which its steps are log-uniform.
TURN, SHORTEST, LONGEST = 1.3, 0.1, 0.7


class Hamiltonian(Kernel):
    frame: CoefficientCorrection  # which keeps the surrogate's Cholesky factor
    # Scratch:
    z: Floats
    velocity: Floats
    force: Floats

    @classmethod
    def of(cls, frame: CoefficientCorrection) -> Self:
        return cls(frame, *(np.zeros(len(frame.centre)) for _ in range(3)))

    @outline
    def step(self, state: ExactState, rng: Variates) -> bool:
        count = self.frame.order_old_columns(state)
        columns, z, velocity = self.frame.order[:count], self.z[:count], self.velocity[:count]
        self.frame.whiten_old_coefficients(state)
        copy(z, state.vector)
        for i in range(count):
            velocity[i] = rng.normal()
        before = self.energy(state, count, state.accepted.log_excess)
        angle = rng.log_uniform(SHORTEST, LONGEST)
        self.kick(state, columns, 0.5 * angle)
        for left in range(math.ceil(TURN / angle), 0, -1):
            self.rotate(count, math.cos(angle), math.sin(angle))
            self.kick(state, columns, angle if left > 1 else 0.5 * angle)
        log_excess = state.log_excess(columns)
        if rng.accepts(before - self.energy(state, count, log_excess)):
            state.become(columns, log_excess)
        return False  # The surrogate is as it was.

    def energy(self, state: ExactState, count: int, log_excess: float) -> float:
        z, velocity = self.z[:count], self.velocity[:count]
        return 0.5 * (dot(z, z) + dot(velocity, velocity)) - state.now.beta * log_excess

    def rotate(self, count: int, cos: float, sin: float) -> None:
        for i in range(count):
            z, velocity = self.z[i], self.velocity[i]
            self.z[i], self.velocity[i] = cos * z + sin * velocity, cos * velocity - sin * z

    @outline
    def kick(self, state: ExactState, columns: Ints, time: float) -> None:
        """It leaves the coefficients in the state's `vector`."""
        coefficients, force = state.vector[: len(columns)], self.force[: len(columns)]
        copy(coefficients, self.z)
        add_scaled(coefficients, 1.0, self.frame.centre[: len(columns)])
        la.solve_transposed(self.frame.root, coefficients)
        state.differentiate(columns, force, self.frame.root[:0])
        la.solve_lower(self.frame.root, force)
        add_scaled(self.velocity, time * state.now.beta, force)
