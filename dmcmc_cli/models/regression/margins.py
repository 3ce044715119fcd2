"""What each term adds to its margins."""

from collections.abc import Callable

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.models.regression.encoder import Encoder, Relation

FAR = 30.0  # sds
_GLANCE = 32  # rows
ALIASED = 1e-7  # A column with less than this share of its variance left adds nothing.


def covariances(matrix: Floats, columns: Ints, counts: Floats, *, centred: bool) -> Floats:
    rows = matrix[columns]
    if centred:
        rows -= np.average(rows, axis=1, weights=counts, keepdims=True)
    rows *= np.sqrt(counts / max(counts.sum() - 1, 1))
    return rows @ rows.T


def gaps(matrix: Floats) -> Floats:
    """For each row that takes just two values, the gap between them; and for any other, 0."""
    found, first = np.zeros(len(matrix)), np.sort(matrix[:, :_GLANCE], axis=1)
    for row in np.flatnonzero((np.diff(first, axis=1) > 0).sum(axis=1) <= 1):
        values = matrix[row]
        low, high = values.min(), values.max()
        found[row] = (high - low) * ((values == low) | (values == high)).all()
    return found


def aliased(encoder: Encoder, matrix: Floats, counts: Floats, *, centred: bool) -> Array:
    """By variable, whether it adds nothing to its term's margins and earlier variables, as with an
    empty cell of two factors. Under a g-prior, one of these would keep its term out for good."""
    is_aliased = np.zeros(len(matrix), bool)
    transformed = {i: list[int]() for i, term in enumerate(encoder.terms) if term.transform}
    for term, margins in sorted((transformed | encoder.margins).items()):
        own, given = encoder.columns_of([term]), encoder.columns_of(margins)
        columns = np.append(given, own)
        left = covariances(matrix, columns, counts, centred=centred)
        floors = ALIASED * left.diagonal()
        for column, factors in zip(own, encoder.terms[term].factors):
            is_aliased[column] = is_aliased[[encoder.places[name] for name in factors]].any()
        for i, column in enumerate(columns):
            if left[i, i] > floors[i] and not is_aliased[column]:
                left[i:, i:] -= np.outer(left[i, i:], left[i, i:] / left[i, i])
            elif i >= len(given):
                is_aliased[column] = True
    return is_aliased


def relations(
    encoder: Encoder, data: Callable[[Ints], Floats], is_aliased: Array
) -> list[Relation]:
    """What the other variables make of each product that is left out. `data` gives raw columns."""
    found = []
    for term, margins in encoder.margins.items():
        columns = encoder.columns_of([term, *margins])
        kept = columns[~is_aliased[columns]]
        for column, factors in zip(columns, encoder.terms[term].factors):
            if is_aliased[column] and not is_aliased[[encoder.places[f] for f in factors]].any():
                x, (y,) = data(kept), data(np.array([column]))
                weights = np.linalg.lstsq(np.vstack([x, np.ones(len(y))]).T, y)[0]
                slack = (
                    1e-6 * (1 + np.abs(y).max())
                    + 10 * np.abs(weights[:-1] @ x + weights[-1] - y).max()
                )
                names = [encoder.variables[i] for i in kept]
                found.append(Relation(factors, names, weights.tolist(), float(slack)))
    return found


def require_near_zero(encoder: Encoder, data: Callable[[Ints], Floats], is_aliased: Array) -> None:
    """The product of a number that is far from 0 looks aliased, though it is not."""
    for term, margins in encoder.margins.items():
        if encoder.terms[term].levels or not is_aliased[encoder.columns_of([term])].any():
            continue
        for own in (encoder.terms[i] for i in margins if encoder.terms[i].column):
            values = data(np.array([encoder.places[own.variables[0]]]))[0]
            name = encoder.terms[term].name
            if not own.levels and abs(values.mean()) > FAR * values.std():
                raise InputError(
                    f"target.terms: {own.name} varies so little beside its size that {name} is "
                    f"lost to rounding. In an interaction write center({own.column}), and for a "
                    "power use a spline."
                )
