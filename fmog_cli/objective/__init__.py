"""What a fit maximises, as a function of named parameters."""
