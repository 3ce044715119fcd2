"""The building blocks of config sections, shared by every layer that has settings."""

import math
import os
import re
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from dmcmc_cli.errors import suggestion
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.yaml_text import Typed, Unquoted

# Words from other tools, for which spelling alone would suggest nothing.
_SYNONYMS = {
    "sigma": "sd",
    "std": "sd",
    "scale": "sd",
    "var": "sd",
    "variance": "sd",
    "mu": "mean",
    "iterations": "steps",
    "burnin": "warmup",
    "burn_in": "warmup",
    "type": "kind",
}
_NUMBER = re.compile(r"[-+]?(\d++\.?\d*|\.\d+)([eE][-+]?\d+)?")


class Section(BaseModel):
    """A mapping in a config. An unknown key is an error, and `null` means the default."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given.keys() - cls.model_fields.keys():
            meant = _SYNONYMS.get(key) if _SYNONYMS.get(key) in cls.model_fields else str(key)
            raise at_key(str(key), f"unknown key. {suggestion(meant or '', cls.model_fields)}")
        return {key: value for key, value in given.items() if value is not None}


def at_key(key: str, message: str) -> PydanticCustomError:
    """An error about one key of the mapping that is being validated."""
    return PydanticCustomError("at_key", "{message}", {"key": key, "message": message})


def _whole(value: Any) -> Any:
    """Lets a count be written as 1e6."""
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        try:
            number = Decimal(value)
            return int(number) if number.adjusted() < 40 and number == int(number) else value
        except InvalidOperation:
            return value
    return value


def _label(value: Any) -> Any:
    return str(value) if isinstance(value, int | float | np.number) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def loose(value: Any, reads_yes: bool = False) -> Any:
    """Give free-form values their types, by the rules of YAML 1.2; and if asked, also take yes, no,
    on and off for truth values, as PyYAML does."""
    if isinstance(value, dict):
        return {loose(key): loose(item, reads_yes) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [loose(item, reads_yes) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Unquoted):
        if _NUMBER.fullmatch(value):
            return int(value) if value.lstrip("+-").isdigit() else float(value)
        words = {"true": True, "false": False, ".inf": math.inf, "-.inf": -math.inf}
        words |= {"yes": True, "no": False, "on": True, "off": False} if reads_yes else {}
        return words.get(value.lower(), str(value))
    return str(value) if isinstance(value, str) else value


def read_path(value: str | os.PathLike[str], info: ValidationInfo) -> Path:
    base = Path() if isinstance(value, Typed) else (info.context or {}).get("base", Path())
    return Path(os.path.abspath(base / os.path.expanduser(value)))


def _file(value: Any, info: ValidationInfo) -> Source:
    if isinstance(value, Source):
        return value
    held = (info.context or {}).get("held", {})
    if hasattr(value, "columns"):
        return held.setdefault(id(value), Source.of_frame(value))
    if not isinstance(value, str | os.PathLike):
        raise ValueError("expected the path of a file")
    if value == "-":
        return held.get(value) or held.setdefault(value, Source.of_stdin())
    if (path := read_path(value, info)) in held:
        return held[path]
    if not path.exists() or path.is_dir():
        raise ValueError(f"there is no file {path}. A path is relative to the config that holds it")
    return Source.at(path) if path.is_file() else held.setdefault(path, Source.at(path))


def _numbers(value: Any) -> Any:
    try:
        array = np.asarray(loose(value), dtype=float)
    except TypeError, ValueError, OverflowError:
        raise ValueError(
            "expected a number, or a list of numbers with rows of one length"
        ) from None
    if np.isnan(array).any() or array.size == 0:
        raise ValueError("a number is missing")
    return array.tolist()


def numbers_or_file(value: Any, info: ValidationInfo) -> Any:
    is_file = isinstance(value, str) and isinstance(loose(Unquoted(value)), str)
    if is_file or isinstance(value, Source | os.PathLike) or hasattr(value, "columns"):
        return _file(value, info)
    return _numbers(value)


def or_drawn(section: type[Section], otherwise: Any) -> BeforeValidator:
    """Numbers of the type `otherwise`, or a `section` that says how to draw them at random."""

    def validate(value: Any, info: ValidationInfo) -> Any:
        kind = section if isinstance(value, dict) else otherwise
        return TypeAdapter(kind).validate_python(value, context=info.context)

    return BeforeValidator(validate)


def _finite(value: Any) -> Any:
    if not isinstance(value, Source) and not np.isfinite(value).all():
        raise ValueError("every number must be finite")
    return value


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError, ValueError:
        raise ValueError(f"{name!r} is not known. Give a name such as utf-8 or cp1250") from None
    return name


def choice(*names: str) -> AfterValidator:
    def check(value: str) -> str:
        if value not in names:
            raise ValueError(f"{value!r} is not known. {suggestion(value, names)}")
        return value

    return AfterValidator(check)


def either(scalar: Any, expected: str, mapping: type[Section] | None = None) -> BeforeValidator:
    """A scalar or a section, with one message in place of one for each alternative."""

    def validate(value: Any, info: ValidationInfo) -> Any:
        if mapping and isinstance(value, dict | mapping):
            return mapping.model_validate(value, context=info.context)
        try:
            return TypeAdapter(scalar).validate_python(value, context=info.context)
        except ValidationError:
            raise ValueError(f"expected {expected}, not {value!r}") from None

    return BeforeValidator(validate)


Whole = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[Whole, Field(ge=1, le=2**60)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Label = Annotated[str, BeforeValidator(_label)]
Encoding = Annotated[Label, AfterValidator(_encoding)]
Labels = Annotated[list[Label], BeforeValidator(_listed)]
Loose = Annotated[Any, BeforeValidator(loose)]
Param = Annotated[Any, BeforeValidator(lambda value: loose(value, reads_yes=True))]
File = Annotated[Any, BeforeValidator(_file)]  # a Source
Numbers = Annotated[Any, BeforeValidator(_numbers), AfterValidator(_finite)]
LogsOrFile = Annotated[Any, BeforeValidator(numbers_or_file)]
NumbersOrFile = Annotated[LogsOrFile, AfterValidator(_finite)]
