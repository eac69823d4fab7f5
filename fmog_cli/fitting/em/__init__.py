"""Capacity that grows with the rows: averages of fits that give the leading clique many small levels."""
