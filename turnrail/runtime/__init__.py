"""Preparing a model's requests, and running them on an engine."""
