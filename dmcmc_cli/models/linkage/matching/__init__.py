"""Two files: a posterior over matchings of their records."""
