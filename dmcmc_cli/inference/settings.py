"""The `neighborhood`, `sampler` and `run` sections of a config."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from dmcmc_cli.inference.kernels import SAMPLERS
from dmcmc_cli.schema import Count, File, Loose, Positive, Section, Whole, choice, either


class NeighborhoodSettings(Section):
    kind: Annotated[str, choice("step", "flip", "flip_swap", "category", "swap", "link", "custom")]
    radius: Annotated[Count, Field(le=100_000)] = 1

    @model_validator(mode="after")
    def _radius_is_for_steps(self) -> Self:
        if self.radius != 1 and self.kind != "step":
            raise ValueError(f"only step takes a radius, not {self.kind}. Remove it")
        return self


Neighborhood = Annotated[
    NeighborhoodSettings, BeforeValidator(lambda v: {"kind": v} if isinstance(v, str) else v)
]


class OwnFunction(Section):
    file: File
    function: str = "g"


BALANCINGS = ("barker", "sqrt", "min", "max", "linear")
Balancing = either(
    Annotated[str, choice(*BALANCINGS)], f"{', '.join(BALANCINGS)} or {{file: …}}", OwnFunction
)
Tempering = either(
    Literal["auto", "off"] | Annotated[Whole, Field(ge=2, le=1000)],
    "auto, off, or a number of temperatures from 2 to 1000",
)


class SamplerSettings(Section):
    method: Annotated[str, choice("auto", *SAMPLERS)] = "auto"
    balancing: Annotated[Any, Balancing] = "barker"
    tempering: Annotated[Any, Tempering] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _defaults_that_depend(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        method = given.get("method") or ("informed" if given.get("balancing") else "auto")
        tempering = given.get("tempering")
        if tempering is None:
            tempering = "auto" if method == "auto" else "off"
        elif str(tempering).lower() == "false":  # How YAML 1.1 tools rewrite `off`.
            tempering = "off"
        return given | {"method": method, "tempering": tempering}


class RunSettings(Section):
    chains: Annotated[Count, Field(le=1024)] = 4
    workers: Count | None = None
    scheduler: str | None = None
    steps: Count | None = None
    sweeps: Positive | None = None
    seconds: Positive | None = None
    mcse: Annotated[float, Field(ge=1e-12)] = 0.01
    ess: Annotated[Positive, Field(le=1e24)] = 1000
    max_seconds: Positive = 600
    warmup: Annotated[Whole, Field(ge=0)] | None = None
    thin: Count | None = None
    initial: Loose = None

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        given = [key for key in BUDGETS if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} are rival budgets. Keep one")
        return self

    def asked(self) -> dict[str, Any]:
        """The settings that can change the answer."""
        return self.model_dump(exclude={"workers", "scheduler"})

    @property
    def asks_probabilities(self) -> bool:
        """Their standard error cannot be above a half, so a larger limit asks nothing of them."""
        return self.mcse <= 0.5

    @property
    def is_fixed(self) -> bool:
        return any(getattr(self, key) is not None for key in BUDGETS)


BUDGETS = ("steps", "sweeps", "seconds")
