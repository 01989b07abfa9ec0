"""A conversation to token ids, by the model's own template or a native writer. No I/O."""

from turnrail.prompt.renderer import Prompt, Renderer
from turnrail.prompt.tokenizing import Oversized

__all__ = ["Oversized", "Prompt", "Renderer"]
