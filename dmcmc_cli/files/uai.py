"""The UAI format for graphical models, and its evidence files."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.source import Source


class Network(NamedTuple):
    sizes: list[int]
    scopes: list[list[int]]
    tables: list[Floats]  # flat, with the scope's last variable changing fastest


class _Words:
    def __init__(self, source: Source) -> None:
        self.name, self.line = source.name, 1
        self._words = self._split(source.text())

    def _split(self, text: str) -> Iterator[str]:
        for self.line, line in enumerate(text.splitlines(), 1):
            yield from line.partition("#")[0].split()

    def error(self, message: str) -> InputError:
        return InputError(f"{self.name}, line {self.line}: {message}.")

    def word(self, what: str) -> str:
        if (word := next(self._words, None)) is None:
            raise self.error(f"the file ends where {what} should be")
        return word

    def whole(self, what: str, low: int, high: float = 2**31) -> int:
        word = self.word(what)
        if not (word.isascii() and word.isdigit() and len(word) < 20 and low <= int(word) <= high):
            allowed = f"{low}" if low == high else f"a whole number from {low} to {high}"
            raise self.error(f"{what} must be {allowed}, not {word!r:.40}")
        return int(word)

    def weight(self, what: str) -> float:
        word = self.word(what)
        try:
            if 0 <= (value := float(word)) < math.inf:
                return value
        except ValueError:
            pass
        raise self.error(f"{what} must be a finite number, 0 or more, not {word!r:.40}")

    def end(self) -> None:
        if (word := next(self._words, None)) is not None:
            raise self.error(f"{word!r:.40} follows the last entry. Check the counts above it")


def read_network(source: Source) -> Network:
    words = _Words(source)
    if words.word("MARKOV or BAYES").upper() not in ("MARKOV", "BAYES"):
        raise words.error("a UAI file begins with MARKOV or BAYES")
    n = words.whole("the number of variables", 1)
    sizes = [words.whole(f"the size of variable {i}", 1) for i in range(n)]
    scopes, tables = [], []
    for f in range(words.whole("the number of factors", 0)):
        count = words.whole(f"the number of variables of factor {f}", 0, n)
        scopes.append([words.whole(f"a variable of factor {f}", 0, n - 1) for _ in range(count)])
        if len(set(scopes[-1])) < count:
            raise words.error(f"factor {f} names a variable twice")
    for f, scope in enumerate(scopes):
        size, what = math.prod(sizes[i] for i in scope), f"an entry of factor {f}"
        words.whole(f"the number of entries of factor {f}", size, size)
        tables.append(np.array([words.weight(what) for _ in range(size)]))
        if not tables[-1].any():
            raise words.error(f"factor {f} is 0 everywhere, so no state is possible")
    words.end()
    return Network(sizes, scopes, tables)


def read_evidence(source: Source) -> dict[int, int]:
    """A count and then that many (variable, value) pairs. An older form has a 1 before them."""
    words, observed = _Words(source), {}
    if (total := len(source.text().split())) and total % 2 == 0:
        words.whole("the number of evidence sets", 1, 1)
    for _ in range(words.whole("the number of observed variables", 0)):
        if (variable := words.whole("a variable", 0)) in observed:
            raise words.error(f"variable {variable} is observed twice")
        observed[variable] = words.whole("its value", 0)
    words.end()
    return observed
