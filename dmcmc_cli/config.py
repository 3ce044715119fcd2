"""From YAML, or a dict, to validated settings."""

import os
import re
import secrets
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field, ValidationError, ValidationInfo

from dmcmc_cli import models
from dmcmc_cli.errors import InputError, suggestion
from dmcmc_cli.files import yaml_text
from dmcmc_cli.files.folder import EDITED, is_edited, read_config, read_run
from dmcmc_cli.files.saved_config import found_again, mapped, with_inputs
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.upgrade import with_its_own_defaults
from dmcmc_cli.inference.settings import BUDGETS, Neighborhood, RunSettings, SamplerSettings
from dmcmc_cli.inference.variational.settings import ViSettings
from dmcmc_cli.limits import require_memory
from dmcmc_cli.schema import Section, Whole, at_key, loose

ConfigLike = str | os.PathLike[str] | dict[str, Any]
VALUE_BYTES = 100  # of a number in a list, as it is given, validated and resolved
# Keys of which one replaces the others, so that an override need not remove what it supersedes.
_RIVALS = {"run": set(BUDGETS), "target": {"beta", "temperature"}}


class OutputSettings(Section):
    format: Literal["csv", "parquet"] = "csv"
    states: bool | None = None
    review: bool = False


class CvSettings(Section):
    folds: Annotated[Whole, Field(ge=2, le=10_000)] = 10
    fit: Literal["sample", "vi"] | None = None


def _target(given: Any, info: ValidationInfo) -> Any:
    if not isinstance(given, dict):
        raise ValueError("expected a mapping with a `kind`, such as {kind: ising, lattice: [8, 8]}")
    kind = given.get("kind")
    if not isinstance(kind, str) or kind not in models.KINDS:
        problem = "it is required" if kind is None else f"{kind!r} is not known"
        raise at_key("kind", f"{problem}. {suggestion(str(kind or ''), models.KINDS)}")
    target = models.load(models.KINDS[kind].settings).model_validate(given, context=info.context)
    _map_sources(target.model_dump(), lambda _, file: setattr(file, "encoding", target.encoding))
    return target


class Settings(Section):
    seed: Annotated[Whole, Field(ge=0)] = Field(default_factory=lambda: secrets.randbelow(2**32))
    target: Annotated[Any, BeforeValidator(_target)]
    neighborhood: Neighborhood | None = None
    sampler: SamplerSettings = Field(default_factory=SamplerSettings)
    run: RunSettings = Field(default_factory=RunSettings)
    vi: ViSettings = Field(default_factory=ViSettings)
    cv: CvSettings = Field(default_factory=CvSettings)
    output: OutputSettings = Field(default_factory=OutputSettings)
    compare: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=1000)] | None = None
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] | None = None


@dataclass(frozen=True)
class Config:
    """Settings, with what was written to get them, from which variants are made."""

    name: str
    base: Path
    given: dict[str, Any]
    settings: Settings
    held: dict[Any, Source]  # from pipes and from memory, which all its variants share

    @classmethod
    def validated(
        cls, name: str, base: Path, given: dict[str, Any], held: dict[Any, Source]
    ) -> Config:
        try:
            settings = Settings.model_validate(given, context={"base": base, "held": held})
        except ValidationError as error:
            raise InputError(f"{name}: {_explained(error.errors()[0])}") from None
        return cls(name, base, given | {"seed": settings.seed}, settings, held)

    def varied(self, overrides: dict[str, Any], label: str = "") -> Config:
        """A copy with nested or dotted `overrides`."""
        name = f"{self.name} ({label})" if label else self.name
        return self.validated(name, self.base, merged(self.given, overrides), self.held)

    def seeds(self, count: int) -> list[int]:
        """For runs within this one."""
        return np.random.SeedSequence(self.settings.seed).generate_state(count).tolist()

    def require_room_for_variants(self, count: int, key: str) -> None:
        """Each holds its own copy of every list, even of one that an alias wrote in a word."""
        lists = (self.settings.sweep or {}).values()
        size: float = _n_values(self.given | {"sweep": None, "compare": None})
        size += sum(_n_values(values) / len(values) for values in lists)
        size += _n_values(self.settings.compare) / count
        require_memory(VALUE_BYTES * count * size, f"{key}: its {count:,} configs", "Use files")

    def sources(self) -> dict[str, Source]:
        found: dict[str, Source] = {}
        _map_sources(self.resolved, found.setdefault)
        return found

    @cached_property
    def resolved(self) -> dict[str, Any]:
        """Every setting, as plain values and `Source`s."""
        resolved = self.settings.model_dump(exclude={"compare", "sweep"})
        if compare := self.settings.compare:
            resolved["sampler"] = loose(self.given.get("sampler"))  # Defaults depend on variants.
            resolved["compare"] = [self._anchored(variant) for variant in compare]
        if sweep := self.settings.sweep:
            resolved["sampler"] = loose(self.given.get("sampler"))
            resolved["sweep"] = {
                key: [self._anchored({key: value})[key] for value in values]
                for key, values in sweep.items()
            }
        if resolved["sampler"] and isinstance(self.settings.sampler.balancing, Section):
            resolved["sampler"]["balancing"] = self.settings.sampler.balancing.model_dump()
        return resolved

    def _anchored(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """Overrides whose paths no longer depend on where the config is."""
        changes = {key: value for key, value in overrides.items() if key != "name"}
        sources = self.varied(changes | {"compare": None, "sweep": None}).sources()

        def anchor(value: Any, key: str) -> Any:
            if isinstance(value, dict):
                return {str(k): anchor(v, f"{key}.{k}".lstrip(".")) for k, v in value.items()}
            return sources.get(key) or loose(value, key.startswith("target.params"))

        return anchor(overrides, "")

    def as_plain(self, place: Callable[[str, Source], Any]) -> dict[str, Any]:
        """`resolved`, with what `place` gives for each file."""
        return _map_sources(self.resolved, place)

    def for_workers(self) -> Config:
        """A copy for one core of a machine that may lack the files."""
        self_contained = replace(self, given=merged(self.given, self.sources()))
        return self_contained.varied({"run.scheduler": None, "run.workers": 1})


def load_config(config: ConfigLike | Config, overrides: Iterable[str] = ()) -> Config:
    """`overrides` are KEY=VALUE, as on the command line."""
    if isinstance(config, Config):
        return config
    name, base, given = ("config", Path(), config) if isinstance(config, dict) else _read(config)
    given = _overridden(given, overrides)
    if name == "standard input" and "'-'" in repr(given.get("target")):
        raise InputError("The config and its data cannot both be standard input. Give one a file.")
    return Config.validated(name, base.absolute(), given, {})


def config_of_run(folder: Path, overrides: Iterable[str] = ()) -> Config:
    """Refused unless it is the problem that the run began with."""
    run = read_run(folder)
    if is_edited(given := read_config(folder, run), run):
        raise InputError(
            f"{folder}: its {EDITED}, and a run cannot go on as another problem. Undo the edit, "
            f"or start a new run with `dmcmc {run['command']} {folder / 'config.yaml'}`."
        )
    digests = run["inputs"]
    given = with_inputs(given, digests, lambda key, path: found_again(path, digests[key], folder))
    given = with_its_own_defaults(given, folder) if run["format"] == 1 else given
    name, given = str(folder / "config.yaml"), _overridden(given, overrides)
    config = Config.validated(name, folder.absolute(), given, {})
    for key, source in config.sources().items():
        if source.digest != digests.get(key):
            raise InputError(
                f"{key}: {source.path} has changed since the run began. Restore it, or start a "
                "new run."
            )
    return config


def _overridden(given: dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not all(key.strip().split(".")):
            raise InputError(f"--set {override}: expected KEY=VALUE, such as run.steps=1000.")
        value = "-" if text == "-" else yaml_text.parse(text, f"--set {key}", is_typed=True)
        given = merged(given, {key.strip(): value})
    return given


def _read(path: str | os.PathLike[str]) -> tuple[str, Path, dict[str, Any]]:
    name, base = ("standard input", Path()) if path == "-" else (str(path), Path(path).parent)
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as stream:
            content = stream.read(yaml_text.MOST_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{name}: the config cannot be read ({error.strerror}). `dmcmc init` writes one."
        ) from None
    if len(content) > yaml_text.MOST_BYTES:
        most = yaml_text.MOST_BYTES >> 20
        raise InputError(f"{name}: a config may be at most {most} MB. Put long lists in files.")
    given = yaml_text.parse(Source(name, content=content).text(), name)
    if not isinstance(given, dict):
        raise InputError(f"{name}: a config is a mapping with a `target`. `dmcmc init` writes one.")
    return name, base, given


def merged(given: dict[str, Any], overrides: dict[str, Any], section: str = "") -> dict[str, Any]:
    result, rivals = dict(given), _RIVALS.get(section, ())
    for dotted, value in overrides.items():
        key, _, rest = dotted.partition(".")
        old = result.get(key)
        if key == "neighborhood" and isinstance(old, str) and (rest or isinstance(value, dict)):
            old = {"kind": old}
        inner = f"{section}.{key}".lstrip(".")
        if rest:
            value = merged(old if isinstance(old, dict) else {}, {rest: value}, inner)
        elif _can_merge(key, old, value):
            value = merged(old or {}, value, inner)
        if key in rivals and value is not None:
            result = {k: v for k, v in result.items() if k not in rivals or k in overrides}
        result[key] = value
    return result


def _can_merge(key: str, old: Any, new: Any) -> bool:
    """Sections and `params` merge by key. Any other mapping, or another kind, replaces."""
    sections = ("target", "prior", "params", "neighborhood", "sampler", "run", "vi", "cv", "output")
    if key not in sections or not isinstance(old, dict) or not isinstance(new, dict):
        return False
    return key == "params" or new.get("kind", old.get("kind")) == old.get("kind")


def _map_sources(config: Any, function: Callable[[str, Source], Any]) -> Any:
    return mapped(config, lambda key, v: function(key, v) if isinstance(v, Source) else v)


def _n_values(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_n_values, value.values() if isinstance(value, dict) else value))
    return value.size if isinstance(value, np.ndarray) else 1


def _explained(error: Any) -> str:
    place = [*error["loc"], *([error["ctx"]["key"]] if error["type"] == "at_key" else [])]
    key, message = ".".join(map(str, place)), error["msg"]
    if error["type"] == "missing":
        message = "this key is required. Add it"
    elif error["type"] in ("model_type", "dict_type"):
        message = f"expected a mapping of keys to values, not {error['input']!r:.60}"
    elif message.startswith("Input should"):
        message = re.sub(r", unable to parse.*", "", message.replace("Input should", "it must"))
        message += f", not {error['input']!r:.60}"
    message = message.removeprefix("Value error, ")
    return f"{key}: {message}{'' if message[-1] in '.?' else '.'}"
