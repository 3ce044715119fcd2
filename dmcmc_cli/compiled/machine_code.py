"""The machine code of an entry point, from the disk or else from the compiler."""

import logging
from collections.abc import Callable
from importlib import import_module
from threading import RLock
from typing import Any

import numba
import numpy as np
from numba.core.compiler import CompileResult

from dmcmc_cli.compiled import cache
from dmcmc_cli.compiled.program import OPTIONS, ProgramCompiler, declare_all
from dmcmc_cli.compiled.references import type_of
from dmcmc_cli.timing import compiling

log = logging.getLogger(__name__)
_lock = RLock()
_compiled: dict[Any, CompileResult] = {}


def function_for(function: Callable[..., Any], args: tuple[Any, ...]) -> Callable[..., Any]:
    if numba.config.DISABLE_JIT:  # The random stream relies on sums that wrap round.
        return np.errstate(all="ignore")(function)
    return _result_for(function, args).entry_point


def address_for(function: Callable[..., Any], args: tuple[Any, ...]) -> int:
    if numba.config.DISABLE_JIT:
        return 0
    result = _result_for(function, args)
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def _result_for(function: Callable[..., Any], args: tuple[Any, ...]) -> CompileResult:
    key = function, tuple(map(type_of, args))
    with _lock:
        if key not in _compiled:
            with compiling():
                _compiled[key] = _compile(*key)
        return _compiled[key]


def _compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> CompileResult:
    key = f"{function.__module__}.{function.__qualname__}{signature}"
    if stored := cache.load(key):
        return stored
    log.info("Compiling for this kind of problem. It takes a few seconds, the first time only.")
    import_module("dmcmc_cli.compiled.intrinsics")
    declare_all()
    dispatcher = numba.njit(function, pipeline_class=ProgramCompiler, nogil=True, **OPTIONS)
    dispatcher.compile(signature)
    cache.store(key, result := dispatcher.overloads[signature])
    return result
