"""A walk is a state with numbered moves, which it scores and makes. Kernels choose among them.

Each move leads from x to a neighbour y, from which some move leads back. Its log ratio is
log π(y) - log π(x) for the tempered law π, and -inf if y is impossible. Any move may number the
moves anew, even if it is undone at once.
"""

import math
from enum import Enum

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.inference.state import State

EVERY_MOVE = NO_MOVE = -1


class Ability(Enum):
    """What some walks offer and some samplers need. Each value completes "… needs"."""

    SITES = "moves that belong to fixed sites, as those of step, flip, category, swap and link do"
    SELF_INVERSE = "moves that undo themselves, as those of flip and swap do"
    COORDINATES = "moves that each change one variable, as those of step, flip and category do"
    BITS = "a vector of bits with the flip neighborhood"


class Walk(State):
    def n_moves(self) -> int:
        raise NotImplementedError

    def log_ratio(self, move: int) -> float:
        raise NotImplementedError

    def apply(self, move: int) -> int:
        """Make a possible move, and return the move that undoes it."""
        raise NotImplementedError

    # These may be replaced by faster ones.

    def log_ratios(self, out: Floats) -> None:
        for move in range(len(out)):
            out[move] = self.log_ratio(move)

    def changed(self, move: int, out: Ints) -> int:
        """List the moves whose ratios `move`, just made, has changed. Return their number."""
        return EVERY_MOVE

    # These matter where moves are not alike in number or in chance.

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


class ValueWalk(Walk):
    """What a walk with a `SiteSpace` adds: any site can be given any value but its present one."""

    def gain_from(self, site: int, value: int) -> float:
        """In the log target, whatever the temperature."""
        raise NotImplementedError

    def set_value(self, site: int, value: int) -> None:
        raise NotImplementedError

    def guess_log_ratios(self, out: Floats) -> None:
        """Any function of the state will do, so long as it bars only impossible moves."""
        self.log_ratios(out)

    # A walk may leave the states along a path of moves unscored, until it arrives.

    def pass_by(self, move: int) -> tuple[int, float]:
        """The reverse, or NO_MOVE if it was not made; and what is known of its log ratio."""
        log_ratio = self.log_ratio(move)
        return self.apply(move) if log_ratio > -math.inf else NO_MOVE, log_ratio

    def pass_back(self, move: int) -> None:
        self.apply(move)

    def arrive(self) -> float:
        """The rest of the path's log ratio."""
        return 0.0


class BitWalk(ValueWalk):
    """What a walk with `Ability.BITS` adds. Move i flips bit i."""

    def is_on(self, bit: int) -> bool:
        return self.x[bit] > 0

    def is_dear(self, bit: int) -> bool:
        """Whether it costs so much to flip that no sampler should do so only to explore."""
        return False

    def log_ratio_of_pair(self, first: int, second: int) -> float:
        log_ratio = self.log_ratio(first)
        if log_ratio > -math.inf:
            self.apply(first)
            log_ratio += self.log_ratio(second)
            self.apply(first)
        return log_ratio

    def log_ratios_of_pairs(self, first: int, out: Floats) -> None:
        for second in range(len(out)):
            out[second] = self.log_ratio_of_pair(first, second)
