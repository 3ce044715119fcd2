"""Usage: DATA KIND SECONDS SEEDS S. Prints each seed's inclusion probabilities and seconds."""

import json
import sys
import time

import pandas as pd
import torch
from millipede import BernoulliLikelihoodVariableSelector, NormalLikelihoodVariableSelector

data, kind, seconds, seeds, expected = sys.argv[1:]
frame = pd.read_csv(data)


def run(steps, seed):
    start = time.perf_counter()
    if kind == "linear":
        selector = NormalLikelihoodVariableSelector(
            frame.copy(),
            "y",
            S=float(expected),
            prior="gprior",
            c=float(len(frame)),
            precompute_XX=True,
        )
    else:
        selector = BernoulliLikelihoodVariableSelector(
            frame.copy(), "y", S=float(expected), tau=1 / 2**2, tau_intercept=1 / 10**2
        )
    selector.run(T=steps, T_burnin=max(100, steps // 10), verbosity=None, seed=seed)
    return selector.pip.tolist(), time.perf_counter() - start


def step_seconds(threads):
    torch.set_num_threads(threads)
    return max(run(600, 0)[1] - run(100, 0)[1], 0.05) / 500


run(100, 0)
each, threads = min((step_seconds(threads), threads) for threads in (1, 2))
torch.set_num_threads(threads)
steps = int(float(seconds) / each / 1.1)
print(json.dumps(dict(zip(("pips", "seconds"), zip(*(run(steps, s) for s in range(int(seeds))))))))
