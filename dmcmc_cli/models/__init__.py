"""The kinds of target. A new one is a module, and a line here.

Each part is named by its path, and imported when it is first needed.
"""

from importlib import import_module
from typing import Any, NamedTuple


class Kind(NamedTuple):
    settings: str  # the class of its `target` section
    model: str  # makes what `sample` runs on, from the settings and a neighborhood
    posterior: str | None = None  # makes what `vi` fits, from the settings and any rows
    family: str | None = None
    tables: tuple[str, ...] = ("marginals",)  # its own. The first holds its probabilities.
    starter_files: tuple[str, ...] = ()  # what its starter calls any inputs that it does not read
    runs_user_code: bool = False
    response: str = "numbers"  # what `init` looks for in a regression's table


def _regression(
    family: str, fit: str = "posterior.RegressionFit", response: str = "numbers"
) -> Kind:
    """A family's module holds the classes `<Name>` and `<Name>Settings`."""
    return Kind(
        settings=f"regression.families.{family}Settings",
        model="regression.selection.regression.RegressionSelection",
        posterior=f"regression.{fit}",
        family=f"regression.families.{family}",
        response=response,
        tables=(
            "inclusion",
            "coefficients",
            "models",
            "credible_sets",
            "coefficient_draws",
            "terms",
            "hyperparameters",
        ),
    )


KINDS = {
    "discrete_gaussian": Kind("settings.GaussianSettings", "gaussian.Gaussian"),
    "binary": Kind("spins.settings.BitsSettings", "spins.binary.IndependentBits"),
    "permutation": Kind("settings.PermutationSettings", "permutation.Permutation"),
    "ising": Kind("spins.settings.IsingSettings", "spins.binary.Ising"),
    "qubo": Kind("spins.settings.QuboSettings", "spins.binary.qubo", starter_files=("terms.csv",)),
    "potts": Kind("spins.settings.PottsSettings", "spins.potts.Potts"),
    "markov_network": Kind(
        "settings.NetworkSettings", "network.network", starter_files=("network.uai",)
    ),
    "linear_regression": _regression("normal.Normal", "linear_fit.LinearFit"),
    "logistic_regression": _regression("binomial.Binomial", response="two values"),
    "count_regression": _regression("counts.Counts", response="whole numbers"),
    "fine_mapping": Kind(
        "regression.fine_mapping.settings.FineMappingSettings",
        "regression.fine_mapping.model.FineMapping",
        tables=("inclusion", "credible_sets", "sizes", "suspects", "loci"),
        starter_files=("locus.z", "locus.ld"),
    ),
    "record_linkage": Kind(
        "linkage.settings.LinkageSettings",
        "linkage.matching.build.linkage",
        tables=("links", "weights", "review", "exchanged", "matchings"),
    ),
    "deduplication": Kind(
        "linkage.settings.DeduplicationSettings",
        "linkage.partition.build.deduplication",
        tables=("links", "clusters", "weights", "review", "exchanged", "partitions"),
    ),
    "python": Kind(
        "user.settings.PythonSettings",
        "user.build.user_model",
        "user.continuous.UserPosterior",
        starter_files=("model.py",),
        runs_user_code=True,
    ),
}

# A sweep leaves these tables in its cells.
BULKY_TABLES = ("draws", "coefficient_draws", "covariance", "matchings", "partitions", "terms")

# The families of count_regression, by its `distribution`.
COUNTS = {"negative_binomial": "negative_binomial.NegativeBinomial", "poisson": "poisson.Poisson"}


def load(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"{__name__}.{module}"), name)
