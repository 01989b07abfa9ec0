"""Readers of a flag's value. click reports their `ValueError` under the flag's name."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from turnrail.server.origins import canonical_origin


def bounded(least: int, most: int = 2**31 - 1) -> Callable[[str | int], int]:
    def read(value: str | int) -> int:
        if not (str(value).strip().isdecimal() and least <= int(value) <= most):
            raise ValueError(f"{value!r} is not a whole number from {least} to {most}.")
        return int(value)

    return read


whole = bounded(0)
positive = bounded(1)
port = bounded(0, 65535)


def text(value: str) -> str:
    """An empty value is most likely an unset shell variable. As a path it would mean the current folder."""
    if not value:
        raise ValueError("it is empty.")
    return value


def path(value: str) -> Path:
    return Path(text(value)).expanduser()


def url(value: str) -> str:
    """A server's address, less the `/v1` that some clients want and others add."""
    parts = urlsplit(value if "://" in value else f"http://{value}")
    if "@" in parts.netloc:
        raise ValueError("it must hold no user or password; give the server's key in TURNRAIL_API_KEY.")
    plain = value.isascii() and value.isprintable() and not set(value) & set(" ?#{}")
    if not (plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
        raise ValueError(f"{value!r} is not an address such as http://127.0.0.1:8000.")
    return parts.geturl().rstrip("/").removesuffix("/v1")


def origins(value: str) -> str:
    """One origin or several with commas, each as a browser sends it."""
    return ",".join(canonical_origin(typed) for typed in value.split(",") if typed)


def seconds(value: str | float) -> float:
    if not (str(value).strip().replace(".", "", 1).isdecimal() and float(value) > 0):
        raise ValueError(f"{value!r} is not a positive number of seconds.")
    return float(value)


def size(value: str | int) -> int:
    from pydantic import ByteSize, TypeAdapter, ValidationError  # Slow to import, and --help needs none.

    try:
        return int(TypeAdapter(ByteSize).validate_python(value))
    except ValidationError:
        raise ValueError(f"{value!r} is not a size such as 500000, 64MB or 2GiB.") from None


def key(value: str) -> str:
    if not (value and value.isascii() and value.isprintable() and value == value.strip()):
        raise ValueError("a key must be printable ASCII, not empty, and with no space at either end.")
    return value
