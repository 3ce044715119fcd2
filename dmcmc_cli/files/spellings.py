"""Which labels are one word, spelt in several ways."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from dmcmc_cli.arrays import Ints
from dmcmc_cli.files.table import folded

YES, NO = ("yes", "true", "y", "t", "1"), ("no", "false", "n", "f", "0")
_CODE = re.compile(r"..?|((.)\2)+")


def merged_spellings(codes: Ints, labels: list[str]) -> tuple[Ints, list[str]]:
    """Spellings of one word are one level, under the commonest of them."""
    words = list(map(word_of, labels))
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
    is_word = plain in (*YES, *NO) or (is_cased_as_a_word and not _CODE.fullmatch(plain))
    return plain if is_word else unicodedata.normalize("NFKC", label).removesuffix(".")


def find_level(text: str, levels: Sequence[str]) -> str | None:
    if text in levels:
        return text
    alike = [level for level in levels if _meaning(level) == _meaning(text)]
    return alike[0] if len(alike) == 1 else None


def _meaning(label: str) -> float | str:
    try:
        return float(label)
    except ValueError:
        word = folded(label).removesuffix(".")
        return {"true": "yes", "false": "no"}.get(word, word)
