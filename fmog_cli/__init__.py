"""Densities that keep a table's marginal independences: the factorial mixture of Gaussians."""
