"""Learning a formula's terms from the rows that are used: their levels, knots and products."""

from itertools import product

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError
from dmcmc_cli.limits import require_memory
from dmcmc_cli.models.regression.encoder import Cells, Term, categorical_term
from dmcmc_cli.models.regression.formula import Formula, Part, Product
from dmcmc_cli.models.regression.transforms import (
    CENTRE,
    ORIGIN,
    POWER,
    SPLINE,
    knot_labels,
    spline_knots,
)


def learn_terms(
    formula: Formula, cells: dict[str, Cells], counts: Floats, references: dict[str, str]
) -> dict[Product, Term]:
    """Those whose columns are all among `cells`."""
    terms: dict[Product, Term] = {}
    for parts in formula.terms:
        if all(part.column in cells for part in parts):
            name, column = formula.name(parts), parts[0].column
            if len(parts) > 1:
                term = _interaction(name, [terms[part,] for part in parts], len(counts))
            elif parts[0].transform:
                term = _function(parts[0], formula.columns[column], cells[column], counts)
            elif cells[column].labels is None:
                term = Term.number(name)
            else:
                term = categorical_term(name, cells[column], counts, references.get(column))
            if margins := formula.margins.get(parts):
                term = term._replace(margins=tuple(map(formula.name, margins)))
            terms[parts] = term
    return terms


def _interaction(name: str, mains: list[Term], n_rows: int) -> Term:
    width = np.prod([len(term.variables) for term in mains], dtype=float)
    require_memory(
        16 * width * (n_rows + width), f"target.terms: {name}, with its indicators,", "Merge levels"
    )
    factors = tuple(product(*(term.variables for term in mains)))
    return Term(name, tuple(map(":".join, factors)), factors=factors)


def _function(part: Part, column: str, cells: Cells, counts: Floats) -> Term:
    name = part.named(column)
    if cells.labels is not None:
        raise InputError(
            f"target.terms: {name} needs numbers, but {column!r} holds levels, such as "
            f"{cells.labels[0]!r:.40}. Use it as it is."
        )
    if part.transform == CENTRE:
        origin = np.average(cells.values, weights=counts) if part.origin is None else part.origin
        return Term(name, (name,), column, f"{ORIGIN}{float(origin)!r}")
    if part.transform != SPLINE:
        power = str(part.degree) if part.transform == POWER else ""
        return Term(name, (name,), column, part.transform + power)
    if (knots := spline_knots(cells.values, counts, part.degree)) is None:
        raise InputError(
            f"target.terms: {name} needs more than {part.degree} different values of {column!r}. "
            "Give fewer degrees of freedom, or list the column under `categorical`."
        )
    labels, middle = knot_labels(knots), len(knots) // 2  # The middle knot is the reference.
    others = [i for i in range(len(knots)) if i != middle]
    levels = tuple(repr(float(knots[i])) for i in (middle, *others))
    return Term(name, tuple(f"{name}[{labels[i]}]" for i in others), column, SPLINE, levels)
