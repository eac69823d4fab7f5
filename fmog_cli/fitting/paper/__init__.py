"""The talk's own algorithms: EM with one column fitted at a time. They take no new feature."""
