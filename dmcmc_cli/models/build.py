"""From a `target` section, which is plain data, to what the engines run on."""

from typing import TYPE_CHECKING, Any

from dmcmc_cli.errors import InputError, WrongCommand, listing
from dmcmc_cli.inference.settings import NeighborhoodSettings
from dmcmc_cli.models import KINDS, load
from dmcmc_cli.models.settings import TargetSettings

if TYPE_CHECKING:  # `vi` does not wait for numba.
    from dmcmc_cli.inference.model import Model
    from dmcmc_cli.inference.variational.posterior import ClosedForm, Posterior


def build_model(
    target: TargetSettings, neighborhood: NeighborhoodSettings | None, rows: Any = None
) -> Model:
    """A regression may be given `rows`, as `read_design` takes them."""
    neighborhood = neighborhood or NeighborhoodSettings(kind=target.neighborhoods[0])
    if neighborhood.kind not in target.neighborhoods:
        raise InputError(
            f"neighborhood: {target.kind} cannot move by {neighborhood.kind}. "
            f"Choose from: {listing(target.neighborhoods)}."
        )
    return load(KINDS[target.kind].model)(target, neighborhood, *(() if rows is None else [rows]))


def build_posterior(target: TargetSettings, rows: Any = None) -> Posterior | ClosedForm:
    """From these `rows` of the data alone, if any are given."""
    if (path := KINDS[target.kind].posterior) is None:
        fitted = [name for name, kind in KINDS.items() if kind.posterior]
        raise WrongCommand(
            f"target.kind: vi fits {listing(fitted)}, and not {target.kind}. Use `dmcmc sample`."
        )
    return load(path)(target, rows)
