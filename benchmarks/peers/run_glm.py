"""Usage: JOB DATA FORMULA FAMILY EXPOSURE [DRAWS]. The job is `nuts`, by PyMC and nutpie under
dmcmc's default prior; or `folds`, which cross-validates statsmodels on the column `fold`."""

import json
import sys

import numpy as np
import pandas as pd
import patsy

job, path, formula, family, exposure, *rest = sys.argv[1:]
data = pd.read_csv(path)
for name in data.select_dtypes("str"):  # The most frequent level is the reference.
    data[name] = pd.Categorical(data[name], data[name].sort_values().value_counts().index)
y, x = patsy.dmatrices(formula, data)
info, x, y = x.design_info, np.asarray(x), np.asarray(y)[:, 0]
offset = np.log(data[exposure].to_numpy()) if exposure else np.zeros(len(y))


def whitened():
    """What each term adds to its margins, scaled to a total variance of 1 where each cell of its
    factors counts equally."""
    z = x.copy()
    for term, own in list(info.term_slices.items())[1:]:
        margins = [
            x[:, s] for t, s in info.term_slices.items() if set(t.factors) < set(term.factors)
        ]
        given = np.hstack(margins)
        names = [factor.name() for factor in term.factors]
        factors = [n for n in names if data[n].dtype == "category" or data[n].nunique() == 2]
        weights = 1 / data.groupby(factors)[names[0]].transform("size") if factors else 1 + 0 * y
        root = np.sqrt(np.asarray(weights / weights.sum()))[:, None]
        left = x[:, own] - given @ np.linalg.lstsq(root * given, root * x[:, own])[0]
        z[:, own] = left @ np.linalg.inv(np.linalg.qr(root * left)[1]) / np.sqrt(left.shape[1])
    return z


def nuts(draws):
    import pymc as pm

    z = whitened()
    with pm.Model():
        theta = pm.Normal(
            "theta", 0, np.array([10] + [2.5 if family == "logistic" else 1] * (z.shape[1] - 1))
        )
        eta = z @ theta + offset
        if family == "logistic":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        elif family == "poisson":
            pm.Poisson("y", pm.math.exp(eta), observed=y)
        else:
            size = 1 / pm.LogNormal("dispersion", np.log(0.3), 3)
            pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=size, observed=y)
        found = pm.sample(
            int(draws), chains=4, nuts_sampler="nutpie", progressbar=False, random_seed=1
        )
    slopes = found["posterior"]["theta"].values.reshape(-1, z.shape[1]) @ np.linalg.lstsq(x, z)[0].T
    names = [
        name.replace("[T.", "[").replace("Intercept", "intercept") for name in info.column_names
    ]
    return {"names": names, "mean": slopes.mean(axis=0).tolist(), "sd": slopes.std(axis=0).tolist()}


def folds():
    import statsmodels.api as sm

    model = {"logistic": sm.Logit, "poisson": sm.Poisson}.get(family, sm.NegativeBinomial)
    scores = np.zeros(len(y))
    for fold in data["fold"].unique():
        held = (data["fold"] == fold).to_numpy()
        fit = model(y[~held], x[~held], offset=offset[~held]).fit(
            method="bfgs", maxiter=2000, disp=0
        )
        unseen = model(y[held], x[held], offset=offset[held], check_rank=False)
        unseen._transparams = False  # so that it takes the dispersion itself, and not its log
        scores[held] = unseen.loglikeobs(fit.params)
    return {"log_score": scores.mean()}


print(json.dumps(nuts(*rest) if job == "nuts" else folds()))
