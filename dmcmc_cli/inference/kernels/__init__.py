"""Markov kernels. One that `sampler.method` can name is a module and a line here."""

from importlib import import_module
from typing import Any

SAMPLERS = {
    "naive": "Naive",
    "informed": "Informed",
    "rejection_free": "RejectionFree",
    "tempered_gibbs": "TemperedGibbs",
    "tabu": "Tabu",
    "scan": "Scan",
    "hamming_ball": "HammingBall",
    "multi_flip": "MultiFlip",
    "cluster": "Wolff",
}


def sampler_class(method: str) -> Any:
    """Imported only now, so that reading a config does not wait for numba."""
    return getattr(import_module(f"{__name__}.{method}"), SAMPLERS[method])
