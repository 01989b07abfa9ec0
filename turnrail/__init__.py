"""A chat server whose tool calls and JSON answers are right by construction.

The names in `__all__` are its Python API, for people who own their engine. Every module below is internal.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnrail.library import (
        ChatFormat,
        Delta,
        Image,
        Mask,
        ModelError,
        Parser,
        Reply,
        ReplyError,
        RequestError,
        ToolCall,
        Turn,
        load_format,
    )
else:

    def __getattr__(name: str) -> object:
        # The library brings in xgrammar and torch, which `turnrail --help` should not wait for.
        if name not in __all__:
            raise AttributeError(f"module 'turnrail' has no attribute {name!r}")
        from turnrail import library

        return getattr(library, name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]


__all__ = [
    "ChatFormat",
    "Delta",
    "Image",
    "Mask",
    "ModelError",
    "Parser",
    "Reply",
    "ReplyError",
    "RequestError",
    "ToolCall",
    "Turn",
    "load_format",
]
