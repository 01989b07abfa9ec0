"""SmolLM2 Instruct, as its model card shows. Only the stop is a control token.

    <tool_call>[{"name": "tide", "arguments": {"port": "Oban"}}]</tool_call><|im_end|>

Its template knows nothing of tools, so they are written into the messages.

Limit: while tools are declared, a plain response cannot hold `<tool_call>`.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from turnrail.chat import Call, Message
from turnrail.codecs.json_object import JsonObject
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.description import Calls, ReplyFormat
from turnrail.prompt.conversation import Conversation, arguments_of, paired, spaced_json, with_system_note
from turnrail.prompt.template import Jinja

SMOLLM2 = ReplyFormat(
    stops=("<|im_end|>",),
    calls=Calls(
        open="<tool_call>",
        first="[",
        heads=('{"name": "{name}", "arguments": ',),
        arguments=JsonObject(),
        tail="}",
        separator=", ",
        close="]</tool_call>",
        may_be_empty=True,
        bare=("[", ""),
    ),
)

_TOOLS = """\
You are an expert in composing functions. You are given a question and a set of possible functions. \n\
Based on the question, you will need to make one or more function/tool calls to achieve the purpose. \n\
If none of the functions can be used, point it out and refuse to answer. \n\
If the given question lacks the parameters required by the function, also point it out.

You have access to the following tools:
<tools>TOOLS</tools>

The output MUST strictly adhere to the following format, and NO other text MUST be included.
The example format is as follows. Please make sure the parameter type is correct. \
If no function call is needed, please make the tool calls an empty list '[]'.
<tool_call>[
{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},
... (more tool calls as required)
]</tool_call>"""

# The card shows no results. Given one bare, or in tags, the model repeats its call for ever.
_AFTER_RESULTS = "Now answer my question{}, without a tool call."


def _tools_as_text(conversation: Conversation) -> Conversation:
    nudge = _AFTER_RESULTS.format("" if conversation.answer else " in plain words")
    must_call = conversation.tool_choice.kind in ("required", "named")
    messages: list[Message] = []
    for is_result, run in groupby(paired(conversation.messages), key=lambda pair: pair[0].role == "tool"):
        if is_result:
            lines = [f"Result of {call.name if call else 'a tool'}: {result.text}" for result, call in run]
            messages.append(Message("user", ("\n".join(lines if must_call else [*lines, nudge]),)))
        else:
            messages += [Message(m.role, (m.text + _calls(m.calls),)) for m, _ in run]
    conversation = replace(conversation, messages=tuple(messages))
    if not conversation.tools or conversation.tool_choice.kind == "none":
        return replace(conversation, tools=())
    declarations = spaced_json([tool.declaration for tool in conversation.tools])
    return with_system_note(conversation, _TOOLS.replace("TOOLS", declarations))


def _calls(calls: Sequence[Call]) -> str:
    listed = [{"name": call.name, "arguments": arguments_of(call)} for call in calls]
    return f"<tool_call>{spaced_json(listed)}</tool_call>" if calls else ""


FORMATS = (
    FormatDescription(
        "smollm2",
        Signs(template=("<|im_start|>", "named SmolLM"), without=("think",)),
        Jinja(adapt=_tools_as_text),
        SMOLLM2,
        card_sampling={"temperature": 0.2, "top_p": 0.9},
    ),
)
