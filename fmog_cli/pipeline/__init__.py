"""The steps from rows in memory to a graph and a fitted model."""
