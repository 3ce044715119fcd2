"""The keys that every regression has, and those of the two kinds of prior on coefficients."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from dmcmc_cli.files.table import folded
from dmcmc_cli.models.settings import TableSettings
from dmcmc_cli.schema import (
    Count,
    File,
    Label,
    Labels,
    Positive,
    Section,
    either,
    numbers_or_file,
)

COEFFICIENT_DRAWS = 4000  # that a selection run keeps, for `predict`
NOISE = "residual_sd"  # a column of a linear model's draws
_G = Literal["zellner_siow", "hyper_g", "bric"]


class InclusionRule(Section):
    beta: Annotated[list[Positive], Field(min_length=2, max_length=2)] | None = None
    expected: Positive | None = None

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if (self.beta is None) == (self.expected is None):
            raise ValueError("give either {beta: [a, b]} or {expected: k}")
        return self


def _inclusion(value: Any, info: ValidationInfo) -> Any:
    if isinstance(value, dict):
        return InclusionRule.model_validate(value)
    return numbers_or_file(value, info)


class ModelPriorSettings(Section):
    inclusion: Annotated[Any, BeforeValidator(_inclusion)] = None
    max_size: Count | None = None


class GPriorSettings(ModelPriorSettings):
    g: Annotated[Any, either(Positive | _G, "a positive number, zellner_siow, hyper_g or bric")] = (
        None
    )


Scale = Annotated[float, Field(gt=1e-100, lt=1e100)]


class NormalPrior(Section):
    mean: float = 0.0
    sd: Scale


class NormalPriors(ModelPriorSettings):
    mean: float = 0.0
    sd: Annotated[Any, either(Scale | Literal["auto"], "a positive number, or auto")] = None
    intercept_sd: Scale = 10.0
    coefficients: dict[Label, NormalPrior] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _centred(self) -> Self:
        if self.sd == "auto" and self.mean:
            raise ValueError("sd: auto shrinks toward 0, so it takes no other mean")
        return self

    @property
    def names_intercept(self) -> bool:
        return "intercept" in map(folded, self.coefficients)


class RegressionSettings(TableSettings):
    neighborhoods: ClassVar = ("flip", "flip_swap")

    data: File
    response: Label
    weights: Label | None = None
    predictors: Labels | None = None
    terms: Labels = Field(default_factory=list)
    exclude: Labels = Field(default_factory=list)
    always: Labels = Field(default_factory=list)
    categorical: Labels = Field(default_factory=list)
    reference: dict[Label, Label] = Field(default_factory=dict)
    missing: Literal["error", "drop"] = "error"
    summary_rows: Literal["error", "data"] = "error"
    decimal: Literal[".", ","] | None = None
    intercept: bool = True
    standardize: bool = True


class GlmSettings(RegressionSettings):
    """For an `ExponentialFamily`."""

    prior: NormalPriors = Field(default_factory=NormalPriors)
