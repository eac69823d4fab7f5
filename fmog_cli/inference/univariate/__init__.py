"""Compiled moments, chances and quantiles of one column, whose coordinate is a mixture of Gaussians."""
