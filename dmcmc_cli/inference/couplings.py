"""A model of pairs: log π(x) = Σ over edges of J · [x_i = x_j] + Σ field_i · x_i + a constant."""

from typing import Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints, frozen
from dmcmc_cli.compiled import Struct
from dmcmc_cli.inference.graph import Graph


class Couplings(Struct):
    """A run of sites whose edges are alike but for a shift shares one row, so a lattice has few."""

    rows: Ints  # by site
    shifts: Graph  # by row, from a site to each of its neighbours
    values: Floats  # J, beside `shifts.others`
    fields: Floats  # empty if there are none
    n_colours: int

    @classmethod
    def of(cls, graph: Graph, values: Floats, fields: Floats, n_colours: int) -> Self:
        """`graph` has each edge both ways, and `values` lie beside its `others`."""
        degrees = np.diff(graph.starts)
        sites = np.repeat(np.arange(len(degrees)), degrees)
        shifts, above = graph.others - sites, np.arange(len(sites)) - degrees[sites]
        differences = (shifts != shifts[above]) | (values != values[above])
        is_new = np.diff(degrees, prepend=-1) != 0
        is_new |= np.bincount(sites, differences, len(degrees)) > 0
        rows, kept = np.cumsum(is_new) - 1, is_new[sites]
        table = Graph.of_sorted_edges(rows[sites[kept]], shifts[kept], int(is_new.sum()))
        fields = frozen(fields if fields.any() else [])
        return cls(frozen(rows, np.int32), table, frozen(values[kept]), fields, n_colours)
