"""Plots, the HTML page and the ArviZ export, made from a run folder."""
