"""DeepSeek V3.2, the first with DSML. Its maker ships an encoder instead of a template.

    <｜User｜>Hi.<｜Assistant｜><think>I need the gauge.</think>

    <｜DSML｜function_calls>
    <｜DSML｜invoke name="tide">
    <｜DSML｜parameter name="port" string="true">Oban</｜DSML｜parameter>
    </｜DSML｜invoke>
    </｜DSML｜function_calls><｜end▁of▁sentence｜>

    <function_results>
    <result>2.1 m</result>
    </function_results>

    <think>

Unlike V4, it goes on after results with no token that opens a turn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from turnrail.chat import Message
from turnrail.formats.deepseek import DEEPSEEK_V4
from turnrail.formats.description import FormatDescription, Signs
from turnrail.parsers.writing import WrittenCall, write_calls
from turnrail.prompt.conversation import (
    Conversation,
    Source,
    Traits,
    arguments_of,
    last_question,
    paired,
    spaced_json,
    with_answer_note,
    with_tools_first,
)
from turnrail.prompt.escaping import Escaper
from turnrail.prompt.reasoning import Reasoning
from turnrail.vocabulary import Segment

assert DEEPSEEK_V4.calls
_CALLS = replace(DEEPSEEK_V4.calls, open="\n\n<｜DSML｜function_calls>", close="</｜DSML｜function_calls>")
DEEPSEEK_V3_2 = replace(DEEPSEEK_V4, cues=("<｜Assistant｜>", "</function_results>"), calls=_CALLS)

_BEGIN, _END, _USER = "<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜User｜>"

_TOOLS = """

## Tools

You have access to a set of tools you can use to answer the user's question.
You can invoke functions by writing a "<｜DSML｜function_calls>" block like the following as part of your \
reply to the user:
<｜DSML｜function_calls>
<｜DSML｜invoke name="$FUNCTION_NAME">
<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜parameter>
...
</｜DSML｜invoke>
<｜DSML｜invoke name="$FUNCTION_NAME2">
...
</｜DSML｜invoke>
</｜DSML｜function_calls>

String and scalar parameters should be specified as is without any escaping or quotes, while lists and \
objects should use JSON format. The "string" attribute should be set to "true" for string type parameters \
and "false" for other types (numbers, booleans, arrays, objects).

If the thinking_mode is enabled, then after function results you should strongly consider outputting a \
thinking block. Here is an example:

<｜DSML｜function_calls>
...
</｜DSML｜function_calls>

<function_results>
...
</function_results>

<think>...thinking about results</think>

Here are the functions available in JSONSchema format:
<functions>
{}
</functions>
"""


class DeepSeekV32Writer:
    traits = Traits()

    def __init__(self, source: Source) -> None:
        for spelling in _BEGIN, _USER:
            source.control(spelling)
        self._escaper = Escaper(source.vocabulary)

    def write(self, conversation: Conversation) -> list[Segment]:
        conversation = with_answer_note(with_tools_first(conversation))
        thinking, messages = conversation.thinking is not False, conversation.closed
        out = [_BEGIN]
        if messages and messages[0].role == "system":
            out.append(self._escaper.text(messages[0].text))
            messages = messages[1:]
        if conversation.tools:
            listing = "\n".join(spaced_json(tool.declaration["function"]) for tool in conversation.tools)
            out.append(_TOOLS.format(self._escaper.text(listing)))
        out += self._history(messages, thinking)

        last, previous = conversation.last_turn, messages[-1].role if messages else None
        if thinking and not last.text:
            out += [_cue(previous), "<think>", self._escaper.text(last.reasoning or "")]
        else:
            out += [_cue(previous), self._said(last, thinking)]
        return self._escaper.split("".join(out))

    def _history(self, messages: Sequence[Message], thinking: bool) -> Iterator[str]:
        """Reasoning is kept from the last question on."""
        asked = last_question(messages)
        escape, previous = self._escaper.text, None
        in_order = enumerate(message for message, _ in paired(messages))
        for role, run in groupby(in_order, key=lambda entry: entry[1].role):
            if role == "tool":
                results = "".join(f"\n<result>{escape(message.text)}</result>" for _, message in run)
                yield f"\n\n<function_results>{results}\n</function_results>"
            elif role == "assistant":
                for position, message in run:
                    yield _cue(previous) + self._said(message, thinking and position > asked) + _END
                    previous = role
            else:
                # System text has no marker, so only a blank line parts it from the text before it.
                yield from ((_USER if role == "user" else "\n\n") + escape(m.text) for _, m in run)
            previous = role

    def _said(self, message: Message, with_reasoning: bool) -> str:
        escaper = self._escaper
        reasoning = "<think>" + escaper.text(message.reasoning or "") if with_reasoning else ""
        calls = [WrittenCall(escaper.text(c.name), escaper.data(arguments_of(c))) for c in message.calls]
        return f"{reasoning}</think>{escaper.text(message.text)}{write_calls(_CALLS, calls)}"


def _cue(previous: str | None) -> str:
    return "\n\n" if previous == "tool" else "<｜Assistant｜>"


FORMATS = (
    FormatDescription(
        "deepseek_v3_2",
        # V3.2-Exp has the same model type, with V3.1's template and calls.
        Signs("deepseek_v32", without=("<｜tool▁calls▁begin｜>",)),
        DeepSeekV32Writer,
        DEEPSEEK_V3_2,
        Reasoning(),
    ),
)
