"""Loading everything about a model but its weights."""
