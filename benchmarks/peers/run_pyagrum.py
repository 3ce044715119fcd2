"""Usage: BIF. Prints every marginal by pyAgrum's junction tree, and the seconds that took."""

import json
import sys
import time

import pyagrum as gum

network = gum.loadBN(sys.argv[1])
start = time.perf_counter()
engine = gum.LazyPropagation(network)
engine.makeInference()
marginals = {name: engine.posterior(name).tolist() for name in network.names()}
print(json.dumps({"seconds": time.perf_counter() - start, "marginals": marginals}))
