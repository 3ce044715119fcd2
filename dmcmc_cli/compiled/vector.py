"""exp and log as polynomials, because a call to libm stops a loop from vectorising.

In double precision both are good to a relative error of 1e-13, far below any Monte Carlo error.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Array, Floats
from dmcmc_cli.compiled.structs import Struct, as_written, compiled_as, inline, outline

LOG_2 = math.log(2.0)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_0, _EXP_4, _EXP_8 = (tuple(1 / math.factorial(k + i) for i in range(4)) for k in (0, 4, 8))
_ATANH_0, _ATANH_4 = (tuple(2 / (2 * (k + i) + 1) for i in range(4)) for k in (0, 4))
_SINGLE_SQRT_HALF_BITS = np.float32(math.sqrt(0.5)).view(np.int32)
_SINGLE_ATANH = tuple(map(np.float32, _ATANH_0))


@compiled_as(lambda index: np.uint64(index))
def unsigned(index: Any) -> Any:
    """An index known not to be negative, which spares compiled code the wrap-around test."""
    return index


@as_written
def _cubic(c: tuple[Any, ...], x: Any) -> Any:
    """In two halves that do not wait for each other (Estrin's scheme), as are its callers."""
    return (c[0] + c[1] * x) + (x * x) * (c[2] + c[3] * x)


@compiled_as(lambda index: np.int64(index))
def signed(index: Any) -> int:
    """A full-width index. Compiled code keeps a narrow one narrow, even through `int`."""
    return int(index)


@as_written
def _polynomial_exp(x: float) -> float:
    bounded = x if x > -708.0 else -708.0
    power = np.floor(bounded * (1.0 / LOG_2) + 0.5)
    scale = np.int64((np.int64(np.int32(power)) + 1023) << 52).view(np.float64)
    r = bounded - power * LOG_2
    r4 = (r * r) * (r * r)
    value = (_cubic(_EXP_0, r) + r4 * (_cubic(_EXP_4, r) + r4 * _cubic(_EXP_8, r))) * scale
    return value if x > -708.0 else 0.0


# For x up to 709. Below -708 it may be 0. Plain Python gets libm's, under another identity.
exp: Callable[[float], float] = compiled_as(_polynomial_exp)(partial(math.exp))


@inline
def log(x: float) -> float:
    """The logarithm of a positive, normal x: 2 atanh((m - 1) / (m + 1)) for its mantissa m."""
    bits = np.float64(x).view(np.int64)
    power = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (power << 52)).view(np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    series = _cubic(_ATANH_0, z) + (z * z) * (z * z) * _cubic(_ATANH_4, z)
    return np.int32(power) * LOG_2 + s * series


@inline
def single_log(x: np.float32) -> np.float32:
    """The same in single precision, with twice the lanes. Its relative error is under 4e-7."""
    bits = np.float32(x).view(np.int32)
    power = np.int32(np.int32(bits - _SINGLE_SQRT_HALF_BITS) >> 23)
    mantissa = np.int32(bits - (power << 23)).view(np.float32)
    s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    return np.float32(power) * np.float32(LOG_2) + s * _cubic(_SINGLE_ATANH, s * s)


class VectorMath(Struct):
    """Stands in for numpy, so that one formula serves both arrays and a vectorised loop."""

    def exp(self, x: float) -> float:
        return exp(x if x < 709.0 else 709.0)

    def log(self, x: float) -> float:
        return log(x)

    def abs(self, x: float) -> float:
        return abs(x)

    def minimum(self, a: float, b: float) -> float:
        return a if a < b else b

    def maximum(self, a: float, b: float) -> float:
        return a if a > b else b


@outline
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@outline
def weighted_dot(a: Floats, b: Floats, weights: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i] * weights[i]
    return total


@outline
def add_scaled(out: Floats, factor: float, values: Array) -> None:
    for i in range(len(values)):
        out[i] += factor * values[i]


def _copy_loop(out: Array, values: Array) -> None:
    for i in range(len(out)):
        out[i] = values[i]


@compiled_as(_copy_loop, outlined=True)
def copy(out: Array, values: Array) -> None:
    """As many of `values` as `out` holds."""
    out[:] = values[: len(out)]


@outline
def fill(out: Array, value: float) -> None:
    for i in range(len(out)):
        out[i] = value


@inline
def clip(x: float, bound: float) -> float:
    return -bound if x < -bound else bound if x > bound else x
