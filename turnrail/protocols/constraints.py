"""Recognise a constraint in a field that this server does not read.

Ignoring such a field would give a reply that looks right and is not, so it is refused. The spellings of every
route and of other servers are listed once, here. A body model only says where each kind belongs on its route.
"""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from enum import Enum, auto
from functools import lru_cache
from typing import Any


class Kind(Enum):
    ANSWER = auto()
    """The shape of the reply's text."""
    INPUT = auto()
    """A tool's parameters or grammar, or a loose piece of a schema."""
    TOOLS = auto()
    PARALLEL = auto()
    STOP = auto()
    LIMIT = auto()
    TOKENS = auto()
    """Tokens that are allowed or banned."""
    RUN_ON = auto()
    """A demand that the model write on past its end."""


Advice = Mapping[Kind, str]
"""What to send instead, for each kind of constraint that could be meant at some place in a request."""

_SPELLINGS = {
    Kind.ANSWER: (
        "response_format output_format format schema json_schema response_schema response_json_schema "
        "response_model output_schema structured_outputs structural_tag grammar ebnf regex "
        "guided_choice guided_grammar guided_json guided_regex"
    ),
    Kind.INPUT: (
        "parameters params parameters_json_schema parameter_definitions input_schema args_schema args "
        "arguments properties required enum syntax definition"
    ),
    Kind.TOOLS: "tools functions tool_choice function_call allowed_tools",
    Kind.PARALLEL: "parallel_tool_calls disable_parallel_tool_use",
    Kind.STOP: "stop stop_sequences stop_token_ids stop_regex",
    Kind.LIMIT: "max_tokens max_completion_tokens max_output_tokens max_new_tokens n_predict",
    Kind.TOKENS: "allowed_token_ids bad_words",
    Kind.RUN_ON: "min_tokens min_new_tokens ignore_eos",
}
_KINDS = {name: kind for kind, names in _SPELLINGS.items() for name in names.split()}


def misplaced(
    holder: Mapping[str, Any], name: str, advice: Advice, read: frozenset[str], *, guess: bool
) -> tuple[str, str] | None:
    """If the unread field `name` holds a constraint: its path from `holder`, and what to send instead.

    `read` names the fields of `holder` that are read. `guess` also looks for misspellings, which is slow.
    """
    value = holder[name]
    spelling = _spelling(name[:64], guess=guess)
    if spelling is not None and _KINDS[spelling] in advice:
        if not _binds(spelling, value) or _repeats(holder, read, _KINDS[spelling], value):
            return None
        return name, advice[_KINDS[spelling]]
    if Kind.ANSWER in advice and _is_object_schema(value):
        return name, advice[Kind.ANSWER]
    for inner, kind in _wrapped(name, value):
        if kind in advice:
            return f"{name}.{inner}", advice[kind]
    return None


def _spelling(name: str, *, guess: bool) -> str | None:
    """The known spelling that `name` stands for, as `inputSchema` does for `input_schema`."""
    if name in _KINDS:
        return name
    if name.startswith("guided_") and name != "guided_decoding_backend":
        return "guided_grammar"
    return _nearest(name) if guess else None


@lru_cache(maxsize=1024)
def _nearest(name: str) -> str | None:
    snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
    return next(iter(get_close_matches(snake_case, _KINDS, n=1, cutoff=0.88)), None)


def _binds(spelling: str, value: Any) -> bool:
    """Whether the value constrains anything. Clients often send one that leaves the reply free."""
    match spelling, value:
        case "parallel_tool_calls", _:
            return value is False
        case "format", str():
            # Ollama's JSON mode. Other words name the format of something else.
            return value.startswith("json")
        case "tool_choice" | "function_call", "auto":
            return False
        case "json_schema" | "guided_json", {}:
            # Even an empty schema asks for JSON.
            return True
        case _, int():
            return value > 0
    return bool(value) and value != {"type": "text"}


def _repeats(holder: Mapping[str, Any], read: frozenset[str], kind: Kind, value: Any) -> bool:
    """A client that writes for several servers may state one constraint under several names."""
    return kind is not Kind.PARALLEL and any(
        _KINDS.get(name) is kind and holder.get(name) == value for name in read
    )


def _is_object_schema(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "object" and "properties" in value


def _wrapped(name: str, value: Any) -> Iterator[tuple[str, Kind]]:
    """The constraints one level down, as in `text.format` on chat or `nvext.guided_json`."""
    if not isinstance(value, dict):
        return
    for inner in sorted(value.keys() & _KINDS.keys()):
        kind = _KINDS[inner]
        # A `max_tokens` or a `stop` inside a feature that we lack is about that feature, not the reply.
        if (kind in (Kind.ANSWER, Kind.INPUT) or name == "extra_body") and _binds(inner, value[inner]):
            yield inner, kind
