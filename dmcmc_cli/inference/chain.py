"""One chain: a kernel moves a state, which is read after each stretch."""

from typing import Any

from dmcmc_cli.compiled import Record, Struct, entry_point
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.kernels.kernel import Clock, Kernel
from dmcmc_cli.inference.observer import Observer
from dmcmc_cli.inference.recorder import Recorder
from dmcmc_cli.inference.state import State


class Start(Record):
    is_made: bool = False
    is_read: bool = False  # whether the starting state is to be the first draw


class Chain(Struct):
    state: State
    kernel: Kernel
    ladders: Any
    rng: Variates
    clock: Clock
    start: Start
    observer: Observer
    recorder: Recorder


@entry_point
def advance(chain: Chain) -> bool:
    """Run to the clock's limit, or return True sooner if the recorder or a ladder needs room.

    All that the loop knows is in `chain`, so where it pauses has no effect on the draws.
    """
    state, kernel, rng, clock = chain.state, chain.kernel, chain.rng, chain.clock
    is_due = False
    if not chain.start.is_made:
        state.restore()
        kernel.prepare(state, rng)
        chain.start.is_made, is_due = True, chain.start.is_read
    while True:
        if is_due:
            full = chain.recorder.read(chain.observer, state, clock)
            if chain.ladders.exchange(state, kernel, rng) or full:
                return True
        if clock.steps >= clock.limit:
            return False
        is_due = kernel.run(state, rng, clock)
