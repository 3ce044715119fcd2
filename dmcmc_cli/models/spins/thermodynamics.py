"""What a spin model's summary holds."""

from typing import Any

from dmcmc_cli.arrays import Floats
from dmcmc_cli.compiled import Record, inline

MAGNETIC = ("energy", "magnetization", "abs_magnetization", "_square")


class Symmetry(Record):
    """The rotations of the colours that leave the target as it is."""

    order: int
    shift: int = 0  # the one under which the state is being read


@inline
def write_magnetic(out: Floats, energy: Any, m: Any) -> None:
    out[0], out[1], out[2], out[3] = energy, m, abs(m), m * m


@inline
def write_observables(out: Floats, energy: Any, ones: Any, n: int) -> None:
    """Of two-valued sites. Spins report all of `MAGNETIC`; bits [energy, ones], or [ones] alone."""
    if len(out) == len(MAGNETIC):
        write_magnetic(out, energy, (2.0 * ones - n) / n)
    elif len(out):
        out[0], out[len(out) - 1] = energy, ones


def responses(
    beta: float, n: int, mean: dict[str, Any], variance: dict[str, Any]
) -> dict[str, Any]:
    """Per site. The susceptibility uses |m|, as is usual on a finite lattice."""
    found = {"specific_heat": beta**2 * variance["energy"] / n} if "energy" in mean else {}
    if "_square" in mean:
        found["susceptibility"] = beta * n * variance["abs_magnetization"]
        found["binder"] = (2 - variance["_square"] / mean["_square"] ** 2) / 3
    return found
