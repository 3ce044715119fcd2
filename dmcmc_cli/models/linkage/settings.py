"""The keys of `record_linkage` and of `deduplication`."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from dmcmc_cli.files.source import Source
from dmcmc_cli.models.settings import TableSettings
from dmcmc_cli.schema import File, Label, Section, at_key, choice

COMPARISONS = ("exact", "name", "edit", "date", "number", "words", "digits")


class FieldSettings(Section):
    """`left` and `right` name the column in each file."""

    left: Label
    right: Label
    compare: Annotated[str, choice(*COMPARISONS)] = "exact"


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


def _as_rules(given: Any) -> Any:
    """A list of lists is several rules, as is a list of mappings by name. Anything else is one."""

    def is_rule(item: Any) -> bool:
        return isinstance(item, list) or (isinstance(item, dict) and not _is_field(item))

    return given if isinstance(given, list) and any(map(is_rule, given)) else [given] * bool(given)


def _is_field(item: dict[Any, Any]) -> bool:
    return item.keys() <= {"left", "right", "compare"} and isinstance(item.get("left"), str)


def _id_columns(given: Any) -> Any:
    return given if isinstance(given, dict) else {"left": given, "right": given}


Fields = Annotated[dict[Label, FieldSettings], BeforeValidator(_by_name), Field(min_length=1)]


class RecordSettings(TableSettings):
    neighborhoods: ClassVar = ("link",)

    id: Annotated[FieldSettings, BeforeValidator(_id_columns)] | None = None
    fields: Fields
    block_on: Annotated[list[Fields], BeforeValidator(_as_rules)] = Field(default_factory=list)
    prune: Annotated[float, Field(ge=0, lt=1)] = 0.001
    decimal: Literal[".", ","] | None = None

    @property
    def files(self) -> dict[str, Source]:
        """By the key of `FieldSettings` that names a column of each."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _blocks_exactly(self) -> Self:
        for name, field in (item for rule in self.block_on for item in rule.items()):
            if field.compare != "exact":
                raise at_key(f"block_on.{name}", "block_on compares exactly. Use exact")
        return self


class DeduplicationSettings(RecordSettings):
    data: File

    @property
    def files(self) -> dict[str, Source]:
        return {"left": self.data}


class LinkageSettings(RecordSettings):
    left: File
    right: File
    model: Literal["comparison", "hit_miss"] = "comparison"
    distortion: Annotated[float, Field(gt=0, lt=1)] | None = None

    @property
    def files(self) -> dict[str, Source]:
        return {"left": self.left, "right": self.right}

    @model_validator(mode="after")
    def _fits_the_model(self) -> Self:
        if self.left.path and self.right.path and self.left.path.samefile(self.right.path):
            raise at_key(
                "right",
                "it is the same file as `left`, so each record would only find itself. To find "
                "the duplicates in one file, use `kind: deduplication` with `data`",
            )
        if self.distortion is not None and self.model != "hit_miss":
            raise at_key("distortion", "it belongs to model: hit_miss. Set that, or remove it")
        for name, field in self.fields.items() if self.model == "hit_miss" else ():
            if field.compare != "exact":
                raise at_key(f"fields.{name}", "hit_miss compares exactly. Use exact")
        return self
