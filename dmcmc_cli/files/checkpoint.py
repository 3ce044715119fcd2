"""Nested Python values as an `.npz` file that holds only numbers and JSON, and so no code."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from dmcmc_cli.errors import InputError
from dmcmc_cli.files.writing import replacing

_COLLECTIONS = {"tuple": tuple, "frozenset": frozenset, "set": set}


def write_checkpoint(path: Path, state: Any) -> None:
    arrays: list[np.ndarray] = []
    outline = json.dumps(_encode(state, arrays)).encode()
    with replacing(path) as stream:
        np.savez(stream, *arrays, outline=np.frombuffer(outline, np.uint8), allow_pickle=False)


def read_checkpoint(path: Path) -> Any:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return _decode(json.loads(arrays["outline"].tobytes()), arrays)
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: the checkpoint is damaged ({error}). Delete it to start the run again."
        ) from None


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Every JSON object is a tag with one key, so that no user's value can be taken for one."""
    if isinstance(value, np.ndarray):
        if value.size < 256 and value.dtype.kind in "fiubU":
            return {"small": [value.dtype.str, value.shape, value.ravel().tolist()]}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, dict):
        return {"dict": _encode([list(item) for item in value.items()], arrays)}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    for tag, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return {tag: _encode(list(value), arrays)}
    return value


def _decode(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "small":
        return np.array(content[2], dtype=content[0]).reshape(content[1])
    if tag == "array":
        return arrays[f"arr_{content}"]
    return (dict if tag == "dict" else _COLLECTIONS[tag])(_decode(content, arrays))
