"""An origin as a person types it, written as a browser sends it."""

import ipaddress
import re

_DEFAULT_PORTS = {"http": 80, "https": 443}
# Any scheme will do: extensions and desktop apps have origins such as `app://obsidian.md`.
_ORIGIN = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?:\[(?P<address>[0-9a-f:]+)\]|(?P<name>[a-z0-9_.-]+))"
    r"(?::(?P<port>[0-9]{1,5}))?/?"
)


def canonical_origin(typed: str) -> str:
    """`HTTPS://App.example:443/` is `https://app.example`. Raises `ValueError` for what is no origin."""
    if typed.strip() == "*":
        return "*"
    found = _ORIGIN.fullmatch(typed.strip().lower())
    if not found or int(found["port"] or 0) > 65535:
        raise ValueError(
            f"{typed!r} is not an origin such as https://app.example or http://localhost:3000, "
            "in ASCII and with no path or wildcard; * alone allows all."
        )
    scheme, port = found["scheme"], found["port"]
    host = found["name"] or f"[{ipaddress.IPv6Address(found['address'])}]"
    if port is None or int(port) == _DEFAULT_PORTS.get(scheme):
        return f"{scheme}://{host}"
    return f"{scheme}://{host}:{int(port)}"
