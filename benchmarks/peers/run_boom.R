# Usage: CSV KIND SECONDS SEEDS INCLUSION. BoomSpikeSlab under dmcmc's prior, for about so long a seed.
args <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(BoomSpikeSlab))
data <- read.csv(args[1])
y <- data$y
x <- as.matrix(data[names(data) != "y"])
chances <- c(1, rep(as.numeric(args[5]), ncol(x)))
if (args[2] == "linear") {  # Zellner's prior with g = n
  y <- y - mean(y)
  prior <- SpikeSlabPrior(cbind(1, x), y, prior.information.weight = 1, diagonal.shrinkage = 0,
                          prior.inclusion.probabilities = chances)
  sampler <- lm.spike
} else {
  precision <- diag(1 / c(10, rep(2.5, ncol(x)))^2)
  prior <- SpikeSlabGlmPriorDirect(rep(0, ncol(x) + 1), precision, chances)
  class(prior) <- c(class(prior), "SpikeSlabGlmPrior")  # which logit.spike asks for
  sampler <- logit.spike
}
run <- function(sweeps, seed) {
  seconds <- system.time(fit <- sampler(y ~ x, sweeps, prior = prior, ping = 0, seed = seed))
  kept <- fit$beta[-seq_len(sweeps %/% 10), -1]
  list(seconds = seconds[["elapsed"]], pips = colMeans(kept != 0))
}
pace <- max(run(400, 1)$seconds - run(100, 1)$seconds, 0.003) / 300
runs <- lapply(seq_len(as.integer(args[4])), run, sweeps = ceiling(as.numeric(args[3]) / pace))
listed <- function(values) sprintf("[%s]", paste(values, collapse = ","))
cat(sprintf('{"seconds": %s, "pips": %s}\n', listed(sapply(runs, `[[`, "seconds")),
            listed(sapply(runs, function(one) listed(one$pips)))))
