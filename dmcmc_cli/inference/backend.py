"""How a chain's code is run. The same kernels serve both ways."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dmcmc_cli.compiled.entry_points import EntryPoint
from dmcmc_cli.compiled.random import PlainStream, Stream
from dmcmc_cli.compiled.saving import as_plain
from dmcmc_cli.inference.weights import ListWeights, Weights


class Backend(NamedTuple):
    stream: Any  # the class of its random streams
    weights: Callable[[int], Any]  # room for the weights of so many moves
    adapted: Callable[[Any], Any]  # a new struct, in the form in which it runs
    bind: Callable[..., Callable[..., Any]]  # an entry point, for arguments like these
    least_spacing: float  # steps between readings, which in plain Python cost two steps each
    holds_gil: bool

    def call(self, function: EntryPoint, *args: Any) -> Any:
        return self.bind(function, *args)(*args)


COMPILED = Backend(
    stream=Stream,
    weights=Weights.empty,
    adapted=lambda struct: struct,
    bind=EntryPoint.compiled_for,
    least_spacing=1.0,
    holds_gil=False,
)
INTERPRETED = Backend(
    stream=PlainStream,
    weights=lambda capacity: ListWeights([]),
    adapted=as_plain,
    bind=lambda function, *args: function.uncompiled,
    least_spacing=4.0,
    holds_gil=True,
)
