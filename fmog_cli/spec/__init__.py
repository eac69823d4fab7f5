"""The records of what a user asks for and how a fit went. They are cheap to import."""
