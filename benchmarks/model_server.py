"""What the accuracy benchmarks share: a server with real weights, and a file that keeps its replies."""

import json
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.command import serving
from turnrail.cli.options import DEFAULT_MODEL

ROOT = Path(__file__).parents[1]


def add_options(parser):
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", default=DEFAULT_MODEL, help="serve this model for the run")
    source.add_argument("--port", type=int, help="ask the server that is running on this loopback port")
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--max-tokens", type=int, default=400)
    parser.add_argument("--thinking", choices=["on", "off"], help="the default is the model's")
    parser.add_argument(
        "--replies", type=Path, help="keep every reply in this file, and ask only for those that it lacks"
    )


class ModelServer:
    """Asks greedily. A model is slow, so a run that was cut short goes on from the replies that it kept."""

    def __init__(self, http, options):
        self._http = http
        self._path = options.replies
        self._lock = threading.Lock()
        self.model = http.get("/v1/models").raise_for_status().json()["data"][0]["id"]
        self._sampling = {"model": self.model, "temperature": 0, "max_tokens": options.max_tokens}
        self._switch = {}
        if options.thinking:
            self._switch["chat_template_kwargs"] = {"enable_thinking": options.thinking == "on"}
        self._commit = _commit()
        self.commits = set()
        """Those that the replies were made at."""
        lines = (
            self._path.read_text(encoding="utf-8").splitlines() if self._path and self._path.exists() else []
        )
        self._kept = {json.dumps(row["request"]): row for row in map(json.loads, lines)}

    def chat(self, body):
        return self._reply("/v1/chat/completions", body | self._switch | self._sampling)

    def unconstrained(self, body):
        """What the model writes after the prompt of this chat request, with no grammar."""
        prompt = self._post("/v1/chat/completions/render", body | self._switch)["token_ids"]
        return self._reply("/v1/completions", {"prompt": prompt} | self._sampling)

    def _reply(self, route, request):
        row = self._kept.get(json.dumps(request))
        if row is None:
            row = {"commit": self._commit, "request": request, "reply": self._post(route, request)}
            if self._path:
                with self._lock, self._path.open("a", encoding="utf-8") as file:
                    print(json.dumps(row), file=file)
        self.commits.add(row["commit"])
        return row["reply"]["choices"][0]

    def _post(self, route, request):
        response = self._http.post(route, json=request)
        if response.is_error:
            raise ServerError(f"{response.status_code} from {route}: {response.text}")
        return response.json()

    def __str__(self):
        return f"{self.model} at {', '.join(sorted(self.commits))}"


class ServerError(Exception):
    pass


@contextmanager
def model_server(options):
    def client(url):
        return httpx.Client(base_url=url, timeout=None, trust_env=False)

    if options.port:
        with client(f"http://127.0.0.1:{options.port}") as http:
            yield ModelServer(http, options)
        return
    with serving("--model", options.model) as server:
        server.ready()
        with client(server.url) as http:
            yield ModelServer(http, options)


def _commit():
    described = subprocess.run(
        ["git", "describe", "--always", "--dirty"], cwd=ROOT, capture_output=True, text=True, check=False
    )
    return described.stdout.strip() or "an unknown commit"
