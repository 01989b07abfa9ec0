"""What a description file may hold, beyond the right types.

A model's folder can bring such a file from anywhere. Its markers and patterns become regular expressions and
grammars, so each is bounded here, before anything is built from it.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from turnrail.codecs.keyed import Keyed
from turnrail.formats.description import FormatDescription
from turnrail.formats.stored import BadField, is_data, within
from turnrail.parsers.description import HOLES
from turnrail.prompt.reasoning import EFFORTS
from turnrail.prompt.template import Jinja

MAX_MARKER = 256
MAX_TEXT = 16384
"""For the strings outside `reply`, which may be pieces of a prompt or of a template."""
MAX_ENTRIES = 32
MAX_HEADS = 16
"""Each of `bare` goes with each of `heads`, and the parser looks for them all at once."""
MAX_HOLES = 4
MAX_DEPTH = 8
MAX_GROWTH = 64
"""How many times longer a template could become through `edits`, each of which may feed the next."""
MAX_KEY_GROWTH = 4096
"""The same for a key and `escapes`. XML's five entities come to 2880."""
MAX_WAYS = 1024
"""The ways in which a pattern could be tried at one place in a reply."""

_WITH_HOLES = tuple(
    f"reply.calls.{field}" for field in ("heads", "trailer", "arguments.head", "arguments.loose_tail.named")
)
_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_SURROGATE = re.compile("[\ud800-\udfff]")
_SAMPLING = {
    "temperature": (0, 2),
    "top_p": (0.01, 1),
    "top_k": (0, 65536),
    "min_p": (0, 1),
    "presence_penalty": (-2, 2),
    "repetition_penalty": (0.01, 2),
}

_ESCAPE = r"\\[ndsw\W]"
_ATOM = rf"(?:{_ESCAPE}|\[\^?(?:{_ESCAPE}|[^\\\[\]])+\]|[^\\\[\](){{}}|?*+^$])"
_STEP = re.compile(
    rf"\||{_ATOM}(?:(?P<optional>\?)|\{{(?P<least>\d{{1,2}}),(?P<most>\d{{1,2}})\}})?", re.ASCII
)


def check_sizes(value: Any, at: str = "", depth: int = 0) -> None:
    """Check the file's JSON, whatever its fields are."""
    if isinstance(value, str):
        _check_text(value, at)
    elif isinstance(value, dict | list):
        if len(value) > MAX_ENTRIES:
            raise BadField(at or "the file", f"it has more than {MAX_ENTRIES} entries")
        if depth > MAX_DEPTH:
            raise BadField(at, "it is nested too deeply")
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(step, str) and not _NAME.fullmatch(step):
                raise BadField(within(at, ascii(step[:40])), "there is no such field")
            check_sizes(item, within(at, step), depth + 1)


def check_values(description: FormatDescription) -> None:
    for field, why in _problems(description):
        raise BadField(field, why)


def _check_text(text: str, at: str) -> None:
    is_marker = at.startswith("reply.")
    if len(text) > (most := MAX_MARKER if is_marker else MAX_TEXT):
        raise BadField(at, f"it is longer than {most} characters")
    holes = HOLES.findall(text) if is_marker else []
    if holes and not at.startswith(_WITH_HOLES):
        raise BadField(at, f"{{{holes[0]}}} is a hole, which this marker cannot have")
    if len(holes) > MAX_HOLES:
        raise BadField(at, f"it has more than {MAX_HOLES} holes")
    if _SURROGATE.search(text):
        raise BadField(at, "it holds half of a surrogate pair")


def _problems(description: FormatDescription) -> Iterator[tuple[str, str]]:
    if not _NAME.fullmatch(description.name):
        yield "name", "it must be 1 to 64 letters, digits, dots, dashes or underscores"
    if bool(description.reasoning) != bool(description.reply.think):
        yield "reasoning", "a format that reasons needs both this, if only as {}, and `reply.think`"
    if description.reasoning and not set(description.reasoning.efforts) <= set(EFFORTS):
        yield "reasoning.efforts", f"each must be one of {', '.join(EFFORTS)}"
    yield from _sampling_problems(description.card_sampling)
    # A writer that holds code is a family's own, which the file only names.
    if (
        isinstance(description.writer, Jinja)
        and is_data(description.writer)
        and _growth(description.writer.edits) > MAX_GROWTH
    ):
        yield (
            "writer.edits",
            f"they could make the template {MAX_GROWTH} times as long; quote more of it in each",
        )
    if calls := description.reply.calls:
        if isinstance(description.writer, Jinja) and not description.writer.calls:
            yield "writer.calls", "it cannot be false where the reply has calls"
        if len(calls.heads) * max(len(calls.bare), 1) > MAX_HEADS:
            yield "reply.calls.heads", f"with `bare`, they give more than {MAX_HEADS} ways to begin a call"
        if isinstance(calls.arguments, Keyed):
            yield from _keyed_problems(calls.arguments, "reply.calls.arguments")


def _keyed_problems(codec: Keyed, at: str) -> Iterator[tuple[str, str]]:
    if max(_growth(codec.escapes), _growth([pair[::-1] for pair in codec.escapes])) > MAX_KEY_GROWTH:
        yield f"{at}.escapes", f"they could make a key over {MAX_KEY_GROWTH} times as long"
    if codec.loose_tail and (why := _pattern_problem(codec.loose_tail.pattern)):
        yield f"{at}.loose_tail.pattern", why


def _sampling_problems(sampling: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    for name, value in sampling.items():
        if name not in _SAMPLING:
            yield f"card_sampling.{name}", f"there is no such field; use {', '.join(_SAMPLING)}"
        elif not _SAMPLING[name][0] <= value <= _SAMPLING[name][1]:
            yield f"card_sampling.{name}", "it must be from {} to {}".format(*_SAMPLING[name])


def _growth(edits: Sequence[tuple[str, str]]) -> float:
    return math.prod(max(len(new) / len(old), 1) if old else math.inf for old, new in edits)


def _pattern_problem(pattern: str) -> str | None:
    """With no groups and no open repeats, the work of a match is the product of the repeats' ranges."""
    steps = list(_STEP.finditer(pattern))
    if "".join(step[0] for step in steps) != pattern:
        return "it may hold only characters, classes, `?`, `{m,n}` up to 99, and `|`"
    try:
        re.compile(pattern)
    except re.error as error:
        return f"it is not a regular expression ({error.msg})"
    choices: list[list[re.Match[str]]] = [[]]
    for step in steps:
        if step[0] == "|":
            choices.append([])
        else:
            choices[-1].append(step)
    if not all(choice and choice[0][0] == "<" for choice in choices):
        return "each of its choices must start with `<`"
    if sum(math.prod(map(_ways, choice)) for choice in choices) > MAX_WAYS:
        return "it has so many optional and repeated parts that matching it would be slow"
    return None


def _ways(step: re.Match[str]) -> int:
    if step["most"]:
        return int(step["most"]) - int(step["least"]) + 1
    return 2 if step["optional"] else 1
