"""The samplers, by name. A new one is a module with a `Sampler`, and a line here."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dmcmc_cli.mcmc.samplers.base import Sampler

SAMPLERS = {
    "naive": "Naive",
    "informed": "Informed",
    "rejection_free": "RejectionFree",
    "tempered_gibbs": "TemperedGibbs",
    "tabu": "Tabu",
    "scan": "Scan",
    "hamming_ball": "HammingBall",
}


def sampler_class(method: str) -> "type[Sampler]":
    return getattr(import_module(f"{__name__}.{method}"), SAMPLERS[method])
