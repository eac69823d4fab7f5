"""The fitter for mixtures that are too large to enumerate."""
