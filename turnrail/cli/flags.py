"""Every flag, and the options that they add up to."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, get_args

import click
from click.core import ParameterSource

from turnrail.chat import Caps, ImageLimits
from turnrail.cli.options import (
    DEFAULT_MODEL,
    BatchOptions,
    EngineKind,
    EngineOptions,
    ModelOptions,
    ServeOptions,
)
from turnrail.cli.terminal import CommandError, warn
from turnrail.cli.values import bounded, key, origins, path, port, positive, seconds, size, text, url, whole
from turnrail.model.overrides import given_format, given_template
from turnrail.runtime.engines import WEIGHTS
from turnrail.server.settings import Settings


def _flag(
    spelling: str, help: str, type: Any = text, default: Any = None, short: str = "", **details: Any
) -> click.Option:
    """`spelling` is the flag as the help shows it: `--port N`, or `--json` for a switch."""
    name, _, metavar = spelling.partition(" ")
    variable = "TURNRAIL_" + name.removeprefix("--").replace("-", "_").upper()
    if not metavar:
        return click.Option([name], envvar=variable, help=help, is_flag=True)
    details |= {"metavar": metavar, "type": type, "default": default, "show_default": not callable(default)}
    return click.Option([name, *filter(None, [short])], envvar=variable, help=help, **details)


def _cap(field: str, help: str, least: int = 1) -> click.Option:
    """A cap's flag has no default of its own, so that a recording's value holds unless the flag is given."""
    help = f"{help}  [default: {getattr(Caps(), field)}]"
    return _flag(f"--max-{field.replace('_', '-')} N", help, bounded(least, 65536))


def _served_url() -> str:
    """Where `turnrail serve` would listen, with the same variables and no flags."""
    host = os.environ.get("TURNRAIL_HOST", "").strip("[]") or _HOST
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{os.environ.get('TURNRAIL_PORT') or _PORT}"


_HOST, _PORT = "127.0.0.1", 8000
_DEFAULT = Settings()
_IMAGES = ImageLimits()
_PILLOWS_MOST_PIXELS = 178_956_970
_ENGINES = get_args(EngineKind)
_LOG_LEVELS = ("debug", "info", "warning", "error")

MODEL = (
    _flag("--model NAME", f"A hub name, a folder, FILE.gguf or REPO:QUANT.  [default: {DEFAULT_MODEL}]"),
    _flag("--format NAME|FILE", "A chat format or a description file, in place of what is detected."),
    _flag("--chat-template FILE", "A Jinja template, in place of the model's own."),
    _flag("--context-length N", "The most tokens in a prompt and its reply together.", positive),
    _flag("--no-continue-assistant", "Start a new turn after a final assistant message."),
    _flag("--exact-max-tokens", "Refuse a token limit that the context cannot hold. Do not lower it."),
    _flag("--max-images N", "Images in one request. 0 serves text alone.", whole, _IMAGES.count),
    _flag("--max-image-bytes SIZE", "The largest image file.", size, _IMAGES.bytes),
    _flag("--max-image-pixels N", "Pixels in one image.", bounded(1, _PILLOWS_MOST_PIXELS), _IMAGES.pixels),
)
JSON = _flag("--json", "Print the structural tag, which a stock xgrammar engine can enforce.")
WRITE_FORMAT = _flag("--write-format FILE", "Write the format to a new description file.", path)
CAPS = (
    _cap("preamble_tokens", "Tokens of text before a call that is required.", least=0),
    _cap("whitespace", "Characters in a run of whitespace in JSON."),
    _cap("digits", "Digits in a run within a number."),
    _cap("calls", "Calls in one turn."),
    _cap("identical_calls", "Identical calls after which the turn is ended."),
    _cap("resamples", "New attempts at a value that failed the final check.", least=0),
)
_NAME = _flag("--served-model-name NAME", "The model's name in replies and in /v1/models.")
SERVER = (
    _NAME,
    _flag("--host ADDRESS", "The address to listen on.", text, _HOST),
    _flag("--port N", "The port to listen on. 0 takes a free one.", port, _PORT),
    _flag("--api-key KEY", "Demand this key on every route but /health and the inspector page.", key),
    _flag("--allowed-host NAME", "A name to answer to without a key, or *. May be repeated.", multiple=True),
    _flag(
        "--allowed-origin ORIGIN",
        "A site that may call it. May be repeated.",
        origins,
        multiple=True,
    ),
    _flag("--response-store PATH", "Keep stored responses in this SQLite file, across restarts.", path),
    _flag("--record DIR", "Write each turn, with its user text, to a file for replay.", path),
    _flag("--workers N", "Front-end processes. Not for the embedded engine.", positive, 1),
    _flag("--drain-seconds N", "How long running replies may take after SIGTERM.", whole, 120),
    _flag("--log-level LEVEL", f"One of {', '.join(_LOG_LEVELS)}.", click.Choice(_LOG_LEVELS, False), "info"),
)
LAUNCH = (
    _flag("--url URL", f"The server's address.  [default: http://{_HOST}:{_PORT}]", url, _served_url),
    _flag("--api-key KEY", "The server's key, if it has one.", key),
    _flag("--print", "Show the agent's settings as a shell command, and start nothing."),
)
_REMOTE = (
    _flag("--engine-url URL", "Where vLLM or SGLang listens."),
    _flag("--engine-key KEY", "That engine's own API key.", key),
    _flag("--first-token-seconds S", "How long that engine may take over a first token.", seconds, 600),
    _flag("--next-token-seconds S", "How long it may take over each later one.", seconds, 120),
)
_EMBEDDED = (
    _flag("--device NAME", "The embedded engine's device: cpu, cuda, cuda:1, mps.  [default: as found]"),
    _flag("--weights TYPE", f"One of {', '.join(WEIGHTS)}.", click.Choice(WEIGHTS), "auto"),
    _flag("--max-batch N", "Sequences in one forward pass.  [default: 16, or up to 64 in a batch]", positive),
    _flag("--cache-bytes SIZE", "Memory for the KV cache.  [default: half of what is free]", size),
    _flag("--no-drafts", "Do not check guessed tokens ahead in each forward pass."),
)
ENGINE = (
    _flag("--engine KIND", f"One of {', '.join(_ENGINES)}.", click.Choice(_ENGINES), "embedded"),
    *_REMOTE,
    *_EMBEDDED,
    _flag("--trust-remote-code", "Let the embedded engine run code from the model's repository."),
)
_REQUEST_LIMITS = (
    _flag(
        "--max-body-bytes SIZE", "The largest request body.  [default: 32MiB, or 128MiB with images]", size
    ),
    _flag("--max-json-depth N", "The deepest nesting in a request.", positive, _DEFAULT.max_json_depth),
    _flag("--max-choices N", "The largest n.", positive, _DEFAULT.max_choices),
    _flag("--max-running N", "Generations at the engine at once.", positive, _DEFAULT.max_running),
)
BATCH = (
    _flag("--output FILE", "The file of results. A run resumes from it.", path, short="-o", required=True),
    _flag("--engine-wait-seconds S", "How long to wait for an engine that is away.", seconds, 300),
    _NAME,
    *_REQUEST_LIMITS,
)
LIMITS = (
    *_REQUEST_LIMITS,
    _flag("--max-queued N", "Requests held beyond those. More get a 429.", whole, _DEFAULT.max_queued),
    _flag("--stall-seconds S", "How long a client may stall.", seconds, _DEFAULT.stall_seconds),
    _flag("--keep-alive-seconds S", "The longest silence in a stream.", seconds, _DEFAULT.keep_alive_seconds),
    _flag(
        "--response-store-bytes SIZE",
        "Space for responses that previous_response_id can name.",
        size,
        _DEFAULT.response_store_bytes,
    ),
)


def model_options(values: Mapping[str, Any]) -> ModelOptions:
    caps = {cap.name: values.get(f"max_{cap.name}") for cap in fields(Caps)}
    return ModelOptions(
        model=values["model"],
        format=values["format"] and given_format(values["format"], CommandError),
        template=values["chat_template"] and given_template(values["chat_template"], CommandError),
        context_length=values["context_length"],
        continue_assistant=not values["no_continue_assistant"],
        exact_max_tokens=values["exact_max_tokens"],
        caps={name: value for name, value in caps.items() if value is not None},
        image_limits=ImageLimits(values["max_images"], values["max_image_bytes"], values["max_image_pixels"]),
    )


def serve_options(context: click.Context, values: Mapping[str, Any]) -> ServeOptions:
    engine = _engine_options(context, values)
    if engine.engine == "embedded" and values["workers"] > 1:
        raise CommandError(
            "With the embedded engine each worker would load its own copy of the weights; "
            "leave out --workers, since one process batches requests, or use --engine vllm or sglang."
        )
    limits = {str(flag.name): values[str(flag.name)] for flag in LIMITS}
    settings = Settings(
        api_key=values["api_key"],
        allowed_hosts=_listed(values["allowed_host"]),
        allowed_origins=_listed(values["allowed_origin"]),
        response_store=values["response_store"],
        **limits,
    )
    stated = {**values, "model": model_options(values), "engine": engine, "settings": settings}
    return ServeOptions(**{field.name: stated[field.name] for field in fields(ServeOptions)})


def batch_options(context: click.Context, values: Mapping[str, Any]) -> BatchOptions:
    stated = {**values, "engine": _engine_options(context, values), "model": model_options(values)}
    return BatchOptions(**{field.name: stated[field.name] for field in fields(BatchOptions)})


def _listed(entries: Iterable[str]) -> tuple[str, ...]:
    """A repeated flag's values, each of which may be a list with commas."""
    return tuple(value for entry in entries for value in entry.split(",") if value)


def _engine_options(context: click.Context, values: Mapping[str, Any]) -> EngineOptions:
    engine = values["engine"]
    for group, its_engines in ((_REMOTE, ("vllm", "sglang")), (_EMBEDDED, ("embedded",))):
        if engine in its_engines:
            continue
        for flag in group:
            source = context.get_parameter_source(str(flag.name))
            clash = f"is for --engine {' or '.join(its_engines)}, and the engine is {engine}"
            if source is ParameterSource.COMMANDLINE:
                raise CommandError(f"{flag.opts[0]} {clash}; change the engine, or leave the flag out.")
            if source is ParameterSource.ENVIRONMENT:
                warn(f"{flag.envvar} is not used: it {clash}.")
    if engine in ("vllm", "sglang") and not values["engine_url"]:
        raise CommandError(
            f"--engine {engine} needs the address that the engine listens on; add --engine-url URL."
        )
    return EngineOptions(**{field.name: values[field.name] for field in fields(EngineOptions)})
