"""The user's own continuous model, for `vi`. Only values of its log joint are asked for."""

import ctypes
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from dmcmc_cli.arrays import Floats
from dmcmc_cli.errors import ModelError, WrongCommand
from dmcmc_cli.inference.variational.gaussian import Gaussian
from dmcmc_cli.inference.variational.posterior import Posterior
from dmcmc_cli.inference.variational.progress import heed
from dmcmc_cli.models.user.settings import PythonSettings
from dmcmc_cli.models.user.user_file import UserFile, shown

CALLS_A_LOOK, ROWS_A_LOOK = 32, 4096  # at the clock, in plain Python and in one call
TRIALS = 32  # points at each of two distances, at which compiled code must agree with Python
_OfRows = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)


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
        indexed = [f"theta[{i}]" for i in range(len(mean))]
        self.names = file.names(["theta"] if np.ndim(initial) == 0 else indexed)
        self.description = [f"{len(mean):,} parameters"]
        with np.errstate(all="ignore"):
            if file.log_density("log_joint", mean.copy()) == -np.inf:
                raise file.broken(
                    "log_joint", f"it is -inf at the start, {shown(mean)}. Start elsewhere"
                )
            if file.is_vectorized:
                file.require_separate_rows("log_joint", self._trials(1e-3)[:8])

    def _trials(self, spread: float) -> Floats:
        noise = np.random.default_rng(0).normal(size=(TRIALS, len(self.names)))
        return self.start.mean + spread * noise @ self.start.root.T

    @cached_property
    def _address(self) -> int | None:
        """Compiled only when it is first needed, which `check` never does."""
        from dmcmc_cli.models.user.compiling import agree, compiled_address

        def difference(address: int) -> str | None:
            trials = np.concatenate([self._trials(0.1), self._trials(2.0)])
            for theta, value in zip(trials, _call(address, trials)):
                with suppress(ModelError), np.errstate(all="ignore"):
                    if not agree(value, self.file.log_density("log_joint", theta.copy())):
                        return shown(theta)
            return None

        return compiled_address(self.file, "log_joint", partial(_of_rows), difference)

    def log_joint(self, thetas: Floats) -> Floats:
        values = np.empty(len(thetas))
        with np.errstate(all="ignore"):
            for first in range(0, len(thetas), ROWS_A_LOOK):
                heed()
                rows = slice(first, first + ROWS_A_LOOK)
                values[rows] = self._of_block(thetas[rows])
        return values

    def _of_block(self, thetas: Floats) -> Floats:
        if self.file.is_vectorized:
            return self.file.log_densities("log_joint", thetas.copy())
        values = _call(self._address, thetas) if self._address else np.full(len(thetas), np.nan)
        for i in np.flatnonzero(~(values < np.inf)):  # Python can do it, or name the line at fault.
            if i % CALLS_A_LOOK == 0:
                heed()
            values[i] = self.file.log_density("log_joint", thetas[i].copy())
        return values


def _call(address: int, thetas: Floats) -> Floats:
    thetas, values = np.array(thetas, float, order="C"), np.empty(len(thetas))
    _OfRows(address)(thetas.ctypes.data, values.ctypes.data, *thetas.shape)
    return values


def _of_rows(log_joint: Any) -> tuple[str, Any]:
    from numba import carray

    from dmcmc_cli.models.user.compiling import one_number

    def of_rows(given: Any, wanted: Any, count: int, d: int) -> None:
        thetas, values = carray(given, (count, d)), carray(wanted, count)
        for i in range(count):
            try:
                values[i] = one_number(log_joint(thetas[i]))
            except Exception:
                values[i] = np.nan

    return "void(CPointer(float64), CPointer(float64), int64, int64)", of_rows
