# Usage: DATA FORMULA FAMILY EXPOSURE. rstanarm's defaults, on two cores.
args <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(rstanarm))
data <- read.csv(args[1])
family <- switch(args[3], logistic = binomial(), poisson = poisson(), neg_binomial_2())
formula <- as.formula(if (args[4] == "") args[2] else sprintf("%s + offset(log(%s))", args[2], args[4]))
fit <- stan_glm(formula, family, data, cores = 2, refresh = 0)
cat("{}\n")
