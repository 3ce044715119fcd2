"""The UAI format for graphical models, and its evidence files."""

import math
import re
from collections.abc import Iterator

import numpy as np

from dmcmc_cli.errors import InputError
from dmcmc_cli.files.network import MOST_SCOPE, Network, as_conditional
from dmcmc_cli.files.source import Source

_COMMENT = re.compile(r"(#|%|//|^c\b).*")


class _Words:
    def __init__(self, text: str, name: str) -> None:
        self.name, self.line = name, 1
        self.all = self._split(text)

    def _split(self, text: str) -> Iterator[str]:
        for self.line, line in enumerate(text.splitlines(), 1):
            yield from _COMMENT.sub("", line).split()

    def error(self, message: str) -> InputError:
        return InputError(f"{self.name}, line {self.line}: {message}.")

    def word(self, what: str) -> str:
        if (word := next(self.all, None)) is None:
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
        if (word := next(self.all, None)) is not None:
            raise self.error(f"{word!r:.40} follows the last entry. Check the counts above it")


def is_uai(text: str) -> bool:
    return next(_Words(text[: 2**16], "").all, "").upper() in ("MARKOV", "BAYES") or "{" not in text


def read_uai(text: str, name: str) -> Network:
    words = _Words(text, name)
    if (kind := words.word("MARKOV or BAYES").upper()) not in ("MARKOV", "BAYES"):
        raise words.error("this is not BIF, and a UAI file begins with MARKOV or BAYES")
    n = words.whole("the number of variables", 1)
    sizes = [words.whole(f"the size of variable {i}", 1) for i in range(n)]
    scopes, tables = [], []
    for f in range(words.whole("the number of factors", 0)):
        count = words.whole(f"the number of variables of factor {f}", 0, min(n, MOST_SCOPE))
        scopes.append([words.whole(f"a variable of factor {f}", 0, n - 1) for _ in range(count)])
        if len(set(scopes[-1])) < count:
            raise words.error(f"factor {f} names a variable twice")
    for f, scope in enumerate(scopes):
        size, what = math.prod(sizes[i] for i in scope), f"an entry of factor {f}"
        words.whole(f"the number of entries of factor {f}", size, size)
        table = np.reshape([words.weight(what) for _ in range(size)], [sizes[i] for i in scope])
        if not table.any():
            raise words.error(f"factor {f} is 0 everywhere, so no state is possible")
        try:
            tables.append(as_conditional(table) if kind == "BAYES" and scope else table)
        except ValueError as wrong:
            raise words.error(
                f"in a BAYES file, factor {f} should give the probabilities of variable "
                f"{scope[-1]}, which changes fastest, but a row sums to {wrong}. If another tool "
                "wrote it in another order, save it as BIF. To use it as it is, begin with MARKOV"
            ) from None
    words.end()
    return Network(list(map(str, range(n))), sizes, scopes, tables)


def read_evidence(source: Source) -> dict[int, int]:
    """A count and then that many (variable, value) pairs. An older form has a 1 before them."""
    words, observed = _Words(text := source.text(), source.name), {}
    if (total := sum(1 for _ in _Words(text, source.name).all)) and total % 2 == 0:
        words.whole("the number of evidence sets", 1, 1)
    for _ in range(words.whole("the number of observed variables", 0)):
        if (variable := words.whole("a variable", 0)) in observed:
            raise words.error(f"variable {variable} is observed twice")
        observed[variable] = words.whole("its value", 0)
    words.end()
    return observed
