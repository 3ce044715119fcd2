"""One file: a posterior over partitions of its records."""
