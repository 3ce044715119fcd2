# Usage: FOLDER COUNT N. susie_rss on its defaults, for each locus I.z with its LD in I.bin.
args <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(susieR))
found <- sapply(seq_len(as.integer(args[2])) - 1, function(i) {
  start <- proc.time()
  z <- read.table(file.path(args[1], paste0(i, ".z")), header = TRUE)$z
  ld <- matrix(readBin(file.path(args[1], paste0(i, ".bin")), "double", length(z)^2), length(z))
  fit <- suppressWarnings(susie_rss(z, ld, n = as.numeric(args[3])))
  seconds <- proc.time() - start
  sets <- sapply(fit$sets$cs, function(set) sprintf("[%s]", paste(set - 1, collapse = ",")))
  sprintf('{"seconds": %f, "sets": [%s]}', seconds[["elapsed"]], paste(sets, collapse = ","))
})
cat(sprintf('{"loci": [%s]}\n', paste(found, collapse = ",")))
