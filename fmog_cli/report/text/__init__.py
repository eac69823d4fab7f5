"""What is read as text: summaries, listings and tables."""
