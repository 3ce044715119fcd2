"""Entry points to compiled code, cached on disk."""

import logging
import pickle
from collections.abc import Callable
from threading import RLock
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult

from dmcmc_cli.compiled import cache
from dmcmc_cli.compiled.program import OPTIONS, ProgramCompiler
from dmcmc_cli.timing import compiling

log = logging.getLogger(__name__)
_lock = RLock()


class EntryPoint:
    """A function compiled once for each combination of argument types. It releases the GIL."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.uncompiled = function
        self._compiled: dict[Any, CompileResult] = {}

    def __call__(self, *args: Any) -> Any:
        return self.compiled_for(*args)(*args)

    def compiled_for(self, *args: Any) -> Callable[..., Any]:
        """Machine code for arguments of exactly these types, which it does not check again."""
        if numba.config.DISABLE_JIT:  # The random stream relies on sums that wrap round.
            return np.errstate(all="ignore")(self.uncompiled)
        return self._result_for(args).entry_point

    def address_for(self, *args: Any) -> int:
        """Of the same code, for other compiled code to call."""
        if numba.config.DISABLE_JIT:
            return 0
        result = self._result_for(args)
        return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

    def _result_for(self, args: tuple[Any, ...]) -> CompileResult:
        signature = tuple(numba.typeof(arg) for arg in args)
        with _lock:
            if signature not in self._compiled:
                with compiling():
                    self._compiled[signature] = _compile(self.uncompiled, signature)
            return self._compiled[signature]


def entry_point(function: Callable[..., Any]) -> EntryPoint:
    return EntryPoint(function)


def _compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> CompileResult:
    """numba's own cache would load damaged code, and first imports all that it can compile."""
    dispatcher = numba.njit(function, pipeline_class=ProgramCompiler, nogil=True, **OPTIONS)
    context = dispatcher.targetctx
    processor = context.codegen().magic_tuple()
    key = f"{function.__module__}.{function.__qualname__}{signature}{processor}"
    if stored := cache.read(key):
        return CompileResult._rebuild(context, *pickle.loads(stored))
    log.info("Compiling for this kind of problem. It takes a few seconds, the first time only.")
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    if not result.library.has_dynamic_globals:
        cache.write(key, serialize.dumps(result._reduce()))
    return result
