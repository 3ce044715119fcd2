from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from dmcmc_cli.models.settings import TableSettings
from dmcmc_cli.schema import File, Label, Section, at_key, choice


class FieldSettings(Section):
    """`left` and `right` name the column in each file."""

    left: Label
    right: Label
    compare: Annotated[str, choice("exact", "name", "edit")] = "exact"


def _by_name(given: Any) -> Any:
    """Spell out the short forms: one name, a list of names, and names with a comparison."""
    if isinstance(given, str | list):
        items = [given] if isinstance(given, str) else given
        given = {
            str(i.get("left") if isinstance(i, dict) else i): i if isinstance(i, dict) else None
            for i in items
        }
    elif isinstance(given, dict) and given.keys() - {"compare"} == {"left", "right"}:
        given = {str(given["left"]): given}
    if not isinstance(given, dict):
        return given
    return {
        name: {"left": name, "right": name} | (how if isinstance(how, dict) else {"compare": how})
        for name, how in given.items()
    }


def _id_columns(given: Any) -> Any:
    return given if isinstance(given, dict) else {"left": given, "right": given}


Fields = Annotated[dict[Label, FieldSettings], BeforeValidator(_by_name)]


class LinkageSettings(TableSettings):
    neighborhoods: ClassVar = ("link",)

    left: File
    right: File
    id: Annotated[FieldSettings, BeforeValidator(_id_columns)] | None = None
    model: Literal["comparison", "hit_miss"] = "comparison"
    fields: Annotated[Fields, Field(min_length=1)]
    block_on: Fields = Field(default_factory=dict)
    distortion: Annotated[float, Field(gt=0, lt=1)] | None = None
    prune: Annotated[float, Field(ge=0, lt=1)] = 0.001

    @model_validator(mode="after")
    def _fits_the_model(self) -> Self:
        if self.distortion is not None and self.model != "hit_miss":
            raise at_key("distortion", "it belongs to model: hit_miss. Set that, or remove it")
        inexact = self.block_on | (self.fields if self.model == "hit_miss" else {})
        for name, field in inexact.items():
            if field.compare != "exact":
                key = "block_on" if name in self.block_on else "fields"
                raise at_key(f"{key}.{name}", "block_on and hit_miss compare exactly. Use exact")
        return self
