"""Which labels are one word, spelt in several ways."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from dmcmc_cli.arrays import Ints
from dmcmc_cli.files.table import folded

YES, NO = ("yes", "true", "y", "t", "1"), ("no", "false", "n", "f", "0")
_CODE, _GENOTYPE = re.compile(r"..?|((.)\2)+"), re.compile(r"((.)\2)+")
_WHOLE = re.compile(r"[-+]?[0-9]+(\.0)?")


def merged_spellings(codes: Ints, labels: list[str]) -> tuple[Ints, list[str]]:
    """Spellings of one word are one level, under the commonest of them."""
    is_alphabet = {"A", "a", "B", "b", "C", "c"} <= set(labels)  # Then y and Y differ too.
    words = labels if is_alphabet else list(map(word_of, labels))
    if len(set(words)) == len(words):
        return codes, labels
    counts = np.bincount(codes[codes >= 0])
    usual = {words[i]: labels[i] for i in np.argsort(counts, kind="stable")}
    places = {word: i for i, word in enumerate(usual)}
    return np.append([places[word] for word in words], -1)[codes], list(usual.values())


def word_of(label: str) -> str:
    """Case counts only in what may be a code, such as the genotypes Aa and AABB."""
    plain = folded(label).removesuffix(".")
    is_cased_as_a_word = label in (label.lower(), label.upper(), label.title(), label.capitalize())
    is_word = plain in (*YES, *NO, "m") or (is_cased_as_a_word and not _CODE.fullmatch(plain))
    return plain if is_word else unicodedata.normalize("NFKC", label).removesuffix(".")


def doubtful_twins(labels: Sequence[str]) -> list[str]:
    """Short codes that differ only in case, and are not genotypes."""
    firsts: dict[str, str] = {}
    for label in labels:
        first = firsts.setdefault(plain := folded(label), label)
        if first != label and _CODE.fullmatch(plain) and not _GENOTYPE.fullmatch(plain):
            return [first, label]
    return []


def find_level(text: str, levels: Sequence[str]) -> str | None:
    """A number may be spelt otherwise only among whole ones. Among fractions, 250.10 is a code."""
    if text in levels:
        return text
    by_value = all(map(_WHOLE.fullmatch, levels))
    alike = [level for level in levels if _meaning(level, by_value) == _meaning(text, by_value)]
    return alike[0] if len(alike) == 1 else None


def _meaning(label: str, by_value: bool) -> float | str:
    if by_value and _WHOLE.fullmatch(label):
        return float(label)
    word = folded(label).removesuffix(".")
    return {"true": "yes", "false": "no"}.get(word, word)
