"""Priors on a mixture, and the barrier that keeps one valid."""
