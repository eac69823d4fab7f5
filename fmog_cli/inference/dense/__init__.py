"""Sums over a list of configurations, each with a factorisation of its own."""
