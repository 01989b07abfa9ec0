"""Asking a running server what it serves."""

import ipaddress
import json
from dataclasses import dataclass
from urllib.parse import urlsplit

from turnrail.cli.terminal import CommandError

_PATIENCE_SECONDS = 15
_MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class Server:
    url: str
    """Without `/v1`."""
    model: str
    context: int
    has_tools: bool
    has_key: bool
    has_images: bool = False


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def find_server(url: str, key: str | None) -> Server:
    status, body = _get_models(url, key)
    match status, body:
        case 200, {"data": [{"id": str(model), "context_length": int(context), "capabilities": dict(able)}]}:
            return Server(url, model, context, bool(able.get("tools")), bool(key), bool(able.get("images")))
        case 401, _:
            problem = "refused the key" if key else "wants a key"
            raise CommandError(f"The server at {url} {problem}; set TURNRAIL_API_KEY to its --api-key.")
        case 503, _:
            raise CommandError(f"The server at {url} is not ready; try again once it has loaded its model.")
        case _, {"error": {"code": "forbidden_host", "message": str(message)}}:
            raise CommandError(f"{message.removesuffix('.')}.")
    raise CommandError(
        f"What answers at {url} is not turnrail, to judge by /v1/models (status {status}); "
        "give the address of `turnrail serve` with --url."
    )


def _get_models(url: str, key: str | None) -> tuple[int, object]:
    from http.client import HTTPException  # These are slow to import, and --help needs none.
    from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request

    # With only these handlers, every status is an answer, and no redirect takes the key elsewhere.
    opener = OpenerDirector()
    opener.add_handler(ProxyHandler({} if is_loopback(url) else None))
    opener.add_handler(HTTPSHandler() if url.startswith("https:") else HTTPHandler())
    request = Request(f"{url}/v1/models", headers={"Authorization": f"Bearer {key}"} if key else {})
    try:
        with opener.open(request, timeout=_PATIENCE_SECONDS) as reply:
            status, body = reply.status, reply.read(_MOST_BYTES)
    except (OSError, ValueError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        words = getattr(cause, "strerror", None) or " ".join(str(cause).split())
        raise CommandError(
            f"No server answers at {url} ({words}); "
            "start one with `turnrail serve`, or give its address with --url."
        ) from None
    try:
        return status, json.loads(body)
    except ValueError:
        return status, None
