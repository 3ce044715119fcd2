"""A small target of every kind, with the neighborhoods that it is tested under."""

import numpy as np
import pandas as pd
from helpers import linear_data, python_target, regression, write

from dmcmc_cli.commands.jobs import build_job
from dmcmc_cli.config import load_config

NETWORK = (
    "MARKOV 3  2 3 2  3  1 0  2 0 1  3 2 1 0   2 1 2  6 1 2 3 .5 1 4  12 1 2 1 1 3 1 2 2 .2 1 1 5"
)
COMPILED = """
    initial = [1, 0, 1]
    def log_target(x): return 0.4 * x[0] * x[1] - 0.3 * x[2] if x[0] + x[2] else -1.0
"""
WALLED = "import math\ndef log_target(x): return -math.inf if x.sum() % 2 else 0.4 * x[0] - x[1]"
PLAIN = """
    initial = 0
    def log_target(x): return 0.3 * x if 0 <= x < 4 else -float("inf")
    def neighbors(x): return [1, 2, 3, 4] if x == 0 else {0, 3 - x}
"""


def ring(n):
    return write("edges.csv", "".join(f"{i},{(i + 1) % n},{np.sin(i + 1):.2f}\n" for i in range(n)))


def grouped():
    return linear_data(n=30, p=3).assign(group=list("abc") * 10)


TARGETS = {
    "gaussian": lambda: {
        "kind": "discrete_gaussian",
        "cov": [[2, 1], [1, 2]],
        "low": [-1, 0],
        "high": 2,
    },
    "binary": lambda: {"kind": "binary", "probabilities": [0.1, 0.5, 0.8]},
    "permutation": lambda: {
        "kind": "permutation",
        "log_weights": np.sin(np.arange(25).reshape(5, 5) ** 2),
    },
    "torus": lambda: {
        "kind": "ising",
        "lattice": [3, 4],
        "beta": 0.3,
        "field": np.sin(np.arange(12)),
    },
    "open lattice": lambda: {"kind": "ising", "lattice": [3, 4], "beta": 0.4, "periodic": False},
    "cube": lambda: {"kind": "ising", "lattice": [3, 3, 3], "beta": 0.2, "field": 0.1},
    "sparse ising": lambda: {"kind": "ising", "edges": ring(13), "field": 0.2},
    "qubo": lambda: {
        "kind": "qubo",
        "terms": write("q.csv", "a,a,-1\na,b,2\nb,c,-1\nb,a,-.5"),
        "offset": 1,
    },
    "potts": lambda: {"kind": "potts", "states": 3, "edges": ring(4)},
    "network": lambda: {"kind": "markov_network", "file": write("n.uai", NETWORK)},
    "linear": lambda: regression(grouped(), prior={"max_size": 3}),
    "logistic": lambda: regression(
        grouped().assign(y=lambda d: d["y"] > 0), "logistic", prior={"sd": 2.5}
    ),
    "counts": lambda: regression(grouped().assign(y=lambda d: np.exp(d["y"]) // 0.3), "count"),
    "interactions": lambda: regression(grouped(), terms=["x0*x1*group"], prior={"g": 0.1}),
    "fine mapping": lambda: {
        "kind": "fine_mapping",
        "data": pd.DataFrame({"snp": list("abc"), "z": [2.5, 2.0, -1.0]}),
        "ld": write("ld.txt", "1 .8 -.2\n.8 1 0\n-.2 0 1"),
        "n": 1000,
        "panel": 50,
    },
    "linkage": lambda: {
        "kind": "record_linkage",
        "left": pd.DataFrame({"a": list("xyx"), "b": list("121")}),
        "right": pd.DataFrame({"a": list("xyy"), "b": ["1", "1", ""]}),
        "fields": ["a"],
        "block_on": ["b"],
    },
    "deduplication": lambda: {
        "kind": "deduplication",
        "data": pd.DataFrame({"a": ["anna", "anne", "anna", "hannah", "bo"], "b": [*"1121", ""]}),
        "fields": {"a": "name", "b": "exact"},
    },
    "compiled": lambda: python_target(COMPILED, low=0, high=1),
    "walled": lambda: python_target(WALLED, low=0, high=[2, 1, 1]),
    "plain": lambda: python_target(PLAIN),
}
WALKS = [
    ("gaussian", {"kind": "step", "radius": 2}),
    ("binary", "flip"), ("qubo", "flip"), ("sparse ising", "flip"), ("qubo", "flip_swap"),
    ("torus", "flip"), ("open lattice", "flip"),
    ("permutation", "swap"), ("potts", "category"), ("network", "category"),
    ("interactions", "flip"), ("linear", "flip_swap"), ("logistic", "flip"),
    ("linkage", "link"), ("compiled", "flip"), ("plain", "custom"),
]  # fmt: skip
# These differ from a walk above only in their moves, which every sampler meets elsewhere.
MORE_WALKS = [
    ("gaussian", "category"), ("potts", "step"), ("network", "step"), ("torus", "flip_swap"),
    ("fine mapping", "flip"),
    ("cube", "flip"), ("compiled", "swap"), ("compiled", "step"), ("compiled", "flip_swap"),
]  # fmt: skip


def settings_for(name, neighborhood, **more):
    return {"seed": 1, "target": TARGETS[name](), "neighborhood": neighborhood, **more}


def job_for(name, neighborhood, **sampler):
    return build_job(load_config(settings_for(name, neighborhood, sampler=sampler)))
