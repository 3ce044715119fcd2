"""How well predictions did on rows that they had not seen. Each score has a standard error."""

import numpy as np
import pandas as pd

from dmcmc_cli.arrays import Floats

BINS, NEWTON_STEPS = 10, 25
Score = tuple[float, float]


def scores(held: pd.DataFrame, *, is_yes_no: bool) -> pd.DataFrame:
    """`held` has a row's `observed` total in so many trials (its `size`), the rows
    that it stands for (`weight`), and its predictions."""
    y, size, weight, mean = held[["observed", "size", "weight", "mean"]].to_numpy(float).T
    found = {"log_score": _mean(held["log_score"].to_numpy(), weight)}
    if is_yes_no:
        yes, no = weight * y, weight * (size - y)
        found["auc"] = _auc(mean, yes, no)
        found["brier"] = _mean(np.append(1 - mean, mean) ** 2, np.append(yes, no))
        found["calibration_slope"] = _calibration_slope(mean, yes, no)
    else:
        square, error = _mean((y - size * mean) ** 2, weight)
        found["rmse"] = square**0.5, error / (2 * square**0.5)
        found["coverage"] = _mean(((held["low"] <= y) & (y <= held["high"])).to_numpy(), weight)
    values, errors = zip(*found.values())
    return pd.DataFrame({"metric": list(found), "value": values, "se": errors})


def _mean(values: Floats, counts: Floats) -> Score:
    n, mean = counts.sum(), np.average(values, weights=counts)
    return float(mean), float(np.sqrt(counts @ (values - mean) ** 2 / (n * max(n - 1, 1))))


def _auc(chances: Floats, yes: Floats, no: Floats) -> Score:
    """The chance that an event outranks a non-event, with the error of DeLong et al. (1988)."""
    if not (yes.any() and no.any()):
        return np.nan, np.nan
    codes = np.unique_inverse(chances).inverse_indices
    yes, no = np.bincount(codes, yes), np.bincount(codes, no)
    auc, first = _mean((np.cumsum(no) - no / 2) / no.sum(), yes)
    return auc, float(np.hypot(first, _mean((np.cumsum(yes) - yes / 2) / yes.sum(), no)[1]))


def _calibration_slope(chances: Floats, yes: Floats, no: Floats) -> Score:
    """Of a logistic regression on the predicted log odds (Cox 1958). Where those separate the
    outcomes, or do not vary, there is none."""
    chances = chances.clip(1e-12, 1 - 1e-12)
    x, fit = np.stack([np.ones(len(yes)), np.log(chances / (1 - chances))]), np.zeros(2)
    for _ in range(NEWTON_STEPS if np.ptp(x[1]) else 0):
        fitted = (1 + np.tanh(fit @ x / 2)) / 2
        covariance = np.linalg.pinv((x * (yes + no) * fitted * (1 - fitted)) @ x.T)
        fit += (step := covariance @ (x @ (yes - (yes + no) * fitted)))
        if np.abs(step).max() < 1e-8:
            return float(fit[1]), float(covariance[1, 1] ** 0.5)
    return np.nan, np.nan


def calibration(held: pd.DataFrame) -> pd.DataFrame:
    """The mean prediction and the mean outcome, in tenths of the rows by prediction."""
    held = held.sort_values("mean")
    amounts = held["weight"] * held["size"]
    rows = []
    for _, part in held.groupby((BINS * (amounts.cumsum() - amounts) // amounts.sum()).to_numpy()):
        y, size, weight, mean = part[["observed", "size", "weight", "mean"]].to_numpy(float).T
        total = weight @ size
        predicted, observed = (weight * size) @ mean / total, weight @ y / total
        rows.append((predicted, observed, (weight @ (y - size * mean) ** 2) ** 0.5 / total, total))
    return pd.DataFrame(rows, columns=["predicted", "observed", "se", "n"])
