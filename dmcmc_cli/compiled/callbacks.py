"""Calls from cached machine code to other code, by address.

An address is only a number to the caller. So its cache does not depend on a user's file, and it can
be compiled without a kernel that it may never need.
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


@compiled_as(lambda address, kernel, state, rng: _call_entry_point(address, kernel, state, rng))
def call_step(address: int, kernel: Any, state: Any, rng: Any) -> bool:
    """Compiled, it calls the entry point at the address, which must do the same."""
    return kernel.step(state, rng)


@cache
def _function_at(prototype: Any, address: int) -> Any:
    return prototype(address)


@intrinsic
def _call(context: Any, address: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        prototype = ir.FunctionType(ir.DoubleType(), [args[1].type])
        return builder.call(builder.inttoptr(args[0], prototype.as_pointer()), [args[1]])

    return types.float64(address, argument), generate


@intrinsic
def _call_entry_point(context: Any, address: Any, kernel: Any, state: Any, rng: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention, own = context.call_conv, (types.boolean, signature.args[1:])
        callee = builder.inttoptr(args[0], convention.get_function_type(*own).as_pointer())
        return convention.call_function(builder, callee, *own, args[1:])[1]

    return types.boolean(address, kernel, state, rng), generate
