"""Results laid out for people: tables, lists and pictures."""
