"""Pictures of graphs, densities and scores."""
