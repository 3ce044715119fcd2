import numpy as np
from scipy.special import expit, logsumexp
from scipy.stats import qmc, t

from problems_with_answers.problem import Problem, write_table


def selection(folder, kind, x, y, prior, chances):
    data = write_table(folder / "data.csv", **{f"x{j}": c for j, c in enumerate(x.T)}, y=y)
    target = {"kind": f"{kind}_regression", "data": data, "response": "y", "prior": prior}
    return Problem({"target": target}, "inclusion", {(f"x{j}",): p for j, p in chances.items()})


def in_blocks(folder, blocks, y, inclusion):
    """Given the noise's precision, orthogonal blocks are independent, so one integral is left."""
    n, centred = len(y), (y - y.mean()) / np.linalg.norm(y - y.mean())
    half_precisions = np.geomspace(0.05, 50 * n, 4000) * n
    logs, shares = (n - 1) / 2 * np.log(half_precisions) - half_precisions, []
    for block in blocks:
        models = np.array(list(np.ndindex(*[2] * block.shape[1])), bool)
        r2 = np.array([np.sum((centred @ np.linalg.qr(block[:, m])[0]) ** 2) for m in models])
        costs = models.sum(axis=1) * (np.log(inclusion / (1 - inclusion)) - np.log1p(n) / 2)
        own = np.outer(half_precisions * n / (n + 1), r2) + costs
        logs += (total := logsumexp(own, axis=1))
        shares.append(np.exp(own - total[:, None]) @ models)
    chances = np.exp(logs - logsumexp(logs)) @ np.hstack(shares)
    prior = {"g": n, "inclusion": inclusion}
    return selection(folder, "linear", np.hstack(blocks), y, prior, dict(enumerate(chances)))


def orthogonal(rng, n, p):
    return np.linalg.qr(np.column_stack([np.ones(n), rng.normal(size=(n, p))]))[0][:, 1:] * n**0.5


def many_signals(rng, folder, large):
    """Each signal is weak beside the noise that the others make until they are in."""
    p = int(rng.integers(40, 300) if large else rng.integers(8, 16))
    n, k = int(p * rng.uniform(1.1, 2)) + 4, max(3, int(p * rng.uniform(0.1, 0.3)))
    x = orthogonal(rng, n, p)
    signal = x[:, :k] @ (rng.choice([-1, 1], k) * rng.uniform(0.8, 1.2, k))
    y = signal + rng.normal(size=n) * signal.std() * np.exp(rng.uniform(-2.5, -0.3))
    return in_blocks(folder, np.split(x, p, axis=1), y, 1 / p)


def only_together(rng, folder, large):
    """Some teams of nearly collinear columns matter through their contrast alone."""
    size = int(rng.integers(2, 6))
    count = int(rng.integers(40, 280)) // size if large else 14 // size
    n = 2 * size * count + 30
    blocks, y = np.split(orthogonal(rng, n, size * count), count, axis=1), rng.normal(size=n)
    for block in blocks[: rng.integers(1, 4)]:
        rho, gap = 1 - 10 ** rng.uniform(-4, -1.5), block[:, -1].copy()
        block[:, -1] = rho * block[:, :-1].sum(1) / (size - 1) ** 0.5 + (1 - rho**2) ** 0.5 * gap
        y += gap * rng.uniform(0.7, 1.5) * (size * np.log(n * (size * count) ** 2) / n) ** 0.5
    order = rng.permutation(count)
    return in_blocks(folder, [blocks[i] for i in order], y, 1 / (size * count))


def rival_pairs(rng, folder, large):
    """The signal is the difference within any of three pairs. Other columns are as unlikely."""
    n, p, inclusion = (
        int(rng.integers(150, 400)),
        int(rng.integers(100, 500)) if large else 12,
        1e-6,
    )
    x, (signal, noise) = rng.normal(size=(n, p)), orthogonal(rng, n, 2).T
    x[:, 1:6:2] = x[:, 0:6:2] + rng.uniform(0.05, 0.3) * signal[:, None]
    y, z = signal + 0.3 * noise, x[:, :6] - x[:, :6].mean(axis=0)
    models = np.array([m for m in np.ndindex(*[2] * 6) if sum(m) <= 3], bool)
    r2 = np.array([np.sum((y @ np.linalg.qr(z[:, m])[0]) ** 2) for m in models]) / (y @ y)
    logs = models.sum(axis=1) * (np.log(inclusion) - np.log1p(n) / 2)
    logs -= (n - 1) / 2 * np.log1p(n * (1 - r2))
    chances = dict(enumerate(np.exp(logs - logsumexp(logs)) @ models))
    return selection(folder, "linear", x, y, {"g": n, "inclusion": inclusion}, chances)


def few_rows(rng, folder, large):
    """Wide data, with signals so strong that the true model outweighs all that lack one."""
    n = int(rng.integers(80, 300))
    p = int(n * rng.uniform(2, 10)) if large else 14
    k = int(n * rng.uniform(0.6, 1.15) / np.log(p)) if large else 8
    x, true = rng.normal(size=(n, p)), rng.choice(p, k, replace=False)
    signal = x[:, true] @ (rng.choice([-1, 1], k) * rng.uniform(0.8, 1.2, k))
    y = signal + rng.normal(size=n) * 0.05 * signal.std()
    prior = {"g": 100 * n, "inclusion": k / p}
    return selection(folder, "linear", x, y, prior, dict.fromkeys(true, 1.0))


def logistic_log_evidence(z, y, rng):
    """By quasi-random importance sampling from a t that is fitted again and again."""
    z = np.column_stack([np.ones(len(y)), z])
    sd = np.append(10.0, np.full(z.shape[1] - 1, 2.5))
    mean, root = 0 * sd, np.eye(len(sd))
    for power in (12, 12, 12, 16):
        units = t.ppf(qmc.Sobol(len(sd), rng=rng).random_base2(power).clip(1e-12), 2)
        b = mean + units @ root.T
        logs = (eta := b @ z.T) @ y - np.logaddexp(0, eta).sum(1) - 0.5 * ((b / sd) ** 2).sum(1)
        logs += np.log(root.diagonal() / sd / (2 * np.pi) ** 0.5).sum() - t.logpdf(units, 2).sum(1)
        mean = (weights := np.exp(logs - logsumexp(logs))) @ b
        root = np.linalg.cholesky(((b - mean).T * weights) @ (b - mean))
    return logsumexp(logs) - power * np.log(2)


def awkward_logistic(rng, folder, large):
    """Miscoded values, or separation, give coefficients long tails. Other columns are barred."""
    n, p = int(rng.integers(40, 150)), 40 if large else 2
    x = rng.normal(size=(n, p))
    y = (rng.random(n) < expit(rng.choice([0.5, 1, 8]) * x[:, 0] + rng.normal())) * 1
    y[:4], odds = [0, 1, 0, 1], np.exp(rng.uniform(-3, 0))
    for column in np.flatnonzero(rng.random(2) < 0.7):
        x[rng.integers(n), column] = rng.choice([-999, -99, 99, 999])
    z, models = (x - x.mean(0)) / x.std(0, ddof=1), ([], [0], [1], [0, 1])
    logs = [logistic_log_evidence(z[:, m], y, rng) + len(m) * np.log(odds) for m in models]
    _, first, second, both = np.exp(logs - logsumexp(logs))
    prior = {"inclusion": [odds / (1 + odds)] * 2 + [1e-12] * (p - 2)}
    return selection(folder, "logistic", x, y, prior, {0: first + both, 1: second + both})


FAMILIES = many_signals, only_together, rival_pairs, few_rows, awkward_logistic
