"""Synthetic problems, as `target` sections."""

import numpy as np
import pandas as pd
from common import SCRATCH
from scipy.signal import lfilter
from scipy.special import expit

GAUSSIAN = {"kind": "discrete_gaussian", "sd": 4.5**0.5, "low": -7, "high": 7}


def autoregressive(n, p, kind="linear", rho=0.9, suffix="parquet"):
    """Standardised AR(1) columns, and ten evenly spaced signals of alternating sign."""
    rng = np.random.default_rng(n + p)
    noise = rng.normal(size=(n, p))
    noise[:, 1:] *= (1 - rho**2) ** 0.5
    x = lfilter([1], [1, -rho], noise, axis=1)
    x = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    least, most = (0.35, 0.8) if kind == "logistic" else (0.2, 0.4)
    sizes = np.linspace(least, most, 10) * np.resize([1, -1], 10)
    eta = x[:, p // 20 :: p // 10][:, :10] @ sizes
    y = eta + rng.normal(size=n) if kind == "linear" else (rng.random(n) < expit(eta)).astype(int)
    y = rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)) if kind == "count" else y
    frame = pd.DataFrame(np.column_stack([x, y]), columns=[*(f"x{j}" for j in range(p)), "y"])
    path = SCRATCH / f"{kind}-{n}-{p}.{suffix}"
    if suffix == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False, float_format="%.6g")
    return {"kind": f"{kind}_regression", "data": path, "response": "y"}


def lattice(side, beta):
    """Periodic, with J = 1 and a field uniform on (-1, 1)."""
    path = SCRATCH / f"field-{side}.csv"
    if not path.exists():
        np.savetxt(path, np.random.default_rng(0).uniform(-1, 1, (side, side)), "%.6f", ",")
    return {"kind": "ising", "lattice": [side, side], "coupling": 1, "field": path, "beta": beta}
