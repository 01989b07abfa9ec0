"""SmolLM3 writes a reply as Qwen3 does.

    <think>
    I need the gauge.
    </think>

    <tool_call>
    {"name": "tide", "arguments": {"port": "Oban"}}
    </tool_call><|im_end|>

Its template drops earlier calls and reasoning, and takes orders from words in the system message, so it is
mended here. It leaves the system turn unclosed where there are no tools, which is kept as the model knows it.
"""

import re
from dataclasses import replace

from turnrail.formats.description import FormatDescription, Signs
from turnrail.formats.qwen import QWEN3
from turnrail.prompt.conversation import Conversation, last_question
from turnrail.prompt.reasoning import Reasoning
from turnrail.prompt.template import Jinja

_SWITCH = re.compile(r"(?<!\S)/(no_)?think(?!\S)")


def _adapt(conversation: Conversation) -> Conversation:
    if conversation.tool_choice.kind == "none":
        # Shown tools that it may not call, the model writes the call as text, in other tags.
        conversation = replace(conversation, tools=())
    return _without_old_reasoning(_with_switch_read(conversation))


def _with_switch_read(conversation: Conversation) -> Conversation:
    """`/think` or `/no_think` in the system message holds unless the request has a switch of its own."""
    first, *rest = conversation.messages
    if first.role != "system" or not (negations := _SWITCH.findall(first.text)):
        return conversation
    thinking = not any(negations) if conversation.thinking is None else conversation.thinking
    system = replace(first, content=(_SWITCH.sub("", first.text),))
    return replace(conversation, messages=(system, *rest), thinking=thinking)


def _without_old_reasoning(conversation: Conversation) -> Conversation:
    """Only the current tool loop keeps its reasoning, and only while thinking is on."""
    messages = conversation.messages
    kept_from = len(messages) if conversation.thinking is False else last_question(messages) + 1
    earlier = (replace(message, reasoning=None) for message in messages[:kept_from])
    return replace(conversation, messages=(*earlier, *messages[kept_from:]))


def _before(anchor: str, addition: str) -> tuple[str, str]:
    return anchor, addition + anchor


_WHOLE_TURN = r"""
{%- macro whole_turn(message, text) -%}
  {{- "<think>\n" + message.thinking + "\n</think>\n\n" if message.thinking -}}
  {{- text -}}
  {%- for call in message.tool_calls -%}
    {{- "\n" if text or not loop.first -}}
    {{- "<tool_call>\n" + call.function | tojson + "\n</tool_call>" -}}
  {%- endfor -%}
{%- endmacro -%}"""

_EDITS = (
    # The template would find a switch inside any word, as in the path `/srv/thinker`, and cut it out.
    ('"/no_think" in system_message', "false"),
    ('"/think" in system_message', "false"),
    ('.replace("/no_think", "").replace("/think", "")', ""),
    # No grammar would stand behind tools that come as template options.
    _before(r'{{- "<|im_start|>system\n" -}}', "{%- set xml_tools, python_tools = tools, none -%}"),
    # `/system_override` replaces the metadata and the default instructions, and must leave the tools.
    ('if "/system_override" in system_message', 'if "/system_override" in system_message and not tools'),
    _before(
        r'{{- "## Metadata\n\n" -}}',
        '{%- if "/system_override" in system_message -%}'
        r'{{- custom_instructions.replace("/system_override", "").rstrip() + "\n\n" -}}{%- else -%}',
    ),
    _before("{%- if xml_tools or python_tools", "{%- endif -%}"),
    _before("{%- for message in messages", _WHOLE_TURN),
    (r'content.lstrip("\n")', r'whole_turn(message, content.lstrip("\n"))'),
)

FORMATS = (
    FormatDescription(
        "smollm3",
        # An edit that did not apply would lose part of a request, so each one's place is a sign.
        Signs(template=tuple(anchor for anchor, _ in _EDITS)),
        Jinja(adapt=_adapt, edits=_EDITS),
        QWEN3,
        Reasoning(),
    ),
)
