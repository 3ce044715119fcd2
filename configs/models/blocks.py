"""A stochastic block model. x[i] is the block of node i, and each pair of blocks has its own
chance of an edge, which is integrated out under a uniform prior."""

import numpy as np
from scipy.special import betaln

n, blocks = 60, 3
planted = np.arange(n) % blocks
chances = np.where(planted[:, None] == planted, 0.5, 0.12)
edges = np.triu(np.random.default_rng(0).random((n, n)) < chances, 1).astype(float)
edges += edges.T

initial = np.zeros(n, dtype=int)


def log_target(x):
    member = np.eye(blocks)[x]
    sizes, found = member.sum(axis=0), member.T @ edges @ member
    total = 0.0
    for a in range(blocks):
        within = found[a, a] / 2
        total += betaln(1 + within, 1 + sizes[a] * (sizes[a] - 1) / 2 - within)
        for b in range(a):
            total += betaln(1 + found[a, b], 1 + sizes[a] * sizes[b] - found[a, b])
    return total


def observables(x):
    """None depends on what the blocks are called."""
    return {"largest_block": float(np.bincount(x).max()), "0_with_3": float(x[0] == x[3])}
