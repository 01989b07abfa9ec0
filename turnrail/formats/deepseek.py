"""DeepSeek V4's DSML. Its maker ships an encoder instead of a template.

    <｜begin▁of▁sentence｜>Be brief.<｜User｜>Hi.<｜Assistant｜><think>I need the gauge.</think>Checking.

    <｜DSML｜tool_calls>
    <｜DSML｜invoke name="tide">
    <｜DSML｜parameter name="port" string="true">Oban</｜DSML｜parameter>
    </｜DSML｜invoke>
    </｜DSML｜tool_calls><｜end▁of▁sentence｜>

Within a tag, only `｜DSML｜` is a control token.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from turnrail.chat import Call, Message
from turnrail.codecs.keyed import Keyed
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.description import KINDS, Calls, Channel, ReplyFormat
from turnrail.prompt.conversation import (
    Conversation,
    Source,
    Traits,
    arguments_of,
    joined,
    paired,
    spaced_json,
    with_answer_note,
    with_tools_first,
)
from turnrail.prompt.memo import JsonMemo
from turnrail.prompt.reasoning import Reasoning
from turnrail.vocabulary import Segment

DEEPSEEK_V4 = ReplyFormat(
    controls=("<｜Assistant｜>", "<think>", "</think>", "｜DSML｜"),
    stops=("<｜end▁of▁sentence｜>",),
    cues=("<｜Assistant｜>",),
    think=Channel("<think>", "</think>", may_stay_open=True),
    calls=Calls(
        open="\n\n<｜DSML｜tool_calls>",
        first="\n",
        heads=('<｜DSML｜invoke name="{name}">\n',),
        arguments=Keyed(
            head='<｜DSML｜parameter name="{key}" string="{type}">',
            tail="</｜DSML｜parameter>\n",
            type_marks=tuple((kind, "true" if kind == "string" else "false") for kind in KINDS),
            blank="\n",  # DeepSeek's two encoders disagree on this line.
            # A model that goes straight to the next parameter has written its `<` before the mask can object.
            # These let that tag close the value, and the model then opens the parameter again.
            other_tails=tuple(f"{lead}<｜DSML｜parameter>\n" for lead in ("</parameter>\n", "\n", "")),
        ),
        tail="</｜DSML｜invoke>\n",
        close="</｜DSML｜tool_calls>",
    ),
)

_TOOLS = """

## Tools

You have access to a set of tools to help answer the user's question. You can invoke tools by writing a \
"<｜DSML｜tool_calls>" block like the following:

<｜DSML｜tool_calls>
<｜DSML｜invoke name="$TOOL_NAME">
<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜parameter>
...
</｜DSML｜invoke>
<｜DSML｜invoke name="$TOOL_NAME2">
...
</｜DSML｜invoke>
</｜DSML｜tool_calls>

String parameters should be specified as is and set `string="true"`. For all other types (numbers, booleans, \
arrays, objects), pass the value in JSON format and set `string="false"`.

If thinking_mode is enabled (triggered by <think>), you MUST output your complete reasoning inside \
<think>...</think> BEFORE any tool calls or final response.

Otherwise, output directly after </think> with tool calls or final response.

### Available Tool Schemas

"""
_AFTER_TOOLS = (
    "\n\nYou MUST strictly follow the above defined tool name and parameter schemas to invoke tool calls.\n"
)
_EFFORTS = {
    "high": (
        "Reasoning Effort: Absolute maximum with no shortcuts permitted.\n"
        "You MUST be very thorough in your thinking and comprehensively decompose the problem to resolve the "
        "root cause, rigorously stress-testing your logic against all potential paths, edge cases, and "
        "adversarial scenarios.\n"
        "Explicitly write out your entire deliberation process, documenting every intermediate step, "
        "considered alternative, and rejected hypothesis to ensure absolutely no assumption is left "
        "unchecked.\n\n"
    ),
    "max": (
        "Reasoning Effort: Beyond maximum — exhaustive, relentless, and uncompromising.\n"
        "You MUST reason with the utmost depth and rigor, leaving absolutely nothing to chance: exhaustively "
        "decompose the problem into its most fundamental components, trace every causal chain to its root, "
        "and resolve the underlying cause rather than any surface symptom.\n"
        "Do not stop reasoning until you have independently verified the solution from multiple angles and "
        "are certain that no assumption remains unchecked and no error remains undiscovered.\n\n"
    ),
}


class DeepSeekWriter:
    traits = Traits()

    def __init__(self, source: Source) -> None:
        self._begin = source.control("<｜begin▁of▁sentence｜>")
        self._end = source.control("<｜end▁of▁sentence｜>")
        self._user = source.control("<｜User｜>")
        self._assistant = source.control("<｜Assistant｜>")
        self._think = source.control("<think>")
        self._end_think = source.control("</think>")
        self._dsml = source.control("｜DSML｜")
        self._tools = source.vocabulary.split_markup(_TOOLS)
        self._declare = JsonMemo(_declare)

    def write(self, conversation: Conversation) -> list[Segment]:
        conversation = with_answer_note(with_tools_first(conversation))
        thinking = conversation.thinking is not False
        messages = conversation.closed
        out: list[Segment] = [self._begin, _EFFORTS.get(conversation.effort or "", "")]
        previous = None
        if messages and messages[0].role == "system":
            out.append(_text(messages[0]))
            previous, messages = "system", messages[1:]
        if conversation.tools:
            declarations = self._declare([tool.declaration for tool in conversation.tools])
            out += [*self._tools, declarations, _AFTER_TOOLS]

        # Reasoning up to the last question or result is left out, unless there are tools.
        asked = (n for n, message in enumerate(messages) if message.role in ("user", "tool"))
        forgotten = -1 if conversation.tools else max(asked, default=-1)
        for position, (message, _) in enumerate(paired(messages)):
            if message.role == "assistant":
                out += self._opening(message, thinking and position > forgotten)
                out += [_text(message), *self._calls(message.calls), self._end]
            elif message.role == "system":
                # System text has no marker, so only a blank line parts it from the text before it.
                out += ["" if previous == "assistant" else "\n\n", _text(message)]
            else:
                out.append("\n\n" if previous in ("user", "tool") else self._user)
                text = _text(message)
                out.append(f"<tool_result>{text}</tool_result>" if message.role == "tool" else text)
            previous = message.role

        last = conversation.last_turn
        if thinking and not last.text:
            out += [self._assistant, self._think, last.reasoning or ""]
        else:
            out += [*self._opening(last, thinking), _text(last)]
        return joined(out)

    def _opening(self, message: Message, with_reasoning: bool) -> list[Segment]:
        reasoning: list[Segment] = [self._think, message.reasoning or ""] if with_reasoning else []
        return [self._assistant, *reasoning, self._end_think]

    def _calls(self, calls: Sequence[Call]) -> list[Segment]:
        if not calls:
            return []
        dsml = self._dsml
        out: list[Segment] = ["\n\n<", dsml, "tool_calls>\n"]
        for call in calls:
            out += ["<", dsml, f'invoke name="{call.name}">\n']
            arguments = arguments_of(call)
            for key, value in arguments.items():
                is_text, text = ("true", value) if isinstance(value, str) else ("false", spaced_json(value))
                out += ["<", dsml, f'parameter name="{key}" string="{is_text}">']
                out += [text, "</", dsml, "parameter>\n"]
            out += ["</" if arguments else "\n</", dsml, "invoke>\n"]
        return [*out, "</", dsml, "tool_calls>"]


def _declare(declarations: Sequence[Mapping[str, Any]]) -> str:
    return "\n".join(spaced_json(declaration["function"]) for declaration in declarations)


def _text(message: Message) -> str:
    return "\n\n".join(part for part in message.content if isinstance(part, str))


FORMATS = (
    FormatDescription(
        "deepseek_v4",
        Signs("deepseek_v4", without=(" calls>",)),
        DeepSeekWriter,
        DEEPSEEK_V4,
        Reasoning(("low", "high", "max")),
        by_vocabulary=True,
    ),
)
