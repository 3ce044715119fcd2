"""The contract between targets and samplers.

A walk is a current state x with numbered moves. Each move leads to a neighbour y, from which some
move leads back. Its log ratio is log π(y) - log π(x), and -inf if y is impossible.

Under tempering, π is reference^(1 - β) · target^β. Ratios are those of the tempered law, while
`log_target` is always the target's own.
"""

import math
from enum import Enum

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import Record, Struct
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import copy

EVERY_MOVE = -1


class Ability(Enum):
    """What some walks offer and some samplers need. Each value completes "… needs"."""

    SITES = "moves that belong to fixed sites, as those of step, flip, category, swap and link do"
    SELF_INVERSE = "moves that undo themselves, as those of flip and swap do"
    BITS = "a vector of bits with the flip neighborhood"
    ANY_KERNEL = "a target whose likelihood is sampled directly; this one needs a reversible method"


class Position(Record):
    log_target: float = 0.0
    beta: float = 1.0


class Walk(Struct):
    """`x` and `latent` (continuous unknowns, if any) are the whole state. The rest is cache."""

    x: Array
    latent: Floats
    now: Position

    # Every walk defines these.

    def restore(self) -> None:
        """Recompute every cache, after `x`, `latent` or `now.beta` was set from outside."""
        raise NotImplementedError

    def n_moves(self) -> int:
        raise NotImplementedError

    def log_ratio(self, move: int) -> float:
        raise NotImplementedError

    def apply(self, move: int) -> int:
        """Make a possible move, and return the move that undoes it."""
        raise NotImplementedError

    def census(self, out: Floats, weight: float) -> None:
        """Add `weight` times this state's features, such as its indicators of each value."""
        raise NotImplementedError

    # These may be replaced by faster ones.

    def log_ratios(self, out: Floats) -> None:
        for move in range(len(out)):
            out[move] = self.log_ratio(move)

    def changed(self, move: int, out: Ints) -> int:
        """List the moves whose ratios `move`, just made, has changed. Return their number."""
        return EVERY_MOVE

    def sweep(self, first: int, thresholds: Floats, rng: Variates) -> int:
        """Visit sites from `first` on, making a move wherever its ratio passes the threshold."""
        fan, accepted = self.moves_per_site(), 0
        for i in range(len(thresholds)):
            move = (first + i) * fan + (rng.below(fan) if fan > 1 else 0)
            if self.log_ratio(move) > thresholds[i]:
                self.apply(move)
                accepted += 1
        return accepted

    def log_ratio_after(self, first: int, second: int) -> float:
        """The log ratio of making two self-inverse moves."""
        log_ratio = self.log_ratio(first)
        if log_ratio > -math.inf:
            self.apply(first)
            log_ratio += self.log_ratio(second)
            self.apply(first)
        return log_ratio

    def log_ratios_after(self, first: int, out: Floats) -> None:
        for second in range(len(out)):
            out[second] = self.log_ratio_after(first, second)

    # These describe what is reported.

    def log_target(self) -> float:
        return self.now.log_target

    def observe(self, out: Floats) -> None:
        """Write the target's observables, in order."""

    def portray(self, out: Array) -> None:
        """Write the state in the form in which it is kept. `out` is empty if it is not kept."""
        copy(out, self.x)

    # These matter where moves are not alike in number or in chance.

    def moves_per_site(self) -> int:
        return 1

    def propose(self, rng: Variates) -> int:
        """Draw a move from the uninformed proposal."""
        return rng.below(self.n_moves())

    def chance(self, move: int) -> float:
        """The probability that `propose` gives a move, up to a factor that all states share."""
        return 1.0

    def log_hastings(self, move: int) -> float:
        """The log of the reverse move's chance over this move's chance."""
        return 0.0

    def n_moves_after(self, move: int) -> int:
        return self.n_moves()

    def is_on(self, bit: int) -> bool:
        """For a walk that flips bits, whether move `bit` would turn a 1 into a 0."""
        return self.x[bit] > 0

    # These matter where there is more to the state than `x`.

    def refresh(self, rng: Variates) -> bool:
        """Update what moves do not, such as hyperparameters. Return whether ratios changed."""
        return False

    def log_likelihood(self) -> float:
        """The log of target over reference, up to a constant: the part that β multiplies."""
        return self.log_target()
