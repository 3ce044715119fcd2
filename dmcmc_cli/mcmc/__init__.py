"""MCMC on discrete spaces. Samplers see only a `Walk`; the engine sees only a `Target`."""
