"""Loading a model, preparing its requests, and running them on an engine."""
