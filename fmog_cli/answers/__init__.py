"""Scores, fills, predictions and draws for tables, with their notes. The commands and Python ask here."""
