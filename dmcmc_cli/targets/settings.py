"""What the `target` section of every kind has in common."""

from typing import TYPE_CHECKING, Any, ClassVar

from dmcmc_cli.errors import InputError, listing
from dmcmc_cli.mcmc.settings import NeighborhoodSettings
from dmcmc_cli.schema import Section

if TYPE_CHECKING:
    from dmcmc_cli.mcmc.target import Target
    from dmcmc_cli.variational.posterior import Posterior


class TargetSettings(Section):
    kind: str
    # Those that this kind can move by. The first is the default.
    neighborhoods: ClassVar[tuple[str, ...]]

    def commands(self) -> tuple[str, ...]:
        """Those of `sample` and `vi` that it is meant for."""
        return ("sample",)

    def build(self, neighborhood: NeighborhoodSettings) -> "Target":
        """Read the inputs, and make what `sample` runs on."""
        raise NotImplementedError

    def posterior(self, rows: Any = None) -> "Posterior":
        """Read the inputs, and make what `vi` fits; from these `rows` alone, if given."""
        raise InputError(
            f"target.kind: vi fits logistic_regression or python, not {self.kind}. "
            "Use `dmcmc sample`."
        )

    def discrete(self, neighborhood: NeighborhoodSettings | None) -> "Target":
        neighborhood = neighborhood or NeighborhoodSettings(kind=self.neighborhoods[0])
        if neighborhood.kind not in self.neighborhoods:
            raise InputError(
                f"neighborhood: {self.kind} cannot move by {neighborhood.kind}. "
                f"Choose from: {listing(self.neighborhoods)}."
            )
        return self.build(neighborhood)
