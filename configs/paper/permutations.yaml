# After Zanella (2020): permutations of 500 items, with log weights N(0, λ²) for λ from 0 to 5.
#   dmcmc compare configs/paper/permutations.yaml
seed: 1
target:
  kind: permutation
  log_weights: {size: 500, sd: 1}                # drawn at random, the same for every sd
run: {seconds: 2}
sweep:
  target.log_weights.sd: [0, 1, 2, 3, 4, 5]
