"""A user's model of an integer array, as compiled code calls it and walks on it."""

import math
from typing import Any

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled import Record, Struct, entry_point, outline
from dmcmc_cli.compiled.callbacks import call_on_state
from dmcmc_cli.compiled.vector import clip, copy, unsigned
from dmcmc_cli.inference.neighborhoods import Density, DensityWalk
from dmcmc_cli.inference.walk import NO_MOVE

# What a function of the user's gives back when it has no number, and when it fails.
UNDEFINED, FAILED = math.nan, math.inf
FAR_FAULT, FAULT = 1, 2  # The first is excused if Python shows that it was only one of arithmetic.


class Addresses(Struct):
    """Each takes the address of an exchange. All but the first may be 0, for none."""

    log_target: int
    observables: int
    gradient: int
    neighbours: int  # gives `log_target` after each move


class Memory(Record):
    fault: int = 0  # the worst so far: none, a FAR_FAULT or a FAULT
    log_target: float = math.nan  # at the state that was last asked about


class UserDensity(Density):
    """The user's code sees a copy of the state, so it cannot disturb the chain.

    `exchange` holds that copy of x and of theta, followed by room for what comes back.
    """

    addresses: Addresses
    theta: Ints  # the bits of the continuous values
    exchange: Ints
    returned: Floats
    memory: Memory
    last_asked: Ints
    faulty_state: Ints

    def put(self, x: Ints, out: Ints) -> None:
        copy(out[: len(x)], x)
        copy(out[len(x) : len(x) + len(self.theta)], self.theta)

    @outline
    def ask(self, address: int, x: Ints, is_far: bool) -> float:
        self.put(x, self.exchange)
        value = call_on_state(address, self.exchange)
        if value < math.inf:
            return value
        fault = FAULT if not is_far else FAR_FAULT if value == FAILED else 0
        if fault > self.memory.fault:
            self.memory.fault = fault
            self.put(x, self.faulty_state)
        return -math.inf

    @outline
    def log_density(self, x: Ints) -> float:
        """A sampler asks about a state when it proposes it, and again when it moves there."""
        last, differences = self.last_asked, 0
        for i in range(len(x)):
            differences |= x[i] ^ last[i]
        for i in range(len(self.theta)):
            differences |= self.theta[i] ^ last[len(x) + i]
        if differences or math.isnan(self.memory.log_target):
            self.put(x, last)
            self.memory.log_target = self.ask(self.addresses.log_target, x, False)
        return self.memory.log_target

    def measure(self, x: Ints, out: Floats) -> None:
        """The continuous values come first."""
        d = len(self.theta)
        copy(out[:d].view(self.theta.dtype), self.theta)
        if self.addresses.observables:
            self.ask(self.addresses.observables, x, False)
            copy(out[d:], self.returned)
        else:
            copy(out[d:], x)


class UserWalk(DensityWalk):
    def log_ratios(self, out: Floats) -> None:
        density = self.density
        if not density.addresses.neighbours:
            for move in range(len(out)):
                out[move] = self.log_ratio(move)
            return
        density.ask(density.addresses.neighbours, self.x, False)
        for move in range(len(out)):
            out[move] = self.now.beta * (density.returned[move] - self.now.log_target)

    def guess_log_ratios(self, out: Floats) -> None:
        """A gradient's are bounded. However wrong it is, every move is then tried now and again."""
        density, bound = self.density, math.log(4.0 * len(out))
        if not density.addresses.gradient:
            self.log_ratios(out)
            return
        density.ask(density.addresses.gradient, self.x, False)
        x, fan, beta, slopes = self.x, self.moves.fan, self.now.beta, density.returned
        for k in range(fan):  # Outermost, so that the sites vectorise.
            for site in range(len(x)):
                value, back = self.moves.destination(site, k, x[site])
                guess = clip(beta * slopes[site] * (value - x[site]), bound)
                out[unsigned(site * fan + k)] = -math.inf if back == NO_MOVE else guess

    def log_target_afresh(self) -> float:
        """Far out, where a slice looks for its ends, sound code can overflow."""
        return self.density.ask(self.density.addresses.log_target, self.x, True)


@entry_point
def read_all(density: UserDensity, xs: Ints, out: Floats) -> None:
    for row in range(len(xs)):
        out[row, 0] = density.log_density(xs[row])
        if out[row, 0] > -math.inf:
            density.measure(xs[row], out[row][1:])


@entry_point
def lay_out(edits: Any, x: Ints, first: int, rows: Ints, moves: Ints) -> int:
    """The neighbours that moves from `first` on lead to, and those moves. Return their number."""
    count = 0
    for move in range(first, min(first + len(rows), edits.count_moves())):
        copy(rows[count], x)
        moves[count] = move
        count += edits.edit(rows[count], move) != NO_MOVE
    return count
