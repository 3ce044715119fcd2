"""The keys of `fine_mapping`."""

import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from dmcmc_cli.files.source import Source
from dmcmc_cli.models.regression.fine_mapping.loci import read_loci
from dmcmc_cli.models.regression.settings import GPriorSettings
from dmcmc_cli.models.settings import TableSettings
from dmcmc_cli.schema import File, Label, Whole, at_key, either, read_path

People = Annotated[Whole, Field(ge=10, le=10**12)]
# The files that go with a matrix or a panel, by its suffix.
_COMPANIONS = {".bed": {"variants": ".bim", "people": ".fam"}, ".npz": {"variants": ".gz"}}


class Region(NamedTuple):
    chromosome: str
    start: int
    end: int

    @classmethod
    def parse(cls, text: str) -> Region:
        found = re.fullmatch(r"\s*(\w+):(\d{1,12})\s*[-–]\s*(\d{1,12})\s*", text.replace(",", ""))
        if not found or int(found[2]) > int(found[3]):
            raise ValueError(f"expected one such as 1:46000001-49000001, not {text!r}")
        return cls(found[1], int(found[2]), int(found[3]))


def _region(text: str) -> str:
    Region.parse(text)
    return text


class FineMappingSettings(TableSettings):
    neighborhoods: ClassVar = ("flip", "flip_swap")

    data: File = None
    ld: File = None
    variants: File = None
    people: File = None
    n: People | None = None
    panel: Annotated[Any, either(People | Literal["in_sample"], "a count, or in_sample")] = None
    prior: GPriorSettings = Field(default_factory=GPriorSettings)
    region: Annotated[Label, AfterValidator(_region)] | None = None
    loci: File = None

    @model_validator(mode="before")
    @classmethod
    def _with_companions(cls, given: Any, info: ValidationInfo) -> Any:
        """They are named here, so that a run records them and a worker is sent them."""
        ld = given.get("ld") if isinstance(given, dict) else None
        path = (
            ld.path
            if isinstance(ld, Source)
            else isinstance(ld, str | Path) and read_path(ld, info)
        )
        for key, suffix in _COMPANIONS.get(path.suffix.lower(), {}).items() if path else ():
            if given.get(key) is None and path and path.with_suffix(suffix).is_file():
                given = given | {key: path.with_suffix(suffix)}
        return given

    @model_validator(mode="after")
    def _has_inputs(self) -> Self:
        for key in ("data", "ld"):
            if getattr(self, key) is None and self.loci is None:
                raise at_key(key, "it is required, here or as a column of `loci`")
        return self

    @property
    def has_parts(self) -> bool:
        return self.loci is not None

    def parts(self) -> dict[str, dict[str, Any]]:
        return read_loci(self.loci)
