"""Choosing and fitting the curves, products and spread of each column that has covariates."""
