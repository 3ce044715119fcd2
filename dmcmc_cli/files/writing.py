"""Our own tables as CSV or Parquet, written whole or not at all, and read back as they were."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dmcmc_cli.errors import RunError
from dmcmc_cli.files.table import holds_text

# What a spreadsheet would run, behind any apostrophes; a plain signed number is harmless.
_FORMULA = r"^('*[=+\-@\t\r])"
_SIGNED_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_GUARDED = r"^'('*[=+\-@\t\r])"
_NEEDS_QUOTES = r'[",\r\n]'


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write beside `path`, and take its place only once every byte is on disk."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise RunError(
            f"{path}: it could not be written ({error.strerror or error}). The last checkpoint is "
            "whole. Make room on the disk, then use `dmcmc resume`."
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as stream:
        stream.write(text.encode())


def write_table(path: Path, frame: pd.DataFrame) -> None:
    with replacing(path) as stream:
        if path.suffix == ".csv":
            write_csv(stream, frame)
        else:
            import pyarrow.parquet as pq

            pq.write_table(_as_arrow(frame), stream)


def write_csv(stream: IO[bytes], frame: pd.DataFrame) -> None:
    table = _as_arrow(frame)
    columns = [_guarded(c) if holds_text(c) else c for c in table.columns]
    texts = (column for column in columns if holds_text(column))
    quoted = any(pc.any(pc.match_substring_regex(text, _NEEDS_QUOTES)).as_py() for text in texts)
    names = _guarded(pa.array(table.column_names, pa.large_string())).to_pylist()
    cells = (
        '"{}"'.format(n.replace('"', '""')) if re.search(_NEEDS_QUOTES, n) else n for n in names
    )
    stream.write((",".join(cells) + "\n").encode())
    options = pyarrow.csv.WriteOptions(
        include_header=False, batch_size=16384, quoting_style="needed" if quoted else "none"
    )
    pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), stream, options)


def join_tables(path: Path, parts: Sequence[Path]) -> None:
    """One table from parts with the same columns, without holding more than one in memory."""
    with replacing(path) as stream:
        if path.suffix == ".csv":
            for index, part in enumerate(parts):
                with part.open("rb") as rows:
                    header = rows.readline()
                    while header.count(b'"') % 2:
                        header += rows.readline()
                    stream.write(b"" if index else header)
                    shutil.copyfileobj(rows, stream, 2**22)
        else:
            import pyarrow.parquet as pq

            with pq.ParquetWriter(stream, pq.read_schema(parts[0])) as writer:
                for part in parts:
                    writer.write_table(pq.read_table(part).cast(writer.schema))


def cell_text(value: Any) -> str:
    """For a person to read."""
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return (
            f"{value:,.0f}"
            if 1e4 <= abs(value) < 1e12
            else f"{value:.{5 if abs(value) > 100 else 4}g}"
        )
    return str(value)


def column_kinds(frame: pd.DataFrame) -> dict[str, list[int]]:
    """The positions of the columns whose type CSV does not keep."""
    kinds = [dtype.kind for dtype in frame.dtypes]
    return {
        "text": [i for i, kind in enumerate(kinds) if kind not in "fiub"],
        "real": [i for i, kind in enumerate(kinds) if kind == "f"],
    }


def read_own_table(path: Path, kinds: dict[str, list[int]]) -> pd.DataFrame:
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    header = pd.read_csv(path, header=None, nrows=1, dtype=str, keep_default_na=False).iloc[0]
    types = {str(i): pa.float64() for i in kinds["real"]}
    types |= {str(i): pa.large_string() for i in kinds["text"]}
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(
            column_names=[str(i) for i in range(len(header))],
            skip_rows_after_names=1,
            block_size=min(max(2**22, 2**10 * len(header)), 2**30),
        ),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=types),
    )
    columns = [_unguarded(c) if holds_text(c) else c for c in table.columns]
    return pa.table(columns, names=[re.sub(_GUARDED, r"\1", name) for name in header]).to_pandas()


def _as_arrow(frame: pd.DataFrame) -> Any:
    mixed = {name: "str" for name, dtype in frame.dtypes.items() if dtype in (object, "category")}
    frame = frame.astype(mixed) if mixed else frame
    return pa.Table.from_pandas(frame, preserve_index=False, nthreads=1).replace_schema_metadata()


def _guarded(text: Any) -> Any:
    guarded = pc.replace_substring_regex(text, _FORMULA, r"'\1")
    return pc.if_else(pc.match_substring_regex(text, _SIGNED_NUMBER), text, guarded)


def _unguarded(text: Any) -> Any:
    return pc.replace_substring_regex(text, _GUARDED, r"\1")
