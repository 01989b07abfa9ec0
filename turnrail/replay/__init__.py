"""Recorded and random tokens, put through the real grammar and parser."""
