"""One chain: a sampler runs a walk, which is read after each stretch."""

from typing import Any

from dmcmc_cli.compiled import Record, Struct, kernel
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.mcmc.logbook import Countdown, Logbook
from dmcmc_cli.mcmc.samplers.base import Clock, Sampler
from dmcmc_cli.mcmc.walk import Walk

# A jump process that cannot move would never spend its budget, so this many idle stretches count
# as a step.
IDLE_STRETCHES = 16


class Schedule(Record):
    length: float  # of a stretch
    read_start: bool
    stretches: int = 0  # begun so far
    steps_before: int = 0  # the count when the last stretch began
    idle: int = 0


class Chain(Struct):
    walk: Walk
    sampler: Sampler
    ladder: Any
    rng: Variates
    clock: Clock
    schedule: Schedule
    until_refresh: Countdown
    logbook: Logbook

    def turn(self) -> bool:
        """End a stretch and begin the next. Return whether the logbook needs room."""
        walk, schedule = self.walk, self.schedule
        stale = starting = schedule.stretches == 0
        if starting:
            walk.restore()
        else:
            self.charge_for_idling()
            stale = self.until_refresh.is_due(self.rng) and walk.refresh(self.rng)
        full = (schedule.read_start or not starting) and self.logbook.read(walk, self.clock)
        if not starting and self.ladder.is_due(self.rng):
            full |= self.ladder.exchange(walk, self.sampler, self.rng)
            stale = True
        if stale:
            self.sampler.prepare(walk)
        schedule.stretches += 1
        self.clock.left = self.sampler.stretch(self.rng, schedule.length)
        return full

    def charge_for_idling(self) -> None:
        schedule = self.schedule
        schedule.idle = schedule.idle + 1 if self.clock.steps == schedule.steps_before else 0
        if schedule.idle == IDLE_STRETCHES:
            schedule.idle = 0
            self.clock.steps += 1
        schedule.steps_before = self.clock.steps


@kernel
def advance(chain: Chain) -> bool:
    """Run to the clock's limit, or return True sooner if the logbook needs room.

    All that the loop knows is in `chain`, so where it pauses has no effect on the draws.
    """
    clock = chain.clock
    while True:
        if clock.left <= 0.0 and chain.turn():
            return True
        if clock.steps >= clock.limit:
            return False
        chain.sampler.run(chain.walk, chain.rng, clock)
