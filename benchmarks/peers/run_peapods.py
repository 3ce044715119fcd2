"""Usage: SIDE MODE SWEEPS. Prints the CPU seconds of a sweep of the critical torus, and a trace.

A sweep is one of Metropolis and one cluster move. peapods gives only averages, so the trace comes
from calls of one sweep each, and the time from one call of many.
"""

import json
import os
import sys
import time

import numpy as np

os.environ["RAYON_NUM_THREADS"] = "1"
from peapods import Ising

side, mode, sweeps = int(sys.argv[1]), sys.argv[2], int(sys.argv[3])
model = Ising((side, side), temperatures=np.array([2 / np.log(1 + 2**0.5)]))
options = {
    "cluster_update_interval": 1,
    "cluster_mode": mode,
    "warmup_ratio": 0,
    "sequential": True,
}
model.sample(1000, **options)
start = time.process_time()
model.sample(sweeps // 5, **options)
seconds = (time.process_time() - start) / (sweeps // 5)
trace = [float(model.sample(1, **options)["energies"][0]) for _ in range(sweeps)]
print(json.dumps({"sweep": seconds, "energies": trace}))
