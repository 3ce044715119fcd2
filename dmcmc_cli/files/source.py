"""An input that a config names: a file, standard input, or a DataFrame."""

import gzip
import hashlib
import io
import re
import sys
import zlib
from codecs import BOM_UTF8
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from dmcmc_cli.errors import InputError
from dmcmc_cli.limits import require_memory

# Unicode, and what Windows writes in the West. A wider field only brings wrong guesses.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Any bytes are valid Windows-1252, but no Western word has these: a letter in UTF-8, a symbol
# before a letter, or three characters in a row that are not ASCII.
_GARBLED = re.compile(
    rb"""[\xa3-\xef] (?: (?<=[\xc2-\xc5]) [\x80-\xbf]
                       | (?: (?<=[\xa3\xa5\xb3\xb9]) | (?<=[a-z\xe0-\xff]\xbf) ) [a-z\xe0-\xff]
                       | (?<=[\xc0-\xef]) [\x80-\x9f\xa1-\xff]{2} )""",
    re.VERBOSE,
)
_GZIP = b"\x1f\x8b"


class Source:
    """Sent to another machine, a source takes its content along."""

    def __init__(
        self, name: str, path: Path | None = None, content: bytes | None = None, frame: Any = None
    ) -> None:
        self.name, self.path, self.content, self.frame = name, path, content, frame
        self.encoding: str | None = None  # where the config names it
        self.is_checked = False
        self.uses: dict[Any, set[str]] = {}  # if it has no path: the columns read, by layout
        self.kept: tuple[Path, str] | None = None  # and then where a run kept it, with its digest

    @classmethod
    def at(cls, path: Path) -> Source:
        if path.is_file():
            return cls(path.name, path)
        return cls(path.name, content=path.read_bytes())  # A pipe can be read only once.

    @classmethod
    def of_frame(cls, frame: Any) -> Source:
        return cls("the DataFrame", frame=frame)

    @classmethod
    def of_utf8(cls, name: str, content: bytes) -> Source:
        """Text that has been decoded once, and so needs no second look."""
        source = cls(name, content=content)
        source.is_checked = True
        return source

    @classmethod
    def of_stdin(cls) -> Source:
        return cls("standard input", content=sys.stdin.buffer.read())

    def __reduce__(self) -> tuple[Any, ...]:
        content = None if self.frame is not None else self.read()
        state = {"kept": self.kept, "encoding": self.encoding}
        return Source, (self.name, self.path, content, self.frame), state

    def open(self) -> IO[bytes]:
        if self.frame is not None:
            raise InputError(f"{self.name}: only a table can be given so. Give a file's path.")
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
        if self.frame is not None:
            return self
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
        inner = Source(self.name, content=bytes(content))
        inner.encoding = self.encoding
        return inner.unzipped()

    def utf8(self) -> tuple[bytes, str]:
        """Its text, with no byte order mark; and the encoding that it had."""
        content = self.read()
        if self.is_checked:
            return content.removeprefix(BOM_UTF8), "utf-8"
        encoding = self.encoding or _encoding_of(content, self.name)
        if encoding != "utf_8" or self.encoding:
            try:
                content = content.decode(encoding).encode()
            except (UnicodeError, LookupError) as error:
                raise InputError(
                    f"{self.name}: this is not {encoding} text ({error}). Correct `encoding`."
                ) from None
        return content.removeprefix(BOM_UTF8), encoding.replace("_", "-")

    def text(self) -> str:
        return io.StringIO(self.utf8()[0].decode(), newline=None).read()

    @cached_property
    def digest(self) -> str:
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def _encoding_of(content: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # Tables of numbers look like noise to it, so no threshold for noise applies.
    matches = from_bytes(
        content, cp_isolation=ENCODINGS, threshold=100.0, preemptive_behaviour=False
    )
    # Its own ranking can put cp1252 above valid UTF-8, in a short file.
    encoding = min((match.encoding for match in matches), key=ENCODINGS.index, default=None)
    if encoding is None or (encoding == "cp1252" and _GARBLED.search(content)):
        raise InputError(
            f"{name}: this is not text in UTF-8, UTF-16 or Windows-1252, or it mixes them. Save it "
            "as UTF-8, or name its `encoding`, such as cp1250 or cp1251."
        )
    return encoding
