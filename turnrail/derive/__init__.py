"""Deriving a format from a model's chat template, and proving any format against that template."""
