"""Users' tables: reading them, choosing their columns, and writing CSV."""
