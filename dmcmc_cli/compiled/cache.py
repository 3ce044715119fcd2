"""Machine code on disk. Each entry is one file with a checksum, so a damaged one is ignored."""

import hashlib
import os
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
from platformdirs import user_cache_path

_CHECKSUM_BYTES = 32


def read(key: str) -> bytes | None:
    try:
        stored = _path(key).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def write(key: str, content: bytes) -> None:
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
    name = hashlib.sha256(f"{sys.version} {numba.__version__} {key}".encode()).hexdigest()[:24]
    return root / source_digest() / name


@cache
def source_digest() -> str:
    """Of all the code that can be compiled, since an entry point inlines many files."""
    package, digest = Path(__file__).parent.parent, hashlib.sha256()
    for part in ("compiled", "diagnostics", "inference", "models"):
        for path in sorted((package / part).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
