"""Failures that a user can act on. Each message gives the place, the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class DmcmcError(Exception):
    exit_code = 1


class RunError(DmcmcError):
    """The run began and could not go on."""


class InputError(DmcmcError):
    """The config, or a file that it names, is at fault."""

    exit_code = 2


class ModelError(InputError):
    """The user's code raised an exception, or broke its contract."""


class NotANumber(ModelError):
    """Its arithmetic overflowed, or left a function's domain."""


class WrongCommand(InputError):
    """The target may be sound, but it is one for the other of `sample` and `vi`."""


class ConvergenceWarning(UserWarning):
    """A result has not reached the precision at which it can be relied on."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a misspelt word to the nearest known one, or lists them."""
    names = {name.casefold(): name for name in known}
    if close := get_close_matches(word.casefold(), names, n=1):
        return f"Did you mean {names[close[0]]!r}?"
    return f"Choose from: {listing(names.values(), most=20)}."


def listing(items: Iterable[object], most: int = 8) -> str:
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(
        f"{feature} needs the `{extra}` extra. Install dmcmc again with it, as in "
        f"pip install '.[{extra}]' in its checkout."
    )
