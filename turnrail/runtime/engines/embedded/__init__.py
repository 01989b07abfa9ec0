"""The engine that runs a model in this process."""

from turnrail.runtime.engines.embedded.engine import EmbeddedEngine

__all__ = ["EmbeddedEngine"]
