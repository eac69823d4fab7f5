"""Fitting one candidate model to one connected component."""
