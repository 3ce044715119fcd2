"""Gaussian variational inference, corrected by importance sampling."""
