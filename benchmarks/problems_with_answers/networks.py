import itertools

import numpy as np
from scipy.special import logsumexp

from problems_with_answers.problem import Problem, chain_marginals, log_choose


def network(rng, folder, sizes, factors, truth, log_z, *, disguised):
    """A disguise renumbers the variables and their values, so that no mode is a constant state."""
    names = rng.permutation(len(sizes)) if disguised else np.arange(len(sizes))
    values = [rng.permutation(size) if disguised else np.arange(size) for size in sizes]
    lines = ["MARKOV", len(sizes), *np.array(sizes)[np.argsort(names)], len(factors)]
    lines += [" ".join(map(str, [len(scope), *names[list(scope)]])) for scope, _ in factors]
    for scope, table in factors:
        table = np.asarray(table)[np.ix_(*(np.argsort(values[i]) for i in scope))]
        lines.append(" ".join(map(repr, [table.size, *table.ravel().tolist()])))
    (path := folder / "network.uai").write_text("\n".join(map(str, lines)))
    truth = {(str(names[i]), values[i][v]): p for (i, v), p in truth.items()}
    target = {"kind": "markov_network", "file": str(path)}
    return Problem({"target": target}, "marginals", truth, log_z)


def diseases(rng, folder, large, count):
    """Each has its symptoms, and is weakly tied to the next. Good health is a narrow mode."""
    factors, singles, hubs, present, n = [], [], [], [], 0
    for _ in range(count):
        size, k = (size := int(rng.integers(30, 70))), np.arange(size + 1)
        rates = np.array([rng.uniform(0.005, 0.06), rng.uniform(0.35, 0.65)])
        tie = large * rng.uniform(-0.2, 0.3) / size
        logs = log_choose(size) + tie * k * (k - 1) / 2
        logs = logs + np.outer(np.log(rates), k) + np.outer(np.log1p(-rates), size - k)
        prior = np.array([0, rng.normal(0, 1.5)]) - logsumexp(logs, axis=1)
        symptoms = range(n + 1, n + size + 1)
        factors += [([n], np.exp(prior))]
        factors += [([n, j], np.column_stack([1 - rates, rates])) for j in symptoms]
        pairs = itertools.combinations(symptoms, 2) if large else ()
        factors += [(pair, [[1, 1], [1, np.exp(tie)]]) for pair in pairs]
        singles.append(prior + logsumexp(logs, axis=1))
        present.append(np.exp(logs - logsumexp(logs, axis=1, keepdims=True)) @ k / size)
        hubs, n = [*hubs, n], n + size + 1
    ties = [rng.normal(0, 0.4, (2, 2)) for _ in hubs[1:]]
    factors += [(pair, np.exp(tie)) for pair, tie in zip(itertools.pairwise(hubs), ties)]
    log_z, laws = chain_marginals(singles, ties)
    truth = {(hub, 1): law[1] for hub, law in zip(hubs, laws)}
    truth |= {(hub + 1, 1): law @ rates for hub, law, rates in zip(hubs, laws, present)}
    return network(rng, folder, [2] * n, factors, truth, log_z, disguised=rng.random() < 0.5)


def symptoms(rng, folder, large):
    return diseases(rng, folder, large, 1)


def weakly_tied_diseases(rng, folder, large):
    return diseases(rng, folder, large, rng.integers(2, 9))


def pedigree(rng, folder, large):
    """A sire, his dams and their young. In a large one the dams share an environment."""
    dams, frequency = int(rng.integers(20, 90)), rng.uniform(0.2, 0.8)
    passes = np.array([[1, 0], [0.5, 0.5], [0, 1]])
    mendel = np.array([[np.convolve(a, b) for b in passes] for a in passes])
    prior, tie = np.convolve(*[[1 - frequency, frequency]] * 2), large * rng.normal(0, 0.3) / dams
    signs = rng.uniform(0.7, 1.3, (dams, 3))  # of each young's genotype
    factors = [([i], prior) for i in range(dams + 1)]
    factors += [([0, i, dams + i], mendel) for i in range(1, dams + 1)]
    factors += [([dams + i + 1], sign) for i, sign in enumerate(signs)]
    pairs = itertools.combinations(range(1, dams + 1), 2) if large else ()
    factors += [(pair, np.exp(tie * np.outer([0, 0, 1], [0, 0, 1]))) for pair in pairs]
    k, logs = np.arange(dams + 1), []
    for sire in range(3):
        counts = np.ones(1)
        for weights in signs @ mendel[sire].T * prior:
            counts = np.convolve(counts, [weights[:2].sum(), weights[2]])
        logs.append(np.log(prior[sire] * counts @ np.exp(tie * k * (k - 1) / 2)))
    truth = {(0, sire): p for sire, p in enumerate(np.exp(logs - logsumexp(logs)))}
    sizes, disguised = [3] * (2 * dams + 1), rng.random() < 0.5
    return network(rng, folder, sizes, factors, truth, logsumexp(logs), disguised=disguised)


def noisy_or(rng, folder, large):
    """Causes that explain each other away. The answer sums over which findings have been caused."""
    n, m, fan = (45, 13, 11) if large else (20, 7, 4)
    priors, leak = np.exp(rng.uniform(-7, -2, n)), np.exp(rng.uniform(-9, -4))
    strengths = np.zeros((m, n))
    factors = [([i], [1 - p, p]) for i, p in enumerate(priors)]
    for row in strengths:
        parents = rng.choice(n, fan, replace=False)
        row[parents] = rng.uniform(0.3, 0.99, fan)
        spared = np.prod(np.where(list(np.ndindex(*[2] * fan)), 1 - row[parents], 1), axis=1)
        factors.append((parents, (1 - (1 - leak) * spared).reshape([2] * fan)))

    def caused(law, chances):
        law = law.copy()
        for finding in np.flatnonzero(chances):
            view = law.reshape(2**finding, 2, -1)
            view[:, 1] += chances[finding] * view[:, 0]
            view[:, 0] *= 1 - chances[finding]
        return law

    def evidence(forced):
        law = caused(np.eye(1, 2**m)[0], np.full(m, leak))
        for i, p in enumerate(priors):
            law = (i != forced) * (1 - p) * law + p * caused(law, strengths[:, i])
        return law[-1]

    total = evidence(None)
    truth = {(i, 1): evidence(i) / total for i in range(n)}
    return network(rng, folder, [2] * n, factors, truth, np.log(total), disguised=False)


FAMILIES = symptoms, weakly_tied_diseases, pedigree, noisy_or
