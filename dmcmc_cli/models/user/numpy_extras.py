"""Ordinary numpy and scipy that numba cannot compile on its own. Importing this teaches it."""

import math
import operator
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload
from numba.np.numpy_support import as_dtype
from scipy import special


def _as(array: Any, dtype: Any) -> Any:
    raise NotImplementedError


@overload(_as, strict=False)
def _(array: Any, dtype: Any) -> Any:
    if array.dtype == dtype.dtype:
        return lambda array, dtype: array
    return lambda array, dtype: array.astype(dtype)


@overload(np.dot, strict=False)
@overload(operator.matmul, strict=False)
def _product(a: Any, b: Any) -> Any:
    """numba's own takes only two arrays of the same kind of float."""
    if not (isinstance(a, types.Array) and isinstance(b, types.Array)):
        return None
    if a.dtype == b.dtype and isinstance(a.dtype, types.Float | types.Complex):
        return None
    result = np.result_type(as_dtype(a.dtype), as_dtype(b.dtype)).type
    if a.ndim == b.ndim == 1:

        def inner(a: Any, b: Any) -> Any:
            if len(a) != len(b):
                raise ValueError("The lengths differ.")
            total = result(0)
            for i in range(len(a)):
                total += a[i] * b[i]
            return total

        return inner
    if issubclass(result, np.inexact):
        return lambda a, b: _as(a, result) @ _as(b, result)
    return lambda a, b: (_as(a, np.float64) @ _as(b, np.float64)).astype(result)


@overload(special.gammaln, strict=False)
def _gammaln(x: Any) -> Any:
    def of_each(x: Any) -> Any:
        out = np.empty(x.size)
        for i, value in enumerate(x.flat):
            out[i] = math.lgamma(float(value))
        return out.reshape(x.shape)

    return of_each if isinstance(x, types.Array) else lambda x: math.lgamma(float(x))


@overload(special.betaln, strict=False)
def _betaln(a: Any, b: Any) -> Any:
    return lambda a, b: special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b)


@overload(special.expit, strict=False)
def _expit(x: Any) -> Any:
    return lambda x: 1.0 / (1.0 + np.exp(-1.0 * x))


@overload(special.log_expit, strict=False)
def _log_expit(x: Any) -> Any:
    return lambda x: -np.logaddexp(0.0, -1.0 * x)


@overload(special.xlogy, strict=False)
def _xlogy(x: Any, y: Any) -> Any:
    return lambda x, y: x * np.log(y * (x != 0) + 1.0 * (x == 0))


@overload(special.logsumexp, strict=False)
def _logsumexp(a: Any, axis: Any = None) -> Any:
    def of_all(a: Any, axis: Any = None) -> float:
        top = float(a.max())
        return top + math.log(np.exp(a - top).sum()) if math.isfinite(top) else top

    def along(a: Any, axis: Any = None) -> Any:
        rows = a.T if axis % 2 == 0 else a
        return np.array([special.logsumexp(row) for row in rows])

    if isinstance(axis, types.Integer):
        return along if a.ndim == 2 else None
    return of_all if axis is None or isinstance(axis, types.NoneType | types.Omitted) else None


@overload(float, strict=False)
def _float(x: Any) -> Any:
    return (lambda x: 1.0 * x) if isinstance(x, types.Boolean) else None
