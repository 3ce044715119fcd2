"""The kinds of target. A new one is a module with a `TargetSettings` subclass, and a line here."""

from importlib import import_module

from dmcmc_cli.targets.settings import TargetSettings

KINDS = {
    "discrete_gaussian": "gaussian.GaussianSettings",
    "binary": "spins.settings.BitsSettings",
    "permutation": "permutation.PermutationSettings",
    "ising": "spins.settings.IsingSettings",
    "qubo": "spins.settings.QuboSettings",
    "potts": "spins.settings.PottsSettings",
    "markov_network": "markov_network.NetworkSettings",
    "linear_regression": "regression.settings.LinearSettings",
    "logistic_regression": "regression.settings.LogisticSettings",
    "record_linkage": "linkage.settings.LinkageSettings",
    "python": "python.settings.PythonSettings",
}


def settings_class(kind: str) -> type[TargetSettings]:
    module, _, name = KINDS[kind].rpartition(".")
    return getattr(import_module(f"{__name__}.{module}"), name)
