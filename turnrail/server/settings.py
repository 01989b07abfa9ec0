"""What an operator decides about the HTTP server."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from turnrail.chat import ChatRequest
from turnrail.protocols.body import MAX_DEPTH
from turnrail.protocols.responses.store import ResponseStore

BODY_BYTES = 32 << 20
BODY_BYTES_WITH_IMAGES = 128 << 20

Recorder = Callable[[str, ChatRequest, Sequence[int]], object]


@dataclass(frozen=True, slots=True)
class Settings:
    api_key: str | None = field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    """Names that a server without a key answers to, beside `localhost` and addresses. `*` allows all."""
    allowed_origins: tuple[str, ...] = ()
    """Origins whose web pages may call the server. `*` allows all."""
    max_body_bytes: int | None = None
    """None takes `BODY_BYTES`, or `BODY_BYTES_WITH_IMAGES` where images are served."""
    max_json_depth: int = MAX_DEPTH
    max_choices: int = 16
    """The largest `n`."""
    max_running: int = 256
    """Generations handed to the engine at once."""
    max_queued: int = 256
    """Requests held beyond `max_running`. The next one gets a 429."""
    stall_seconds: float = 60.0
    """How long a client may take to send its request, or go without reading its reply."""
    keep_alive_seconds: float = 10.0
    """The longest silence in a stream."""
    response_store_bytes: int = 256 << 20
    """Space for the responses that `previous_response_id` can name. Zero stores none."""
    response_store: Path | None = None
    """The file that holds them. Without one they are gone when the server exits."""
    store: ResponseStore | None = None
    """A store that is open already, to use instead of opening one by the two values above."""
    record: Recorder | None = None
    """Called after each chat reply, finished or not, with its log id, request and tokens. It may block."""
