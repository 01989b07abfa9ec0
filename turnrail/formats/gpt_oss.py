"""gpt-oss's Harmony. A turn ends with its final message or with its one call.

    <|start|>assistant<|channel|>analysis<|message|>I need the gauge.<|end|>
    <|start|>assistant to=functions.tide<|channel|>commentary json<|message|>{"port": "Oban"}<|call|>

The line break is not on the wire. The prompt comes from the model's template, which would lose parts of a
conversation and of a tool's schema, so both are adapted to it first.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from turnrail.chat import Call, Message
from turnrail.codecs.json_object import JsonObject
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.description import Calls, Channel, ReplyFormat
from turnrail.prompt.conversation import Conversation, last_answer, paired, spaced_json
from turnrail.prompt.keywords import listed, members, properties, required, stated, unlisted, with_root_note
from turnrail.prompt.memo import JsonMemo
from turnrail.prompt.reasoning import Reasoning
from turnrail.prompt.template import Jinja

_ADDRESSES = (" to=functions.{name}<|channel|>commentary", "<|channel|>commentary to=functions.{name}")
_CONTENT_TYPES = (" json", " <|constrain|>json", "<|constrain|>json")

HARMONY = ReplyFormat(
    controls=("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"),
    stops=("<|return|>", "<|call|>"),
    cues=("<|start|>assistant",),
    between="<|start|>assistant",
    think=Channel("<|channel|>analysis<|message|>", "<|end|>"),
    response=Channel("<|channel|>final<|message|>"),
    calls=Calls(
        open="",
        heads=tuple(f"{address}{kind}<|message|>" for address in _ADDRESSES for kind in _CONTENT_TYPES),
        arguments=JsonObject(),
        tail="",
        separator=None,
        after_response=False,
    ),
)

_INDENT = "    "
_SCALARS = {"string": "string", "number": "number", "integer": "number", "boolean": "boolean"}
_BESIDE = frozenset({"description", "default"})
"""What the template prints beside a parameter or a `oneOf` choice, and beside nothing deeper."""
_NO_NOTATION = re.compile(r'"(\$ref|\$dynamicRef|anyOf|allOf)": ')
"""Both the template and the library print these as `any`, so the whole schema is shown as JSON."""

_USER_BRANCH = "{%- elif message.role == 'user' -%}"
_SYSTEM_BRANCH = """{%- elif message.role == 'system' -%}
    {{- "<|start|>developer<|message|>" + message.content + "<|end|>" }}"""


def _adapt(conversation: Conversation) -> Conversation:
    closed = conversation.closed
    messages = (*_one_call_a_turn(closed), *conversation.messages[len(closed) :])
    tools = tuple(replace(tool, declaration=_printable(tool.declaration)) for tool in conversation.tools)
    return replace(conversation, messages=messages, tools=tools)


def _one_call_a_turn(messages: Sequence[Message]) -> Iterator[Message]:
    """The template shows a turn's first call only, and names a result after the call just before it."""
    results: defaultdict[tuple[int, Call], deque[Message]] = defaultdict(deque)
    turn = 0
    for position, (message, answered) in enumerate(paired(messages)):
        if message.role == "assistant":
            turn = position
        elif answered:
            results[turn, answered].append(message)

    forgotten = last_answer(messages)
    for position, message in enumerate(messages):
        if not message.calls:
            if message.role != "tool":
                yield message
            continue
        # Text beside a call is analysis, which an answer erases. The user saw it, so it then stays as a turn.
        analysis = ""
        if position >= forgotten:
            analysis = "\n\n".join(filter(None, [message.reasoning, message.text]))
        elif message.text:
            yield Message("assistant", message.content)
        for call in message.calls:
            yield Message("assistant", reasoning=analysis, calls=(call,))
            analysis = ""
            if results[position, call]:
                yield results[position, call].popleft()


@JsonMemo
def _printable(declaration: Mapping[str, Any]) -> Mapping[str, Any]:
    """A tool's declaration, rewritten so that the template shows all of its schema.

    The template prints a schema as TypeScript and loses much of it: nested descriptions, the fields of an
    array's items, enums of anything but strings, and every bound. A parameter that it prints whole is left to
    it. Any other is written in the notation of OpenAI's harmony library, with a comment for the keywords that
    the library omits too:

        fish: {
            // minimum: 1
            grams: number,
            }[],
    """
    function = dict(declaration["function"])
    function["description"] = function.get("description") or ""
    parameters = function.get("parameters")
    if as_json := _NO_NOTATION.search(schema := spaced_json(parameters)):
        function["description"] += f"\n// Parameters as JSON Schema: {schema}"
    if fields := properties(parameters):
        fields = {
            key: _with_text_default(field if as_json or _is_printed(field, _BESIDE) else _written(field))
            for key, field in fields.items()
        }
        function["parameters"] = {**members(parameters), "properties": fields}
    declaration = {**declaration, "function": function}
    return declaration if as_json else with_root_note(declaration, "// ")


def _is_printed(schema: Any, beside: frozenset[str] = frozenset()) -> bool:
    """Whether the template shows all of `schema`."""
    rest = {keyword: value for keyword, value in stated(schema).items() if keyword not in beside}
    kind = rest.pop("type", None)
    if kind == "array":
        items = rest.pop("items", {})
        # It drops the choices among an array's items, and has no room for an item of several fields.
        fits = isinstance(items, Mapping) and not _has_choices(items) and len(properties(items)) < 2
        return fits and rest.keys() <= {"nullable"} and _is_printed(items)
    if isinstance(kind, list):
        return not rest
    if isinstance(choices := rest.pop("oneOf", None), list):
        return not rest and all(_is_printed(choice, _BESIDE) for choice in choices)
    if kind == "object":
        return unlisted(schema).keys() <= beside and all(map(_is_printed, properties(schema).values()))
    if kind == "string" and isinstance(values := rest.pop("enum", None), list):
        return not rest and all(isinstance(value, str) for value in values)
    if kind == "string":
        return rest.keys() <= {"nullable"}
    return not rest and kind != "null" and schema is not False


def _written(schema: Any) -> dict[str, Any]:
    """A stand-in that makes the template print our text: it copies a list of one type name as it is."""
    text, rest = _type(schema, _INDENT)
    default = {"default": schema["default"]} if "default" in members(schema) else {}
    return {"type": [text], "description": "\n// ".join(_comments(rest, "default")), **default}


def _type(schema: Any, indent: str) -> tuple[str, dict[str, Any]]:
    """The TypeScript for `schema`, and the keywords that it does not express."""
    rest = stated(schema)
    kind = rest.pop("type", None)
    if isinstance(rest.get("enum"), list):
        choices = list(map(spaced_json, rest.pop("enum")))
    elif "const" in rest:
        choices = [spaced_json(rest.pop("const"))]
    elif isinstance(rest.get("oneOf"), list) and "properties" not in rest:
        lines = "".join(f"\n{indent}| {_choice(choice, indent)}" for choice in rest.pop("oneOf"))
        return f"{lines}\n{indent}", rest
    elif schema is False:
        choices = []
    else:
        implied = "object" if "properties" in rest else "array" if "items" in rest else "any"
        kinds = dict.fromkeys(map(str, kind if isinstance(kind, list) else [kind or implied]))
        choices = [_of_kind(each, schema, rest, indent) for each in kinds]
    if rest.pop("nullable", None) and "null" not in choices:
        choices.append("null")
    return " | ".join(choices) or "never", rest


def _of_kind(kind: str, schema: Any, rest: dict[str, Any], indent: str) -> str:
    """Takes the keywords that it expresses out of `rest`."""
    if kind == "object" and "properties" in rest:
        del rest["properties"]
        if "required" not in unlisted(schema):
            rest.pop("required", None)
        needed = required(schema)
        fields = [_field(key, key in needed, field, indent) for key, field in properties(schema).items()]
        return "{\n" + "".join(fields) + indent + "}"
    if kind != "array":
        return _SCALARS.get(kind, kind)
    if not isinstance(rest.get("items"), Mapping):
        return "any[]"
    items = rest.pop("items")
    text, of_items = _type(items, indent)
    if of_items:
        rest["items"] = of_items
    return f"({text})[]" if _has_choices(items) else f"{text}[]"


def _has_choices(schema: Mapping[str, Any]) -> bool:
    return any(map(schema.get, ("enum", "oneOf", "nullable"))) or isinstance(schema.get("type"), list)


def _field(key: str, is_required: bool, schema: Any, indent: str) -> str:
    text, rest = _type(schema, indent + _INDENT)
    comments = "".join(f"{indent}// {line}\n" for line in _comments(rest, "default"))
    default = f" // default: {spaced_json(rest['default'])}" if "default" in rest else ""
    return f"{comments}{indent}{key}{'' if is_required else '?'}: {text},{default}\n"


def _choice(schema: Any, indent: str) -> str:
    text, rest = _type(schema, indent + _INDENT)
    comment = " ".join(_comments(rest))
    return f"{text} // {comment}" if comment else text


def _comments(keywords: Mapping[str, Any], *elsewhere: str) -> list[str]:
    """The lines of the description, then one for the other keywords."""
    others = {key: value for key, value in keywords.items() if key not in ("description", *elsewhere)}
    description = str(keywords.get("description", "")).splitlines()
    return [*description, listed(others)] if others else description


def _with_text_default(schema: Any) -> Any:
    """Beside `enum` or `oneOf`, the template adds the default to a string."""
    keywords = members(schema)
    if (keywords.get("enum") or keywords.get("oneOf")) and not isinstance(keywords.get("default", ""), str):
        return {**schema, "default": spaced_json(schema["default"])}
    return schema


_WRITER = Jinja(
    adapt=_adapt,
    one_system=True,
    edits=(
        # It drops a system message that is not first.
        (_USER_BRANCH, _SYSTEM_BRANCH + _USER_BRANCH),
        # For each call it searches all later messages for an answer. `_adapt` has done that in one pass.
        ("loop_messages[loop.index:]", "[]"),
        # It quotes and escapes a tool's result. OpenAI's harmony library shows the text as it is.
        ("message.content|tojson", "message.content"),
        ("message.content | tojson", "message.content"),
        # It prints `any[]` for an array whose item type is long.
        ("inner_type|length > 50", "false"),
    ),
)

FORMATS = (
    FormatDescription(
        "gpt_oss",
        Signs(template=("<|channel|>analysis<|message|>", "<|channel|>final<|message|>")),
        _WRITER,
        HARMONY,
        Reasoning(("low", "medium", "high"), optional=False),
    ),
)
