"""A user's scratch home and project, and a server whose model follows a plan."""

import os
import subprocess
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

from tests.support import folders, seeing, serving
from tests.support.agents import k3_turn
from tests.support.command import MODULE
from tests.support.scripted import ScriptedEngine
from turnrail.runtime.service import Service
from turnrail.server.app import create_app
from turnrail.server.settings import Settings

MODEL = 'lab/it\'s "K3" v1.5'
KEY = 'the "server\'s" \\ $key'
SUMMARY = "So far the tide tables were printed."
DONE = "All is done."

_ASKS_FOR_SUMMARY = ("create a detailed summary", "CONTEXT CHECKPOINT COMPACTION", "## Objective")
_SHELL_TOOLS = ('"name":"Bash"', '"name":"exec_command"', '"name":"bash"')


@dataclass
class Job:
    kind: str
    prompt: str
    length: int
    room: int


class PlannedEngine(ScriptedEngine):
    """Requests for titles and summaries come between the plan's steps, so each job is told by its prompt."""

    def __init__(self, vocabulary):
        super().__init__(vocabulary)
        self.plan = deque()
        self.seen = []
        self._chosen = {}

    def generate(self, job):
        prompt = b"".join(self.vocabulary.tokens[token] for token in job.prompt_ids).decode()
        if any(words in prompt for words in _ASKS_FOR_SUMMARY):
            kind, script = "summary", k3_turn(text=f"<summary>{SUMMARY}</summary>")
        elif any(name in prompt for name in _SHELL_TOOLS):
            kind, script = "step", self.plan.popleft() if self.plan else k3_turn(text=DONE)
        else:
            kind, script = "title", k3_turn(text="A title")
        self.seen.append(Job(kind, prompt, len(job.prompt_ids), job.max_tokens))
        self._chosen[id(job)] = script
        return super().generate(job)

    def moves(self, job, walker, rng):
        return ScriptedEngine(self.vocabulary, self._chosen.pop(id(job))).moves(job, walker, rng)


@dataclass
class Exchange:
    path: str
    headers: list
    body: bytes = b""
    status: int = 0


@dataclass
class Desk:
    home: Path
    engine: PlannedEngine
    url: str = ""
    exchanges: list = field(default_factory=list)

    @property
    def project(self):
        return self.home / "project"

    def jobs(self, kind):
        """Those of the last launch."""
        return [job for job in self.engine.seen if job.kind == kind]

    def write(self, files):
        for name, text in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)

    def launch(self, *arguments, plan=(), env=None):
        """Run an agent to the end of a plan. The server must take every request."""
        self.engine.plan, self.engine.seen = deque(plan), []
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            "LANG": "C.UTF-8",
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "TURNRAIL_URL": self.url,
            "TURNRAIL_API_KEY": KEY,
        }
        ended = subprocess.run(
            [*MODULE, "launch", *arguments],
            cwd=self.project,
            env=environment | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        output = ended.stdout[-2000:] + ended.stderr[-2000:]
        assert [(each.path, each.status) for each in self.exchanges if each.status != 200] == [], output
        assert (ended.returncode, len(self.engine.plan)) == (0, 0), output
        assert DONE in ended.stdout

    def watched_app(self, service, settings):
        app = create_app(service, settings)

        async def watched(scope, receive, send):
            if scope["type"] != "http":
                return await app(scope, receive, send)
            exchange = Exchange(scope["path"], scope["headers"])
            self.exchanges.append(exchange)

            async def receiving():
                message = await receive()
                exchange.body += message.get("body", b"")
                return message

            async def sending(message):
                exchange.status = message.get("status", exchange.status)
                await send(message)

            return await app(scope, receiving, sending)

        return watched


@contextmanager
def desk_with_server(home, context, sees):
    model = seeing.k3() if sees else folders.model("kimi_k3")
    desk = Desk(home, PlannedEngine(model.vocabulary))
    (home / "tmp").mkdir()
    subprocess.run(["git", "init", "--quiet", desk.project], check=True)
    service = Service(model, desk.engine, name=MODEL, context_length=context)
    with (
        mock.patch.object(serving, "create_app", desk.watched_app),
        serving.live(service, Settings(api_key=KEY)) as desk.url,
    ):
        yield desk
