"""The `turnrail` command."""

from turnrail.cli.commands import main

__all__ = ["main"]
