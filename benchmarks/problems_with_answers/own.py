import numpy as np
from scipy.special import logsumexp
from scipy.stats import poisson

from problems_with_answers.problem import Problem

MIXTURE = """
def log_target(x):
    logs = shares.copy()
    for k in range(len(logs)):
        for i in range(len(x)):
            logs[k] += tables[k, i, x[i]]
    return logs.max() + np.log(np.exp(logs - logs.max()).sum())
"""
CHECKS = """
def log_target(x):
    total = 0.0
    for block in range(len(fields)):
        ones = 0
        for i in range(fields.shape[1]):
            ones += x[block * fields.shape[1] + i]
            total += fields[block, i] * x[block * fields.shape[1] + i]
        if ones % modulus:
            return -np.inf
    return total
"""
KNAPSACK = """
def log_target(x):
    return (x * worths).sum() if (x * weights).sum() <= capacity else -np.inf
"""
PRODUCT = """
def log_target(x):
    total = 0.0
    for i in range(len(x)):
        total += tables[i, x[i]]
    return total
"""


def own(folder, source, neighborhood, high, truth, log_z, **values):
    np.savez(folder / "values.npz", **values)
    header = f"import numpy as np\nvalues = np.load({str(folder / 'values.npz')!r})\n"
    header += "".join(f"{name} = values[{name!r}][()]\n" for name in values)
    (path := folder / "model.py").write_text(header + source)
    target = {"kind": "python", "file": str(path), "low": 0, "high": high}
    truth = {(f"x[{i}]", value): p for (i, value), p in truth.items()}
    return Problem({"target": target, "neighborhood": neighborhood}, "marginals", truth, log_z)


def mixture(rng, folder, neighborhood, tables):
    tables = tables - logsumexp(tables, axis=2, keepdims=True)
    shares, (_, n, size) = rng.dirichlet(np.full(len(tables), 2.0)), tables.shape
    laws = np.tensordot(shares, np.exp(tables), 1)
    truth = {(i, v): laws[i, v] for i in range(min(n, 8)) for v in range(1, size)}
    values = {"tables": tables, "shares": np.log(shares), "initial": np.zeros(n, int)}
    return own(folder, MIXTURE, neighborhood, size - 1, truth, 0.0, **values)


def humps(rng, folder, large):
    count, d, size = rng.integers(2, 6), *((rng.integers(3, 9), 120) if large else (2, 60))
    centres, sds = rng.uniform(5, size - 5, (count, d, 1)), rng.uniform(1, 4, (count, 1, 1))
    return mixture(rng, folder, "step", -0.5 * ((np.arange(size) - centres) / sds) ** 2)


def mixture_of_bits(rng, folder, large):
    """Two modes of any widths, or several of like width. A narrow one among several that are broad
    can be a needle in a haystack, which is not promised."""
    count, n = rng.integers(2, 7), rng.integers(25, 90) if large else rng.integers(6, 13)
    sharpness = (
        rng.uniform(0.5, 4, 2) if count < 4 else rng.uniform(0.8, 1.2, count) * rng.uniform(1, 3)
    )
    odds = rng.choice([-1, 1], (len(sharpness), n)) * sharpness[:, None]
    return mixture(rng, folder, "flip", np.stack([0 * odds, odds], axis=2))


def parities(rng, folder, large):
    """Blocks of bits whose sums must divide by 2, or by 3."""
    modulus, size = rng.integers(2, 4), rng.integers(3, 5)
    fields = rng.normal(0, 0.8, (rng.integers(5, 10) if large else 3, size))
    states = np.array([x for x in np.ndindex(*[2] * size) if sum(x) % modulus == 0])
    logs = fields @ states.T
    ones = np.exp(logs - logsumexp(logs, axis=1, keepdims=True)) @ states
    truth = {(i, 1): p for i, p in enumerate(ones.ravel())}
    values = {"fields": fields, "modulus": modulus, "initial": np.zeros(fields.size, int)}
    return own(folder, CHECKS, "flip", 1, truth, logsumexp(logs, axis=1).sum(), **values)


def inflated_counts(rng, folder, large):
    """Each has a spike at zero, far from its other values."""
    d, size = (rng.integers(3, 7), 400) if large else (2, 60)
    rates, zeros = rng.uniform(0.15, 0.6, (d, 1)) * size, rng.uniform(0.1, 0.6, d)
    laws = poisson.pmf(np.arange(size), rates) * (1 - zeros[:, None])
    laws[:, 0] += zeros
    truth = {(i, 0): law[0] / law.sum() for i, law in enumerate(laws)}
    values = {"tables": np.log(laws + 1e-300), "initial": rates.ravel().astype(int)}
    return own(folder, PRODUCT, "step", size - 1, truth, np.log(laws.sum(1)).sum(), **values)


def knapsack(rng, folder, large):
    """One item all but fills it, and is worth about as much as all the rest."""
    n = rng.integers(25, 41) if large else 12
    weights, capacity = rng.integers(1, 30, n), 6 * n
    weights[0], worths = capacity - rng.integers(20), 0.1 * weights + rng.normal(size=n)

    def log_z(without):
        by_load = np.append(0.0, np.full(capacity, -np.inf))
        for weight, worth in np.delete(np.column_stack([weights, worths]), without, axis=0):
            shifted = np.append(np.full(int(weight), -np.inf), by_load + worth)[: capacity + 1]
            by_load = np.logaddexp(by_load, shifted)
        return logsumexp(by_load)

    worths[0] = 100.0
    worths[0] += log_z([0]) - log_z([]) + rng.normal()
    truth = {(i, 0): np.exp(log_z([i]) - log_z([])) for i in range(8)}
    values = {"weights": weights, "worths": worths, "capacity": capacity, "initial": 0 * weights}
    return own(folder, KNAPSACK, "flip", 1, truth, log_z([]), **values)


FAMILIES = humps, mixture_of_bits, parities, inflated_counts, knapsack
