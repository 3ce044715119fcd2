"""Weighted graphs, from a lattice or from a file of edges; and fields on their sites."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints, frozen
from dmcmc_cli.errors import InputError, suggestion
from dmcmc_cli.files.edges import (
    EdgeList,
    read_edges,
    refuse_data_taken_for_header,
    site_codes,
    site_labels,
)
from dmcmc_cli.files.numbers import as_matrix, complete_numbers, read_bare, refuse_numbered_header
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import Table
from dmcmc_cli.inference.graph import Graph
from dmcmc_cli.limits import require_memory
from dmcmc_cli.models.spins.settings import OnGraph


@dataclass
class Edges:
    n_sites: int
    first: Ints
    second: Ints
    values: Floats
    names: list[str] | None = None
    field: Floats | float = 0.0  # where the same file gave one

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


def graph_of(settings: OnGraph, vartype: str | None = None) -> Edges:
    if settings.lattice is None:
        return _read_couplings(settings.edges, vartype)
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


def _edges(listed: EdgeList, kept: Any = slice(None)) -> Edges:
    ends = listed.first[kept], listed.second[kept]
    return Edges(len(listed.names), *ends, listed.values[kept], listed.names)


def read_terms(source: Source) -> Edges:
    return _edges(_of_vartype(read_edges(source), "BINARY"))


def _of_vartype(listed: EdgeList, vartype: str | None) -> EdgeList:
    if listed.vartype not in (None, vartype):
        kind = "ising, under `edges`" if listed.vartype == "SPIN" else "qubo, under `terms`"
        raise InputError(
            f"{listed.file}: its vartype is {listed.vartype}. Give it to kind: {kind}."
        )
    return listed


def _read_couplings(source: Source, vartype: str | None) -> Edges:
    listed = _of_vartype(read_edges(source), vartype)
    is_loop, names = listed.first == listed.second, listed.names
    if listed.vartype:  # dimod's energy is + Σ J s s + Σ h s, and it lists h as loops.
        listed.values = -listed.values
        edges = _edges(listed, ~is_loop)
        edges.field = np.bincount(listed.first[is_loop], listed.values[is_loop], len(names))
    elif is_loop.any():
        raise InputError(
            f"{listed.place(is_loop.argmax())}: the edge joins {names[listed.first[is_loop][0]]!r} "
            "to itself. Remove it, or give the value under `field`."
        )
    else:
        edges = _edges(listed)
    lines = pd.DataFrame({"pair": edges.pairs(), "value": edges.values}, np.flatnonzero(~is_loop))
    if listed.rows is None:  # A matrix holds each edge on both sides of its diagonal.
        lines = lines.drop_duplicates()
        edges = _edges(listed, lines.index)
    for row in lines.index[lines["pair"].duplicated()][:1]:
        earlier = lines.index[(lines["pair"] == lines["pair"][row]).argmax()]
        raise InputError(
            f"{listed.place(earlier, row)}: both are the edge between {names[listed.first[row]]!r} "
            f"and {names[listed.second[row]]!r}. List each edge once."
        )
    return edges


def field_on(edges: Edges, given: Any, shape: list[int] | None) -> Floats:
    as_rows = shape and [edges.n_sites // shape[-1], shape[-1]]  # as a file holds a lattice
    if isinstance(given, Source):
        table = read_bare(given, lambda names: names[:1]).table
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
    codes, labels = site_codes(site_labels(sites))
    if len(labels) < len(codes):
        repeat = pd.Index(codes).duplicated().argmax()
        raise sites.error(repeat, "this site is listed twice. Keep one.")
    names = edges.names or np.arange(edges.n_sites).astype(str).tolist()
    if len(labels) != len(names):
        refuse_numbered_header(table, "site,value")
    refuse_data_taken_for_header(table, names)
    if (places := pd.Index(names).get_indexer(pd.Index(labels))).min() < 0:
        label = labels[places.argmin()]
        known = f"Sites are numbered 0 to {edges.n_sites - 1}, by rows."
        if edges.names:
            known = (
                f"{suggestion(label, names[:10_000])} To add a site, give it an edge of value 0."
            )
        raise sites.error(places.argmin(), f"there is no site {label!r}. {known}")
    return np.bincount(places, complete_numbers(values), edges.n_sites)
