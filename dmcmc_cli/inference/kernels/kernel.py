"""A kernel is a step that keeps the tempered target invariant. Kernels compose into one.

A chain's kernel leads with a *stretch* of many steps of its sampler, after which the state may be
read. That stretch alone is counted, and it alone can be paused, by `run`.
"""

from typing import Any, Self

from dmcmc_cli.compiled import Record, Struct, entry_point, outline
from dmcmc_cli.compiled.callbacks import call_step
from dmcmc_cli.compiled.random import Stream, Variates
from dmcmc_cli.errors import InputError

NOWHERE = -1


class Unsuited(InputError):
    """A sampler cannot serve this model. The message completes "… needs"."""


class Clock(Record):
    length: float = 1.0  # of a stretch, in the sampler's own time
    left: float = 0.0  # of the present one
    steps: int = 0
    limit: int = 0  # `run` pauses here, and goes on later as if it had not
    accepted: int = 0
    elapsed: float = 0.0  # in the stretches begun so far
    # Stretches in a row that took no step, and the steps that were counted for such idling:
    idle: int = 0
    idle_steps: int = 0


class Kernel(Struct):
    def step(self, state: Any, rng: Variates) -> bool:
        """Return whether anything changed."""
        raise NotImplementedError

    def prepare(self, state: Any, rng: Variates) -> None:
        """Catch up with a state that something else has changed."""

    def run(self, state: Any, rng: Variates, clock: Clock) -> bool:
        """Go on with a step that may pause at the clock's limit. Return whether it is complete."""
        self.step(state, rng)
        return True

    def is_reversible(self) -> bool:
        """Whether it is known to be in detailed balance. This is never compiled."""
        return False


class Ticks(Record):
    stride: int
    left: int = 1


class Countdown(Struct):
    """Falls due at random gaps, which a periodic chain cannot keep time with."""

    ticks: Ticks

    @classmethod
    def every(cls, stride: float) -> Countdown:
        return cls(Ticks(stride=max(1, round(stride))))

    def is_due(self, rng: Variates) -> bool:
        ticks = self.ticks
        if ticks.left > 1:
            ticks.left -= 1
            return False
        ticks.left = rng.around(ticks.stride)
        return True


class InTurn(Kernel):
    """One kernel and then another. The second must keep no caches of its own."""

    first: Kernel
    second: Kernel

    def step(self, state: Any, rng: Variates) -> bool:
        changed = self.first.step(state, rng)
        return self.second.step(state, rng) or changed

    def prepare(self, state: Any, rng: Variates) -> None:
        self.second.prepare(state, rng)
        self.first.prepare(state, rng)

    def run(self, state: Any, rng: Variates, clock: Clock) -> bool:
        if not self.first.run(state, rng, clock):
            return False
        if self.second.step(state, rng):
            self.first.prepare(state, rng)
        return True


def in_turn(first: Kernel, *rest: Kernel) -> Kernel:
    return InTurn(first, in_turn(*rest)) if rest else first


class Every(Kernel):
    """A kernel that takes its turn only every so often."""

    countdown: Countdown
    kernel: Kernel

    @classmethod
    def of(cls, stride: float, *kernels: Kernel) -> Self:
        return cls(Countdown.every(stride), in_turn(*kernels))

    def step(self, state: Any, rng: Variates) -> bool:
        return self.countdown.is_due(rng) and self.take_turn(state, rng)

    @outline
    def take_turn(self, state: Any, rng: Variates) -> bool:
        return self.kernel.step(state, rng)

    def prepare(self, state: Any, rng: Variates) -> None:
        self.kernel.prepare(state, rng)


@entry_point
def _step(kernel: Kernel, state: Any, rng: Variates) -> bool:
    return bool(kernel.step(state, rng))


class OnDemand(Every):
    """The same for a kernel that few runs need. It is compiled apart, and only if it is due."""

    address: int

    @classmethod
    def on(cls, state: Any, stride: float | None, kernel: Kernel) -> Self:
        if stride is None:
            return cls(Countdown.every(1), kernel, NOWHERE)
        address = _step.address_for(kernel, state, Stream.seeded(0))
        return cls(Countdown.every(stride), kernel, address)

    def step(self, state: Any, rng: Variates) -> bool:
        if self.address == NOWHERE or not self.countdown.is_due(rng):
            return False
        return call_step(self.address, self.kernel, state, rng)


class Through(Kernel):
    """A kernel that sees the state through another walk: one with more moves, or a surrogate."""

    walk: Any
    kernel: Kernel

    def step(self, state: Any, rng: Variates) -> bool:
        return self.kernel.step(self.walk, rng)

    def prepare(self, state: Any, rng: Variates) -> None:
        self.kernel.prepare(self.walk, rng)

    def run(self, state: Any, rng: Variates, clock: Clock) -> bool:
        return self.kernel.run(self.walk, rng, clock)

    def is_reversible(self) -> bool:
        return self.kernel.is_reversible()


class Correction(Struct):
    """What a `Corrected` kernel asks about the state that its surrogate has moved to."""

    def log_ratio(self, state: Any, rng: Variates) -> float:
        """Of target over surrogate, there against the last accepted state."""
        raise NotImplementedError

    def accept(self, state: Any) -> None:
        raise NotImplementedError

    def reject(self, state: Any) -> None:
        """Take the surrogate back to the last accepted state."""
        raise NotImplementedError


class Corrected(Kernel):
    """A kernel in detailed balance with a surrogate, as the proposal of a Metropolis test.

    This is the surrogate transition method (Liu 2001, section 9.4).
    """

    proposal: Kernel
    correction: Correction

    @classmethod
    def of(cls, proposal: Kernel, correction: Correction) -> Self:
        if not proposal.is_reversible():
            raise Unsuited(
                "a likelihood that is sampled directly; this one needs a reversible method"
            )
        return cls(proposal, correction)

    def step(self, state: Any, rng: Variates) -> bool:
        if not self.proposal.step(state, rng):
            return False
        self.test(state, rng)
        return True  # Even a rejection leaves rounding in the surrogate's caches.

    def prepare(self, state: Any, rng: Variates) -> None:
        self.proposal.prepare(state, rng)

    def run(self, state: Any, rng: Variates, clock: Clock) -> bool:
        if not self.proposal.run(state, rng, clock):
            return False
        if not self.test(state, rng):
            self.proposal.prepare(state, rng)
        return True

    def test(self, state: Any, rng: Variates) -> bool:
        if rng.accepts(self.correction.log_ratio(state, rng)):
            self.correction.accept(state)
            return True
        self.correction.reject(state)
        return False

    def is_reversible(self) -> bool:
        return True
