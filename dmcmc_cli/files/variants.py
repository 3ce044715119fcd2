"""Tables of genetic variants: a study's associations, and the list that goes with an LD matrix.

Columns are known by the names that FINEMAP, PolyFun, LDSC and GWAS-SSF give them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.head import Layout
from dmcmc_cli.files.reading import read_table
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.table import Column, Table, folded

# By preference. The first allele is the one whose effect is given.
_NAMES = {
    "variable": "rsid snp variant_id snpid snp_id id variant markername marker variable",
    "chromosome": "chromosome chr chrom #chrom",
    "position": "position base_pair_location bp pos",
    "allele1": "effect_allele allele1 a1 ea",
    "allele2": "other_allele allele2 a2 nea oa",
    "z": "z zscore z_score z-score",
    "beta": "beta b effect",
    "ratio": "odds_ratio or hazard_ratio",
    "se": "standard_error se stderr",
    "n": "n n_eff neff",
    "weight": "snpvar prior_weight prior prob",  # METAL's Weight is a study's size.
}
_LABELS = ("variable", "chromosome", "allele1", "allele2")
_BIM = ["chromosome", "variable", "centimorgans", "position", "allele1", "allele2"]
_SEX_CHROMOSOMES = {"23": "x", "24": "y", "25": "mt", "26": "mt", "m": "mt"}


def _names(*keys: str) -> list[str]:
    return [name for key in keys for name in _NAMES[key].split()]


def read_associations(source: Source, layout: Callable[..., Layout]) -> tuple[pd.DataFrame, str]:
    """By the file's row: `variable`, `z`, and whatever else it gives; and how it was read."""
    layout_of_ours = layout(_names("z", "beta", "se"), _names(*_LABELS), None)
    table = read_table(source, layout_of_ours)
    table.missing = [*table.missing, "#NA", "."]
    columns = _known_columns(table)
    frame = _identities(table, columns).assign(z=_z_scores(table, columns))
    frame = frame.assign(
        **{key: columns[key].numbers() for key in ("n", "weight") if key in columns}
    )
    if "weight" in frame:
        is_bad = ~frame["weight"].between(0, np.inf, "neither") & frame["z"].notna()
        for row in np.flatnonzero(is_bad):
            raise columns["weight"].error(row, "a prior weight must be above 0. Correct it.")
    used = listing((c.name for c in columns.values() if c.name in table.used), 12)
    return frame, f"{table.name}: {', '.join([*table.notes, f'columns {used}'])}"


def read_variant_list(source: Source) -> pd.DataFrame:
    """PLINK's .bim, which has no header, or any table with one."""
    table = read_table(source, Layout(needs_header=False, text=lambda names: names))
    first = table.first_row or table.names
    if len(first) == len(_BIM) and not set(map(folded, first)) & set(_names("variable")):
        text = " ".join(_BIM) + "\n" + source.unzipped().text().replace("\t", " ")
        table = read_table(Source.of_utf8(source.name, text.encode()), Layout(text=_LABELS))
    return _identities(table, _known_columns(table))


def same_chromosome(names: pd.Series, name: str) -> pd.Series:
    """chr1, 1 and 01 are one; and so are X and 23."""

    def plain(text: str) -> str:
        text = text.casefold().removeprefix("chr").lstrip("0")
        return _SEX_CHROMOSOMES.get(text, text)

    return names.isin([own for own in names.dropna().unique() if plain(own) == plain(name)])


def _known_columns(table: Table) -> dict[str, Column]:
    """A column of ids that has gaps gives way to a later one that has none."""
    columns = {}
    for key in _NAMES:
        found = list(table.peek([table.find(n, "data") for n in _names(key) if table.has(n)]))
        if key == "variable":
            found = sorted(found, key=lambda c: (c.labels()[0] < 0).any()) or list(
                table.peek(table.indexes)
            )
        if found:
            columns[key] = found[0]
    if "variable" not in columns:
        raise InputError(f"{table.name}: it has no column of ids. Name it snp, rsid or variant_id.")
    if "z" in columns:
        columns = {
            key: column for key, column in columns.items() if key not in ("beta", "ratio", "se")
        }
    table.used.update(column.name for column in columns.values())
    return columns


def _identities(table: Table, columns: dict[str, Column]) -> pd.DataFrame:
    found: dict[str, Any] = {}
    for key in ("variable", "chromosome", "position", "allele1", "allele2"):
        if key == "position" and key in columns:
            found[key] = pd.array(np.round(_finite(columns[key], 1e15)), "Int64")
        elif key in columns:
            found[key] = pd.array(columns[key].texts(), "str")
    if (is_blank := found["variable"] == "").any():
        raise columns["variable"].error(is_blank.argmax(), "the id is missing. Fill it in.")
    return pd.DataFrame(found, table.rows)


def _finite(column: Column, most: float = 1e100) -> Floats:
    values = column.numbers()
    if (is_huge := np.abs(values) > most).any():
        raise column.error(is_huge.argmax(), "the value is infinite, or too large. Correct it.")
    return values


def _positive(column: Column) -> Floats:
    values = _finite(column)
    if (values <= 0).any():
        raise column.error((values <= 0).argmax(), "it must be above 0. Correct it, or blank it.")
    return values


def _z_scores(table: Table, columns: dict[str, Column]) -> Floats:
    if "z" in columns:
        return _finite(columns["z"], 1e6)
    if "se" not in columns or not {"beta", "ratio"} & set(columns):
        raise InputError(
            f"{table.name}: it needs a column z, or beta (or odds_ratio) and se. It has: "
            f"{listing(table.names, 20)}."
        )
    effects = _finite(columns["beta"]) if "beta" in columns else np.array(np.nan)
    if np.isnan(effects).all() and "ratio" in columns:
        effects = np.log(_positive(columns["ratio"]))
    return effects / _positive(columns["se"])
