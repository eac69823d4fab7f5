"""The fast EM that fits an ensemble's members: many small levels of the leading clique."""
