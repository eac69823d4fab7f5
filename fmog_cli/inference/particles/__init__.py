"""Estimates from a few weighted configurations for each row."""
