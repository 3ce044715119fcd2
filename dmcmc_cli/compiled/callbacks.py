"""Calls from cached machine code to a user's function, by address.

An address is only a number to that code, so its cache does not depend on the user's file.
"""

import ctypes
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dmcmc_cli.arrays import Ints
from dmcmc_cli.compiled.structs import compiled_as

OfNumber = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
OfState = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_size_t)


@compiled_as(lambda address, value: _call(address, value))
def call_on_number(address: int, value: float) -> float:
    return _function_at(OfNumber, address)(value)


@compiled_as(lambda address, x: _call(address, x.ctypes.data))
def call_on_state(address: int, x: Ints) -> float:
    """The callee gets the address of `x`, and knows its length."""
    return _function_at(OfState, address)(x.ctypes.data)


@cache
def _function_at(prototype: Any, address: int) -> Any:
    return prototype(address)


@intrinsic
def _call(context: Any, address: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        prototype = ir.FunctionType(ir.DoubleType(), [args[1].type])
        return builder.call(builder.inttoptr(args[0], prototype.as_pointer()), [args[1]])

    return types.float64(address, argument), generate
