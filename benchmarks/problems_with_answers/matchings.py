import numpy as np
from scipy.special import betaln, gammaln, logsumexp

from problems_with_answers.problem import Problem, write_table


def permutation(rng, folder, large):
    """By a sum over the sets of places that the later items take."""
    n = int(rng.integers(11, 15) if large else rng.integers(3, 9))
    weights, sets = rng.normal(0, rng.uniform(1, 10), (n, n)), np.arange(2**n)
    logs = np.where(sets == 0, 0.0, -np.inf)
    for row in weights[1:]:
        ways = [np.where(sets >> j & 1, logs[sets ^ 1 << j] + row[j], -np.inf) for j in range(n)]
        logs = np.logaddexp.reduce(ways)
    logs = weights[0] + logs[sets[-1] ^ 1 << np.arange(n)]
    truth = {("x[0]", j): p for j, p in enumerate(np.exp(logs - logsumexp(logs)))}
    target = {"kind": "permutation", "log_weights": weights.tolist()}
    return Problem({"target": target}, "marginals", truth, logsumexp(logs))


def tiny_linkage(rng, folder, large):
    """Matchings are counted by the right records used, and by their agreements on each field."""
    n, fields = (9, 2) if large else (int(rng.integers(2, 6)), 3)
    left = rng.integers(values := rng.integers(3, 12), size=(n, fields))
    right = np.where(rng.random((n, fields)) < 0.25, rng.integers(values, size=(n, fields)), left)
    agree, sets = left[:, None] == right, np.arange(2**n)

    def with_link(counts, i, j):
        counts = np.roll(counts[sets ^ 1 << j], agree[i, j] * 1, range(1, fields + 1))
        return (counts.T * (sets >> j & 1)).T

    counts = np.zeros((2**n, *[n + 1] * fields))
    counts.flat[0] = 1
    for i in range(1, n):
        counts = counts + sum(with_link(counts, i, j) for j in range(n))
    m, *agreeing = np.meshgrid(
        np.bitwise_count(sets) * 1.0, *[range(n + 1)] * fields, indexing="ij"
    )
    logs = gammaln(n - m + 1) + betaln(1 + m, 1 + n - m)
    for a, total in zip(agreeing, agree.sum(axis=(0, 1))):
        logs += betaln(1 + a, 1 + m - a) + betaln(1 + total - a, 1 + n * n - total - m + a)
    choices = [counts, *(with_link(counts, 0, j) for j in range(n))]
    masses = np.array([c[c > 0] @ np.exp(logs[c > 0]) for c in choices])
    truth = {(1, j + 1): p for j, p in enumerate(masses[1:] / masses.sum()) if p > 0.03}
    names = [f"field{f}" for f in range(fields)]
    target = {"kind": "record_linkage", "fields": names} | {
        side: write_table(folder / f"{side}.csv", **dict(zip(names, np.char.mod("v%d", rows.T))))
        for side, rows in zip(("left", "right"), (left, right))
    }
    return Problem({"target": target}, "links", truth)


FAMILIES = permutation, tiny_linkage
