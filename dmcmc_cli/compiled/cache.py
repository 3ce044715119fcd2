"""Machine code on disk. Each entry is one file with a checksum, so a damaged one is ignored."""

import hashlib
import os
import pickle
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
from llvmlite.binding import address_of_symbol
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

_CHECKSUM_BYTES = 32


def load(key: str) -> CompileResult | None:
    """numba's own cache would load damaged code, and first imports all that it can compile."""
    if (stored := _read(key)) is None:
        return None
    (symbols, parts), context = pickle.loads(stored), cpu_target.target_context
    rtsys.initialize(context)
    if not all(map(address_of_symbol, symbols)):
        context.refresh()  # It is slow, but some are defined only by the modules that it loads.
    return CompileResult._rebuild(context, *parts) if all(map(address_of_symbol, symbols)) else None


def store(key: str, result: CompileResult, users_module: str = "") -> None:
    """With the symbols that the code needs, which must exist before it is loaded.

    Only code that handles Python objects, as a user's `print` does, needs its function's
    environment. To load the others would import much of numba and scipy.
    """
    if result.library.has_dynamic_globals:
        return
    module = result.library._final_module
    needed = [s.name for s in (*module.functions, *module.global_variables) if s.is_declaration]
    symbols = [name for name in needed if not name.startswith("llvm.")]
    *parts, environments = result._reduce()
    kept = [e for e in environments if e.consts or e.globals["__name__"] == users_module]
    _write(key, serialize.dumps((symbols, (*parts, kept))))


def _read(key: str) -> bytes | None:
    try:
        stored = _path(key).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def _write(key: str, content: bytes) -> None:
    """Whole, even if another process is writing it too; or not at all, if there is no room."""
    path = _path(key)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            (partial := Path(folder, path.name)).write_bytes(
                hashlib.sha256(content).digest() + content
            )
            partial.replace(path)


def _path(key: str) -> Path:
    root = Path(os.environ.get("DMCMC_CACHE_DIR") or user_cache_path("dmcmc"))
    machine = sys.version, numba.__version__, cpu_target.target_context.codegen().magic_tuple()
    name = hashlib.sha256(f"{machine} {key}".encode()).hexdigest()[:24]
    return root / source_digest() / name


@cache
def source_digest() -> str:
    """Of all the code that can be compiled, since an entry point inlines many files."""
    package, digest = Path(__file__).parent.parent, hashlib.sha256()
    for part in ("compiled", "diagnostics", "inference", "models"):
        for path in sorted((package / part).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
