"""An input that a config names: a file, standard input, or a DataFrame."""

import gzip
import hashlib
import io
import sys
import zlib
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any

from dmcmc_cli.errors import InputError
from dmcmc_cli.limits import require_memory

# Unicode, and what Windows writes in the West. A wider field only brings wrong guesses.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_GZIP = b"\x1f\x8b"


class Source:
    """Sent to another machine, a source takes its content along."""

    def __init__(
        self, name: str, path: Path | None = None, content: bytes | None = None, frame: Any = None
    ) -> None:
        self.name, self.path, self.content, self.frame = name, path, content, frame

    @classmethod
    def at(cls, path: Path) -> Source:
        if path.is_file():
            return cls(path.name, path)
        return cls(path.name, content=path.read_bytes())  # A pipe can be read only once.

    @classmethod
    def of_frame(cls, frame: Any) -> Source:
        return cls("the DataFrame", frame=frame)

    @classmethod
    @cache
    def of_stdin(cls) -> Source:
        return cls("standard input", content=sys.stdin.buffer.read())

    def __reduce__(self) -> tuple[Any, ...]:
        content = None if self.frame is not None else self.read()
        return Source, (self.name, self.path, content, self.frame)

    def open(self) -> IO[bytes]:
        if self.frame is not None:
            return io.BytesIO(self.frame.rename(columns=str).to_parquet(index=False))
        if self.content is not None or self.path is None:
            return io.BytesIO(self.content or b"")
        try:
            return self.path.open("rb")
        except OSError as error:
            raise InputError(f"{self.path}: cannot be read ({error.strerror}).") from None

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def unzipped(self) -> Source:
        """Itself, unless it is a gzip file."""
        content = bytearray()
        with self.open() as packed:
            if packed.read(2) != _GZIP:
                return self
            packed.seek(0)
            try:
                with gzip.open(packed) as stream:
                    while block := stream.read(2**26):
                        content += block
                        require_memory(4 * len(content), f"{self.name}, unpacked so far,")
            except (OSError, EOFError, zlib.error) as error:
                raise InputError(
                    f"{self.name}: the gzip file is damaged ({error}). Copy it again."
                ) from None
        return Source(self.name, content=bytes(content)).unzipped()

    def text(self) -> str:
        content = self.read()
        return content.decode(encoding_of(content, self.name)).removeprefix("\ufeff")

    @cached_property
    def digest(self) -> str:
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def encoding_of(content: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # Tables of numbers look like noise to it, so no threshold for noise applies.
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=100.0)
    if not matches:
        raise InputError(f"{name}: this is not text in a known encoding. Save it as UTF-8.")
    # Its own ranking can put cp1252 above valid UTF-8, in a short file.
    return min((match.encoding for match in matches), key=ENCODINGS.index)
