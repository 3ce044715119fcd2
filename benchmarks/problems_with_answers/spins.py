import numpy as np
from scipy.special import gammaln, logsumexp

from problems_with_answers.problem import Problem, chain_marginals, log_choose, write_table


def ising(folder, couplings, fields, ups, log_z):
    """`ups` are the chances of +1, for some sites."""
    i, j = np.nonzero(np.triu(couplings, 1))
    target = {
        "kind": "ising",
        "edges": write_table(folder / "edges.csv", i=i, j=j, value=couplings[i, j]),
        "field": write_table(folder / "field.csv", site=range(len(fields)), field=fields),
    }
    return Problem({"target": target}, "marginals", {(str(s), 1): p for s, p in ups.items()}, log_z)


def groups(rng, folder, sizes, within, between, tilts):
    """A chain of groups, each coupled to itself and the next through its total spin alone."""
    totals = [2 * np.arange(size + 1) - size for size in sizes]
    singles = [
        log_choose(size) + j * (m * m - size) / 2 + h * m
        for size, m, j, h in zip(sizes, totals, within, tilts / sizes)
    ]
    pairs = [j * np.outer(a, b) for j, a, b in zip(between, totals, totals[1:])]
    log_z, laws = chain_marginals(singles, pairs)
    group = np.repeat(np.arange(len(sizes)), sizes)
    blocks = np.diag(within) + np.diag(between, 1) + np.diag(between, -1)
    signs = rng.choice([-1, 1], len(group)) if rng.random() < 0.5 else np.ones(len(group))
    firsts = np.cumsum(sizes) - sizes
    ups = {s: (1 + signs[s] * law @ m / n) / 2 for s, law, m, n in zip(firsts, laws, totals, sizes)}
    couplings = blocks[np.ix_(group, group)] * np.outer(signs, signs)
    return ising(folder, couplings, signs * (tilts / sizes)[group], ups, log_z)


def two_phases(rng, folder, large):
    n = np.array([rng.integers(30, 300) if large else rng.integers(6, 19)])
    return groups(rng, folder, n, rng.uniform(0.8, 3) / n, [], rng.normal(0, 1, 1))


def antiferromagnet(rng, folder, large):
    """Two sides that oppose each other, in a field that may be strong enough to pin clusters."""
    n = np.repeat(rng.integers(25, 100) if large else rng.integers(3, 9), 2)
    tilts = n * rng.uniform(0, 1.2) + rng.normal(0, 0.7, 2)
    return groups(rng, folder, n, rng.uniform(0, 1) / n, [-rng.uniform(1.2, 3) / n[0]], tilts)


def weakly_tied_magnets(rng, folder, large):
    sizes = rng.integers(*(25, 45) if large else (3, 7), rng.integers(3, 13))
    between = rng.normal(0, rng.uniform(0.1, 1), len(sizes) - 1) / (sizes[1:] * sizes[:-1])
    within = rng.uniform(1.3, 3.5, len(sizes)) / sizes
    return groups(rng, folder, sizes, within, between, rng.normal(0, 0.7, len(sizes)))


def dense_glass(rng, folder, large):
    """By every state of one half against every state of the other."""
    n = 26 if large else int(rng.integers(8, 19))
    couplings = np.triu(rng.normal(0, rng.uniform(0.5, 5) / n**0.5, (n, n)), 1)
    fields, (a, b) = rng.normal(0, 0.3, n), np.array_split(np.arange(n), 2)
    left, right = (2.0 * np.array(list(np.ndindex(*[2] * len(half)))) - 1 for half in (a, b))
    own = [
        ((s @ couplings[np.ix_(h, h)] + fields[h]) * s).sum(1) for s, h in ((left, a), (right, b))
    ]
    pulls, logs = left @ couplings[np.ix_(a, b)], np.zeros(len(left))
    for rows in np.array_split(np.arange(len(left)), 256 if large else 1):
        block = pulls[rows] @ right.T + own[1]
        top = block.max(axis=1)
        logs[rows] = own[0][rows] + top + np.log(np.exp(block - top[:, None]).sum(axis=1))
    ups = np.exp(logs - logsumexp(logs)) @ (left > 0)
    return ising(folder, couplings, fields, dict(enumerate(ups)), logsumexp(logs))


def planar_glass(rng, folder, large):
    """By a transfer matrix, which gives the last row."""
    side = 18 if large else int(rng.integers(4, 11))
    n, scale = side * side, rng.uniform(0.3, 2)
    couplings, fields = np.zeros((n, n)), rng.normal(0, 0.5, n)
    law, log_z, s = np.eye(1, 2**side)[0], 0.0, np.array([-1, 1])
    for site in range(n):
        row, column = divmod(site, side)
        above, left = rng.normal(0, scale, 2) * [row > 0, column > 0]
        couplings[site - side, site], couplings[site - 1, site] = above, left
        law = law.reshape(-1, 2 if column else 1, 2, 2 ** (side - column - 1))
        step = np.exp(s * (fields[site] + above * s[:, None] + left * s[:, None, None]))
        step = step[: law.shape[1], :, :, None]
        law = law[:, :, :1] * step[:, 0] + law[:, :, 1:] * step[:, 1]
        log_z, law = log_z + np.log(law.sum()), law / law.sum()
    ups = {n - side + j: law.reshape(2**j, 2, -1)[:, 1].sum() for j in range(side)}
    return ising(folder, couplings, fields, ups, log_z)


def potts(rng, folder, large):
    """A complete graph near its first-order transition, judged by the energy of a site."""
    n, q = (rng.integers(30, 120), rng.integers(3, 25)) if large else (7, rng.integers(3, 6))
    beta = 2 * (q - 1) / (q - 2) * np.log(q - 1) * rng.uniform(0.92, 1.15)
    k = np.arange(n + 1)

    def log_z(b):
        total = one = b * k * (k - 1) / (2 * n) - gammaln(k + 1)
        for _ in range(q - 1):
            total = np.array([np.logaddexp.reduce(total[: m + 1] + one[m::-1]) for m in k])
        return total[n] + gammaln(n + 1)

    i, j = np.triu_indices(n, 1)
    edges = write_table(folder / "edges.csv", i=i, j=j, value=1 / n)
    target = {"kind": "potts", "states": q, "beta": beta, "edges": edges}
    energy = (log_z(beta - 1e-5) - log_z(beta + 1e-5)) / 2e-5
    return Problem({"target": target}, "summary", {("energy",): energy}, log_z(beta))


def penalty_qubo(rng, folder, large):
    """Choose items whose sizes come to a total, under a quadratic penalty."""
    n = int(rng.integers(30, 70) if large else rng.integers(8, 18))
    sizes, costs = rng.integers(1, rng.choice([2, 4, 8]), n), rng.normal(0, rng.uniform(0.5, 3), n)
    total, penalty = int(sizes.sum() * rng.uniform(0.1, 0.5)) + 1, np.exp(rng.uniform(0, 3.5))

    def log_weight(forced):
        logs = np.append(0.0, np.full(sizes.sum(), -np.inf))
        for item, (size, cost) in enumerate(zip(sizes, costs)):
            taken = np.append(np.full(size, -np.inf), logs[:-size] - cost)
            logs = taken if item == forced else np.logaddexp(logs, taken)
        return logsumexp(logs - penalty * (np.arange(len(logs)) - total) ** 2)

    i, j = np.triu_indices(n)
    linear = costs[i] + penalty * sizes[i] * (sizes[i] - 2 * total)
    values = np.where(i == j, linear, 2 * penalty * sizes[i] * sizes[j])
    terms = write_table(folder / "terms.csv", i=i, j=j, value=values)
    truth = {(str(item), 1): np.exp(log_weight(item) - log_weight(None)) for item in range(n)}
    target = {"kind": "qubo", "terms": terms, "offset": penalty * total**2}
    return Problem({"target": target}, "marginals", truth, log_weight(None))


FAMILIES = two_phases, antiferromagnet, weakly_tied_magnets, dense_glass, planar_glass, potts
FAMILIES += (penalty_qubo,)
