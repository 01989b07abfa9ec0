"""Recordings, and their tokens put through the real grammar and parser."""
