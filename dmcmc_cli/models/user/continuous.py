"""The user's own continuous model, for `vi`. Only values of its log joint are asked for."""

from typing import Any

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import ModelError, WrongCommand
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.progress import heed
from dmcmc_cli.models.user.settings import PythonSettings
from dmcmc_cli.models.user.user_file import UserFile, shown

CALLS_A_LOOK = 32  # at the clock


class UserPosterior(Posterior):
    cost = 80_000.0

    def __init__(self, settings: PythonSettings, rows: Any = None) -> None:
        self.file = file = UserFile(settings.file, settings.params)
        if not file.has("log_joint"):
            raise WrongCommand(
                f"{file.name}: it does not define `log_joint`. Add `def log_joint(theta): …`, or "
                "use `dmcmc sample`."
            )
        file.function("log_joint")
        initial = file.get("initial", "`initial = [0.0, …]`, with a number for each parameter")
        try:
            mean = np.array(initial, dtype=float).ravel()
            given = vars(file.module).get("initial_sd", 1.0)
            sd = np.broadcast_to(np.array(given, float), mean.shape)
        except TypeError, ValueError:
            mean = sd = np.array([np.nan])
        if not (mean.size and np.isfinite(mean + sd).all() and (sd > 0).all()):
            raise ModelError(
                f"{file.name}: `initial` must be a list of numbers, and `initial_sd` one positive "
                "number or as many."
            )
        self.require_room(len(mean))
        self.start = Gaussian(mean, np.diag(sd))
        self.names = (
            ["theta"] if np.ndim(initial) == 0 else [f"theta[{i}]" for i in range(len(mean))]
        )
        self.description = [f"{len(mean):,} parameters"]
        if self.log_joint(mean[None])[0] == -np.inf:
            raise file.broken(
                "log_joint", f"it is -inf at the start, {shown(mean)}. Start elsewhere"
            )

    def log_joint(self, thetas: Floats) -> Floats:
        values = np.empty(len(thetas))
        with np.errstate(all="ignore"):
            for i, theta in enumerate(thetas.copy()):
                if i % CALLS_A_LOOK == 0:
                    heed()
                values[i] = self.file.log_density("log_joint", theta)
        return values
