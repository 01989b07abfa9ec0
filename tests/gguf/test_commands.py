"""Every command on a GGUF file, and on one that a stand-in for the hub serves from loopback."""

import hashlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

import turnrail as library
from tests.gguf.test_tokenizer import file_of
from tests.support import folders, ggufs
from tests.support.command import MODULE, serving, turnrail
from tests.support.requests import PING, calls_of, chat, named, run
from turnrail.model.loading import load_model
from turnrail.runtime.engines.noise import NoiseEngine
from turnrail.runtime.service import Service

pytestmark = pytest.mark.gguf

REQUEST = {"messages": [{"role": "user", "content": "Ahoy"}], "tools": [PING], "tool_choice": named("ping")}
REPO, COMMIT = "someone/tiny-GGUF", "c0ffee" * 6 + "c0de"


def served_call(*arguments, **options):
    with serving(*arguments, "--max-preamble-tokens", 0, **options) as server:
        server.ready()
        with server.client() as http:
            [choice] = http.post("/v1/chat/completions", json=REQUEST).json()["choices"]
    assert server.process.returncode == 0, server.output
    return choice["message"]["tool_calls"][0]["function"]["name"]


def test_a_turn_is_served_recorded_and_replayed(tmp_path):
    assert served_call("--model", ggufs.tiny(), "--record", tmp_path) == "ping"
    [recording] = tmp_path.iterdir()
    assert json.loads(recording.read_text())["model"] == str(ggufs.tiny())
    replayed = turnrail("replay", recording)
    assert (replayed.exit_code, "ping" in replayed.stdout) == (0, True)


def test_check_grammar_and_the_library_need_no_weights(tmp_path):
    file = ggufs.rewritten(ggufs.tiny(), tmp_path / "no-extension", tensors=lambda name, data: None)
    (request := tmp_path / "request.json").write_text(json.dumps(REQUEST))
    assert "smollm2" in turnrail("check", "--model", file).stdout
    assert "ping" in turnrail("grammar", "--model", file, request).stdout
    ours, expected = (
        library.load_format(model).prepare(REQUEST) for model in (file, folders.folder("smollm2"))
    )
    assert list(ours.prompt_ids) == list(expected.prompt_ids)


def test_the_files_own_settings(tmp_path):
    settings = {
        "general.sampling.temp": 0.6,
        "general.sampling.top_k": 20,
        "general.sampling.penalty_repeat": 1.05,
        "llama.context_length": 777,
        "tokenizer.chat_template.tool_use": (folders.TEMPLATES / "qwen2_5.jinja").read_text(encoding="utf-8"),
    }
    model = load_model(ggufs.rewritten(ggufs.tiny(), tmp_path / "m.gguf", settings=settings), "derived")
    sampling = model.sampling
    assert (sampling.temperature, sampling.top_k, sampling.repetition_penalty) == (0.6, 20, 1.05)
    assert model.context_length == 777
    service = Service(model, NoiseEngine(model.vocabulary))
    assert "# Tools" in model.vocabulary.decode(service.prepare(chat(tools=[PING])).prompt_ids)


def test_a_file_without_a_template_says_how_to_give_one():
    assert "give one with --chat-template" in load_model(file_of("gpt-2")).problem


def test_a_format_that_is_known_by_its_models_type(tmp_path):
    settings = {"general.architecture": "kimi-k3", "tokenizer.chat_template": None}
    file = ggufs.rewritten(ggufs.with_k3_markers(ggufs.tiny()), tmp_path / "k3.gguf", settings=settings)
    assert load_model(file).chat.name == "kimi_k3"


def test_a_format_is_derived_on_a_vocabulary_with_sentencepiece_spacing(tmp_path):
    (template := tmp_path / "template.jinja").write_bytes((folders.TEMPLATES / "gemma4.jinja").read_bytes())
    chat_format = library.load_format(file_of("gemma-4"), chat_template=template)
    model = chat_format._preparer.model
    reply = run(Service(model, NoiseEngine(model.vocabulary)), chat(**REQUEST))
    assert calls_of(reply) == [("ping", {})]


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        files, path = self.server.files, unquote(urlsplit(self.path).path)
        status, body = 200, files.get(path.split("/", 5)[-1])
        if path.startswith(f"/api/models/{REPO}/tree/"):
            entries = [
                {"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files.items()
            ]
            body = json.dumps(entries).encode()
        elif path.startswith(f"/api/models/{REPO}"):
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": REPO, "sha": COMMIT, "siblings": siblings}).encode()
        elif body is None or not path.startswith(f"/{REPO}/resolve/"):
            status, body = 404, b""
        self.send_response(status)
        self.send_header("X-Error-Code", "RepoNotFound" if status == 404 else "")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    (tmp_path / "split").mkdir()
    ggufs.rewritten(ggufs.tiny(), tmp_path / "split" / "tiny-Q4_K_M.gguf", split_max_tensors=8)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.handle_error = lambda *_: None  # A client that has its header hangs up.
        server.files = {f"Q4_K_M/{part.name}": part.read_bytes() for part in (tmp_path / "split").iterdir()}
        server.files |= {
            "mmproj-F16.gguf": b"",
            "tiny-BF16.gguf": b"",
            "tiny-F16.gguf": ggufs.tiny().read_bytes(),
        }
        server.environment = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_CACHE": str(tmp_path / "home" / "hub"),
            "NO_PROXY": "*",
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def checked(hub, name):
    command = [*MODULE, "check", "--model", name]
    done = subprocess.run(
        command, env=os.environ | hub.environment, capture_output=True, text=True, check=False
    )
    return done.stdout + done.stderr


@pytest.mark.parametrize("name", [f"{REPO}:f16", REPO])
def test_checking_a_hub_model_downloads_no_weights(hub, name, tmp_path):
    assert "smollm2" in checked(hub, name)
    assert not list(tmp_path.glob("home/**/*.gguf"))


def test_a_split_hub_model_is_downloaded_and_then_serves_offline(hub, tmp_path):
    assert (
        served_call("--model", f"{REPO}:Q4_K_M", "--record", tmp_path / "turns", env=hub.environment)
        == "ping"
    )
    assert len(list(tmp_path.glob("home/**/*.gguf"))) == 3
    assert json.loads(next(tmp_path.glob("turns/*")).read_text())["model"] == f"{REPO}:Q4_K_M"
    hub.files.clear()
    assert served_call("--model", f"{REPO}:Q4_K_M", env=hub.environment | {"HF_HUB_OFFLINE": "1"}) == "ping"


def test_what_the_hub_lacks(hub):
    assert "has no Q2_K file; choose one of Q4_K_M, BF16, F16." in checked(hub, f"{REPO}:Q2_K")
    assert "was not found on the hub" in checked(hub, "someone/else:Q2_K")
    del hub.files["Q4_K_M/tiny-Q4_K_M-00002-of-00003.gguf"]
    assert "lacks Q4_K_M/tiny-Q4_K_M-00002-of-00003.gguf" in checked(hub, f"{REPO}:Q4_K_M")
