"""The engine that runs a model in this process."""

from turnrail.runtime.engines.embedded.engine import EmbeddedEngine
from turnrail.runtime.engines.embedded.loading import WEIGHTS

__all__ = ["WEIGHTS", "EmbeddedEngine"]
