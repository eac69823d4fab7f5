"""The algorithms that fit the bi-directed model, each an `Algorithm` in a module of its own."""
