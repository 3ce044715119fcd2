# A Bayesian network, given what was observed. It is solved exactly.
target:
  kind: markov_network
  file: data/lawn.bif
  evidence: {Grass: wet}
