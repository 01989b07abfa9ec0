"""Engines turn prompt ids, a grammar and sampling values into ids. They know nothing of chat."""

WEIGHTS = ("auto", "float32", "bfloat16", "float16")
"""The embedded engine's number types. They are here so that the command can list them without torch."""
