from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from dmcmc_cli.mcmc.settings import NeighborhoodSettings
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
from dmcmc_cli.targets.settings import TargetSettings

if TYPE_CHECKING:
    from dmcmc_cli.mcmc.target import Target
    from dmcmc_cli.variational.posterior import Posterior

COEFFICIENT_DRAWS = 4000  # that a selection run keeps, for `predict`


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


class LinearPrior(ModelPriorSettings):
    g: Annotated[
        Any, either(Positive | Literal["zellner_siow"], "a positive number or zellner_siow")
    ] = None


Scale = Annotated[float, Field(gt=1e-100, lt=1e100)]


class NormalPrior(Section):
    mean: float = 0.0
    sd: Scale


class LogisticPrior(ModelPriorSettings):
    mean: float = 0.0
    sd: Scale = 2.5
    intercept_sd: Scale = 10.0
    coefficients: dict[Label, NormalPrior] = Field(default_factory=dict)


class RegressionSettings(TargetSettings):
    neighborhoods: ClassVar = ("flip", "flip_swap")

    data: File
    response: Label
    predictors: Labels | None = None
    exclude: Labels = Field(default_factory=list)
    always: Labels = Field(default_factory=list)
    categorical: Labels = Field(default_factory=list)
    reference: dict[Label, Label] = Field(default_factory=dict)
    missing_values: Labels = Field(default_factory=list)
    missing: Literal["error", "drop"] = "error"
    sheet: Label | None = None
    decimal: Literal[".", ","] | None = None
    intercept: bool = True
    standardize: bool = True


class LinearSettings(RegressionSettings):
    prior: LinearPrior = Field(default_factory=LinearPrior)

    def build(self, neighborhood: NeighborhoodSettings) -> "Target":
        from dmcmc_cli.targets.regression.linear import LinearSelection

        return LinearSelection(self, neighborhood)


class LogisticSettings(RegressionSettings):
    positive: Label | None = None
    trials: Label | None = None
    prior: LogisticPrior = Field(default_factory=LogisticPrior)

    def commands(self) -> tuple[str, ...]:
        nothing_to_select = self.predictors is not None and set(self.predictors) <= set(self.always)
        return ("vi",) if nothing_to_select else ("sample", "vi")

    def build(self, neighborhood: NeighborhoodSettings) -> "Target":
        from dmcmc_cli.targets.regression.logistic import LogisticSelection

        return LogisticSelection(self, neighborhood)

    def posterior(self, rows: Any = None) -> "Posterior":
        from dmcmc_cli.targets.regression.coefficients import logistic_posterior

        return logistic_posterior(self, rows)
