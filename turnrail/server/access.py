"""Who may use the server: holders of the key or, without one, anything but an uninvited web page."""

import hashlib
import hmac
import ipaddress

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from turnrail.chat import Refusal
from turnrail.server.settings import Settings


def check_access(headers: Headers, settings: Settings) -> None:
    if settings.api_key:
        _check_key(headers, settings.api_key)
    else:
        _check_host(headers.get("host", ""), settings.allowed_hosts)
        _check_origin(headers, settings.allowed_origins)


def open_to_origins(app: ASGIApp, settings: Settings) -> ASGIApp:
    """Let the pages of the allowed origins read replies. A preflight has no key, so it is answered here."""
    if not settings.allowed_origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=settings.allowed_origins,
        allow_methods=("GET", "POST", "DELETE"),
        allow_headers=("*",),  # Each release of an SDK adds some.
        allow_private_network=True,
        expose_headers=("x-request-id", "request-id", "retry-after"),
    )


def _check_key(headers: Headers, key: str) -> None:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = [token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", "")]
    # Digests have one length, so the comparison does not give away the key's.
    wanted = hashlib.sha256(key.encode()).digest()
    digests = [hashlib.sha256(text.encode("latin-1")).digest() for text in offered]
    if not any(hmac.compare_digest(digest, wanted) for digest in digests):
        raise Refusal(
            "Missing or wrong API key. Send it as 'Authorization: Bearer KEY' or 'x-api-key: KEY'",
            code="invalid_api_key",
            status=401,
        )


def _check_host(host: str, allowed: tuple[str, ...]) -> None:
    """A page can point its DNS name at this machine and so become same-origin. An address is safe."""
    name = _host_name(host)
    if name in ("", "localhost") or name.endswith(".localhost") or _is_address(name):
        return
    if not any(entry.lower() in ("*", name) for entry in allowed):
        raise Refusal(
            f"This server has no API key, so it does not answer to the name {name[:255]!r}. "
            "Use its address, set a key, or add the name to its allowed hosts",
            code="forbidden_host",
            status=403,
        )


def _check_origin(headers: Headers, allowed: tuple[str, ...]) -> None:
    origin = headers.get("origin")
    if origin is None or origin in allowed or "*" in allowed:
        return
    if origin.partition("://")[2].lower() != headers.get("host", "").lower():
        raise Refusal(
            "This server has no API key, so it does not answer web pages of another origin, "
            "unless that is among its allowed origins",
            code="forbidden_origin",
            status=403,
        )


def _host_name(host: str) -> str:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return name.lower().removesuffix(".")


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
