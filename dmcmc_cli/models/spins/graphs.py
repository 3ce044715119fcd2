"""Weighted graphs, from a lattice or from a file of edges; and fields on their sites."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.numbers import as_matrix, complete_numbers, read_bare
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.spellings import word_of
from dmcmc_cli.files.table import Column, Table, folded
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.limits import require_memory
from dmcmc_cli.models.spins.settings import OnGraph

_COLUMNS = ("i", "j", "value")
_VALUE_HEADERS = ("value", "weight", "coupling", "field", "bias", "coefficient", "j", "w", "h", "q")


@dataclass
class Edges:
    n_sites: int
    first: Ints
    second: Ints
    values: Floats
    names: list[str] | None = None

    def both_ways(self) -> tuple[Graph, Floats]:
        sites, others = np.append(self.first, self.second), np.append(self.second, self.first)
        order = np.lexsort((others, sites))
        graph = Graph.of_sorted_edges(sites[order], others[order], self.n_sites)
        return graph, frozen(np.tile(self.values, 2)[order])

    @property
    def ends(self) -> Ints:
        return np.column_stack([self.first, self.second])

    def agreement(self, xs: Array) -> Floats:
        """For each row, the sum of the values of the edges whose ends are equal."""
        return np.einsum("es,e->s", xs.T[self.first] == xs.T[self.second], self.values)

    def pairs(self) -> Ints:
        """One number for each unordered pair."""
        low, high = np.minimum(self.first, self.second), np.maximum(self.first, self.second)
        return low * self.n_sites + high


def graph_of(settings: OnGraph) -> Edges:
    if settings.lattice is None:
        return _read_couplings(settings.edges)
    shape = settings.lattice
    sites = " × ".join(f"{side:,}" for side in shape)
    require_memory(
        500.0 * len(shape) * math.prod(map(float, shape)), f"target.lattice: {sites} sites"
    )
    grid, ends = np.arange(math.prod(shape)).reshape(shape), []
    for lines in (np.moveaxis(grid, axis, 0) for axis in range(grid.ndim)):
        ends.append((lines[:-1], lines[1:]))
        if settings.periodic and len(lines) > 2:  # A shorter ring would repeat an edge.
            ends.append((lines[-1], lines[0]))
    first, second = (np.concatenate([np.ravel(part) for part in side]) for side in zip(*ends))
    coupling = 1.0 if settings.coupling is None else settings.coupling
    return Edges(grid.size, first, second, np.full(len(first), coupling))


def read_terms(source: Source) -> tuple[Edges, Table]:
    """Rows of two labels and a number. Labels that are whole numbers are put in numeric order."""
    table = read_bare(source, labels=2)
    is_named = all(map(table.has, _COLUMNS))
    if len(table.names) != 3 and not is_named:
        raise InputError(
            f"{table.name}, row {table.rows[0]}: it has {len(table.names)} columns. Give three: "
            "two sites and a value. Or head those three i, j and value."
        )
    *ends, values = (table.column(n, "target") for n in (_COLUMNS if is_named else table.names))
    codes, names = pd.factorize(np.column_stack([_labels(end) for end in ends]).ravel())
    _refuse_two_spellings(table, names)
    if not is_named:
        _refuse_data_taken_for_header(table, set(names))
    if all(name.isascii() and name.isdigit() for name in names):
        order = sorted(range(len(names)), key=lambda i: (len(names[i]), names[i]))
        codes, names = np.argsort(order)[codes], names[order]
    return Edges(len(names), codes[::2], codes[1::2], complete_numbers(values), list(names)), table


def _labels(column: Column) -> Any:
    labels = column.texts()
    if (labels == "").any():
        raise column.error((labels == "").argmax(), "the site has no name. Fill it in.")
    return labels


def _refuse_two_spellings(table: Table, names: Iterable[str]) -> None:
    """They may be a slip, or two variables."""
    firsts: dict[str, str] = {}
    for name in names:
        if not name.isdigit() and (first := firsts.setdefault(word_of(name), name)) != name:
            raise InputError(
                f"{table.name}: the sites {first!a} and {name!a} differ only in case, form or a "
                "full stop. Spell them alike if they are one site, or rename one."
            )


def _refuse_data_taken_for_header(table: Table, labels: set[str]) -> None:
    *ends, last = table.names
    if table.has_header and labels.intersection(ends) and folded(last) not in _VALUE_HEADERS:
        raise InputError(
            f"{table.name}, row {table.rows[0] - 1}: {last!r} is not a number. Correct it; or, if "
            "this is a header, call the column `value`."
        )


def _read_couplings(source: Source) -> Edges:
    edges, table = read_terms(source)
    names, pairs = edges.names or [], edges.pairs()
    for row in np.flatnonzero(edges.first == edges.second)[:1]:
        raise InputError(
            f"{table.name}, row {table.rows[row]}: the edge joins {names[edges.first[row]]!r} to "
            "itself. Remove it, or give the value under `field`."
        )
    for row in np.flatnonzero(pd.Index(pairs).duplicated())[:1]:
        earlier, a, b = (pairs == pairs[row]).argmax(), edges.first[row], edges.second[row]
        raise InputError(
            f"{table.name}, rows {table.rows[earlier]} and {table.rows[row]}: both are the edge "
            f"between {names[a]!r} and {names[b]!r}. List each edge once."
        )
    return edges


def field_on(edges: Edges, given: Any, shape: list[int] | None) -> Floats:
    """A site that only the field's file names is added to `edges`, with no edge."""
    as_rows = shape and [edges.n_sites // shape[-1], shape[-1]]  # as a file holds a lattice
    if isinstance(given, Source):
        table = read_bare(given, labels=1)
        size = [len(table.rows), len(table.names)]
        is_one_row = size[0] == 1 and edges.n_sites == 2 and not edges.names
        if size[1] == 2 and size != as_rows and not is_one_row:
            return _field_by_site(edges, table)
        given = as_matrix(table)
    field = np.array(given, dtype=float)
    is_vector = field.size == edges.n_sites == max(field.shape, default=0)
    if field.ndim and not is_vector and list(field.shape) not in (shape, as_rows):
        raise InputError(
            f"target.field: it has shape {field.shape}, and there are {edges.n_sites:,} sites. "
            "Give one number, one for each site, or a file with rows of a site and a value."
        )
    return np.resize(field, edges.n_sites) if field.ndim else np.full(edges.n_sites, field)


def _field_by_site(edges: Edges, table: Table) -> Floats:
    sites, values = table.columns(table.names)
    labels = pd.Index(_labels(sites))
    if labels.has_duplicates:
        raise sites.error(labels.duplicated().argmax(), "this site is listed twice. Keep one.")
    if edges.names is not None:
        _refuse_data_taken_for_header(table, set(edges.names))
        edges.names += list(labels.difference(edges.names, sort=False))
        edges.n_sites = len(edges.names)
        _refuse_two_spellings(table, edges.names)
    places = pd.Index(edges.names or np.arange(edges.n_sites).astype(str)).get_indexer(labels)
    if (places < 0).any():
        raise sites.error(places.argmin(), f"sites are numbered 0 to {edges.n_sites - 1}, by rows.")
    return np.bincount(places, complete_numbers(values), edges.n_sites)
