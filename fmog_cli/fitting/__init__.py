"""From a model's settings and training rows to a fitted density."""
