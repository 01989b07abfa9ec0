"""vLLM and SGLang, driven over HTTP: token ids and a structural tag go in, token ids come back."""

from turnrail.runtime.engines.remote.client import Timeouts
from turnrail.runtime.engines.remote.engine import RemoteEngine

__all__ = ["RemoteEngine", "Timeouts"]
