"""Streaming estimates, their standard errors, and the verdict on a run."""
