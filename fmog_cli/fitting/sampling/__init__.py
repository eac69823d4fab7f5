"""Drawing a component's parameters from their posterior."""
