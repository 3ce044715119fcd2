"""Entry points to compiled code. numba is imported only when the first is called."""

from collections.abc import Callable
from typing import Any


class EntryPoint:
    """A function compiled once for each combination of argument types. It releases the GIL."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.uncompiled = function

    def __call__(self, *args: Any) -> Any:
        return self.compiled_for(*args)(*args)

    def compiled_for(self, *args: Any) -> Callable[..., Any]:
        """Machine code for arguments of exactly these types, which it does not check again."""
        from dmcmc_cli.compiled.machine_code import function_for

        return function_for(self.uncompiled, args)

    def address_for(self, *args: Any) -> int:
        """Of the same code, for other compiled code to call."""
        from dmcmc_cli.compiled.machine_code import address_for

        return address_for(self.uncompiled, args)


def entry_point(function: Callable[..., Any]) -> EntryPoint:
    return EntryPoint(function)
