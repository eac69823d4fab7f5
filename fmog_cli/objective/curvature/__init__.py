"""The curvature in the pool's means and covariances, and two ways to solve with it."""
