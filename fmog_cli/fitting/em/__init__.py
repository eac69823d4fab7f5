"""Stochastic EM, which sketches candidates and fits an ensemble's members, one clique at a time."""
