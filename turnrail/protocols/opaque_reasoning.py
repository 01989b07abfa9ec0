"""Reasoning that a client carries to the next turn in a field that it treats as opaque.

Messages calls the field `signature`, and Responses `encrypted_content`. Ours is plain base64: neither secret
nor signed. It needs no key and no state, so any worker can read it, before or after a restart. A client that
forges one gains nothing, since it may send any reasoning in the clear.
"""

from base64 import b64decode, b64encode

_MARK = b"turnrail/1:"


def pack_reasoning(reasoning: str) -> str:
    return b64encode(_MARK + reasoning.encode()).decode()


def unpack_reasoning(field: str) -> str | None:
    """The reasoning inside, or None if another server wrote the field."""
    try:
        data = b64decode(field, validate=True)
        return data.removeprefix(_MARK).decode() if data.startswith(_MARK) else None
    except ValueError:
        return None
