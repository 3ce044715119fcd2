"""Every command on every kind of target, at a small size, a usual one, and ten times that."""

import os

import numpy as np
import pandas as pd
from common import SCRATCH, command, once_compiled, publish, seconds_of, wall

import dmcmc_cli as dm

RNG = np.random.default_rng(2027)
MOST_SECONDS = 20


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
    y = eta + RNG.normal(size=n) if kind == "linear" else (eta > RNG.logistic(size=n)).astype(int)
    columns = {f"x{j}": x[:, j].round(4) for j in range(p)}
    columns |= {"site": RNG.choice(list("abcd"), n), "y": y}
    return {"kind": f"{kind}_regression", "data": saved(kind, columns), "response": "y"}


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


BITS = {"low": 0, "high": 1}
TARGETS = {
    "`discrete_gaussian`, {} coordinates": (
        (2, 20, 200),
        lambda n: (
            {"kind": "discrete_gaussian", "cov": (np.eye(n) + 1 / n).tolist()}
            | {"low": -8, "high": 8}
        ),
    ),
    "`binary`, {:,} bits": (
        (10, 10**4, 10**5),
        lambda n: {"kind": "binary", "probabilities": saved("bits", {"p": RNG.beta(1, 3, n)})},
    ),
    "`permutation` of {}": (
        (6, 30, 300),
        lambda n: {"kind": "permutation", "log_weights": saved("w", RNG.normal(size=(n, n)))},
    ),
    "`ising`, {0} × {0}": (
        (4, 100, 316),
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
    "`linear_regression`, 2,000 × {:,}": ((10, 200, 2000), lambda p: regression("linear", 2000, p)),
    "`logistic_regression`, {0[0]:,} × {0[1]}": (
        ((200, 5), (10**4, 30), (10**5, 30)),
        lambda shape: regression("logistic", *shape),
    ),
    "`record_linkage`, {:,} records": ((4, 5000, 50_000), people),
    "`deduplication`, {:,} records": ((8, 5000, 50_000), one_file_of_people),
    "`python`, compiled, {} bits": ((10, 30, 300), lambda n: own_model(n, plain=False)),
    "`python`, plain, {} bits": ((3, 5, 50), lambda n: own_model(n, plain=True)),
}


def config_for(target):
    config = {"seed": 1, "target": target, "run": {"max_seconds": MOST_SECONDS}}
    return config | {
        "neighborhood": "flip" if target["kind"] == "python" and "low" in target else None
    }


def timed(target, smallest):
    config, row = config_for(target), {}
    if smallest:
        row["first `sample`"] = command("sample", config)["wall"]
        row["`exact`"] = once_compiled("exact", config)["wall"]
    run = once_compiled("sample", config)
    out = run["out"]
    row |= {"Converged": run["converged"], "`sample`": run["wall"], "MB": run["megabytes"]}
    row["inference"] = run["seconds"]["inference"]
    if run["converged"]:
        row["API"] = seconds_of(lambda: dm.sample(config))
    row["`check`"] = wall("check", out / "config.yaml")
    row |= {f"`{verb}`": wall(verb, out) for verb in ("report", "export")}
    if "response" in target:
        row["`predict`"] = wall("predict", out, target["data"])
    if target["kind"] == "logistic_regression":
        row["`vi`"] = command("vi", config)["wall"]
    return row


def main():
    os.environ["DMCMC_CACHE_DIR"], rows = str(SCRATCH / "cold cache"), []
    for name, (sizes, make) in TARGETS.items():
        for size in sizes:
            rows.append({"Target": name.format(size)} | timed(make(size), size == sizes[0]))
    table = pd.DataFrame(rows)
    first = ["Target", "Converged", "`sample`", "inference", "API", "MB"]
    publish("commands", table[first].join(table.drop(columns=first)).round(1).round({"MB": 0}))


if __name__ == "__main__":
    main()
