"""The Starlette app. Whoever runs it also starts and closes the service."""

import re

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.routing import Match, Route

from turnrail.chat import Refusal
from turnrail.protocols.body import Json
from turnrail.protocols.protocol import openai_envelope
from turnrail.runtime.service import Service
from turnrail.server.access import open_to_origins
from turnrail.server.gateway import Gateway
from turnrail.server.routes import chat, inspector, messages, render, responses, status, tokens
from turnrail.server.settings import Settings


def create_app(service: Service, settings: Settings | None = None) -> Starlette:
    gateway = Gateway(service, settings or Settings())
    modules = (chat, inspector, messages, render, responses, status, tokens)
    routes = [route for module in modules for route in module.routes(gateway)]

    async def no_route(request: Request) -> Json:
        asked = f"{request.method} {request.scope['path'][:256]}"
        if any(route.matches(request.scope)[0] is Match.PARTIAL for route in routes):
            raise Refusal(f"Wrong method: {asked}", code="method_not_allowed", status=405)
        raise Refusal(f"No such route: {asked}. The API is under /v1", code="not_found", status=404)

    rest = Route("/{path:path}", gateway.endpoint("unknown", no_route, openai_envelope))
    cors = Middleware(open_to_origins, gateway.settings)
    return Starlette(routes=[_exact(route) for route in (*routes, rest)], middleware=[cors])


def _exact(route: Route) -> Route:
    """Starlette's patterns stop at a line break, so a path with `%0a` would match no route or a wrong one."""
    route.path_regex = re.compile(route.path_regex.pattern.removesuffix("$") + r"\Z", re.DOTALL)
    return route
