"""What each term adds to its margins."""

import numpy as np

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.models.regression.encoder import Encoder

ALIASED = 1e-7  # A column with less than this share of its variance left adds nothing.


def covariances(matrix: Floats, columns: Ints, counts: Floats, *, centred: bool) -> Floats:
    rows = matrix[columns]
    if centred:
        rows -= np.average(rows, axis=1, weights=counts, keepdims=True)
    rows *= np.sqrt(counts / max(counts.sum() - 1, 1))
    return rows @ rows.T


def aliased(encoder: Encoder, matrix: Floats, counts: Floats, *, centred: bool) -> Array:
    """By variable, whether it adds nothing to its term's margins and earlier variables, as with an
    empty cell of two factors. Under a g-prior, one of these would keep its term out for good."""
    is_aliased = np.zeros(len(matrix), bool)
    for term, margins in encoder.margins.items():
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
