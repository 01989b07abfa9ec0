"""A stand-in for vLLM or SGLang on loopback. It speaks raw HTTP, so it can fail in any way that they do.

Left alone it obeys each request's grammar, with xgrammar, and so passes the probe. A *reply* is an async
function of an `Exchange` that takes over the next request.
"""

import asyncio
from collections import deque
from contextlib import suppress
from functools import cache

import numpy as np
import orjson
import xgrammar

from tests.support import pictures
from turnrail.grammar.matcher import Constraint, tokenizer_info
from turnrail.runtime.engines.remote.probe import QUESTION

GENERATE = {"vllm": "/inference/v1/generate", "sglang": "/generate"}
DETOKENIZE = {"vllm": "/detokenize", "sglang": "/v1/detokenize"}
HEALTH = {"vllm": "/health", "sglang": "/ready"}
ABOUT = {"vllm": "/version", "sglang": "/server_info"}
LOGPROB = -0.5
"""Of every token, where a request asks."""


class Exchange:
    def __init__(self, kind, path, headers, body, reader, writer):
        self.kind, self.path, self.headers, self.body = kind, path, headers, body
        self.reader, self.writer = reader, writer
        self.left = asyncio.Event()
        """Set once `hang` has seen the client close the connection."""
        self.cached_tokens = 0
        self.prompt_tokens = None
        self._begun = False
        self._written = []

    @property
    def prompt(self):
        return self.body["token_ids" if self.kind == "vllm" else "input_ids"]

    @property
    def images(self):
        urls = self.body.get("image_data") or [part["url"] for part in self.body.get("content_parts", ())]
        return list(map(pictures.opened, urls))

    @property
    def sampling(self):
        return self.body["sampling_params"]

    @property
    def tag(self):
        return self.sampling.get("structured_outputs", self.sampling).get("structural_tag")

    def answer(self, status, body, headers=""):
        content = body if isinstance(body, bytes) else orjson.dumps(body)
        head = f"HTTP/1.1 {status} X\r\ncontent-type: application/json\r\ncontent-length: {len(content)}\r\n"
        self.writer.write(f"{head}{headers}\r\n".encode() + content)

    def write(self, content):
        """One chunk of an event stream."""
        head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        self.writer.write(b"%b%x\r\n%b\r\n" % (b"" if self._begun else head, len(content), content))
        self._begun = True

    def send(self, *events):
        self.write(b"".join(b"data: %b\n\n" % orjson.dumps(event) for event in events))

    def event(self, ids, finish=None):
        """The engine's event for some more tokens. SGLang's is cumulative, as it is by default."""
        self._written += ids
        if self.kind == "vllm":
            choice = {"index": 0, "token_ids": ids, "finish_reason": finish}
            if "logprobs" in self.sampling:
                choice["logprobs"] = {"content": [{"logprob": LOGPROB}] * len(ids)}
            return {"choices": [choice]}
        meta = {
            "finish_reason": finish and {"type": finish},
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": len(self._written),
            "cached_tokens": self.cached_tokens,
        }
        if self.body.get("return_logprob"):
            meta["output_token_logprobs"] = [[LOGPROB, token, None] for token in self._written]
        return {"output_ids": list(self._written), "meta_info": meta}

    def tokens(self, ids, finish=None):
        """An event for each token, all in one write. With `finish`, the stream's proper end too."""
        self.send(
            *[self.event([token], finish if at == len(ids) else None) for at, token in enumerate(ids, 1)]
        )
        if finish:
            self.end()

    def end(self):
        if self.kind == "vllm":
            details = (
                {"prompt_tokens_details": {"cached_tokens": self.cached_tokens}} if self.cached_tokens else {}
            )
            self.send({"choices": [], "usage": {"prompt_tokens": self.prompt_tokens, **details}})
        self.write(b"data: [DONE]\n\n")
        self.write(b"")

    async def hang(self):
        with suppress(ConnectionError):
            await self.reader.read()
        self.left.set()


class StandIn:
    def __init__(self, kind, model, *, context_length=2048, end_ids=None):
        self.kind = kind
        self.vocabulary = model.vocabulary
        self.end_ids = tuple(end_ids or model.end_ids)
        self.unlisted_end_ids = ()
        """Tokens that end a request although the grammar does not know them as stop tokens."""
        self.drops_salt = self.drops_images = self.encodes_again = False
        self._model = model
        self.key = None
        self.about = {"version": "0.36.0"}
        if kind == "sglang":
            self.about = {"version": "1.0.1", "device": "cuda", "max_req_input_len": context_length - 6}
        self.listing = {"id": "m", "owned_by": kind, "max_model_len": context_length}
        self.routes = {}
        """A fixed status and body, by path."""
        self.replies = deque()
        self.reply = self.obey
        """For a job once `replies` is empty."""
        self.probe_reply = self.obey
        self.image_probe_reply = self._one_token
        self.jobs, self.probes = [], []
        self.port = 0
        self._connections = {}

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def start(self):
        """Listen, on the same port as before."""
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port, backlog=1024)
        self.port = self._server.sockets[0].getsockname()[1]

    async def stop(self):
        """Die, cutting every connection."""
        self._server.close()
        for writer in self._connections.values():
            writer.transport.abort()
        await asyncio.gather(*self._connections)

    async def obey(self, exchange):
        """Write the allowed token with the lowest id, keeping the stop tokens for when there is no other."""
        # SGLang's matcher knows only the model's own end tokens.
        stops = {*self.end_ids, *exchange.sampling["stop_token_ids"]}
        compiler = _compiler(self.vocabulary, self.end_ids if self.kind == "sglang" else tuple(stops))
        try:
            compiled = compiler.compile_structural_tag(exchange.tag)
        except RuntimeError as error:
            exchange.answer(400, {"error": {"message": str(error)}})
            return
        matcher = Constraint(exchange.tag, compiled, len(self.vocabulary)).matcher()
        written, ends = [], {*stops, *self.unlisted_end_ids}
        while len(written) < exchange.sampling.get("max_tokens", exchange.sampling.get("max_new_tokens")):
            allowed = np.flatnonzero(matcher.allowed())[: len(stops) + 1].tolist()
            written.append(min(allowed, key=lambda token: (token in stops, token in self.end_ids)))
            assert matcher.accept(written[-1])
            if written[-1] in ends:
                break
        exchange.tokens(written, "stop" if written[-1] in ends else "length")

    async def _serve(self, reader, writer):
        self._connections[asyncio.current_task()] = writer
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                # A connection may have been accepted just before `stop`.
                while self._server.is_serving() and not writer.is_closing():
                    start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                    headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
                    body = orjson.loads(
                        await reader.readexactly(int(headers.get("content-length", 0))) or b"{}"
                    )
                    await self._route(Exchange(self.kind, start.split()[1], headers, body, reader, writer))
        finally:
            writer.close()
            del self._connections[asyncio.current_task()]

    async def _probed(self, exchange):
        """A probe asks its question twice: under a grammar, then under a new salt."""
        if exchange.tag:
            self.probes.append(exchange)
            await self.probe_reply(exchange)
        else:
            exchange.cached_tokens = 64 if self.drops_salt or "cache_salt" not in exchange.body else 0
            exchange.tokens(exchange.prompt[:1], "length")

    async def _one_token(self, exchange):
        exchange.tokens(exchange.prompt[-1:], "length")

    def _read(self, exchange):
        """The prompt as the model gets it. Each image replaces the first placeholder that is left."""
        rest, read = list(exchange.prompt), []
        for image in () if self.drops_images else exchange.images:
            layout = self._model.vision.layout
            sought = list(layout.spelled) if self.kind == "vllm" else [layout.placeholder]
            at = next(at for at in range(len(rest)) if rest[at : at + len(sought)] == sought)
            read, rest = read + rest[:at], rest[at + len(sought) :]
            for segment in layout.expand(*image.size):
                read += self.vocabulary.encode(segment) if isinstance(segment, str) else [segment]
        if self.encodes_again and exchange.images:
            return self.vocabulary.encode_markup(self.vocabulary.decode(read + rest))
        return read + rest

    async def _route(self, exchange):
        path = exchange.path
        if path == GENERATE[self.kind]:
            exchange.prompt_tokens = len(self._read(exchange))
        if (
            self.key
            and path != HEALTH[self.kind]
            and exchange.headers.get("authorization") != f"Bearer {self.key}"
        ):
            exchange.answer(401, {"error": "Unauthorized"})
        elif path in self.routes:
            exchange.answer(*self.routes[path])
        elif path == GENERATE[self.kind] and exchange.prompt == _question(self.vocabulary):
            await self._probed(exchange)
        elif path == GENERATE[self.kind] and exchange.images and not exchange.tag:
            await self.image_probe_reply(exchange)
        elif path == GENERATE[self.kind]:
            self.jobs.append(exchange)
            await (self.replies.popleft() if self.replies else self.reply)(exchange)
        elif path == DETOKENIZE[self.kind]:
            text = self.vocabulary.decode(
                token for token in exchange.body["tokens"] if token < len(self.vocabulary)
            )
            exchange.answer(200, {"prompt" if self.kind == "vllm" else "text": text})
        elif path == "/v1/models":
            exchange.answer(200, {"data": [self.listing]})
        elif path == ABOUT[self.kind]:
            exchange.answer(200, self.about)
        elif path == HEALTH[self.kind]:
            exchange.answer(200, b"")
        else:
            exchange.answer(404, {"detail": "Not Found"})


@cache
def _question(vocabulary):
    return vocabulary.encode(QUESTION)


@cache
def _compiler(vocabulary, stop_ids):
    info = tokenizer_info(vocabulary, stop_ids, shielded=False)
    return xgrammar.GrammarCompiler(info, max_threads=1, enable_dynamic_compilation=True)
