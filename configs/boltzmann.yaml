# A neural energy with a gradient, which lets one step change hundreds of its 500 bits.
#   dmcmc sample configs/boltzmann.yaml
seed: 1
target:
  kind: python
  file: models/boltzmann.py
  params: {visible: 500, hidden: 16}
neighborhood: flip
compare:
  - {name: naive, sampler: {method: naive}}
  - {name: scan, sampler: {method: scan}}
  - {name: auto, sampler: {method: auto}}
