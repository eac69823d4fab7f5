"""Choosing among candidate models, on rows held out of the training rows."""
