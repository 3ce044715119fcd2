"""Calls from cached machine code to other code, by address.

An address is only a number to the caller. So its cache does not depend on a user's file, and it can
be compiled without a kernel that it may never need.
"""

import ctypes
from functools import cache
from typing import Any

from dmcmc_cli.arrays import Ints

OfNumber = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
OfState = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_size_t)


def call_on_number(address: int, value: float) -> float:
    return _function_at(OfNumber, address)(value)


def call_on_state(address: int, x: Ints) -> float:
    """The callee gets the address of `x`, and knows its length."""
    return _function_at(OfState, address)(x.ctypes.data)


def call_step(address: int, kernel: Any, state: Any, rng: Any) -> bool:
    """Compiled, it calls the entry point at the address, which must do the same."""
    return kernel.step(state, rng)


@cache
def _function_at(prototype: Any, address: int) -> Any:
    return prototype(address)
