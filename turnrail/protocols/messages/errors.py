"""Anthropic's error envelope. It has no `param`, so a message starts with the field's path."""

from turnrail.chat import ChatError, ImageRefused, PromptTooLong, Refusal
from turnrail.protocols.body import Json

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


class ThreadRefused(Refusal):
    """On this code the SDK sends the request again with its whole history, and carries on without threads."""

    def __init__(self) -> None:
        message = "This server keeps no threads. Send the whole conversation without `thread`"
        super().__init__(message, "thread", code="thread_unsupported_request")


def envelope(error: ChatError) -> Json:
    kind = _TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    details = {"details": {"error_code": error.code}} if isinstance(error, ThreadRefused) else {}
    return {"type": "error", "error": {"type": kind, "message": _message(error), **details}}


def _message(error: ChatError) -> str:
    if isinstance(error, PromptTooLong):
        return f"prompt is too long: {error.tokens} tokens > {error.context_length} maximum"
    if isinstance(error, ImageRefused):
        return f"{error.image_param}: {error.message}"
    if error.param is None or error.code == "unsupported_chat_format":
        return error.message
    return f"{error.param}: {error.message.removeprefix(f'{error.param}: ')}"
