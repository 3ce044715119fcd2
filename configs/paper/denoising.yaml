# After Zanella (2020): an Ising prior on an image, with the noisy pixels as its field.
#   dmcmc compare configs/paper/denoising.yaml
seed: 1
target:
  kind: ising
  lattice: [48, 48]
  periodic: false
  field: ../data/noisy_image.csv
run: {seconds: 1}
sweep:
  target.coupling: [0.3, 0.6, 1.0]
