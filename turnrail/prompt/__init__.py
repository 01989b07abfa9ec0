"""A conversation to token ids, by the model's own template or a native writer. No I/O."""

from turnrail.prompt.encoder import Oversized
from turnrail.prompt.renderer import Prompt, Renderer

__all__ = ["Oversized", "Prompt", "Renderer"]
