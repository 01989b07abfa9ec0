"""`turnrail launch`, with stand-ins for the agents. The real ones run in `tests/agents/`."""

import json
import signal
import socket
import subprocess
import sys
import threading
import tomllib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.command import MODULE, turnrail
from tests.support.serving import client, live, noise_service, scripted_service
from turnrail.cli.greeting import greeting
from turnrail.cli.launch import start
from turnrail.cli.launch.agents import AGENTS
from turnrail.cli.launch.budget import Budget
from turnrail.cli.listener import not_ready, url_of
from turnrail.server.settings import Settings

MODEL = 'lab/it\'s "K3" \\ $(v1.5) 🌊'
KEY = 'the "server\'s" $key'
STAND_IN = f"""#!{sys.executable} -IS
import json, os, sys
print(json.dumps({{"arguments": sys.argv[1:], "environment": dict(os.environ), "process": os.getpid()}}))
sys.exit(7)
"""
each_agent = pytest.mark.parametrize("agent", AGENTS)


@pytest.fixture(scope="module")
def url():
    with live(noise_service("smollm2", name=MODEL, context_length=32_768), Settings(api_key=KEY)) as url:
        yield url


@pytest.fixture
def env(tmp_path, url):
    for agent in AGENTS:
        (tmp_path / agent).write_text(STAND_IN)
        (tmp_path / agent).chmod(0o755)
    return {
        "PATH": str(tmp_path),
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "TURNRAIL_URL": url,
        "TURNRAIL_API_KEY": KEY,
    }


def started(command, env):
    """What the stand-in was given."""
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        given = json.loads(process.stdout.read())
    assert process.returncode == 7
    return given | {"is_same_process": given["process"] == process.pid}


def launched(env, *arguments):
    return started([*MODULE, "launch", *arguments], env)


def refusal(env, *arguments, **changes):
    """The one sentence that the command fails with."""
    result = turnrail("launch", *arguments, env=env | changes)
    assert (result.exit_code, result.stdout) == (2, "")
    (sentence,) = result.stderr.splitlines()
    return sentence


@pytest.fixture(autouse=True)
def this_process_is_never_replaced(monkeypatch):
    monkeypatch.setattr(start, "_become", lambda *_: pytest.fail("the agent was started"))


@contextmanager
def answering(status, body, **headers):
    """Another kind of server: its address, and the paths that it was asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", paths
        finally:
            server.shutdown()


@each_agent
def test_the_agent_takes_over_with_its_arguments_untouched(env, agent):
    arguments = ["exec", "resume", "--print", "--help", "--url", "x", "--", "", "it's $HOME", "-h"]
    given = launched(env | {"EDITOR": "ed"}, agent, *arguments)
    assert given["is_same_process"]
    assert given["arguments"][-len(arguments) :] == arguments
    assert given["environment"]["EDITOR"] == "ed"
    assert not any("$key" in argument for argument in given["arguments"])


def test_our_flags_may_follow_the_agents_name_up_to_two_dashes(env, url):
    before = turnrail("launch", "--url", url, "--print", "claude", "-p", "Hi", env=env).stdout
    elsewhere = env | {"TURNRAIL_URL": "127.0.0.1:1"}
    assert turnrail("launch", "claude", f"--url={url}", "--print", "-p", "Hi", env=elsewhere).stdout == before
    assert turnrail("launch", "--print", "claude", "--url", url, "-p", "Hi", env=elsewhere).stdout == before
    assert before.endswith(" -p Hi\n)\n")
    assert launched(env, "claude", "--", "--print", "codex")["arguments"][2:] == ["--print", "codex"]


def test_the_agent_can_die_of_a_broken_pipe(env, tmp_path):
    (tmp_path / "codex").write_text("#!/bin/sh\nkill -PIPE $$\n")
    assert subprocess.run([*MODULE, "launch", "codex"], env=env).returncode == -signal.SIGPIPE


def test_nothing_heavy_is_imported(env):
    command = [sys.executable, "-X", "importtime", "-m", "turnrail", "launch", "--print", "claude"]
    log = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr
    assert not {"torch", "xgrammar", "transformers", "numpy", "pydantic"} & set(log.split())


def test_claude_code_gets_this_server_and_no_other_credential(env, url):
    theirs = (
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_USE_VERTEX",
    )
    given = launched(env | dict.fromkeys(theirs, "theirs"), "claude")["environment"]
    assert "theirs" not in given.values()
    assert (given["ANTHROPIC_BASE_URL"], given["ANTHROPIC_AUTH_TOKEN"]) == (url, KEY)
    assert {value for name, value in given.items() if name.endswith("_MODEL")} == {MODEL}


def test_codex_gets_settings_that_are_toml(env, url):
    del env["TURNRAIL_API_KEY"]
    given = launched(env, "--api-key", KEY, "codex")
    settings = tomllib.loads("\n".join(flag.removeprefix("--config=") for flag in given["arguments"]))
    provider = settings["model_providers"][settings["model_provider"]]
    assert (provider["base_url"], given["environment"][provider["env_key"]]) == (f"{url}/v1", KEY)
    assert (settings["model"], settings["model_context_window"]) == (MODEL, 32_768)


def test_opencode_keeps_the_rest_of_the_users_configuration(env, url):
    theirs = """{
        "mcp": {"docs": {"url": "http://127.0.0.1:9/*a,]*/\\"//"},}, // Comments are allowed.
        "provider": {"openai": {"options": {"apiKey": "theirs"}}},
        "agent": {"build": {"model": "openai/x", /* Careful */ "steps": 9}},
    }"""
    given = launched(env | {"OPENCODE_CONFIG_CONTENT": theirs}, "opencode")["environment"]
    settings = json.loads(given["OPENCODE_CONFIG_CONTENT"])
    ((name, provider),) = settings["provider"].items()
    assert (provider["options"], given[provider["env"][0]]) == ({"baseURL": f"{url}/v1"}, KEY)
    assert settings["mcp"] == {"docs": {"url": 'http://127.0.0.1:9/*a,]*/"//'}}
    assert settings["agent"]["build"] == {"model": f"{name}/{MODEL}", "steps": 9}


@pytest.mark.parametrize("theirs", ["{", "[]"])
def test_a_broken_configuration_is_not_dropped(env, theirs):
    assert "OPENCODE_CONFIG_CONTENT is not" in refusal(env, "opencode", OPENCODE_CONFIG_CONTENT=theirs)


@each_agent
def test_what_is_printed_does_the_same_in_a_shell(env, agent):
    env |= {"ANTHROPIC_API_KEY": "theirs", "ANTHROPIC_AUTH_TOKEN": "theirs", "LANG": "C.UTF-8"}
    arguments = [agent, "it's\n $HOME"]
    printed = subprocess.check_output([*MODULE, "launch", "--print", *arguments], env=env, text=True)
    assert "$key" not in printed
    assert "theirs" not in printed
    pasted, direct = started(["/bin/sh", "-c", printed], env), launched(env, *arguments)
    assert pasted["arguments"] == direct["arguments"]
    shells_own = dict.fromkeys(("PWD", "OLDPWD", "SHLVL", "_"))
    assert pasted["environment"] | shells_own == direct["environment"] | shells_own


@pytest.mark.parametrize(
    ("theirs", "wanted"), [("", "127.0.0.1"), ("a.test", "a.test,127.0.0.1"), ("*", "*")]
)
def test_a_proxy_is_not_used_for_loopback(env, theirs, wanted):
    with answering(502, "") as (proxy, paths):
        given = launched(env | {"http_proxy": proxy, "NO_PROXY": theirs}, "codex")["environment"]
    assert (given["NO_PROXY"], given["no_proxy"], given["http_proxy"], paths) == (wanted, wanted, proxy, [])


@pytest.mark.parametrize("form", ["http://{}/", "http://{}/v1", "http://{}/v1/", "{}"])
def test_an_address_may_be_written_in_any_usual_way(env, url, form):
    written = form.format(url.removeprefix("http://"))
    assert f"BASE_URL={url}\n" in turnrail("launch", "--url", written, "--print", "claude", env=env).stdout


def test_the_default_address_is_where_serve_would_listen(env, url):
    served = {"TURNRAIL_URL": None, "TURNRAIL_HOST": "0.0.0.0", "TURNRAIL_PORT": url.rpartition(":")[2]}
    assert f"BASE_URL={url}\n" in turnrail("launch", "--print", "claude", env=env | served).stdout


@pytest.mark.parametrize(
    "address",
    ["", "ftp://127.0.0.1", "127.0.0.1:port", "http://me:secret@127.0.0.1:9", "127.0.0.1:9/?a", "[::1"],
)
def test_a_bad_address_is_named(env, address):
    result = turnrail("launch", "--url", address, "codex", env=env)
    assert result.exit_code == 2
    assert "--url" in result.stderr
    assert "secret" not in result.stderr


def test_a_missing_agent_matters_only_when_it_is_to_start(env, tmp_path):
    (tmp_path / "codex").unlink()
    assert "npm install -g @openai/codex" in refusal(env, "codex")
    assert turnrail("launch", "--print", "codex", env=env).exit_code == 0


def test_an_agent_that_cannot_run(env, tmp_path):
    (tmp_path / "codex").write_bytes(b"\0")
    ended = subprocess.run([*MODULE, "launch", "codex"], env=env, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)
    assert "Cannot start `codex`" in ended.stderr


def test_no_server(env):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "start one with `turnrail serve`" in refusal(env, "--url", url_of(unused), "claude")


def test_a_server_that_is_loading(env):
    with socket.create_server(("127.0.0.1", 0)) as listener, not_ready(listener, Settings()):
        assert "is not ready" in refusal(env, "--url", url_of(listener), "claude")


@pytest.mark.parametrize(("key", "words"), [(None, "wants a key"), ("wrong", "refused the key")])
def test_a_wrong_key(env, key, words):
    assert words in refusal(env, "claude", TURNRAIL_API_KEY=key)


@pytest.mark.parametrize(
    ("status", "body"), [(200, "<html>"), (200, '{"data": [{"id": "x"}]}'), (200, "[]"), (404, ""), (307, "")]
)
def test_another_kind_of_server(env, status, body):
    with answering(status, body, location="/elsewhere") as (url, paths):
        assert "is not turnrail" in refusal(env, "--url", url, "claude")
    assert paths == ["/v1/models"]


@pytest.mark.parametrize(
    ("format", "context", "words"),
    [
        ("template", 32_768, "needs tool calls"),
        ("smollm2", 8192, "at least 32000 tokens, and the server has 8192"),
    ],
)
def test_a_model_that_the_agent_cannot_work_with(env, format, context, words):
    with live(noise_service(format, context_length=context)) as url:
        assert words in refusal(env, "--url", url, "claude")


def test_a_name_that_opencode_would_expand(env):
    with live(noise_service("smollm2", name="{file:notes}", context_length=32_768)) as url:
        assert "change --served-model-name" in refusal(env, "--url", url, "opencode")


@pytest.mark.parametrize(
    ("format", "context", "agents"),
    [("smollm2", 32_768, ["claude, codex, opencode."]), ("smollm2", 8192, []), ("template", 32_768, [])],
)
def test_the_greeting_offers_the_agents_that_can_work(format, context, agents):
    options = SimpleNamespace(model=SimpleNamespace(context_length=None), settings=Settings())
    lines = greeting(noise_service(format, context_length=context), options, "http://127.0.0.1:9").split("\n")
    hint = "`turnrail launch --url http://127.0.0.1:9 AGENT` starts a coding agent on it: "
    assert [line.removeprefix(hint) for line in lines if "launch" in line] == agents


@pytest.mark.parametrize("context", [20_000, 32_768, 131_072])
def test_the_server_takes_a_request_that_passed_the_threshold_by_one_result(context):
    budget = Budget(context)
    prompt = [1000] * (budget.threshold + 2 * budget.tool_output)
    with client(scripted_service("smollm2", "Yes<|im_end|>", context_length=context)) as http:
        reply = http.post("/v1/completions", json={"prompt": prompt, "max_tokens": budget.reply})
    assert reply.status_code == 200, reply.text
