"""Small dense solves, in place, on the leading n × n corner of a scratch matrix."""

import math

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled.structs import inline, outline


@inline
def cholesky(matrix: Floats, n: int, floor: float) -> float:
    """Replace the lower triangle by its factor L, and return the log determinant.

    That is -inf if any pivot falls to `floor` times its diagonal entry.
    """
    return extend_cholesky(matrix, 0, n, floor)


@outline
def extend_cholesky(matrix: Floats, done: int, n: int, floor: float) -> float:
    """The same where so many rows are those of L already. They add nothing to the result."""
    log_det = 0.0
    for i in range(done, n):
        for j in range(i + 1):
            value = matrix[i, j]
            for k in range(j):
                value -= matrix[i, k] * matrix[j, k]
            if j < i:
                matrix[i, j] = value / matrix[j, j]
            elif value > floor * matrix[i, i] and value > 0.0:
                matrix[i, i] = math.sqrt(value)
                log_det += math.log(value)
            else:
                return -math.inf
    return log_det


@outline
def solve_lower(factor: Floats, vector: Floats) -> None:
    for i in range(len(vector)):
        value = vector[i]
        for k in range(i):
            value -= factor[i, k] * vector[k]
        vector[i] = value / factor[i, i]


@outline
def solve_transposed(factor: Floats, vector: Floats) -> None:
    for i in range(len(vector) - 1, -1, -1):
        vector[i] /= factor[i, i]
        for k in range(i):
            vector[k] -= factor[i, k] * vector[i]


@outline
def multiply_transposed(factor: Floats, vector: Floats) -> None:
    for i in range(len(vector)):
        for k in range(i):
            vector[k] += factor[i, k] * vector[i]
        vector[i] *= factor[i, i]


@outline
def invert_from_root(matrix: Floats, n: int) -> None:
    """Replace a Cholesky factor L by the whole inverse of L Lᵀ, by way of L's own."""
    for i in range(n):
        matrix[i, i] = scale = 1.0 / matrix[i, i]
        for j in range(i):
            total = 0.0
            for k in range(j, i):
                total += matrix[i, k] * matrix[k, j]
            matrix[i, j] = -scale * total
    for i in range(n):
        for j in range(i + 1):
            total = 0.0
            for k in range(i, n):
                total += matrix[k, i] * matrix[k, j]
            matrix[i, j] = matrix[j, i] = total
