"""Every command on every kind of target, at a small size, a usual one, and ten times that."""

import numpy as np
import pandas as pd
from common import SCRATCH, command, once_compiled, publish, seconds_of, wall

import dmcmc_cli as dm

RNG = np.random.default_rng(108)
MOST_SECONDS = 20
MOST_FITTED = 2000  # columns, since a linear fit needs more rows than that


def saved(name, columns):
    frame = pd.DataFrame(columns).rename(columns=lambda k: f"c{k}" if isinstance(k, int) else k)
    frame.to_csv(path := SCRATCH / f"{name}.csv", index=False)
    return path


def written(name, text):
    (path := SCRATCH / name).write_text(text)
    return path


def regression(kind, n, p):
    """Columns that share five factors, one categorical predictor, and five signals."""
    x = RNG.normal(size=(n, 5)) @ RNG.normal(size=(5, p)) / 2 + RNG.normal(size=(n, p))
    eta = x[:, :5] @ np.array([8, -6, 5, -4, 3]) / n**0.5
    y = {
        "linear": eta + RNG.normal(size=n),
        "logistic": (eta > RNG.logistic(size=n)).astype(int),
        "count": RNG.poisson(np.exp(eta / 2) * RNG.gamma(3, 1, n)),
    }[kind]
    columns = {f"x{j}": x[:, j].round(4) for j in range(p)}
    columns |= {"site": RNG.choice(list("abcd"), n), "y": y}
    return {"kind": f"{kind}_regression", "data": saved(kind, columns), "response": "y"}


def locus(p):
    """Two causal variants, among blocks of 50 in which LD decays."""
    apart = np.abs(np.subtract.outer(np.arange(50), np.arange(50)))
    root = np.kron(np.eye(-(-p // 50)), np.linalg.cholesky(0.95**apart))[:p, :p]
    np.save(SCRATCH / "ld.npy", ld := root @ root.T)
    z = ld[:, [p // 4, p - 2]] @ [7, -5] + root @ RNG.normal(size=p)
    data = saved("z", {"snp": [f"rs{i}" for i in range(p)], "z": z})
    study = {"n": 50_000, "panel": 2000}
    return {"kind": "fine_mapping", "data": data, "ld": SCRATCH / "ld.npy"} | study


def random_edges(n):
    """A ring with chords, so that no pair is listed twice."""
    i = np.arange(n).repeat(2)
    j = (i + np.column_stack([np.ones(n, int), RNG.integers(2, n // 2, n)]).ravel()) % n
    return {"i": i, "j": j, "value": RNG.normal(0, 0.4, 2 * n).round(4)}


def network(n):
    i, j, _ = random_edges(n).values()
    scopes = "".join(f"2 {a} {b}\n" for a, b in zip(i, j))
    tables = "".join(f"9 {' '.join(map(str, t))}\n" for t in RNG.uniform(0.3, 2, (2 * n, 9)))
    text = f"MARKOV\n{n}\n{'3 ' * n}\n{2 * n}\n{scopes}{tables}"
    return {"kind": "markov_network", "file": written("network.uai", text)}


def people(n):
    """Half of each file is in the other, with a tenth of its values lost or mistyped."""
    words = np.array(["".join(word) for word in RNG.choice(list("aeioulmnrst"), (3000, 7))])
    true = {name: words[RNG.zipf(1.2, 3 * n // 2) % 3000] for name in ("first", "last")}
    true["born"] = RNG.integers(10**4, 4 * 10**4, 3 * n // 2).astype(str)
    left, right = pd.DataFrame(true)[:n], pd.DataFrame(true)[n // 2 :]
    right = right.mask(RNG.random(right.shape) < 0.05, right.map(lambda text: text[:-1] + "0"))
    right = right.mask(RNG.random(right.shape) < 0.05, "")
    areas = RNG.integers(max(n // 100, 1), size=3 * n // 2)
    return {
        "kind": "record_linkage",
        "left": saved("left", left.assign(area=areas[:n])),
        "right": saved("right", right.assign(area=areas[n // 2 :])),
        "fields": {"first": "name", "last": "name", "born": "edit"},
        "block_on": ["area"],
    }


def one_file_of_people(n):
    two = people(n // 2)
    both = pd.concat(pd.read_csv(two.pop(side), dtype=str) for side in ("left", "right"))
    return two | {"kind": "deduplication", "data": saved("both", both)}


def own_model(n, plain):
    text = f"""
initial = (0,) * {n}
def log_target(x):
    total = 0.0
    for i in range(len(x)):
        total += 0.3 * x[i] * x[i - 1] - 0.5 * x[i]
    return total
"""
    if plain:
        text += "def neighbors(x): return [(*x[:i], 1 - v, *x[i + 1 :]) for i, v in enumerate(x)]"
    return {"kind": "python", "file": written("model.py", text)} | ({} if plain else BITS)


def vectorized_model(n):
    text = f"""
import numpy as np
initial, vectorized = (0,) * {n}, True
def log_target(x): return (0.3 * x * np.roll(x, 1, axis=-1) - 0.5 * x).sum(axis=-1)
def gradient(x): return 0.3 * (np.roll(x, 1, axis=-1) + np.roll(x, -1, axis=-1)) - 0.5
"""
    return {"kind": "python", "file": written("model.py", text)} | BITS


def mixed_model(n):
    """Which of two normal components each point is from, and their means."""
    text = f"""
import numpy as np
y = np.random.default_rng(0).normal(3.0 * (np.arange({n}) % 2))
initial, continuous = (0,) * {n}, {{"low": 0.0, "high": 3.0}}
def log_target(x, theta):
    total = -2 * (theta[0] ** 2 + (theta[1] - 3) ** 2)
    for i in range(len(x)):
        total -= (y[i] - theta[x[i]]) ** 2 / 2
    return total
"""
    return {"kind": "python", "file": written("mixed.py", text)} | BITS


BITS = {"low": 0, "high": 1}
TARGETS = {
    "`discrete_gaussian`, {} coordinates": (
        (2, 25, 250),
        lambda n: (
            {"kind": "discrete_gaussian", "cov": (np.eye(n) + 1 / n).tolist()}
            | {"low": -8, "high": 8}
        ),
    ),
    "`binary`, {:,} bits": (
        (10, 8000, 80_000),
        lambda n: {"kind": "binary", "probabilities": saved("bits", {"p": RNG.beta(1, 3, n)})},
    ),
    "`permutation` of {}": (
        (6, 40, 400),
        lambda n: {"kind": "permutation", "log_weights": saved("w", RNG.normal(size=(n, n)))},
    ),
    "`ising`, {0} × {0}": (
        (4, 80, 253),
        lambda n: {"kind": "ising", "lattice": [n, n], "beta": 0.35},
    ),
    "`qubo`, {:,} bits": (
        (12, 10**3, 10**4),
        lambda n: {"kind": "qubo", "terms": saved("terms", random_edges(n)), "beta": 3},
    ),
    "`potts`, {:,} sites": (
        (8, 10**3, 10**4),
        lambda n: {"kind": "potts", "states": 4, "edges": saved("edges", random_edges(n))},
    ),
    "`markov_network`, {:,} variables": ((8, 10**3, 10**4), network),
    "`linear_regression`, 2,000 × {:,}": ((10, 300, 3000), lambda p: regression("linear", 2000, p)),
    "`logistic_regression`, {0[0]:,} × {0[1]}": (
        ((200, 5), (10**4, 30), (10**5, 30)),
        lambda shape: regression("logistic", *shape),
    ),
    "`count_regression`, {0[0]:,} × {0[1]}": (
        ((150, 5), (3000, 40), (30_000, 40)),
        lambda shape: regression("count", *shape),
    ),
    "`fine_mapping`, {:,} variants": ((12, 400, 4000), locus),
    "`record_linkage`, {:,} records": ((4, 4000, 40_000), people),
    "`deduplication`, {:,} records": ((8, 4000, 40_000), one_file_of_people),
    "`python`, compiled, {} bits": ((10, 30, 300), lambda n: own_model(n, plain=False)),
    "`python`, vectorized, {} bits": ((10, 60, 600), vectorized_model),
    "`python`, continuous too, {} bits": ((4, 20, 200), mixed_model),
    "`python`, plain, {} bits": ((3, 16, 50), lambda n: own_model(n, plain=True)),
}


def config_for(target):
    config = {"seed": 1, "target": target, "run": {"max_seconds": MOST_SECONDS}}
    return config | {
        "neighborhood": "flip" if target["kind"] == "python" and "low" in target else None
    }


def timed(target, smallest):
    config, row = config_for(target), {}
    if smallest and target.get("file") != SCRATCH / "mixed.py":  # That one cannot be listed.
        row["`exact`"] = once_compiled("exact", config)["wall"]
    run = once_compiled("sample", config)
    out = run["out"]
    row |= {"Converged": run["converged"], "`sample`": run["wall"], "MB": run["megabytes"]}
    row["inference"] = run["seconds"]["inference"]
    if run["converged"]:
        row["API"] = seconds_of(lambda: dm.sample(config))
        row["`resume`"] = wall("resume", out)
    row["`check`"] = wall("check", out / "config.yaml")
    row |= {f"`{verb}`": wall(verb, out) for verb in ("report", "export")}
    row["`compare`"] = once_compiled("compare", config | {"run": {"seconds": 0.5}})["wall"]
    if "response" in target:
        row["`predict`"] = wall("predict", out, target["data"])
        row["`init`"] = wall("init", target["kind"], "--data", target["data"])
        if len(dm.load(out).inclusion) < MOST_FITTED:
            row["`vi`"] = command("vi", config)["wall"]
        row["`cv`"] = once_compiled("cv", config | {"cv": {"folds": 3}})["wall"]
    return row


def main():
    rows = []
    for name, (sizes, make) in TARGETS.items():
        for size in sizes:
            rows.append({"Target": name.format(size)} | timed(make(size), size == sizes[0]))
            print(rows[-1], flush=True)
    table = pd.DataFrame(rows)
    first = ["Target", "Converged", "`sample`", "inference", "API", "MB"]
    publish("commands", table[first].join(table.drop(columns=first)).round(1).round({"MB": 0}))


if __name__ == "__main__":
    main()
