"""A matrix of signed correlations between variants: as text, in a table, or as numpy or scipy saves
it. One triangle will do. A variant whose diagonal entry is missing or 0 gets a row of zeros."""

import io
import re
import warnings
import zipfile
from contextlib import suppress

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.reading import is_text, read_table
from dmcmc_cli.files.source import Source
from dmcmc_cli.limits import require_memory

TOLERANCE = 0.02  # of the diagonal, of the bounds and of symmetry, which allows for rounding
LEAST_SIGNED = 20  # variants. Among so many, some pair is sure to be negatively correlated.
_TILE = 256


def read_ld(source: Source) -> tuple[Floats, list[str]]:
    """With the ids of its rows, if it has them."""
    matrix, ids = _read(source.unzipped())
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        shape = " × ".join(f"{side:,}" for side in matrix.shape)
        raise InputError(f"{source.name}: it is {shape}, and LD is a square matrix. Give that.")
    _make_correlations(matrix, source.name)
    return matrix, ids


def _read(source: Source) -> tuple[Floats, list[str]]:
    if source.frame is None and (matrix := _read_arrays(source)) is not None:
        return matrix, []
    if is_text(source) and (matrix := _read_plain(source)) is not None:
        return matrix, []
    table = read_table(source, Layout(needs_header=False))
    columns = list(table.columns(table.names))
    if len(columns) == len(table.rows) + 1:  # The first names the rows.
        del columns[0]
    matrix = np.column_stack([column.numbers() for column in columns])
    if len(matrix) == len(columns) + 1 and np.array_equal(matrix[0], np.arange(len(columns))):
        return matrix[1:], []  # under the header that pandas writes by default
    names = [column.name for column in columns]
    is_numbered = all(re.fullmatch(r"[VX]?\d{1,5}", name) for name in names)  # by R or pandas
    return matrix, [] if table.first_row or is_numbered else names


def _read_plain(source: Source) -> Floats | None:
    """Nothing but numbers, as most are. This needs no more memory than the matrix does."""
    with source.open() as stream, suppress(ValueError), warnings.catch_warnings(action="ignore"):
        first = stream.readline(2**24)
        separator = "," if b"," in first and not re.search(rb"\d\s+[-\d]", first) else None
        width = len(first.split(b"," if separator else None))
        require_memory(8.0 * width**2, f"{source.name}, as a matrix,", "Give a smaller region")
        stream.seek(0)
        matrix = np.loadtxt(io.TextIOWrapper(stream, "utf-8-sig"), delimiter=separator, ndmin=2)
        return matrix if matrix.shape[0] == matrix.shape[1] else None
    return None


def _read_arrays(source: Source) -> Floats | None:
    with source.open() as stream:
        start = stream.read(6)
        is_zip = start.startswith(b"PK") and zipfile.is_zipfile(stream)
        is_npz = is_zip and all(n.endswith(".npy") for n in zipfile.ZipFile(stream).namelist())
        if start != b"\x93NUMPY" and not is_npz:
            return None
        stream.seek(0)
        try:
            found = np.load(stream, allow_pickle=False)
            if is_npz and "format" in found:
                from scipy.sparse import load_npz

                stream.seek(0)
                require_memory(12.0 * np.prod(found["shape"], dtype=float), source.name)
                found = load_npz(stream).tocsr()
                found.check_format()
                found = found.toarray()
            elif is_npz:
                (found,) = (array for array in found.values() if array.ndim == 2)
            return np.ascontiguousarray(found, float)
        except (
            ValueError,
            OSError,
            EOFError,
            KeyError,
            TypeError,
            MemoryError,
            zipfile.BadZipFile,
        ) as error:
            raise InputError(
                f"{source.name}: it does not hold one matrix of numbers ({error}). Save it again."
            ) from None


def _make_correlations(matrix: Floats, name: str) -> None:
    """In place, and a tile at a time."""
    p = len(matrix)
    is_constant = ~(matrix.diagonal() > 0)
    matrix[is_constant], matrix[:, is_constant] = 0.0, 0.0
    is_triangle = not any(matrix[i, i + 1 :].any() for i in range(p)) or not any(
        matrix[i, :i].any() for i in range(p)
    )
    diagonal = matrix.diagonal()[~is_constant]
    diagonal = (
        2 * diagonal if is_triangle and np.allclose(diagonal, 0.5, atol=TOLERANCE) else diagonal
    )
    if not len(diagonal) or np.abs(diagonal - 1).max() > TOLERANCE:
        raise InputError(f"{name}: its diagonal is not all 1. Give correlations, not covariances.")
    for i in range(0, p, _TILE):
        for j in range(0, i + 1, _TILE):
            below = matrix[i : i + _TILE, j : j + _TILE]
            above = matrix[j : j + _TILE, i : i + _TILE].T
            is_bad = ~(np.abs(below) <= 1 + TOLERANCE) | ~(np.abs(above) <= 1 + TOLERANCE)
            if not is_triangle:
                is_bad |= np.abs(below - above) > 2 * TOLERANCE
            if is_bad.any():
                a, b = np.argwhere(is_bad)[0]
                raise InputError(
                    f"{name}, row {i + a + 1}, column {j + b + 1}: it is {below[a, b]:g}, and its "
                    f"mirror image {above[a, b]:g}. Both must be one correlation, from -1 to 1."
                )
            below[:] = above[:] = ((below + above) / (1 if is_triangle else 2)).clip(-1, 1)
    np.fill_diagonal(matrix, ~is_constant)
    if p >= LEAST_SIGNED and matrix.min() >= 0 and _is_from_people(matrix):
        raise InputError(
            f"{name}: no entry is negative, so it holds r² or |r|. Give signed correlations, as "
            "from PLINK's `--r square`."
        )


def _is_from_people(matrix: Floats) -> bool:
    """A formula, such as ρ^|i - j| or blocks of one value, may well give no negative entry. But its
    neighbours take only a few values."""
    return len(np.unique(matrix.diagonal(1).round(6))) > len(matrix) / 4
