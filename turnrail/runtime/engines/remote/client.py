"""HTTP and server-sent events, over one pool of connections."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import orjson

from turnrail.runtime.engines.base import EngineUnusable
from turnrail.runtime.engines.remote.faults import Disconnected, Malformed, Stalled, Unavailable, reported

# The engines' HTTP servers drop an idle connection after five seconds. Leaving first avoids a race.
_IDLE_SECONDS = 4
_ERROR_BYTES = 1 << 16
_EVENT_BYTES = 1 << 26


@dataclass(frozen=True, slots=True)
class Timeouts:
    """How long to wait for an engine, in seconds."""

    connect: float = 10
    answer: float = 30
    """For a question that generates nothing, such as its health."""
    first_token: float = 600
    """This covers the engine's queue and its reading of the prompt."""
    next_token: float = 120
    trailer: float = 2
    """For the usage and the end of the stream, which follow the last token."""
    heartbeat: float = 2
    """Between checks of an engine, whether it is serving or still loading."""
    retries: tuple[float, ...] = (0.1, 0.5)
    """The pause before each new attempt at a job that has no token yet."""


class EventReader:
    """Reads server-sent events. One alarm serves many reads, since a timeout for each would be slow."""

    def __init__(self, content: aiohttp.StreamReader, seconds: float, deadline: float) -> None:
        self._content = content
        self._partial = bytearray()
        self._loop = asyncio.get_running_loop()
        self._seconds = seconds
        self._deadline = deadline
        self._alarm: asyncio.TimerHandle | None = None
        self._reading = False

    def allow(self, seconds: float) -> None:
        """Set how long reads may wait from now. Traffic alone, such as a proxy's pings, earns no time."""
        deadline = self._loop.time() + seconds
        if deadline < self._deadline:
            self.disarm()
        self._seconds, self._deadline = seconds, deadline

    def disarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
            self._alarm = None

    async def read(self) -> list[bytearray]:
        """The data of all events that have arrived: at least one, or none once the stream is over."""
        while True:
            self._alarm = self._alarm or self._loop.call_at(self._deadline, self._on_alarm)
            self._reading = True
            try:
                chunk = await self._content.readany()
            except aiohttp.ClientError as error:
                raise Disconnected from error
            finally:
                self._reading = False
            if not chunk:
                return []
            self._partial += chunk
            if b"\n" in chunk:
                *lines, self._partial = self._partial.split(b"\n")
                if events := [line[5:] for line in lines if line.startswith(b"data:")]:
                    return events
            elif len(self._partial) > _EVENT_BYTES:
                raise Malformed(f"an event is longer than {_EVENT_BYTES} bytes")

    def _on_alarm(self) -> None:
        self._alarm = None
        if not self._reading:
            return  # No read is waiting, so the delay is our own consumer's.
        if self._loop.time() < self._deadline:
            self._alarm = self._loop.call_at(self._deadline, self._on_alarm)
        else:
            self._content.set_exception(Stalled(self._seconds))


class Client:
    """Every failure is an `EngineFault`. No proxy or redirect is followed: prompts go to the one address."""

    def __init__(self, url: str, api_key: str | None, timeouts: Timeouts) -> None:
        self.url = _root(url)
        self.timeouts = timeouts
        self._headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if api_key:
            if not (api_key.isascii() and api_key.isprintable()):
                raise EngineUnusable("--engine-key must be printable ASCII, with no line break.")
            self._headers["Authorization"] = f"Bearer {api_key}"
        self._session: aiohttp.ClientSession | None = None

    def open(self) -> None:
        self._session = self._session or aiohttp.ClientSession(
            # No limit: the engine's scheduler is the only queue.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(connect=self.timeouts.connect),
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    async def ask(self, path: str, body: object = None) -> Any:
        """GET, or POST a body. A reply that is not JSON comes back as text."""
        seconds = self.timeouts.answer
        async with await self._send(path, body, seconds) as response:
            try:
                async with asyncio.timeout(seconds):
                    return _parsed(await response.read())
            except TimeoutError:
                raise Stalled(seconds) from None
            except aiohttp.ClientError as error:
                raise Disconnected from error

    @asynccontextmanager
    async def stream(self, path: str, body: object) -> AsyncIterator[EventReader]:
        """Leaving before the stream's end closes its connection, which is how both engines are cancelled."""
        seconds = self.timeouts.first_token
        deadline = asyncio.get_running_loop().time() + seconds
        async with await self._send(path, body, seconds) as response:
            if response.content_type != "text/event-stream":
                raise Malformed(f"it is {response.content_type}, not a stream of events")
            stream = EventReader(response.content, seconds, deadline)
            try:
                yield stream
            finally:
                stream.disarm()

    async def _send(self, path: str, body: object, seconds: float) -> aiohttp.ClientResponse:
        if self._session is None:
            raise Unavailable("the server is not running")
        method, data = ("GET", None) if body is None else ("POST", _payload(body))
        try:
            async with asyncio.timeout(seconds):
                response = await self._session.request(
                    method, self.url + path, data=data, allow_redirects=False
                )
                if response.status == 200:
                    return response
                async with response:
                    raise reported(response.status, _parsed(await _head(response.content)))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unavailable("it takes no connection") from error
        except aiohttp.ClientError as error:
            raise Disconnected from error
        except TimeoutError:
            raise Stalled(seconds) from None


def _payload(body: object) -> aiohttp.Payload:
    """A body that is already bytes holds images. It is written in pieces, between which others get a turn."""
    if isinstance(body, bytes):
        return aiohttp.BytesIOPayload(BytesIO(body), disposition=None)
    return aiohttp.BytesPayload(orjson.dumps(body))


async def _head(content: aiohttp.StreamReader) -> bytes:
    try:
        return await content.readexactly(_ERROR_BYTES)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _parsed(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return body.decode(errors="replace")


def _root(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment:
        raise EngineUnusable("--engine-url must look like http://HOST:PORT.")
    if parts.username is not None:
        raise EngineUnusable("--engine-url must hold no credentials: pass the key as --engine-key.")
    # People are used to giving OpenAI clients the /v1 address.
    return url.rstrip("/").removesuffix("/v1")
