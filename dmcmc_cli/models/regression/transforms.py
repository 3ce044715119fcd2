"""Functions of one numeric column, and natural cubic splines."""

from collections.abc import Callable, Sequence

import numpy as np

from dmcmc_cli.arrays import Floats

POWER, ORIGIN, SPLINE, CENTRE = "^", "from ", "spline", "center"
FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "sqrt", "exp", "abs")
}


def transformed(values: Floats, transform: str) -> Floats:
    """By a function's name, a power such as `^2`, or a new origin such as `from 60.0`. Outside its
    domain it is not finite."""
    with np.errstate(all="ignore"):
        if transform in FUNCTIONS:
            return FUNCTIONS[transform](values)
        number = float(transform.removeprefix(ORIGIN).removeprefix(POWER))
        return values - number if transform.startswith(ORIGIN) else values**number


def spline_knots(values: Floats, counts: Floats, df: int) -> Floats | None:
    """The extremes and evenly spaced quantiles, as in R's `ns`, of rows repeated by their counts.

    Where ties would make two knots one, every distinct value counts once. With too few, it is None.
    """
    distinct, codes = np.unique(values, return_inverse=True)
    for repeats in (np.bincount(codes, counts), np.ones(len(distinct))):
        ends = np.cumsum(repeats)
        ranks = np.linspace(0, ends[-1] - 1, df + 1)
        below, above = (
            distinct[np.searchsorted(ends, f(ranks), "right")] for f in (np.floor, np.ceil)
        )
        knots = below + (ranks % 1) * (above - below)
        if len(distinct) > df and (np.diff(knots) > 0).all():
            return knots
    return None


def spline_basis(values: Floats, knots: Sequence[float]) -> Floats:
    """A row for each knot: the spline that is 1 there and 0 at the others, and straight outside.

    So a coefficient is the height of the curve at its knot, above that at a knot which has none.
    """
    from scipy.interpolate import CubicSpline

    order, low, span = np.argsort(knots), min(knots), np.ptp(knots)
    places, x = (np.asarray(knots) - low) / span, (values - low) / span
    spline = CubicSpline(places[order], np.eye(len(knots))[order], bc_type="natural")
    inside = x.clip(0, 1)
    return spline(inside).T + spline(inside, 1).T * (x - inside)


def knot_labels(knots: Floats) -> list[str]:
    """With enough digits to tell them apart, and to place each within a hundredth of the gaps."""
    decimals = max(0, 2 - int(np.floor(np.log10(np.diff(knots).min()))))
    return [f"{round(knot, decimals):.15g}" for knot in knots.tolist()]
