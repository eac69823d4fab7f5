"""Answers for rows in which a parent is blank, and so must be integrated out."""
