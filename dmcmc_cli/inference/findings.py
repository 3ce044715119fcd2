"""What a search for modes is given, and what it finds. Each kind of model has its own."""

import math
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dmcmc_cli.arrays import Array


class Request(NamedTuple):
    states: Sequence[Array]  # where the chains are
    is_thorough: bool  # as it is once they have stayed apart
    tuning: dict[str, Array]
    moves: Any
    rng: np.random.Generator
    map: Callable[..., Iterable[Any]]  # over the cores


@dataclass(kw_only=True)
class Findings:
    starts: list[Array]  # a state in each mode that may matter, the weightiest first
    sentence: str
    n_modes: int = 1
    # No honest run can find the normalising constant to be less than this.
    least_log_evidence: float = -math.inf
    tuning: dict[str, Array] = field(default_factory=dict)  # the changes that the modes call for
    doubt: str = ""  # why no run can be trusted, if that is so
    # From a thorough search:
    reference: dict[str, Array] | None = None  # to temper from
    is_complete: bool = False  # whether it stopped finding more
    were_trapped: bool = False  # whether chains were in modes of no weight


# It yields whenever it may be watched or given up.
Search = Callable[[Request], Generator[None, None, Findings]]
