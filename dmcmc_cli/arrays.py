"""Names for array types, and the mark that sets shared data apart from a chain's state."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
Floats = Array
Ints = Array

LEVELS = np.array([0.025, 0.975])  # of every interval


def frozen(values: ArrayLike, dtype: DTypeLike = np.float64) -> Array:
    """A read-only, contiguous view. Chains share such arrays, and checkpoints leave them out."""
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view
