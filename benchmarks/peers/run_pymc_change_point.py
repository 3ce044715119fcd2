"""The coal-mining change point in PyMC, with the samplers that it assigns by default."""

import json
import sys

import arviz as az
import numpy as np
import pymc as pm

if __name__ == "__main__":
    years, counts = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1).T
    with pm.Model():
        year = pm.DiscreteUniform("year", 1851, 1961)
        early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
        pm.Poisson("counts", pm.math.switch(years <= year, early, late), observed=counts)
        found = pm.sample(10_000, tune=1000, chains=4, cores=2, random_seed=1, progressbar=False)
    ess = min(float(value) for value in az.ess(found, method="mean").values())
    print(json.dumps({"ess": ess, "seconds": found.posterior.attrs["sampling_time"]}))
