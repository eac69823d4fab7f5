"""Learning the bi-directed graph from pairwise independence tests."""
