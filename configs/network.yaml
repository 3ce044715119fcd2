# A Markov network in the UAI format. Tempering also gives log Z: see `log_evidence` with --json.
seed: 1
target:
  kind: markov_network
  file: data/chain.uai
  evidence: {2: 1}
sampler: {tempering: 4}
