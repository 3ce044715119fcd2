"""The interchange format for Bayesian networks (Cozman 1998), as bnlearn and pyAgrum write it.

A file is a list of blocks, and a block is a head and some statements in braces:

    variable Cancer { type discrete [ 2 ] { yes, no }; }
    probability ( Cancer | Smoker ) { (yes) 0.1, 0.9; default 0.01, 0.99; }

A `table` statement gives all the rows at once, with the block's own variable changing slowest.
"""

import math
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError, listing, suggestion
from dmcmc_cli.files.network import MOST_SCOPE, Network, as_conditional
from dmcmc_cli.limits import require_memory

_QUOTED = r'"[^"\n]*"'
_COMMENT = re.compile(rf"({_QUOTED})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_PIECE = re.compile(rf'((?:[^{{}};"]++|{_QUOTED}|")*+)([{{}};]|\Z)')
_ITEM, _WORD = re.compile(rf'{_QUOTED}|[^,"]+'), re.compile(rf'{_QUOTED}|[^\s"]+')
_OPENING = re.compile(r"(\w*)(.*)", re.DOTALL)
_TYPE = re.compile(r"discrete\s*\[\s*(\d{1,9})\s*\]", re.IGNORECASE)


class _Piece(NamedTuple):
    """Text up to a brace or a semicolon."""

    keyword: str  # its first word, in lower case
    rest: str
    end: str
    place: int


def read_bif(text: str, name: str) -> Network:
    return _Reader(text, name).network()


def _names(text: str) -> list[str]:
    """Parted by commas, or else by spaces."""
    found = (_ITEM if "," in text else _WORD).findall(text)
    return [name for item in found if (name := item.strip().strip('"'))]


class _Reader:
    def __init__(self, text: str, name: str) -> None:
        self.text = _COMMENT.sub(lambda match: match[1] or " " + "\n" * match[0].count("\n"), text)
        self.name, self.pieces = name, self._split()
        self.states: dict[str, dict[str, int]] = {}
        self.tables: dict[str, tuple[list[str], Floats]] = {}

    def _split(self) -> Iterator[_Piece]:
        for match in _PIECE.finditer(self.text):
            keyword, rest = _OPENING.findall(words := match[1].lstrip())[0]
            yield _Piece(keyword.lower(), rest.strip(), match[2], match.end(1) - len(words))

    def error(self, piece: _Piece, message: str) -> InputError:
        line = self.text.count("\n", 0, piece.place) + 1
        return InputError(f"{self.name}, line {line}: {message}")

    def network(self) -> Network:
        blocks = list(self._blocks())
        for head, body in blocks:
            if head.keyword == "variable":
                self._declare(head, body)
        for head, body in blocks:
            if head.keyword == "probability":
                self._tabulate(head, body)
        if not self.states:
            raise InputError(f"{self.name}: it declares no variable. Give a BIF or a UAI file.")
        if bare := [name for name in self.states if name not in self.tables]:
            raise InputError(f"{self.name}: {listing(bare)} has no probability block. Add one.")
        try:
            TopologicalSorter({n: parents for n, (parents, _) in self.tables.items()}).prepare()
        except CycleError as cycle:
            raise InputError(
                f"{self.name}: the arcs {' → '.join(cycle.args[1])} form a cycle. Remove one."
            ) from None
        numbers = {name: i for i, name in enumerate(self.states)}
        return Network(
            names=list(numbers),
            sizes=list(map(len, self.states.values())),
            scopes=[[numbers[v] for v in (*ups, n)] for n, (ups, _) in self.tables.items()],
            tables=[table for _, table in self.tables.values()],
            states=list(map(list, self.states.values())),
        )

    def _blocks(self) -> Iterator[tuple[_Piece, list[_Piece]]]:
        for head in self.pieces:
            if head.end in ("", ";") and not head.keyword + head.rest:
                continue
            if head.end != "{" or head.keyword not in ("network", "variable", "probability"):
                raise self.error(
                    head, "a network, variable or probability block should begin here."
                )
            body, depth = [], 1
            while depth:
                if not (piece := next(self.pieces)).end:
                    raise self.error(head, "this block is never closed. Add its }.")
                depth += (piece.end == "{") - (piece.end == "}")
                body.append(piece)
            yield head, body

    def _declare(self, head: _Piece, body: list[_Piece]) -> None:
        name = head.rest.strip('"')
        if not name or name in self.states:
            raise self.error(head, f"the variable {name!r:.60} is declared twice, or has no name.")
        types = [i for i, piece in enumerate(body) if piece.keyword == "type" and piece.end == "{"]
        if len(types) != 1 or not (size := _TYPE.fullmatch(body[types[0]].rest)):
            raise self.error(head, f"{name} needs one line like `type discrete [ 2 ] {{ a, b }};`.")
        listed = body[types[0] + 1]
        states = _names(self.text[listed.place : self.text.index("}", listed.place)])
        if not 0 < int(size[1]) == len(states) == len(set(states)):
            raise self.error(
                listed, f"{name} should have {size[1]} different states, not: {listing(states)}."
            )
        self.states[name] = {state: i for i, state in enumerate(states)}

    def _listed(self, text: str, known: list[dict[str, int]] | None = None) -> list[str]:
        """A lone name may hold spaces, which would otherwise part it."""
        is_lone = text.strip() in (known[0] if known and len(known) == 1 else self.states)
        return [text.strip()] if is_lone else _names(text)

    def _tabulate(self, head: _Piece, body: list[_Piece]) -> None:
        sides = head.rest.removeprefix("(").removesuffix(")").split("|", 1)
        child, *parents = scope = [name for side in sides for name in self._listed(side)] or [""]
        for name in scope:
            if name not in self.states:
                raise self.error(head, f"{name!r} is not declared. {suggestion(name, self.states)}")
        if child in self.tables or len(set(scope)) < len(scope):
            raise self.error(head, f"{child} has two blocks, or a parent twice. Keep one.")
        if len(scope) > MOST_SCOPE:
            raise self.error(head, f"{child} has over {MOST_SCOPE - 1} parents, the limit.")
        shape = [len(self.states[name]) for name in (*parents, child)]
        require_memory(40.0 * math.prod(map(float, shape)), f"{self.name}: the table of {child}")
        table = self._rows(body, parents, shape)
        for gap in np.argwhere(np.isnan(table[..., 0]))[:1]:
            given = [list(self.states[parent])[i] for parent, i in zip(parents, gap)]
            raise self.error(
                head, f"{child} has no probabilities for ({listing(given)}). Add them."
            )
        try:
            self.tables[child] = parents, as_conditional(table)
        except ValueError as wrong:
            raise self.error(
                head, f"a row of {child}'s probabilities sums to {wrong}, not 1. Correct it."
            ) from None

    def _rows(self, body: list[_Piece], parents: list[str], shape: list[int]) -> Floats:
        table, default = np.full(shape, np.nan), np.full(shape[-1], np.nan)
        known = [self.states[parent] for parent in parents]
        for piece in body:
            if piece.keyword == "table":
                whole = self._numbers(piece, piece.rest, table.size)
                table[...] = np.moveaxis(np.reshape(whole, [shape[-1], *shape[:-1]]), 0, -1)
            elif piece.keyword == "default":
                default[:] = self._numbers(piece, piece.rest, shape[-1])
            elif not piece.keyword and piece.rest.startswith("("):
                given, _, numbers = piece.rest[1:].rpartition(")")
                labels = self._listed(given, known)
                row = tuple(states.get(label, -1) for states, label in zip(known, labels))
                if len(labels) != len(known) or -1 in row:
                    raise self.error(piece, f"({given:.80}) are not states of {listing(parents)}.")
                if not math.isnan(table[*row, 0]):
                    raise self.error(piece, f"the row ({given:.80}) is given twice. Keep one.")
                table[row] = self._numbers(piece, numbers, shape[-1])
            elif piece.keyword != "property" and piece.keyword + piece.rest:
                raise self.error(piece, "this should be a row, a table, a default or a property.")
        return np.where(np.isnan(table), default, table)

    def _numbers(self, piece: _Piece, text: str, count: int) -> list[float]:
        try:
            numbers = list(map(float, text.replace(",", " ").split()))
        except ValueError:
            numbers = []
        if len(numbers) != count or not all(0 <= number < 2 for number in numbers):
            raise self.error(
                piece, f"this should be {count:,} probabilities, from 0 to 1, and then a semicolon."
            )
        return numbers
