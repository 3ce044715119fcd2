"""Free text as unit vectors of its trigrams, each weighted by its rarity (TF-IDF).

Punctuation inside a word is left out, so that PS-LX350H and PSLX350H are one word.
"""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from dmcmc_cli.arrays import Array, Floats, Ints
from dmcmc_cli.compiled import entry_point
from dmcmc_cli.compiled.vector import unsigned

KEY_WORDS = 4  # of a text


class Trigrams:
    def __init__(self, texts: Array) -> None:
        plain = pd.Series(texts, dtype="str").str.replace(r"[^\pL\pN\pM\s]", "", regex=True)
        words = plain.str.split().explode().dropna()
        codes, vocabulary = pd.factorize(words)
        self.words = _incidence(words.index.to_numpy(), codes, (len(texts), len(vocabulary)))
        self.vectors = vectors = (self.words @ _trigrams_of(list(vocabulary))).astype(np.float32)
        holders = np.bincount(vectors.indices, minlength=vectors.shape[1])
        vectors.data = np.log1p(len(texts) / holders[vectors.indices]).astype(np.float32)
        rows = np.repeat(np.arange(len(texts)), np.diff(vectors.indptr))
        vectors.data /= np.sqrt(np.bincount(rows, vectors.data**2))[rows]

    def cosines(self, a: Ints, b: Ints) -> Floats:
        if a.ndim == 2:
            return (self.vectors[a.ravel()] @ self.vectors[b].T).toarray()
        vectors, found = self.vectors, np.zeros(len(a), np.float32)
        starts, columns = (np.asarray(p, np.int64) for p in (vectors.indptr, vectors.indices))
        scratch, ends = np.zeros(vectors.shape[1], np.float32), np.array([a, b], np.int64)
        _dots(starts, columns, vectors.data, ends[0], ends[1], scratch, found)
        return found

    def rarest_words(self) -> list[Array]:
        """Of each text, among those that another text has too."""
        texts, words = self.words.nonzero()
        holders = np.bincount(words, minlength=1)[words]
        order = np.lexsort((holders, texts))
        order = order[holders[order] > 1]
        texts, words = texts[order], words[order]
        ranks = np.arange(len(texts)) - np.searchsorted(texts, texts)
        keys, is_key = np.full((KEY_WORDS, self.words.shape[0]), -1), ranks < KEY_WORDS
        keys[ranks[is_key], texts[is_key]] = words[is_key]
        return list(keys)


def _incidence(rows: Ints, columns: Ints, shape: tuple[int, int]) -> csr_array:
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _trigrams_of(words: list[str]) -> csr_array:
    """A word is taken with a space at each end."""
    letters = np.frombuffer(f" {' '.join(words)} ".encode("utf-32-le"), np.uint32).astype(np.int64)
    middles = np.flatnonzero(letters != ord(" "))
    keys = letters[middles - 1] << 42 | letters[middles] << 21 | letters[middles + 1]
    codes, distinct = pd.factorize(keys)
    owners = np.cumsum(letters == ord(" "))[middles] - 1
    return _incidence(owners, codes, (len(words), len(distinct)))


@entry_point
def _dots(
    starts: Ints, columns: Ints, data: Floats, a: Ints, b: Ints, dense: Floats, out: Floats
) -> None:
    """Of rows of a sparse matrix. A run of pairs with one first row spreads it out only once."""
    for i in range(len(a)):
        if i == 0 or a[i] != a[i - 1]:
            for k in range(starts[a[i]], starts[a[i] + 1]):
                dense[columns[k]] = data[k]
        total = np.float32(0.0)
        for k in range(unsigned(starts[b[i]]), unsigned(starts[b[i] + 1])):
            total += dense[unsigned(columns[k])] * data[k]
        out[i] = total
        if i + 1 == len(a) or a[i] != a[i + 1]:
            for k in range(starts[a[i]], starts[a[i] + 1]):
                dense[columns[k]] = 0.0
