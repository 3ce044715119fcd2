"""The `vi` section of a config."""

from typing import Annotated, Literal

from pydantic import Field

from dmcmc_cli.schema import Count, Positive, Section


class ViSettings(Section):
    method: Literal["natural", "score"] | None = None
    family: Literal["full", "diagonal"] = "full"
    optimizer: Literal["natural", "adagrad"] = "natural"
    batch_size: Annotated[Count, Field(ge=8, le=2**20)] | None = None
    learning_rate: Positive | None = None
    tolerance: Positive | None = None
    max_iterations: Count = 1000
