"""The exact law of a random step, found by forking on every comparison of a random variate."""

import itertools
from collections import Counter

import numpy as np

from dmcmc_cli.compiled.random import Variates


class Undecided(Exception):
    pass


class Forked:
    """A uniform variate known only to lie in an interval, which comparisons narrow.

    It carries the arithmetic that samplers do to a variate: scaling, and taking a constant away.
    """

    def __init__(self, script, index, scale=1.0, shift=0.0):
        self.script, self.index, self.scale, self.shift = script, index, scale, shift

    def __mul__(self, factor):
        return Forked(self.script, self.index, self.scale * factor, self.shift * factor)

    def __truediv__(self, divisor):
        return self * (1 / divisor)

    def __sub__(self, amount):
        return Forked(self.script, self.index, self.scale, self.shift - amount)

    def __lt__(self, bound):
        low, high = self.script[self.index]
        cut = (bound - self.shift) / self.scale
        if low + 1e-13 < cut < high - 1e-13:
            raise Undecided(self.index, cut)
        return cut >= high - 1e-13

    def __gt__(self, bound):
        return not self < bound

    __ge__ = __gt__

    def __int__(self):
        return next(k for k in itertools.count() if self < k + 1)


class Scripted(Variates):
    script: list
    drawn: itertools.count

    def uniform(self):
        if (index := next(self.drawn)) == len(self.script):
            self.script.append((0.0, 1.0))
        return Forked(self.script, index)


class Abandoned(Exception):
    """Raised by a step to leave out its branch."""


def law_of(step):
    """The probability of each thing that `step(rng)` can return."""
    scripts, law = [[]], Counter()
    while scripts:
        script = scripts.pop()
        try:
            outcome = step(Scripted(script, itertools.count()))
        except Undecided as fork:
            (index, cut), (low, high) = fork.args, script[fork.args[0]]
            scripts += [
                [*script[:index], part, *script[index + 1 :]] for part in ((low, cut), (cut, high))
            ]
        except Abandoned:
            pass
        else:
            law[outcome] += np.prod([high - low for low, high in script])
    return law
