"""YAML, with scalars left as text for the schema to interpret.

PyYAML's own loader reads `1e-3` as text, `no` as false and `010` as 8, keeps the last of two equal
keys, and lets aliases expand without bound. This builds on its parser alone.
"""

from collections.abc import Iterator
from typing import Any

import yaml

from dmcmc_cli.errors import InputError

MOST_BYTES = 32 * 2**20
MOST_VALUES = 2_000_000
MOST_DEPTH = 32
_NULLS = ("", "~", "null", "Null", "NULL")


class Unquoted(str):
    """A scalar that may stand for a number or a truth value."""


class Typed(str):
    """One from the command line, where a path is relative to the working directory."""


class TypedUnquoted(Typed, Unquoted):
    pass


def parse(text: str, name: str, *, is_typed: bool = False) -> Any:
    try:
        events = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        builder = _Builder(events, name, is_typed)
        documents = [builder.next_value() for e in events if isinstance(e, yaml.DocumentStartEvent)]
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(
            f"{name}{line}: this is not valid YAML ({problem}). Check the indentation, with spaces "
            "only, and the quotes and brackets."
        ) from None
    if len(documents) > 1:
        raise InputError(f"{name}: it holds several YAML documents. Remove the extra `---`.")
    return documents[0] if documents else None


class _End:
    """Of a list or a mapping."""


class _Builder:
    def __init__(self, events: Iterator[Any], name: str, is_typed: bool) -> None:
        self.events, self.name = events, name
        self.quoted, self.unquoted = (Typed, TypedUnquoted) if is_typed else (str, Unquoted)
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.count = self.line = 0

    def error(self, message: str) -> InputError:
        return InputError(f"{self.name}, line {self.line}: {message}")

    def next_value(self, depth: int = 0) -> Any:
        event = next(self.events)
        if isinstance(event, yaml.CollectionEndEvent):
            return _End
        self.line, before = event.start_mark.line + 1, self.count
        if depth > MOST_DEPTH:
            raise self.error(f"values are nested more than {MOST_DEPTH} deep. Flatten them.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.error(
                    f"*{event.anchor} refers to no earlier value. Quote it if it is text."
                )
            value, size = self.anchors[event.anchor or ""]
        else:
            value, size = self._value(event, depth), 1
        self.count += size
        if self.count > MOST_VALUES:
            raise self.error(f"there are over {MOST_VALUES:,} values. Put long lists in files.")
        if event.anchor:
            self.anchors[event.anchor] = value, self.count - before
        return value

    def _value(self, event: Any, depth: int) -> Any:
        if event.tag and "python" in event.tag:
            raise self.error(f"the tag {event.tag} is not allowed. Give a plain value.")
        if isinstance(event, yaml.ScalarEvent):
            if event.style:
                return self.quoted(event.value)
            return None if event.value in _NULLS else self.unquoted(event.value)
        items = iter(lambda: self.next_value(depth + 1), _End)
        return list(items) if isinstance(event, yaml.SequenceStartEvent) else self._mapping(items)

    def _mapping(self, items: Iterator[Any]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key in items:
            if not isinstance(key, str):
                raise self.error("a key must be a word or a number. Quote it.")
            if key in mapping:
                raise self.error(f"the key {key!r} appears twice. Keep one.")
            mapping[key] = next(items)
        merged = mapping.pop("<<") if isinstance(mapping.get("<<"), dict) else {}
        return merged | mapping


class _Dumper(yaml.SafeDumper):
    """Quotes any text that `parse` would let pass for a number."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    ambiguous = text[:1] in tuple("+-.0123456789") or text.lower() in ("true", "false")
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "'" if ambiguous else None)


_Dumper.add_representer(str, _represent_text)


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def parse_own(text: str) -> Any:
    """What `dump` wrote, with its types."""
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
