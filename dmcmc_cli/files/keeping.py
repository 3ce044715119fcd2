"""The copy that a run keeps of an input from a pipe or from memory, so that it can be resumed."""

import io
import json
from typing import Any

import pyarrow as pa

from dmcmc_cli.files.reading import OWN_KEY, read_table
from dmcmc_cli.files.source import Source


def kept_copy(source: Source) -> tuple[bytes, list[str]]:
    """With the columns that it holds. A table's others are left empty, so that the config can
    still name them. Anything but a table with a header is used whole, and is kept so."""
    uses = list(source.uses.items())
    layouts = [layout for layout, _ in uses if layout.needs_header or source.frame is not None]
    if not layouts or len({layout.sheet for layout in layouts}) > 1:
        return source.read(), []
    import pyarrow.parquet as pq

    cells: dict[str, Any] = {}
    for layout, used in uses:
        table = read_table(source, layout)
        for column in table.columns([name for name in table.places if name in used]):
            if column.name not in cells or not column.is_typed_numeric:  # Text loses nothing.
                cells[column.name] = column.cells
    names = list(table.places)
    copy = pa.table([cells.get(name, pa.nulls(len(table.rows))) for name in names], names)
    about = json.dumps({"decimal": table.decimal, "index_columns": table.indexes})
    pq.write_table(copy.replace_schema_metadata({OWN_KEY: about}), stream := io.BytesIO())
    return stream.getvalue(), [name for name in names if name in cells]
