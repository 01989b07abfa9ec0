"""Engines turn prompt ids, a grammar and sampling values into ids. They know nothing of chat."""
