"""Usage: MODEL.npz BETA SWEEPS. Prints the seconds a sweep, at a constant temperature."""

import json
import sys
import time

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler

model, beta, sweeps = np.load(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
couplings = model["first"], model["second"], -model["values"]
bqm = dimod.BinaryQuadraticModel.from_numpy_vectors(-model["h"], couplings, 0, "SPIN")
start = np.ones((1, len(model["h"])), np.int8), range(len(model["h"]))


def seconds(count):
    before = time.perf_counter()
    SimulatedAnnealingSampler().sample(
        bqm, beta_schedule_type="custom", beta_schedule=[beta] * count, initial_states=start, seed=1
    )
    return time.perf_counter() - before


# The difference leaves out its set-up, and the 500 sweeps that are discarded.
print(json.dumps({"sweep": (seconds(500 + sweeps) - seconds(500)) / sweeps}))
