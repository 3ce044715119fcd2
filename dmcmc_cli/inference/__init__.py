"""The engines: MCMC and exact answers for a `Model`, and variational fits for a `Posterior`."""
