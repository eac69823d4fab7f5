"""Exact inference on the configuration tree: arrays in, arrays out."""
