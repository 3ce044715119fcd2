"""Faults of real files that would mislead the model. Each function says what it did."""

from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Array, Ints
from dmcmc_cli.errors import listing
from dmcmc_cli.models.linkage.fields import BLANK, Field

# A stand-in is one of a few values that are each so many times as common as any of the rest, in a
# field of so many values.
MOST_STAND_INS, LEAST_SPIKE, LEAST_VALUES = 5, 8, 20
UNSEEN = 0.1  # the count that a field is credited with for a name that it lacks
MOST_SHARED = 0.35  # of their names, by two fields that can be told apart
LEAST_EXCHANGED, MOST_EXCHANGED = 0.02, 0.1  # shares of the records
CONTAINED_SHARE, SAMPLED_RECORDS = 0.7, 2000
FIRST_EXCHANGED, FITTING_ROUNDS = 0.01, 20  # a guess at the share of such slips, and its EM steps
SHORTEST_PART, LEAST_PRESENT = 3, 0.25  # characters; and the share of all records that must have it

Cleaned = tuple[list[Field], list[str]]


class Exchange(NamedTuple):
    """Of two fields' values."""

    one: str
    other: str
    records: Ints

    def __str__(self) -> str:
        return (
            f"Exchanged {self.one} and {self.other} in {len(self.records):,} records, where they "
            "seem to be in each other's place. The table `exchanged` lists them."
        )


def without_stand_ins(fields: list[Field], protected: list[str]) -> Cleaned:
    """Such as 1900-01-01 for a date that is not known."""
    diverse, cleaned, notes = [f for f in fields if len(f.values) > LEAST_VALUES], [], []
    for field in fields:
        found = [
            code
            for code in _spikes(field)
            if _shown(field, code) not in protected
            and not _are_copies(field.codes == code, [f for f in diverse if f is not field])
        ]
        is_stand_in = np.isin(field.codes, found)
        cleaned.append(replace(field, codes=np.where(is_stand_in, BLANK, field.codes)))
        if found:
            notes.append(
                f"Took {listing(_shown(field, v) for v in found)} in {field.name} as unknown, "
                f"since {is_stand_in.sum():,} records have it and far fewer have any other value. "
                "If it is real, list it under `not_missing`."
            )
    return cleaned, notes


def _are_copies(is_among: Array, others: list[Field]) -> bool:
    """Of one entity or a few: whether these records mostly agree in most other fields too."""
    counts = (np.bincount(f.codes[is_among], minlength=2)[1:] for f in others)
    agree = [4 * int(own.max()) > max(int(own.sum()), LEAST_SPIKE) for own in counts]
    return 2 * sum(agree) > len(others)


def _shown(field: Field, code: Any) -> str:
    return f"{field.values[code]:.15g}" if field.compare == "number" else field.values[code]


def _spikes(field: Field) -> Ints:
    if len(field.values) <= LEAST_VALUES:
        return np.zeros(0, int)
    commonest = np.argsort(-field.counts, kind="stable")[: MOST_STAND_INS + 1]
    counts = field.counts[commonest]
    cliffs = np.flatnonzero(counts[:-1] >= LEAST_SPIKE * np.maximum(counts[1:], 1))
    return commonest[: cliffs.max(initial=-1) + 1]


def without_composites(fields: list[Field]) -> Cleaned:
    """A full name beside a given name and a surname would count them twice."""
    rows = np.arange(0, n := len(fields[0].codes), 1 + n // SAMPLED_RECORDS)
    texts = {f.name: f.values[f.codes[rows]] for f in fields if f.compare != "number"}
    kept, notes = [], []
    for field in fields:
        parts = [
            name
            for name, own in texts.items()
            if field.name in texts and _is_part(list(own), list(texts[field.name]))
        ]
        if len(parts) < 2:
            kept.append(field)
        else:
            notes.append(f"Left out {field.name}, which repeats {listing(parts)}.")
    return kept, notes


def _is_part(parts: list[str], wholes: list[str]) -> bool:
    """An email address, which has no space, says more than the names in it. Short texts, such as
    the digits of a day, are found in anything by chance."""
    both = [(part, whole) for part, whole in zip(parts, wholes) if part and whole]
    found = sum(
        part in whole and " " in whole and SHORTEST_PART <= len(part) < len(whole)
        for part, whole in both
    )
    return found > max(CONTAINED_SHARE * len(both), LEAST_PRESENT * len(parts))


def with_names_in_place(fields: list[Field]) -> tuple[list[Field], list[Exchange]]:
    """Two names that are far commoner in each other's field are exchanged."""
    fields, exchanges = list(fields), []
    for i, j in combinations([i for i, f in enumerate(fields) if f.compare == "name"], 2):
        both = pd.Series(np.append(fields[i].values, fields[j].values), dtype="str")
        codes, values = pd.factorize(both, sort=True)
        a, b = codes[fields[i].codes], codes[len(fields[i].values) + fields[j].codes]
        is_out = (a != BLANK) & (b != BLANK) & (a != b)
        is_out[is_out] = _are_exchanged(a[is_out], b[is_out], len(values))
        if is_out.any():
            for k, own in ((i, np.where(is_out, b, a)), (j, np.where(is_out, a, b))):
                used, own = np.unique(np.append(BLANK, own), return_inverse=True)
                fields[k] = replace(
                    fields[k], values=np.asarray(values, object)[used], codes=own[1:]
                )
            exchanges.append(Exchange(fields[i].name, fields[j].name, np.flatnonzero(is_out)))
    return fields, exchanges


def _are_exchanged(a: Ints, b: Ints, n_values: int) -> Array:
    """By a mixture of the two orders, whose share is fitted. Where a file has such slips, and has
    two names in both orders, all their records are given one order."""
    in_a, in_b = (np.bincount(own, minlength=n_values) + UNSEEN for own in (a, b))
    if np.minimum(in_a, in_b).sum() - UNSEEN * n_values > MOST_SHARED * len(a):
        return np.zeros(len(a), bool)
    crossed, share = in_a[b] * in_b[a], FIRST_EXCHANGED
    ratios = crossed / ((in_a[a] - 1) * (in_b[b] - 1))  # by the other records
    for _ in range(FITTING_ROUNDS):
        chances = share * ratios / (share * ratios + 1 - share)
        share = min(chances.sum() / (len(a) + 1), MOST_EXCHANGED)
    is_mirrored = np.isin(b * n_values + a, a * n_values + b) & (share > LEAST_EXCHANGED)
    lead = crossed - in_a[a] * in_b[b]
    return np.where(is_mirrored, np.where(lead, lead > 0, a > b), chances > 0.5)
