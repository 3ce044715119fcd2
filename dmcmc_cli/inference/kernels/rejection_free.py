"""A Markov jump process that makes each move at rate g(t) (Power & Goldman 2019)."""

from typing import ClassVar

from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.kernels.kernel import Clock
from dmcmc_cli.inference.kernels.weighing import Weighing
from dmcmc_cli.inference.walk import Walk


class RejectionFree(Weighing):
    has_own_clock: ClassVar[bool] = True
    needs_balance: ClassVar[bool] = True

    def weigh(self, walk: Walk, move: int, log_ratio: float) -> float:
        return self.balancing.jump_rate(log_ratio)

    def keep_in_range(self, walk: Walk) -> None:
        """For a process whose rates can overflow."""

    def event_rate(self) -> float:
        return self.weights.total()

    def step(self, walk: Walk, rng: Variates) -> bool:
        self.make_move(walk, self.weights.pick(rng.uniform()))
        return True

    def span(self, rng: Variates, length: float) -> float:
        return length

    def repeat(self, walk: Walk, rng: Variates, clock: Clock) -> None:
        while clock.steps < clock.limit:
            self.keep_in_range(walk)
            wait, rate = rng.exponential(), self.event_rate()
            if wait >= rate * clock.left:  # Holding times are memoryless: drop the remainder.
                clock.left = 0.0
                return
            clock.left -= wait / rate
            jumped = self.step(walk, rng)
            clock.steps += jumped
            clock.accepted += jumped
