"""The table of loci: a row for each, whose columns are keys of the target."""

from pathlib import Path
from typing import Any

from dmcmc_cli.errors import InputError, suggestion
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import folded

_FILES = ("data", "ld", "variants", "people")
_KEYS = ("locus", *_FILES, "n", "panel", "region", "prior.g", "prior.max_size")
# FINEMAP's master file has these, and also names its own outputs.
_SYNONYMS = {"name": "locus", "z": "data", "n_samples": "n"}
_IGNORED = ("snp", "config", "cred", "log")


def read_loci(source: Source) -> dict[str, dict[str, Any]]:
    """Each one's overrides, by name. A path is relative to the table, and a blank is no change."""
    table = read_table(source, Layout((*_KEYS, *_SYNONYMS), text=lambda names: names))
    home, columns = source.path.parent if source.path else Path(), {}
    for column in table.columns([name for name in table.names if folded(name) not in _IGNORED]):
        key = _SYNONYMS.get(folded(column.name), folded(column.name))
        if key not in _KEYS or key in columns:
            problem = "is given twice" if key in columns else f"is no key. {suggestion(key, _KEYS)}"
            raise InputError(f"{table.name}: the column {column.name!r} {problem}")
        columns[key] = column.texts()
    loci: dict[str, dict[str, Any]] = {}
    for i, number in enumerate(table.rows):
        row = {key: cells[i] for key, cells in columns.items() if cells[i] not in table.missing}
        name = row.pop("locus", None) or row.get("region") or row.get("data") or f"row {number}"
        if name in loci:
            raise InputError(
                f"{table.name}, row {number}: the name {name!r} is repeated. Give each locus its "
                "own, in a column `locus`."
            )
        paths = {key: str(home / Path(row[key]).expanduser()) for key in _FILES if key in row}
        stale = dict.fromkeys(["variants", "people"] * ("ld" in row))  # They go with another LD.
        changes = {"loci": None} | stale | row | paths
        loci[name] = {f"target.{key}": value for key, value in changes.items()}
    return loci
