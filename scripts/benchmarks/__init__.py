"""The sections of benchmark.py. Each has a `measure` that yields its `Figure`s."""
