import numpy as np
from scipy.special import beta, gamma, gammainc, logsumexp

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
    """At a given distortion, matchings are summed by the set of right records that they use."""
    n, fields = (9, 2) if large else (int(rng.integers(2, 6)), 3)
    left = rng.integers(values := rng.integers(3, 12), size=(n, fields))
    right = np.where(rng.random((n, fields)) < 0.25, rng.integers(values, size=(n, fields)), left)
    distortion, sets = rng.uniform(0.01, 0.3), np.arange(2**n)
    frequencies = (left[:, None] == np.vstack([left, right])).mean(axis=1)
    hits = (1 - distortion) ** 2 * (left[:, None] == right) / frequencies[:, None]
    weights = (distortion * (2 - distortion) + hits).prod(axis=2)

    def with_link(sums, i, j):
        return sums[sets ^ 1 << j] * weights[i, j] * (sets >> j & 1)

    sums = (sets == 0) * 1.0
    for i in range(1, n):
        sums = sums + sum(with_link(sums, i, j) for j in range(n))
    m = np.bitwise_count(sets) * 1.0
    within = gammainc(1 + 2 * n - m, 2 * n) - gammainc(1 + 2 * n - m, n)
    prior = 4**m * beta(1 + m, 1 + 2 * n - 2 * m) * gamma(1 + 2 * n - m) * within
    masses = np.array([sums, *(with_link(sums, 0, j) for j in range(n))]) @ prior
    truth = {(1, j + 1): p for j, p in enumerate(masses[1:] / masses.sum()) if p > 0.03}
    names = [f"field{f}" for f in range(fields)]
    target = {"kind": "record_linkage", "fields": names, "model": "hit_miss"}
    target |= {"distortion": distortion} | {
        side: write_table(folder / f"{side}.csv", **dict(zip(names, np.char.mod("v%d", rows.T))))
        for side, rows in zip(("left", "right"), (left, right))
    }
    return Problem({"target": target}, "links", truth)


FAMILIES = permutation, tiny_linkage
