"""Synthetic records of people, made of random letters."""

import numpy as np
import pandas as pd


def words(n, rng, length=8):
    return np.array(["".join(word) for word in rng.choice(list("abcdefghijklmnop"), (n, length))])


def people(n, seed):
    """No two share a name."""
    rng = np.random.default_rng(seed)
    names = {"first": words(n, rng), "last": words(n, rng)}
    born = rng.integers(10**7, 10**8, n).astype(str)
    return pd.DataFrame(names | {"born": born, "area": rng.integers(5, size=n)})


def population(n, seed=0):
    """Names and towns are common or rare."""
    rng = np.random.default_rng(seed)

    def drawn(count):
        odds = 1 / np.arange(5, count + 5)
        return rng.choice(words(count, rng, 6), n, p=odds / odds.sum())

    days = pd.Timestamp("1940-01-01") + pd.to_timedelta(rng.integers(25_000, size=n), "D")
    columns = {"first": drawn(200), "last": drawn(1000), "born": days.strftime("%Y-%m-%d")}
    return pd.DataFrame(columns | {"town": drawn(60), "sex": rng.choice(["f", "m"], n)})


def noisy(frame, share, seed=0):
    """That share of the cells take another record's value."""
    rng = np.random.default_rng(seed)
    others = frame.apply(lambda column: rng.permutation(column.to_numpy()))
    return frame.mask(rng.random(frame.shape) < share, others).reset_index(drop=True)
