"""What gpt-oss's template needs before it will show all of a conversation."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from turnrail.chat import Call, Message, Tool
from turnrail.prompt.conversation import Conversation, last_answer, orphan, paired, spaced_json
from turnrail.prompt.template import Jinja

_SHOWN_AS_ANY = re.compile(r'"(\$ref|anyOf|allOf)": ')
_USER_BRANCH = "{%- elif message.role == 'user' -%}"
_SYSTEM_BRANCH = """{%- elif message.role == 'system' -%}
    {{- "<|start|>developer<|message|>" + message.content + "<|end|>" }}"""


def _adapt(conversation: Conversation) -> Conversation:
    closed = conversation.closed
    messages = (*_one_call_a_turn(closed), *conversation.messages[len(closed) :])
    return replace(conversation, messages=messages, tools=tuple(map(_printable, conversation.tools)))


def _one_call_a_turn(messages: Sequence[Message]) -> Iterator[Message]:
    """The template shows a turn's first call only, and names a result after the call just before it."""
    results: defaultdict[tuple[int, Call], deque[Message]] = defaultdict(deque)
    turn = 0
    for position, (message, answered) in enumerate(paired(messages)):
        if message.role == "assistant":
            turn = position
        elif answered:
            results[turn, answered].append(message)
        elif message.role == "tool":
            raise orphan(message)

    forgotten = last_answer(messages)
    for position, message in enumerate(messages):
        if not message.calls:
            if message.role != "tool":
                yield message
            continue
        # Text beside a call counts as analysis, which is forgotten once an answer follows. The user saw it.
        if position < forgotten and message.text:
            yield Message("assistant", message.content)
        analysis = (
            "" if position < forgotten else "\n\n".join(filter(None, [message.reasoning, message.text]))
        )
        for call in message.calls:
            yield Message("assistant", reasoning=analysis, calls=(call,))
            analysis = ""
            if results[position, call]:
                yield results[position, call].popleft()


def _printable(tool: Tool) -> Tool:
    function = dict(tool.declaration["function"])
    description, parameters = function.get("description") or "", function.get("parameters")
    if _SHOWN_AS_ANY.search(schema := spaced_json(parameters)):
        description += f"\n// Parameters as JSON Schema: {schema}"
    if isinstance(parameters, Mapping) and isinstance(parameters.get("properties"), Mapping):
        properties = {key: _with_text_default(member) for key, member in parameters["properties"].items()}
        function["parameters"] = {**parameters, "properties": properties}
    return replace(
        tool, declaration={**tool.declaration, "function": function | {"description": description}}
    )


def _with_text_default(schema: Any) -> Any:
    """Beside `enum` or `oneOf`, the template adds the default to a string."""
    has_choices = isinstance(schema, Mapping) and (schema.get("enum") or schema.get("oneOf"))
    if has_choices and not isinstance(schema.get("default", ""), str):
        return {**schema, "default": spaced_json(schema["default"])}
    return schema


HARMONY = Jinja(
    adapt=_adapt,
    one_system=True,
    edits=(
        # It drops a system message that is not first.
        (_USER_BRANCH, _SYSTEM_BRANCH + _USER_BRANCH),
        # For each call it searches all later messages for an answer. `_adapt` has done that in one pass.
        ("loop_messages[loop.index:]", "[]"),
    ),
)
