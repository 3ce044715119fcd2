"""What a model whose sites can each take any of their values tells the search."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.inference.neighborhoods import Box


class SiteSpace(NamedTuple):
    """Its walk is a `ValueWalk`."""

    box: Box
    radius: int  # of the chain's steps, where values are ordered; and 0 where they are not
    bursts: Callable[[int], Any]  # a kernel that tries so many
    graph: Callable[[], Graph] | None = None  # of the sites that affect each other, where known
    n_colours: int = 0  # where the target is the same under any permutation of them
    least_possible: float = float("-inf")  # as in `Readings`
    has_walls: bool = False  # whether states may be impossible, with a log target of -inf
