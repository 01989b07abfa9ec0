"""The inspector's page and its files. They hold nothing of the server's, so they need no key."""

from importlib.resources import files
from pathlib import PurePath

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from turnrail.chat import Refusal
from turnrail.protocols.protocol import openai_envelope
from turnrail.server.gateway import Gateway

# Not `mimetypes`, which asks the system: a browser runs no module that is served as another type.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",  # Or a page might mix the modules of two releases.
}


def routes(gateway: Gateway) -> list[Route]:
    contents = {
        file.name: (file.read_bytes(), media_type)
        for file in (files("turnrail.server") / "inspector").iterdir()
        if (media_type := _MEDIA_TYPES.get(PurePath(file.name).suffix))
    }

    async def serve(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in contents:
            raise Refusal(f"The inspector has no file {name[:256]!r}", code="not_found", status=404)
        content, media_type = contents[name]
        return Response(content, headers=_HEADERS, media_type=media_type)

    return [
        gateway.answering(path, serve, openai_envelope, method="GET", public=True)
        for path in ("/", "/inspector/{name}")
    ]
