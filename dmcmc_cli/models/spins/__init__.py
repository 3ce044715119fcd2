"""Ising, QUBO, independent bits and Potts: models whose energy is a sum over sites and edges."""
