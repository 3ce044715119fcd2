seed: 1
target:
  kind: discrete_gaussian
  mean: 0.0
  sd: 2.1213203435596424
  cov: null
  low: -7.0
  high: 7.0
neighborhood: null
sampler:
  method: informed
  balancing: barker
  tempering: 'off'
run:
  chains: 2
  workers: null
  scheduler: null
  steps: 20
  sweeps: null
  seconds: null
  mcse: 0.01
  ess: 1000
  max_seconds: 600
  warmup: 5
  thin: null
  initial: null
vi:
  method: null
  family: full
  optimizer: natural
  batch_size: null
  learning_rate: null
  tolerance: null
  max_iterations: 1000
output:
  format: csv
  states: null
