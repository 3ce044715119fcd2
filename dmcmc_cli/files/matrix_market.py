"""NIST's MatrixMarket format, for a square real matrix.

scipy's reader takes `1,5` and `1.5x` for numbers, and a stray byte can crash it.
"""

import re

import numpy as np

from dmcmc_cli.arrays import Floats, Ints

_BANNER = re.compile(
    r"%%matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|pattern)"
    r"\s+(general|symmetric)\s*"
)
_SIZES = re.compile(r"\s*([1-9][0-9]{0,11})\s+\1(?:\s+([0-9]{1,12}))?\s*")


def matrix_entries(text: str) -> tuple[int, Ints, Ints, Floats]:
    """The size, and each entry's row and column, from 0, with its value. A symmetric matrix gives
    both halves. Raises ValueError with the cause."""
    first, *rest = text.lower().split("\n")
    if not (banner := _BANNER.fullmatch(first)):
        raise ValueError("its first line must name a real matrix, general or symmetric")
    lines = [line for line in rest if line.strip()[:1] not in ("", "%")]
    is_sparse, is_symmetric = banner[1] == "coordinate", banner[3] == "symmetric"
    if len(lines) < 2 or not (sizes := _SIZES.fullmatch(lines[0])) or is_sparse != bool(sizes[2]):
        raise ValueError("it needs the sizes of a square matrix, and then its entries")
    n, body = int(sizes[1]), np.loadtxt(lines[1:], comments=None, ndmin=2)
    count = int(sizes[2]) if is_sparse else n * (n + 1) // 2 if is_symmetric else n * n
    width = 2 * is_sparse + (banner[2] != "pattern")
    if body.shape != (count, width) or not np.isfinite(body).all():
        raise ValueError(f"it should have {count:,} rows of {width} finite numbers")
    values = np.ones(count) if banner[2] == "pattern" else body[:, -1]
    if is_sparse:
        if ((places := body[:, :2]) % 1).any() or places.min() < 1 or places.max() > n:
            raise ValueError(f"rows and columns must be whole numbers from 1 to {n:,}")
        rows, columns = places.T.astype(np.int64) - 1
    else:  # column by column
        columns, rows = np.triu_indices(n) if is_symmetric else np.divmod(np.arange(count), n)
        rows, columns, values = (each[values != 0] for each in (rows, columns, values))
    mirrored = (rows != columns) & is_symmetric
    ends = np.append(rows, columns[mirrored]), np.append(columns, rows[mirrored])
    return n, *ends, np.append(values, values[mirrored])
