"""Exact sums over all configurations, on a tree that shares their work."""
