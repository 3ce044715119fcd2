"""Informed MCMC on discrete spaces, and Bayesian regression.

Each function takes a config (a path or a dict) and returns a `Result`, whose attributes are the
run's tables. Imports are deferred, so that `dmcmc --help` and `dmcmc vi` never wait for numba.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "sample": "commands.api",
    "vi": "commands.api",
    "compare": "commands.api",
    "exact": "commands.api",
    "cv": "commands.api",
    "resume": "commands.api",
    "check": "commands.check",
    "predict": "commands.predict",
    "write_report": "report.page",
    "plots": "report.page",
    "export": "report.export",
    "load": "files.folder",
    "Result": "files.result",
    "InputError": "errors",
    "RunError": "errors",
    "ConvergenceWarning": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
