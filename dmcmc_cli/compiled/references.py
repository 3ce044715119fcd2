"""The numba type of a struct: a pointer to its fields.

numba would pass a named tuple by value, as hundreds of arguments for a whole chain, and compiling
those calls took most of the time. The fields are laid out once, on entry to compiled code, and
never change, so LLVM is free to keep them in registers.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from inspect import isfunction
from typing import Any

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

from dmcmc_cli.compiled.program import call_template
from dmcmc_cli.compiled.structs import Struct


class StructType(types.Type):
    def __init__(self, python_class: Any, field_types: tuple[Any, ...]) -> None:
        self.python_class = python_class
        self.fields = dict(zip(python_class._fields, field_types))
        digest = hashlib.sha256(f"{python_class.__module__}{field_types}".encode()).hexdigest()
        super().__init__(f"{python_class.__name__}_{digest[:12]}")

    def __getstate__(self) -> dict[str, Any]:
        """numba's cache knows a type by name, and cannot pickle a class made at run time."""
        return {"name": self.name}

    def layout(self, context: Any) -> Any:
        return ir.LiteralStructType([context.get_value_type(t) for t in self.fields.values()])


register_model(StructType)(models.OpaqueModel)


@unbox(StructType)
def _lay_out(struct: StructType, instance: Any, c: Any) -> Any:
    """Each field is known to have its type. numba's own checks of a whole chain, and its cleaning
    up after them, took seconds to compile."""
    builder, api = c.builder, c.pyapi
    block = cgutils.alloca_once(builder, struct.layout(c.context))
    for index, kind in enumerate(struct.fields.values()):
        field = api.tuple_getitem(instance, index)
        place = cgutils.gep_inbounds(builder, block, 0, index)
        if isinstance(kind, types.Array):
            api.numba_array_adaptor(field, builder.bitcast(place, api.voidptr))
            continue
        part = c.unbox(kind, field)
        builder.store(part.value, place)
        if part.cleanup:  # A record's memory lasts as long as the struct does.
            part.cleanup()
    return NativeValue(builder.bitcast(block, cgutils.voidptr_t))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        if name not in struct.fields and isfunction(
            method := getattr(struct.python_class, name, 0)
        ):
            return types.BoundFunction(call_template(method, struct), struct)
        return struct.fields.get(name)


@lower_getattr_generic(StructType)
def _read_field(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    block = builder.bitcast(pointer, struct.layout(context).as_pointer())
    place = cgutils.gep_inbounds(builder, block, 0, list(struct.fields).index(name))
    value = builder.load(place)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


_struct_type: Callable[..., StructType] = cache(StructType)
_known_types: dict[Any, Any] = {}


@typeof_impl.register(Struct)
def _type_of_struct(struct: Any, context: Any) -> StructType:
    return _struct_type(type(struct), tuple(map(type_of, struct)))


def type_of(part: Any) -> Any:
    """A chain has hundreds of arrays and records, and numba works out each one's type afresh."""
    if type(part) not in (np.ndarray, np.record):
        return typeof(part)
    key = type(part), part.dtype, part.ndim, part.flags.num
    return _known_types.get(key) or _known_types.setdefault(key, typeof(part))
