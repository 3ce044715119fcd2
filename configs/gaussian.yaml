# The smallest example: a normal density on the integers -7…7, moving by ±1.
#   dmcmc compare configs/gaussian.yaml    naive against informed, at equal time
#   dmcmc sample configs/gaussian.yaml
#   dmcmc exact configs/gaussian.yaml
seed: 1
target:
  kind: discrete_gaussian
  mean: 0
  sd: 2.1213203435596424   # so that log π = -(x/3)²
  low: -7
  high: 7
sampler:
  method: informed
  balancing: barker        # or sqrt, min, max, linear
