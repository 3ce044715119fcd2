from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from dmcmc_cli.models.settings import TargetSettings
from dmcmc_cli.schema import Count, File, NumbersOrFile, Positive, Section, at_key, or_drawn

MOST_DIMENSIONS = 32
BIT_MOVES = ("flip", "flip_swap", "category")


class Thermal(TargetSettings):
    beta: Annotated[float, Field(ge=0)] | None = None
    temperature: Positive | None = None

    @model_validator(mode="after")
    def _one_scale(self) -> Self:
        if self.beta is not None and self.temperature is not None:
            raise at_key("temperature", "give beta or temperature, not both")
        return self

    @property
    def inverse_temperature(self) -> float:
        return 1 / (self.temperature or 1.0) if self.beta is None else self.beta


class OnGraph(Thermal):
    edges: File = None
    lattice: Annotated[list[Count], Field(min_length=1, max_length=MOST_DIMENSIONS)] | None = None
    coupling: float | None = None
    periodic: bool = True

    @model_validator(mode="after")
    def _one_graph(self) -> Self:
        if (self.edges is None) == (self.lattice is None):
            raise at_key("lattice", "give either `edges`, a file, or a `lattice` such as [8, 8]")
        if self.edges is not None and self.coupling is not None:
            raise at_key("coupling", "it is for a lattice. An edge file holds its own couplings")
        return self


class IsingSettings(OnGraph):
    neighborhoods: ClassVar = BIT_MOVES

    field: NumbersOrFile = 0.0


class QuboSettings(Thermal):
    neighborhoods: ClassVar = BIT_MOVES

    terms: File
    offset: float = 0.0


class UniformChances(Section):
    size: Annotated[Count, Field(le=10**7)]
    low: float = 0.0
    high: float = 1.0


class BitsSettings(TargetSettings):
    neighborhoods: ClassVar = BIT_MOVES

    probabilities: Annotated[Any, or_drawn(UniformChances, NumbersOrFile)]


class PottsSettings(OnGraph):
    neighborhoods: ClassVar = ("category", "flip", "step")

    states: Annotated[Count, Field(ge=2, le=10_000)]
