"""The model as frozen records."""
