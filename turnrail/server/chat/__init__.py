"""OpenAI's chat completions, with `/render` and `/replay`."""

from turnrail.server.chat.decode import decode_chat
from turnrail.server.chat.endpoints import routes
from turnrail.server.chat.inverse import chat_body

__all__ = ["chat_body", "decode_chat", "routes"]
