"""Write a prompt with the model's own Jinja template, handing it only what it will not lose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from turnrail.chat import Call, Message, Refusal, Role, Tool
from turnrail.prompt.conversation import (
    Conversation,
    Source,
    Traits,
    Unwritable,
    arguments_of,
    orphan,
    paired,
    with_answer_note,
    with_tools_first,
)
from turnrail.prompt.escaping import HERE, Escaper, unescape
from turnrail.prompt.keywords import with_root_note
from turnrail.prompt.memo import JsonMemo
from turnrail.prompt.sandbox import Template, TemplateFailed
from turnrail.vocabulary import Segment

_SUPPLIED = {"messages", "tools", "add_generation_prompt", "enable_thinking", "thinking"}
"""Variables that no template option may set."""


@dataclass(frozen=True)
class Jinja:
    """What a family's template expects, where that cannot be found out by trying it."""

    calls: bool = True
    raw_arguments: bool = False
    """Whether the template takes arguments as text rather than as an object."""
    blocks: bool = False
    """Whether each content part is a block of its own, and null content is none."""
    off_effort: str | None = None
    """The effort that stands for thinking off, where there is no switch."""
    adapt: Callable[[Conversation], Conversation] | None = None
    one_system: bool = False
    """Whether neighbouring system messages are to be joined, since the model has only ever seen one."""
    edits: tuple[tuple[str, str], ...] = ()
    """Fixes to the template's source. One that does not apply is skipped."""

    def __call__(self, source: Source) -> "TemplateWriter":
        return TemplateWriter(source, self)


class TemplateWriter:
    def __init__(self, source: Source, dialect: Jinja) -> None:
        if not source.template:
            raise Unwritable("the model has no chat template")
        text = source.template
        for old, new in dialect.edits:
            text = text.replace(old, new)
        self._dialect = dialect
        self._template = Template(text)
        self._named_tokens = source.named_tokens
        self._escaper = Escaper(source.vocabulary)
        self._declaration = JsonMemo(self._escaper.data)
        options = self._template.variables - _SUPPLIED - source.named_tokens.keys()
        self.traits = Traits(dialect.calls, options=frozenset(o for o in options if not o.endswith("_token")))

        if not self._shows_all("user", "assistant", "user"):
            raise Unwritable("the chat template fails on a plain conversation, or drops part of it")
        self._takes_system = self._shows_all("system", "user")
        self._takes_late_system = self._shows_all("system", "system", "user", "assistant", "system", "user")
        self._takes_repeats = self._shows_all("user", "user", "assistant", "assistant", "user")
        if dialect.calls:
            probed = self._probe_tools()
            if not all(f"probe{n}" in probed for n in range(4)):
                raise Unwritable("the chat template does not show tools, calls and results")
            if "probe4" not in probed:
                # Qwen3-Coder's first template prints a tool's properties alone, and so loses its `$defs`.
                self._declaration = JsonMemo(lambda tool: self._escaper.data(with_root_note(tool)))

    def write(self, conversation: Conversation) -> list[Segment]:
        try:
            return self._escaper.split(self.markup(conversation))
        except TemplateFailed as failure:
            message = f"The model's chat template rejects this request: {unescape(str(failure))}"
            raise Refusal(message, "messages") from failure

    def markup(self, conversation: Conversation) -> str:
        """The prompt as one string, with the caller's text still escaped."""
        conversation = with_tools_first(conversation)
        if self._dialect.adapt:
            conversation = self._dialect.adapt(conversation)
        conversation = with_answer_note(conversation)
        messages = self._messages(conversation.messages)
        if conversation.open:
            _mark_end(messages[-1], conversation.messages[-1])
        rendered = self._template.render(self._variables(conversation) | {"messages": messages})
        if not conversation.open:
            return rendered
        opened, found, _ = rendered.partition(HERE)
        if not found:
            raise TemplateFailed("it does not show the part of the final message that is to be continued")
        return opened

    def _variables(self, conversation: Conversation) -> dict[str, Any]:
        variables: dict[str, Any] = {name: self._escaper.data(v) for name, v in conversation.options.items()}
        variables |= self._named_tokens
        variables["tools"] = [self._declaration(tool.declaration) for tool in conversation.tools] or None
        variables["add_generation_prompt"] = not conversation.open
        if conversation.thinking is not None:
            variables["enable_thinking"] = variables["thinking"] = conversation.thinking
        effort = self._dialect.off_effort if conversation.thinking is False else conversation.effort
        if effort:
            variables["reasoning_effort"] = effort
        return variables

    def _messages(self, messages: Sequence[Message]) -> list[dict[str, Any]]:
        if messages[0].role == "tool":
            raise orphan(messages[0])
        if self._dialect.one_system or not self._takes_late_system:
            messages = _merge_runs(messages, {"system"})
        messages = [self._system_as_user(message, position) for position, message in enumerate(messages)]
        if not self._takes_repeats:
            messages = _merge_runs(messages, {"user", "assistant"})
        return [self._message(message, call) for message, call in paired(messages)]

    def _system_as_user(self, message: Message, position: int) -> Message:
        """Where the template has no system turn, the text stays in its place as a user's."""
        takes_system_here = self._takes_system if position == 0 else self._takes_late_system
        if message.role != "system" or takes_system_here:
            return message
        return Message("user", (f"[System]\n{message.text}\n[/System]",))

    def _message(self, message: Message, answered: Call | None) -> dict[str, Any]:
        escape = self._escaper.text
        fields: dict[str, Any] = {"role": message.role, "content": escape(message.text)}
        if message.role == "tool":
            fields["tool_call_id"] = escape(answered.id if answered else message.call_id or "")
            if name := message.name or (answered and answered.name):
                fields["name"] = escape(name)
        elif self._dialect.blocks and len(message.content) != 1:
            fields["content"] = [{"type": "text", "text": escape(str(part))} for part in message.content]
        if message.reasoning:
            fields["reasoning_content"] = fields["thinking"] = escape(message.reasoning)
        if message.calls:
            fields["tool_calls"] = [self._call(call) for call in message.calls]
        return fields

    def _call(self, call: Call) -> dict[str, Any]:
        escaper = self._escaper
        raw = self._dialect.raw_arguments
        arguments = escaper.text(call.arguments or "{}") if raw else escaper.data(arguments_of(call))
        function = {"name": escaper.text(call.name), "arguments": arguments}
        return {"id": escaper.text(call.id), "type": "function", "function": function}

    def _shows_all(self, *roles: Role) -> bool:
        """Whether the template shows every message of such a conversation, in order."""
        messages = [{"role": role, "content": f"probe{n}"} for n, role in enumerate(roles)]
        try:
            rendered = self._template.render(self._variables(Conversation(())) | {"messages": messages})
        except TemplateFailed:
            return False
        places = [rendered.find(message["content"]) for message in messages]
        return -1 not in places and places == sorted(places)

    def _probe_tools(self) -> str:
        """The prompt for a tool loop whose parts are numbered. It is empty if the template fails."""
        function = {
            "name": "probe0",
            "description": "A probe.",
            "parameters": {"type": "object", "properties": {}, "$defs": {"probe4": {}}},
        }
        messages = (
            Message("user", ("Go.",)),
            Message("assistant", calls=(Call("call", "probe1", '{"key": "probe2"}'),)),
            Message("tool", ("probe3",), call_id="call"),
        )
        tool = Tool("probe0", None, {"type": "function", "function": function})
        try:
            return self.markup(Conversation(messages, (tool,)))
        except TemplateFailed:
            return ""


def _mark_end(fields: dict[str, Any], message: Message) -> None:
    """No template can leave a turn open, so it is written closed and cut at a mark."""
    if not message.text:
        fields["reasoning_content"] = fields["thinking"] = fields["thinking"] + HERE
    elif isinstance(fields["content"], str):
        fields["content"] += HERE
    else:
        fields["content"][-1]["text"] += HERE


def _merge_runs(messages: Sequence[Message], roles: set[Role]) -> list[Message]:
    """Make one message of each run of these roles."""
    merged: list[Message] = []
    for role, run in groupby(messages, key=lambda message: message.role):
        first, *rest = run
        if rest and role in roles:
            merged.append(replace(first, content=("\n\n".join(m.text for m in (first, *rest)),)))
        else:
            merged += [first, *rest]
    return merged
