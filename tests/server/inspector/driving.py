"""What a user does on the page."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

from playwright.sync_api import expect

from tests.support.serving import in_thread

ASK = {"messages": [{"role": "user", "content": "Ahoy"}]}


def visit(page, url, text=None, **fields):
    page.goto(url)
    expect(page.locator("#mode")).to_contain_text("mode:")
    if text is not None:
        paste(page, {"messages": [{"role": "user", "content": text}], **fields})
        expect(page.locator("#prompt")).to_contain_text(text)


def paste(page, body):
    page.fill("#request", body if isinstance(body, str) else json.dumps(body))


def run(page, verdict):
    page.click("#run")
    expect(page.locator("#run")).to_have_text("Run")
    expect(page.locator("#verdict")).to_have_text(verdict)


def saved(page):
    with page.expect_download() as download:
        page.click("#save")
    return download.value.path()


def relayed(url):
    """Another address for a server, whose connections are all cut on leaving, as when a server is killed."""
    return in_thread(_relay(int(url.rpartition(":")[2])))


@asynccontextmanager
async def _relay(port):
    writers = []

    async def pipe(reader, writer):
        writers.append(writer)
        with suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with await asyncio.start_server(join, "127.0.0.1", 0) as server:
        try:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            for writer in writers:
                writer.transport.abort()
