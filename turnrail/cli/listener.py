"""The listening socket, and what answers on it until the service can."""

import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.responses import JSONResponse

from turnrail.cli.terminal import CommandError
from turnrail.server.access import open_to_origins
from turnrail.server.connection import uvicorn_config
from turnrail.server.settings import Settings

_BACKLOG = 2048
_FIXES = {
    errno.EADDRINUSE: "the port is in use; stop what holds it, or choose another --port",
    errno.EACCES: "that needs privileges; choose a --port above 1023",
    errno.EADDRNOTAVAIL: "this machine has no such address; choose another --host",
}


def listen(host: str, port: int) -> socket.socket:
    address = host.strip("[]") or host
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:
        fix = _FIXES.get(getattr(error, "errno", 0), "it is no usable address; check --host")
        raise CommandError(f"Cannot listen on {host} port {port}: {fix}.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """Where a client on this machine finds the server."""
    address, port = listener.getsockname()[:2]
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _starting() -> JSONResponse:
    """With both `type`s, it is an error in OpenAI's envelope and in Anthropic's."""
    error = {"message": "The server is starting", "type": "server_error", "param": None, "code": "not_ready"}
    # `refresh` brings a browser to the inspector as soon as there is one.
    headers = {"retry-after": "5", "refresh": "2", "connection": "close"}
    return JSONResponse({"type": "error", "error": error}, 503, headers)


@contextmanager
def not_ready(listener: socket.socket, settings: Settings) -> Iterator[None]:
    """Answer every request with a 503, from a thread. Afterwards new clients wait in the socket's backlog."""
    reply = open_to_origins(_starting(), settings)
    config = uvicorn_config(reply, settings, lifespan="off", log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener.dup()]], name="not-ready", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
