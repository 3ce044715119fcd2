"""The `target` section: what every kind has, and the keys of the kinds that are one module each."""

from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field, TypeAdapter, ValidationInfo, model_validator

from dmcmc_cli.arrays import Floats
from dmcmc_cli.files.head import Layout
from dmcmc_cli.schema import (
    Count,
    Encoding,
    File,
    Label,
    Labels,
    LogsOrFile,
    Numbers,
    Section,
    at_key,
    or_drawn,
)


class TargetSettings(Section):
    kind: str
    encoding: Encoding | None = None  # of its text files
    # Those that this kind can move by. The first is the default.
    neighborhoods: ClassVar[tuple[str, ...]]

    @property
    def has_parts(self) -> bool:
        """Whether it stands for many separate problems."""
        return False

    def parts(self) -> dict[str, dict[str, Any]]:
        """The overrides that give each, by its name."""
        return {}


class TableSettings(TargetSettings):
    """For a kind that reads tables with a header."""

    sheet: Label | None = None
    missing_values: Labels = Field(default_factory=list)
    not_missing: Labels = Field(default_factory=list)

    def layout(self, expected: Iterable[str], text: Iterable[str], decimal: str | None) -> Layout:
        words = tuple(self.missing_values), tuple(self.not_missing)
        return Layout(tuple(expected), self.sheet, decimal, tuple(text), *words)


class GaussianSettings(TargetSettings):
    neighborhoods: ClassVar = ("step", "category", "flip", "flip_swap")

    mean: Numbers = 0.0
    sd: Numbers = None
    cov: Numbers = None
    low: Numbers
    high: Numbers

    @property
    def dimension(self) -> int:
        given = (self.mean, self.sd, self.cov, self.low, self.high)
        return max(len(value) if isinstance(value, list) else 1 for value in given)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        d = self.dimension
        if self.sd is not None and self.cov is not None:
            raise at_key("cov", "give sd or cov, not both")
        for key in ("mean", "sd", "low", "high"):
            if np.shape(getattr(self, key)) not in ((), (d,)):
                raise at_key(key, f"give one number, or a list of {d}, as for the other keys")
        for key in ("low", "high"):
            if np.any(np.mod(getattr(self, key), 1)) or np.abs(getattr(self, key)).max() > 2**52:
                raise at_key(key, "the bounds must be whole numbers, below 2^52")
        if np.any(np.greater(self.low, self.high)):
            raise at_key("low", "it is above `high`. Exchange them")
        if self.sd is not None and np.min(self.sd) < 1e-100:
            raise at_key("sd", "it must be greater than 0")
        if self.cov is not None and not _is_covariance(np.atleast_2d(self.cov), d):
            raise at_key("cov", f"it must be a symmetric, positive definite {d} × {d} matrix")
        return self


def _is_covariance(matrix: Floats, d: int) -> bool:
    symmetric = matrix.shape == (d, d) and np.allclose(matrix, matrix.T, atol=0)
    return bool(symmetric and np.linalg.eigvalsh(matrix)[0] > 0)


class NormalWeights(Section):
    size: Annotated[Count, Field(le=10_000)]
    sd: Annotated[float, Field(ge=0)] = 1.0


class PermutationSettings(TargetSettings):
    neighborhoods: ClassVar = ("swap",)

    log_weights: Annotated[Any, or_drawn(NormalWeights, LogsOrFile)]


def _evidence(value: Any, info: ValidationInfo) -> Any:
    kind: Any = dict[Label, Label] if isinstance(value, dict) else File
    return TypeAdapter(kind).validate_python(value, context=info.context)


class NetworkSettings(TargetSettings):
    neighborhoods: ClassVar = ("category", "flip", "step")

    file: File
    evidence: Annotated[Any, BeforeValidator(_evidence)] = None
