"""The margins' splines, as a fit needs them."""
