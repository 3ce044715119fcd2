# Which variants are causal? In this simulated locus they are v16 and v45, and v18 has a flipped allele.
#   dmcmc sample configs/fine_mapping.yaml
seed: 1
target:
  kind: fine_mapping
  data: data/locus.z
  ld: data/locus.ld
  n: 20000
  panel: 500
