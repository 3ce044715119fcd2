"""A locally balanced proposal on many sites at once (Sun et al. 2023; Zhang, Liu & Liu 2022).

Each site runs its own jump process for a time h, the step's *size*, as if the others stood still.
If a move has the ratio t, and its value has the share p of the site's conditional law, it is
proposed with probability p (1 - exp(-h g(t) / p)). On independent bits that is always accepted.
The ratios may be guesses, since the Metropolis-Hastings test uses the target itself.

A size that suits one region may never be accepted in another, so each step draws its own from a
ladder. Warm-up learns from the same draws which one to favour.
"""

import math
from typing import Any, ClassVar, Self

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import Record, outline
from dmcmc_cli.compiled.random import Variates
from dmcmc_cli.compiled.vector import clip, copy, exp, log, unsigned
from dmcmc_cli.inference.balancing import Balancing
from dmcmc_cli.inference.costs import Costs, Pace
from dmcmc_cli.inference.kernels.path import Path
from dmcmc_cli.inference.kernels.sampler import Sampler, Setting
from dmcmc_cli.inference.moves import Moves
from dmcmc_cli.inference.plan import Plan
from dmcmc_cli.inference.walk import Ability, ValueWalk

LARGEST = 4.0  # size, at which every site is all but drawn afresh
FAVOURED, BESIDE, ELSEWHERE = 0.8, 0.06, 0.08  # shares of the steps
MOST_NATS = 20.0  # of a guess, so that the chance of staying is not lost to rounding
TINY = 1e-300
TRIES, ACCEPTED, CHANGES = range(3)


class Sides(Record):
    here: int = 0  # the row of the present state. The other is the proposed one's.


class MultiFlip(Sampler):
    needs: ClassVar = frozenset({Ability.COORDINATES})
    has_size: ClassVar = True

    balancing: Balancing
    fan: int  # moves of a site
    sizes: Floats
    cumulative: Floats  # their distribution function
    tally: Floats  # by size: TRIES, ACCEPTED and CHANGES of sites, at the target's temperature
    sides: Sides
    # By side and move:
    shares: Floats
    rates: Floats
    # Of the proposal in hand, by move and by site:
    chances: Floats
    leaving: Floats
    path: Path

    @classmethod
    def build(cls, setting: Setting) -> Self:
        n_sites, n_moves = setting.moves.n_sites, setting.moves.most_moves
        sizes = LARGEST / 2.0 ** np.arange(math.ceil(math.log2(LARGEST * n_sites)) + 1)
        odds = np.full(len(sizes), ELSEWHERE / len(sizes))
        if setting.size:
            gaps = np.abs(np.log2(sizes / setting.size)).round()
            odds += FAVOURED * (gaps == 0) + BESIDE * (gaps == 1)
        ladder = sizes, odds.cumsum() / odds.sum(), np.zeros((len(sizes), 3))
        weighed = Sides(), np.zeros((2, n_moves)), np.zeros((2, n_moves))
        in_hand = np.zeros(n_moves), np.zeros(n_sites), Path.of_up_to(n_sites)
        return cls(setting.balancing, n_moves // n_sites, *ladder, *weighed, *in_hand)

    @staticmethod
    def step_cost(costs: Costs) -> float:
        return 100.0 + (costs.multi_flip or 4 * costs.apply + costs.changed)

    @classmethod
    def pace(cls, moves: Moves, thin: int | None) -> Pace:
        """A step may forget as much as a sweep does, so each is read."""
        return Pace.of(moves.costs, cls.step_cost(moves.costs), 1.0, 1.0, thin)

    @staticmethod
    def sweeps_a_step(plan: Plan, moves: Moves) -> float:
        return max(-math.expm1(-plan.size) / 2, 1 / moves.n_sites)

    def is_reversible(self) -> bool:
        return True

    def prepare(self, state: Any, rng: Variates) -> None:
        self.weigh(state, self.sides.here)

    @outline
    def step(self, walk: ValueWalk, rng: Variates) -> bool:
        rung, u = 0, rng.uniform()
        while rung < len(self.sizes) - 1 and u > self.cumulative[rung]:
            rung += 1
        here, size, path = self.sides.here, self.sizes[rung], self.path
        self.set_chances(here, size)
        length = self.lay_path(rng)
        log_ratio = 0.0
        if length:
            log_ratio = -self.log_chance(path.moves[:length]) + path.follow(walk, length)
        is_proposed = length > 0 and log_ratio > -math.inf
        if is_proposed:
            self.weigh(walk, 1 - here)
            self.set_chances(1 - here, size)
            log_ratio += self.log_chance(path.way_back[:length])
        if walk.now.beta == 1.0:
            acceptance = exp(min(log_ratio, 0.0))
            self.tally[rung, TRIES] += 1.0
            self.tally[rung, ACCEPTED] += acceptance
            self.tally[rung, CHANGES] += acceptance * length
        if is_proposed and rng.accepts(log_ratio):
            self.sides.here = 1 - here
            return True
        if length:
            path.retrace(walk)
        return False

    @outline
    def weigh(self, walk: ValueWalk, side: int) -> None:
        shares, rates = self.shares[side], self.rates[side]
        walk.guess_log_ratios(shares)
        for move in range(len(shares)):
            ratio = exp(clip(shares[move], MOST_NATS))
            rates[move] = self.balancing.g(ratio) / ratio
            shares[move] = ratio if shares[move] > -math.inf else 0.0
        if self.fan == 1:  # Apart, so that it vectorises.
            for move in range(len(shares)):
                rates[move] *= 1.0 + shares[move]
                shares[move] /= 1.0 + shares[move]
            return
        self.sum_by_site(shares)
        for site in range(len(self.leaving)):
            for move in range(site * self.fan, (site + 1) * self.fan):
                rates[unsigned(move)] *= 1.0 + self.leaving[site]
                shares[unsigned(move)] /= 1.0 + self.leaving[site]

    @outline
    def set_chances(self, side: int, size: float) -> None:
        chances, shares, rates = self.chances, self.shares[side], self.rates[side]
        for move in range(len(chances)):
            chances[move] = shares[move] * max(1.0 - exp(-size * rates[move]), 0.0)
        self.sum_by_site(chances)

    def sum_by_site(self, values: Floats) -> None:
        if self.fan == 1:
            copy(self.leaving, values)
            return
        for site in range(len(self.leaving)):
            total = 0.0
            for move in range(site * self.fan, (site + 1) * self.fan):
                total += values[unsigned(move)]
            self.leaving[site] = total

    def lay_path(self, rng: Variates) -> int:
        """Through the sites in either order, so that it and its reverse meet the same walls."""
        moves, n_sites, length = self.path.moves, len(self.leaving), 0
        first, stride = (0, 1) if rng.uniform() < 0.5 else (n_sites - 1, -1)
        for i in range(n_sites):
            moves[unsigned(length)] = site = first + stride * i
            length += rng.uniform() < self.leaving[unsigned(site)]
        for i in range(length if self.fan > 1 else 0):
            move, left = moves[i] * self.fan, rng.uniform() * self.leaving[moves[i]]
            while move < (moves[i] + 1) * self.fan - 1 and left >= self.chances[move]:
                move, left = move + 1, left - self.chances[move]
            moves[i] = move
        return length

    @outline
    def log_chance(self, moves: Any) -> float:
        """That just these moves are proposed."""
        total, leaving = 0.0, self.leaving
        for site in range(len(leaving)):
            total += log(max(1.0 - leaving[site], TINY))
        for i in range(len(moves)):
            move = unsigned(moves[i])
            site = move if self.fan == 1 else unsigned(moves[i] // self.fan)
            total += log(max(self.chances[move], TINY) / max(1.0 - leaving[site], TINY))
        return total
