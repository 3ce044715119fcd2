"""Which columns name the rows, and so say nothing about them."""

import re

import numpy as np

from dmcmc_cli.files.table import Column

MOST_LEVELS = 1000
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")  # of PatientID, or of patient_id
_IDS = {"id", "uid", "uuid", "guid", "identifier", "rowname", "rownames", "mrn", "ssn"}
# These name an id only where no value is repeated.
_NUMBERINGS = {"no", "nr", "num", "number", "key", "index", "row", "obs", "record", "seqn"}
_NUMBERINGS |= {"subject", "patient", "participant", "respondent", "case"}


def are_too_many_levels(n_levels: int, n_rows: float) -> bool:
    return n_levels > max(3, min(n_rows / 2, MOST_LEVELS))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


def is_named_id(name: str) -> bool:
    words = _words(name)
    return bool(_IDS.intersection(words[:1] + words[-1:]))


def is_id(column: Column) -> bool:
    """By its name, by numbering the rows from 0 or 1, or by being text that seldom repeats."""
    if is_named_id(column.name):
        return True
    codes, labels = column.labels()
    if not column.is_numeric():
        return are_too_many_levels(len(labels), int((codes >= 0).sum()))
    if len(labels) < len(codes) or not all(map(str.isdecimal, labels)):
        return False
    numbers, name = np.array(labels, float), column.name.lower()
    is_count = numbers.min() <= 1 and np.ptp(numbers) == len(numbers) - 1 and len(numbers) > 3
    return is_count or name.endswith("id") or bool(_NUMBERINGS.intersection(_words(column.name)))
