"""Moves that pass through impossible states, which would otherwise wall a chain in.

A random walk goes on until it meets a possible state, which is then proposed. Any such path is as
likely as its reverse, so the Metropolis test is the plain one.
"""

import math
from typing import Any, Self

import numpy as np

from dmcmc_cli.arrays import Ints
from dmcmc_cli.compiled import outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.kernels.kernel import Kernel
from dmcmc_cli.inference.neighborhoods import NO_MOVE, DensityWalk

LONGEST = 4  # moves of a path


class Tunnel(Kernel):
    tries: int
    way_back: Ints  # scratch

    @classmethod
    def of(cls, tries: int) -> Self:
        return cls(tries, np.zeros(LONGEST, np.int64))

    def is_reversible(self) -> bool:
        return True

    @outline
    def step(self, walk: Any, rng: Variates) -> bool:
        moved = False
        for _ in range(self.tries):
            moved |= self.dig(walk, rng)
        return moved

    def dig(self, walk: DensityWalk, rng: Variates) -> bool:
        """A path of one move is the sampler's business."""
        length, log_target = 0, -math.inf
        while length < LONGEST and log_target == -math.inf:
            self.way_back[length] = walk.moves.edit(walk.x, walk.propose(rng))
            if self.way_back[length] == NO_MOVE:
                break
            length, log_target = length + 1, walk.density.log_density(walk.x)
        if length > 1 and rng.accepts(walk.now.beta * (log_target - walk.now.log_target)):
            walk.now.log_target = log_target
            return True
        for step in range(length - 1, -1, -1):
            walk.moves.edit(walk.x, self.way_back[step])
        return False
