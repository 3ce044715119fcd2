"""Entry points to compiled code, cached on disk."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from threading import RLock
from typing import Any

import numba
import numpy as np
from platformdirs import user_cache_path

from dmcmc_cli.compiled.program import OPTIONS, ProgramCompiler
from dmcmc_cli.timing import compiling

log = logging.getLogger(__name__)
_lock = RLock()


class EntryPoint:
    """A function compiled once for each combination of argument types. It releases the GIL."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.uncompiled = function
        self._compiled: dict[Any, Callable[..., Any]] = {}

    def __call__(self, *args: Any) -> Any:
        return self.compiled_for(*args)(*args)

    def compiled_for(self, *args: Any) -> Callable[..., Any]:
        """Machine code for arguments of exactly these types, which it does not check again."""
        if numba.config.DISABLE_JIT:  # The random stream relies on sums that wrap round.
            return np.errstate(all="ignore")(self.uncompiled)
        signature = tuple(numba.typeof(arg) for arg in args)
        with _lock:
            if signature not in self._compiled:
                with compiling():
                    self._compiled[signature] = _compile(self.uncompiled, signature)
            return self._compiled[signature]


def entry_point(function: Callable[..., Any]) -> EntryPoint:
    return EntryPoint(function)


def _compile(function: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[..., Any]:
    folder = _cache_folder(f"{function.__module__}.{function.__qualname__}{signature}")
    # numba reads its cache location when a function is decorated; leave the user's own as it was.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        options = OPTIONS | {"pipeline_class": ProgramCompiler, "nogil": True}
        dispatcher = numba.njit(function, cache=folder is not None, **options)
    finally:
        numba.config.CACHE_DIR = usual
    # The usual way in first imports all that numba can compile, which takes half a second.
    with suppress(OSError, EOFError, UnpicklingError):
        if folder and (cached := dispatcher._cache._load_overload(signature, dispatcher.targetctx)):
            return cached.entry_point
    log.info("Compiling for this kind of problem. It takes a few seconds, the first time only.")
    try:
        return dispatcher.compile(signature)
    except OSError:  # Compiled, but the cache had no room for it.
        return dispatcher.compile(signature)


def _cache_folder(key: str) -> Path | None:
    """A folder for one specialisation alone, so that processes never race for a shared index."""
    root = Path(os.environ.get("DMCMC_CACHE_DIR") or user_cache_path("dmcmc"))
    folder = root / _source_digest() / hashlib.sha256(key.encode()).hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


@cache
def _source_digest() -> str:
    """numba notices edits to an entry point's own file only, while it inlines many files."""
    package = Path(__file__).parent.parent
    digest = hashlib.sha256(numba.__version__.encode())
    for part in ("compiled", "diagnostics", "inference", "models"):
        for path in sorted((package / part).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
