from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln


class Problem(NamedTuple):
    config: dict
    table: str
    truth: dict  # from the leading cells of some of the table's rows to their right values
    log_evidence: float | None = None


def log_choose(n):
    k = np.arange(n + 1)
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def chain_marginals(singles, pairs):
    """log Z and each variable's law, for log weights along a chain."""
    forward, backward = [singles[0]], [0.0 * singles[-1]]
    for single, pair in zip(singles[1:], pairs):
        forward.append(np.logaddexp.reduce(forward[-1][:, None] + pair, axis=0) + single)
    for single, pair in zip(singles[:0:-1], pairs[::-1]):
        backward.append(np.logaddexp.reduce(pair + single + backward[-1], axis=1))
    log_z = np.logaddexp.reduce(forward[-1])
    return log_z, [np.exp(a + b - log_z) for a, b in zip(forward, backward[::-1])]


def write_table(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return str(path)
