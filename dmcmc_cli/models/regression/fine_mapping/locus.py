"""One locus: its variants' z-scores and their LD, matched by id and with their alleles aligned."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.files.ld import read_ld
from dmcmc_cli.files.plink import correlations_in_bed, count_people, is_bed
from dmcmc_cli.files.source import Source
from dmcmc_cli.files.variants import read_associations, read_variant_list, same_chromosome
from dmcmc_cli.limits import require_memory
from dmcmc_cli.models.regression.fine_mapping.settings import FineMappingSettings, Region

MATRICES = 3.0  # that are in memory at once
_tables: WeakKeyDictionary[Source, Any] = WeakKeyDictionary()
SAME, SWAPPED, ACROSS, SWAPPED_ACROSS, UNLIKE = range(5)  # ways in which two pairs of alleles match
_OTHER_STRAND = str.maketrans("ACGT", "TGCA")


@dataclass
class Locus:
    variants: pd.DataFrame  # as the study gives them
    signs: Floats  # that turn each z toward the allele that the LD counts
    ld: Floats
    n: float
    panel: int | None  # None for the study's own people
    description: list[str]
    notes: list[str]


def read_locus(settings: FineMappingSettings) -> Locus:
    study, reading = _once(read_associations, settings.data, settings.layout)
    listed = _once(read_variant_list, settings.variants) if settings.variants else None
    panel, matrix = settings.panel, None
    if is_bed(settings.ld):
        if listed is None or settings.people is None:
            raise InputError(
                f"target.ld: {settings.ld.name} needs its .bim and .fam files beside it, or named "
                "as `variants` and `people`."
            )
        shape = count_people(settings.people), len(listed)
        panel = panel or shape[0]
    elif panel is None:
        raise InputError(
            "target.panel: say how many people are behind the LD, such as 500; or in_sample, if "
            "they are the study's own. It cannot be told from the matrix, and it sets how far the "
            "LD is trusted."
            + " Give the study's size too, as target.n."
            * (not settings.n and "n" not in study)
        )
    else:
        matrix, ids = read_ld(settings.ld)
        listed = pd.DataFrame({"variable": ids}) if listed is None and ids else listed
        _require_size(settings, len(matrix), len(study if listed is None else listed))

    sieve = _Sieve(study.assign(place=np.arange(len(study)), sign=1.0))
    sieve.keep_region(settings.region)
    sieve.drop(sieve.variants["z"].isna(), "have no z-score")
    sieve.require_distinct_ids(settings.data.name)
    if listed is not None:
        sieve.match(listed, (settings.variants or settings.ld).name)
    require_memory(MATRICES * 8 * len(sieve.variants) ** 2, "target: its LD", "Give a `region`")
    places = sieve.variants["place"].to_numpy()
    if matrix is None:
        matrix = correlations_in_bed(settings.ld, shape, places)
    else:
        matrix = _part_of(matrix, places)
    varies = matrix.diagonal() > 0
    sieve.drop(~varies, "do not vary among the people behind the LD")
    variants = sieve.variants.reset_index(drop=True)
    matrix = _part_of(matrix, np.flatnonzero(varies))
    n = _study_size(settings, variants)
    source = "the study's own people" if panel == "in_sample" else f"a panel of {panel:,} people"
    description = [
        f"{reading}; {len(variants):,} variants used, from a study of {n:,.0f} people",
        f"{settings.ld.name}: LD from {source}; {sieve.matching}",
    ]
    signs, panel = variants.pop("sign").to_numpy(), None if panel == "in_sample" else panel
    return Locus(variants.drop(columns="place"), signs, matrix, n, panel, description, sieve.notes)


def _once(read: Callable[..., Any], source: Source, *how: Any) -> Any:
    """Many loci may be regions of one large file."""
    if read not in (tables := _tables.setdefault(source, {})):
        tables[read] = read(source, *how)
    return tables[read]


def _part_of(matrix: Floats, places: Ints) -> Floats:
    is_whole = np.array_equal(places, np.arange(len(matrix)))
    return matrix if is_whole else matrix[np.ix_(places, places)]


def _require_size(settings: FineMappingSettings, size: int, expected: int) -> None:
    if size != expected:
        raise InputError(
            f"{settings.ld.name}: it is {size:,} × {size:,}, but "
            f"{(settings.variants or settings.data).name} lists {expected:,} variants. Give a row "
            "for each, in the same order; or name the matrix's own list as `variants`."
        )


def _study_size(settings: FineMappingSettings, variants: pd.DataFrame) -> float:
    if settings.n is None and not ("n" in variants and variants["n"].median() >= 10):
        raise InputError(
            f"target.n: {settings.data.name} has no column n, so give the study's size."
        )
    return float(settings.n or variants["n"].median())


class _Sieve:
    """The variants that are left, and a note on each kind that is not."""

    def __init__(self, variants: pd.DataFrame) -> None:
        self.variants, self.notes = variants, list[str]()
        self.matching = "taken to be in the order of the z-scores, and for the same alleles"

    def drop(self, is_out: Array | pd.Series, reason: str) -> None:
        names = listing(self.variants["variable"][is_out], 3)
        if is_out.all():
            raise InputError(f"target.data: no variant is left, since {names} {reason}.")
        if is_out.any():
            self.notes.append(f"Left out {is_out.sum():,} variants that {reason}: {names}.")
        self.variants = self.variants[~is_out]

    def keep_region(self, text: str | None) -> None:
        variants = self.variants
        if text is None:
            return
        if "position" not in variants:
            raise InputError("target.region: the z-scores have no column of positions. Add one.")
        region = Region.parse(text)
        is_in = variants["position"].between(region.start, region.end).fillna(False)
        if "chromosome" in variants:
            is_in &= same_chromosome(variants["chromosome"], region.chromosome)
        if not is_in.any():
            raise InputError(f"target.region: no variant lies in {text}. Check it, and the build.")
        self.variants = variants[is_in]

    def require_distinct_ids(self, name: str) -> None:
        ids = self.variants["variable"]
        for row, variant in ids[ids.duplicated()].items():
            raise InputError(
                f"{name}, row {row}: the id {variant!r} is repeated. Keep one row, or give each "
                "allele its own id."
            )

    def match(self, listed: pd.DataFrame, name: str) -> None:
        listed = listed.assign(place=np.arange(len(listed))).set_index("variable")
        listed = listed[listed.index.isin(self.variants["variable"])]
        for variant in listed.index[listed.index.duplicated()]:
            raise InputError(f"{name}: the id {variant!r} is repeated. Give each its own id.")
        self.drop(~self.variants["variable"].isin(listed.index), f"are not in {name}")
        ours, theirs = self.variants, listed.loc[self.variants["variable"]]
        self.variants = ours.assign(place=theirs["place"].to_numpy())
        self.matching = f"{len(ours):,} variants matched by id"
        if all("allele1" in table and "allele2" in table for table in (ours, theirs)):
            self._align(*(t[["allele1", "allele2"]].to_numpy(str).tolist() for t in (ours, theirs)))
        else:
            self.matching += ", and taken to be for the same alleles"

    def _align(self, ours: list[list[str]], theirs: list[list[str]]) -> None:
        """An A/T or a C/G variant looks the same on both strands, and is taken as it is written."""
        ways = np.array(list(map(_way, ours, theirs)))
        is_swapped = np.isin(ways, (SWAPPED, SWAPPED_ACROSS))
        self.variants = self.variants.assign(sign=np.where(is_swapped, -1.0, 1.0))
        self.matching += f", {is_swapped.sum():,} with their alleles swapped"
        self.matching += f", {np.isin(ways, (ACROSS, SWAPPED_ACROSS)).sum():,} on the other strand"
        self.drop(ways == UNLIKE, "have other alleles in the LD")


def _way(ours: list[str], theirs: list[str]) -> int:
    ours, theirs = [allele.upper() for allele in ours], [allele.upper() for allele in theirs]
    across = [allele.translate(_OTHER_STRAND)[::-1] for allele in ours]
    return [ours, ours[::-1], across, across[::-1], theirs].index(theirs)
