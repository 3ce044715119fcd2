"""Machine code that refers to arrays by name, so that it can be cached without them.

numba copies a global array into the code, which is slow. Past a megabyte it uses the array's
address instead, which no other process shares.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUContext

from dmcmc_cli.arrays import Array

_arrays: dict[str, Array] = {}  # Code that was loaded may use them for as long as the process runs.
_symbols: dict[int, str] = {}  # by id


def digest(array: Array) -> str:
    content = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    content.update(f"{array.dtype}{array.shape}".encode())
    return content.hexdigest()[:32]


def linked(array: Array) -> Array:
    """An equal array, which code that is compiled `by_name` does not hold."""
    if (symbol := f"dmcmc_array_{digest(array)}") not in _arrays:
        own = _arrays.setdefault(symbol, np.array(array, order="C"))
        _symbols[id(own)] = symbol
        binding.add_symbol(symbol, own.ctypes.data)
    return _arrays[symbol]


@contextmanager
def by_name() -> Iterator[None]:
    def constant(context: Any, builder: Any, kind: Any, array: Array) -> Any:
        if (symbol := _symbols.get(id(array))) is None:
            return usual(context, builder, kind, array)
        data = builder.module.globals.get(symbol)
        data = data or ir.GlobalVariable(builder.module, ir.ArrayType(ir.IntType(8), 0), symbol)
        struct = context.make_array(kind)(context, builder)
        shape, strides = (
            [context.get_constant(types.intp, size) for size in sizes]
            for sizes in (array.shape, array.strides)
        )
        pointer = builder.bitcast(data, struct.data.type)
        context.populate_array(
            struct,
            data=pointer,
            shape=shape,
            strides=strides,
            itemsize=array.itemsize,
            meminfo=None,
        )
        return struct._getvalue()

    with global_compiler_lock:
        usual, CPUContext.make_constant_array = CPUContext.make_constant_array, constant
        try:
            yield
        finally:
            CPUContext.make_constant_array = usual
