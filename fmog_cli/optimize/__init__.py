"""Numerical optimisation, which knows nothing of the model."""
