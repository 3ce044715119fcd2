"""The compiled forms of the calls by address, which only numba can run."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from dmcmc_cli.compiled import callbacks
from dmcmc_cli.compiled.structs import compiled_as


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


compiled_as(lambda address, value: _call(address, value))(callbacks.call_on_number)
compiled_as(lambda address, x: _call(address, x.ctypes.data))(callbacks.call_on_state)
compiled_as(lambda address, kernel, state, rng: _call_entry_point(address, kernel, state, rng))(
    callbacks.call_step
)
