"""Random numbers that inline into compiled code, and whose whole state a checkpoint can hold.

`Stream` is numpy's SFC64 generator (by Chris Doty-Humphrey), bit for bit. It is restated here
because numba reaches a numpy generator through a function pointer, which costs more than the rest
of a Metropolis step.
"""

import math
import random
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array
from dmcmc_cli.compiled.structs import Record, Struct, inline, outline

U = np.uint64


class Words(Record):
    a: np.uint64
    b: np.uint64
    c: np.uint64
    counter: np.uint64


class Variates(Struct):
    """Every law that the samplers draw from, in terms of `uniform`."""

    def uniform(self) -> float:
        """On [0, 1)."""
        raise NotImplementedError

    def bits(self) -> np.uint64:
        return U(self.uniform() * 2.0**53)

    def fill(self, words: Array) -> None:
        """With random bits, by vector instructions."""
        key = self.bits()
        for i in range(len(words)):
            words[i] = split_mix(key, i)

    def log_uniform(self, low: float, high: float) -> float:
        return low * (high / low) ** self.uniform()

    def below(self, n: int) -> int:
        return int(self.uniform() * n)

    def around(self, mean: int) -> int:
        """A whole number within half of `mean`, and of either parity unless `mean` is 1."""
        if mean == 1:
            return 1
        return mean - mean // 2 + self.below(2 * (mean // 2) + 1)

    def exponential(self) -> float:
        return -math.log(1.0 - self.uniform())

    def normal(self) -> float:
        return math.sqrt(2.0 * self.exponential()) * math.cos(2.0 * math.pi * self.uniform())

    @outline
    def gamma(self, shape: float) -> float:
        """For a shape of 1 or more (Marsaglia & Tsang 2000)."""
        d = shape - 1.0 / 3.0
        while True:
            z = self.normal()
            v = (1.0 + z / math.sqrt(9.0 * d)) ** 3
            if v > 0.0 and -self.exponential() < 0.5 * z * z + d * (1.0 - v + math.log(v)):
                return d * v

    def accepts(self, log_ratio: float) -> bool:
        """The Metropolis test. The bounds 1 + r <= e^r <= 1 / (1 - r) spare most calls to exp."""
        if log_ratio >= 0.0:
            return True
        u = self.uniform()
        if u * (1.0 - log_ratio + 0.5 * log_ratio * log_ratio) > 1.0:
            return False
        return u < 1.0 + log_ratio or u < math.exp(log_ratio)


class Stream(Variates):
    words: Words

    @classmethod
    def seeded(cls, seed: np.random.SeedSequence | int) -> Stream:
        a, b, c, counter = np.random.SFC64(seed).state["state"]["state"]
        return cls(Words(a=a, b=b, c=c, counter=counter))

    def bits(self) -> np.uint64:
        w = self.words
        out = w.a + w.b + w.counter
        w.counter += U(1)
        w.a = w.b ^ (w.b >> U(11))
        w.b = w.c + (w.c << U(3))
        w.c = ((w.c << U(24)) | (w.c >> U(40))) + out
        return out

    def uniform(self) -> float:
        return to_unit(self.bits())


class PlainStream(Variates):
    """The stream of a chain that runs as plain Python, where the standard library's is fastest."""

    source: random.Random

    @classmethod
    def seeded(cls, seed: np.random.SeedSequence) -> PlainStream:
        return cls(random.Random(seed.generate_state(8).tobytes()))

    def uniform(self) -> float:
        return self.source.random()


@inline
def to_unit(bits: Any) -> float:
    return np.int64(bits >> U(11)) * 2.0**-53


@inline
def split_mix(key: Any, index: int) -> np.uint64:
    """Output `index` of SplitMix64 (Steele, Lea & Flood 2014). Stateless, so that it vectorises."""
    z = key + U(index + 1) * U(0x9E3779B97F4A7C15)
    z = (z ^ (z >> U(30))) * U(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> U(27))) * U(0x94D049BB133111EB)
    return z ^ (z >> U(31))
