"""A model of pairs: log π(x) = Σ over edges of J · [x_i = x_j] + Σ field_i · x_i + a constant."""

from typing import Self

import numpy as np

from dmcmc_cli.arrays import Floats, Ints, frozen
from dmcmc_cli.compiled import Struct
from dmcmc_cli.inference.graph import Graph

BLOCK = 4  # Rows are padded to a multiple of this, with edges of no coupling from a site to itself.


class Couplings(Struct):
    """A run of sites whose edges are alike but for a shift shares one row, so a lattice has few."""

    rows: Ints  # by site
    shifts: Graph  # by row, from a site to each of its neighbours
    values: Floats  # J, beside `shifts.others`
    any_negative: bool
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
        spare = np.repeat(np.arange(is_new.sum()), -degrees[is_new] % BLOCK)
        owners = np.append(rows[sites[kept]], spare)
        order = np.argsort(owners, kind="stable")
        shifts, values = (np.append(a[kept], 0 * spare)[order] for a in (shifts, values))
        return cls(
            rows=frozen(rows, np.int32),
            shifts=Graph.of_sorted_edges(owners[order], shifts, int(is_new.sum())),
            values=frozen(values),
            any_negative=bool((values < 0).any()),
            fields=frozen(fields if fields.any() else []),
            n_colours=n_colours,
        )
