"""PLINK 1's genotypes, read by `bed-reader`. Its .bim file lists the variants."""

import tempfile
from pathlib import Path

import numpy as np

from dmcmc_cli.arrays import Floats, Ints
from dmcmc_cli.errors import InputError
from dmcmc_cli.files.source import Source
from dmcmc_cli.limits import cores, threads_for

_MAGIC = b"\x6c\x1b"
_BATCH = 2**25  # genotypes


def is_bed(source: Source) -> bool:
    if source.frame is not None:
        return False
    with source.open() as stream:
        return stream.read(2) == _MAGIC


def count_people(fam: Source) -> int:
    return sum(map(bool, map(bytes.strip, fam.read().splitlines())))


def correlations_in_bed(source: Source, shape: tuple[int, int], places: Ints) -> Floats:
    """Of the first alleles' counts. A missing call takes its variant's mean. `shape` is the number
    of people and of variants in the file."""
    with tempfile.TemporaryDirectory() as folder:
        path = source.path
        if source.content is not None or path is None:
            (path := Path(folder, "panel.bed")).write_bytes(source.read())
        if path.stat().st_size != 3 + -(-shape[0] // 4) * shape[1]:
            raise InputError(
                f"{source.name}: its size is not that of {shape[0]:,} people and {shape[1]:,} "
                "variants, which its .fam and .bim list. Copy all three again."
            )
        try:
            return _correlations(path, shape, places)
        except ValueError as error:
            raise InputError(f"{source.name}: {error}. Write it again with PLINK.") from None


def _correlations(path: Path, shape: tuple[int, int], places: Ints) -> Floats:
    """In batches of people, so that a biobank fits in memory."""
    from bed_reader import open_bed

    bed, size = open_bed(path, *shape, num_threads=cores()), max(1, _BATCH // len(places))
    batches = [np.s_[start : start + size, places] for start in range(0, shape[0], size)]
    totals, counts = np.zeros((2, len(places)))
    for batch in batches:
        calls = bed.read(batch, "int8")
        totals, counts = totals + calls.clip(0).sum(axis=0), counts + (calls >= 0).sum(axis=0)
    products = np.zeros((len(places),) * 2)
    with threads_for(shape[0] * len(places) ** 2):
        for batch in batches:
            centred = np.nan_to_num(
                bed.read(batch, "float64") - totals / np.maximum(counts, 1), False
            )
            products += centred.T @ centred
    scales = np.where(products.diagonal() > 0, products.diagonal(), np.inf) ** -0.5
    products *= scales
    products *= scales[:, None]
    return products
