"""What gpt-oss's template needs before it will show all of a conversation."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from turnrail.chat import Call, Message
from turnrail.prompt.conversation import Conversation, last_answer, orphan, paired
from turnrail.prompt.harmony_tools import printable
from turnrail.prompt.memo import JsonMemo
from turnrail.prompt.template import Jinja

_PRINTABLE = JsonMemo(printable)
_USER_BRANCH = "{%- elif message.role == 'user' -%}"
_SYSTEM_BRANCH = """{%- elif message.role == 'system' -%}
    {{- "<|start|>developer<|message|>" + message.content + "<|end|>" }}"""


def _adapt(conversation: Conversation) -> Conversation:
    closed = conversation.closed
    messages = (*_one_call_a_turn(closed), *conversation.messages[len(closed) :])
    tools = tuple(replace(tool, declaration=_PRINTABLE(tool.declaration)) for tool in conversation.tools)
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


HARMONY = Jinja(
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
