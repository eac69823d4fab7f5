"""The versioned graph and model files, and how any file is written."""
