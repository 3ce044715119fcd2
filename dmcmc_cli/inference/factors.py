"""A model as a sum of tables, each over a few variables."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dmcmc_cli.arrays import Floats, Ints


class Factors(NamedTuple):
    """log π(x) = scale · Σ table[x[scope] - low[scope]], where the sum is called the *total*.

    Scopes and tables are read once at most, so a large model need not make them.
    """

    low: Ints
    sizes: Ints
    number: int
    scopes: Iterable[Sequence[int]]
    tables: Iterable[Floats]  # with an axis for each variable of the scope
    scale: float = 1.0
    has_zeros: bool = False  # which are entries of -inf
    # Whether every observable follows from the marginals and the total; or else from the counts.
    tells_all: bool = True
    wants_counts: bool = False


class Solution(NamedTuple):
    """What elimination finds, for a model to work out its own readings from."""

    marginals: Floats  # of each value of each variable, end to end
    total: tuple[float, float]  # its mean and variance
    counts: Floats | None  # the law of Σ (x - low), if it was asked for and was cheap


def singles_then(n: int, pairs: Ints) -> Iterator[Sequence[int]]:
    """The scopes of a model of pairs, where each variable also has a table of its own."""
    yield from zip(range(n))
    yield from pairs.tolist()


def moments(values: Floats, law: Floats) -> tuple[float, float]:
    mean = float(law @ values)
    return mean, float(law @ (values - mean) ** 2)
