import inspect
import subprocess
import sys
from dataclasses import fields
from unittest import mock

import click
import pytest

from tests.support import folders
from tests.support.command import turnrail
from turnrail.chat import Caps
from turnrail.cli import flags, main, serve
from turnrail.cli.services import _MAX_BATCH, open_service
from turnrail.runtime.engines import WEIGHTS
from turnrail.runtime.engines.embedded.engine import EmbeddedEngine
from turnrail.runtime.engines.remote.client import Timeouts
from turnrail.server.settings import Settings

OPTIONS = {
    option.opts[0]: option
    for command in main.commands.values()
    for option in command.params
    if isinstance(option, click.Option)
}


@pytest.fixture
def parsed(monkeypatch):
    """The options that `serve` would run with."""

    def parse(*arguments, **env):
        seen = []
        monkeypatch.setattr(serve, "run", seen.append)
        result = turnrail("serve", *arguments, env=env)
        assert result.exit_code == 0, result.output
        return seen[0]

    return parse


def test_help_and_the_package_import_nothing_heavy():
    script = """
import sys, turnrail
from turnrail.cli import main
for command in [[], *([name] for name in main.commands)]:
    main([*command, "--help"], standalone_mode=False)
assert not {"torch", "xgrammar", "transformers", "numpy"} & set(sys.modules)
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "--engine-url" in shown.stdout


def test_the_defaults_are_those_of_the_parts(parsed):
    options = parsed()
    assert (options.host, options.port, options.engine.engine) == ("127.0.0.1", 8000, "embedded")
    assert (options.record, options.engine.trust_remote_code) == (None, False)
    assert options.settings == Settings()
    assert options.engine.first_token_seconds == Timeouts().first_token
    assert options.engine.next_token_seconds == Timeouts().next_token
    assert inspect.signature(EmbeddedEngine).parameters["max_batch"].default == _MAX_BATCH
    assert tuple(OPTIONS["--weights"].type.choices) == WEIGHTS


def test_every_cap_and_setting_has_a_flag():
    assert {flag.name for flag in flags.CAPS} == {f"max_{cap.name}" for cap in fields(Caps)}
    others = {"api_key", "allowed_hosts", "allowed_origins", "response_store", "store", "record"}
    assert {flag.name for flag in flags.LIMITS} == {field.name for field in fields(Settings)} - others


@pytest.mark.parametrize("name", [param.opts[0] for param in main.commands["serve"].params])
def test_every_flag_is_read_from_the_environment(parsed, name):
    option = OPTIONS[name]
    words = {
        "--engine": "noise",
        "--allowed-origin": "https://app.example",
        "--weights": "float16",
        "--log-level": "error",
        "--chat-template": "{{ 7 }}",
    }
    value = words.get(name, "7")
    remote = name.startswith(("--engine-", "--first", "--next", "--workers"))
    base = {"TURNRAIL_ENGINE": "vllm", "TURNRAIL_ENGINE_URL": "http://127.0.0.1:1"} if remote else {}
    variable = "TURNRAIL_" + name[2:].upper().replace("-", "_")
    from_flag = parsed(name, **base) if option.is_flag else parsed(name, value, **base)
    assert parsed(**base | {variable: "true" if option.is_flag else value}) == from_flag != parsed(**base)


def test_a_flag_beats_its_variable_and_a_switch_can_be_off(parsed):
    options = parsed("--port", "9", TURNRAIL_PORT="8", TURNRAIL_TRUST_REMOTE_CODE="0")
    assert (options.port, options.engine.trust_remote_code) == (9, False)


def test_sizes_take_units_and_hosts_take_commas(parsed):
    settings = parsed("--max-body-bytes", "2MiB", TURNRAIL_ALLOWED_HOST="a.test, b.test").settings
    assert (settings.max_body_bytes, settings.allowed_hosts) == (2 << 20, ("a.test", "b.test"))


def test_origins_are_kept_as_a_browser_sends_them(parsed):
    settings = parsed("--allowed-origin", "HTTPS://App.example:443/,http://localhost:3000").settings
    assert settings.allowed_origins == ("https://app.example", "http://localhost:3000")


def test_the_flags_reach_the_service(parsed):
    options = parsed(
        *("--model", folders.folder("template"), "--engine", "noise", "--context-length", "99"),
        *("--max-calls", "2", "--no-continue-assistant", "--served-model-name", "pilot"),
    )
    service = open_service(options.model, options.engine, options.served_model_name)
    assert (service.name, service.context_length, service.continue_assistant) == ("pilot", 99, False)
    assert service.caps == Caps(calls=2)


@pytest.mark.parametrize(
    ("stated", "in_bulk", "width"), [((), False, 16), ((), True, 64), (("--max-batch", "16"), True, 16)]
)
def test_a_batch_takes_wider_passes_unless_told_otherwise(parsed, stated, in_bulk, width):
    options = parsed("--model", folders.folder("smollm2"), *stated)
    with mock.patch("turnrail.runtime.engines.embedded.engine.EmbeddedEngine", wraps=EmbeddedEngine) as made:
        open_service(options.model, options.engine, None, in_bulk=in_bulk)
    assert made.call_args.kwargs["max_batch"] == width


def test_keys_stay_out_of_a_printed_value(parsed):
    remote = ("--engine", "vllm", "--engine-url", "http://127.0.0.1:1")
    assert "secret" not in repr(parsed("--api-key", "secret", "--engine-key", "secret", *remote))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--port", "70000"], "--port"),
        (["--workers", "0"], "--workers"),
        (["--context-length", "-4"], "--context-length"),
        (["--stall-seconds", "nan"], "--stall-seconds"),
        (["--cache-bytes", "plenty"], "such as 500000, 64MB"),
        (["--api-key", ""], "not empty"),
        (["--allowed-origin", "localhost:3000"], "is not an origin such as"),
        (["--record", ""], "--record"),
        (["--model", ""], "--model"),
        (["--engine", "llama"], "'embedded', 'vllm', 'sglang', 'noise'"),
        (["--engine", "vllm"], "add --engine-url"),
        (["--engine-url", "http://127.0.0.1:1"], "is for --engine vllm or sglang"),
        (["--engine", "noise", "--device", "cpu"], "is for --engine embedded"),
        (["--workers", "2"], "its own copy of the weights"),
    ],
)
def test_a_bad_flag_is_named(monkeypatch, arguments, words):
    monkeypatch.setattr(serve, "run", pytest.fail)
    result = turnrail("serve", *arguments)
    assert result.exit_code == 2
    assert words in result.stderr


def test_a_variable_for_another_engine_only_warns(monkeypatch):
    monkeypatch.setattr(serve, "run", lambda _: None)
    result = turnrail("serve", "--engine", "noise", env={"TURNRAIL_DEVICE": "cpu"})
    assert result.exit_code == 0
    assert "TURNRAIL_DEVICE is not used" in result.stderr


@pytest.mark.parametrize(
    ("address", "key", "warns"),
    [("0.0.0.0", None, True), ("::", None, True), ("0.0.0.0", "k", False), ("::1", None, False)],
)
def test_exposure_without_a_key_warns(parsed, address, key, warns):
    cautions = serve.cautions(parsed(TURNRAIL_API_KEY=key), address)
    assert ["--api-key" in caution for caution in cautions] == [True] * warns
