# Which variants are causal? Run: dmcmc check THIS_FILE, and then dmcmc sample THIS_FILE
target:
  kind: fine_mapping
  data: $data   # an id, with z or with beta and se
  ld: $second   # signed correlations, or a PLINK .bed
  n: null                  # people in the study, unless the data has a column n
  panel: null              # people behind the LD, or in_sample if they are the study's own; a .bed tells its own
  # region: "1:46000001-49000001"
  # loci: loci.tsv         # a row for each locus, whose columns are any of these keys
