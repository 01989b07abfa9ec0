"""Write a prompt with the model's own Jinja template, handing it only what it will not lose."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from turnrail.chat import Call, Message, Refusal, Tool
from turnrail.lazy import cached_property
from turnrail.prompt import declarations
from turnrail.prompt.asides import Asides
from turnrail.prompt.conversation import (
    Conversation,
    Source,
    Traits,
    Unwritable,
    with_answer_note,
    with_late_tools_as_text,
    with_system_note,
    with_tools_first,
)
from turnrail.prompt.declarations import Declaration
from turnrail.prompt.escaping import GOES_ON, HERE, Escaper, unescape
from turnrail.prompt.history import IS_ASIDE, History
from turnrail.prompt.memo import JsonMemo
from turnrail.prompt.open_turn import OpenTurns
from turnrail.prompt.order import lacks_question, with_floor_returned, with_question
from turnrail.prompt.parts import last_text, with_text_added
from turnrail.prompt.sandbox import TemplateFailed, compiled
from turnrail.prompt.wants import PROBE_TOOL, Wants, call_wants, chat_wants, shows_images_in_results
from turnrail.vocabulary import Segment, shared_start

_SUPPLIED = {"messages", "tools", "add_generation_prompt", "enable_thinking", "thinking"}
"""Variables that no template option may set."""
_QUESTION = Message("user", ("Go.",))


@dataclass(frozen=True)
class Jinja:
    """How to use a template. What it wants as input is not stated here, but found by trying it."""

    calls: bool = True
    """Whether the prompt may hold tools, calls and results."""
    raw_arguments: bool = False
    """Whether to hand arguments over as text, if the template takes both that and an object."""
    blocks: bool = False
    """Whether each content part is a block of its own, and null content is none."""
    one_system: bool = False
    """Whether neighbouring system messages are to be joined, since the model has only ever seen one."""
    on: Mapping[str, str | int | bool] = field(default_factory=dict)
    """The template's variables that switch thinking on. `enable_thinking` and `thinking` are always set."""
    off: Mapping[str, str | int | bool] = field(default_factory=dict)
    """Those that switch it off."""
    off_note: str = ""
    """A line of the system message that switches it off, such as `/no_think`."""
    effort_variable: str = "reasoning_effort"
    """The template's variable for the reasoning effort."""
    tools_note: str = ""
    """For a template that never shows tools: the end of the system message, with `{tools}` for their list."""
    writes_calls: bool = False
    """For a template that drops earlier calls: whether to write them into the assistant's text."""
    late_tools: bool = False
    """Whether a tool loaded in mid-conversation is listed at that point, where small models often miss it."""
    edits: tuple[tuple[str, str], ...] = ()
    """Fixes to the template's source. One that does not apply is skipped."""
    adapt: Callable[[Conversation], Conversation] | None = None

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
        self._source = source
        self._template = compiled(text)
        self._escaper = Escaper(source.vocabulary)
        self._declaration: Callable[[Declaration], Any] = JsonMemo(self._escaper.data)

        self.wants = chat_wants(self._tried)
        if dialect.calls:
            self.wants = call_wants(self._tried, self.wants, prefer_text=dialect.raw_arguments)
        self.shows_tools = dialect.calls and declarations.shows_tools(self._declared)
        prints_tools = self.shows_tools and not self._writes_tools_itself
        if prints_tools and not declarations.shows_any_tool_whole(self._declared):
            self._declaration = JsonMemo(self._declaration_shown_whole)
        self._missing_cue = self._find_missing_cue()
        self._open_turns: dict[bool | None, OpenTurns] = {
            thinking: OpenTurns.find(source.think, partial(self._opened, thinking))
            for thinking in (True, None)
            if source.think
        }
        options = self._template.variables - _SUPPLIED - source.named_tokens.keys()
        self.traits = Traits(
            dialect.calls,
            text_beside_calls=self.wants.text_beside_calls != "lost",
            images=True,
            options=frozenset(option for option in options if not option.endswith("_token")),
        )

    def write(self, conversation: Conversation) -> list[Segment]:
        try:
            return self._escaper.split(self.markup(conversation))
        except TemplateFailed as failure:
            message = f"The model's chat template rejects this request: {unescape(str(failure))}"
            raise Refusal(message, "messages") from failure

    def markup(self, conversation: Conversation) -> str:
        """The prompt as one string, with the caller's text still escaped."""
        turn, turns = conversation.last_turn, self._open_turns.get(conversation.thinking)
        if conversation.open and turns and turns.miswrites(turn):
            cued = self.markup(replace(conversation, messages=conversation.closed, open=False))
            return turns.write(cued, *map(self._escaper.text, (turn.reasoning or "", turn.text)))
        if not self.wants.cues_after_answer:
            conversation = with_floor_returned(conversation)
        wants = self.wants
        if any(message.role == "tool" and message.has_images for message in conversation.messages):
            wants = replace(wants, images_in_results=self._shows_images_in_results)
        rendered = self._render(conversation, wants, cue=not conversation.open)
        if not conversation.open:
            return rendered + self._missing_cue
        opened, found, _ = rendered.partition(HERE)
        if not found:
            raise TemplateFailed("it does not show the part of the final message that is to be continued")
        return opened

    def transcript(self, conversation: Conversation) -> str:
        """Like `markup`, but with no turn split in two, and with no cue for another."""
        whole_turns = replace(self.wants, one_call_a_turn=False, text_beside_calls="shown")
        return self._render(conversation, whole_turns, cue=False)

    def _render(self, conversation: Conversation, wants: Wants, *, cue: bool, **overrides: Any) -> str:
        dialect = self._dialect
        if dialect.late_tools:
            conversation = with_late_tools_as_text(conversation)
        conversation = with_tools_first(conversation)
        if dialect.adapt:
            conversation = dialect.adapt(conversation)
        conversation = with_answer_note(conversation)
        if dialect.off_note and conversation.thinking is False:
            conversation = with_system_note(conversation, dialect.off_note)
        tools_note = self._tools_note(conversation.tools)
        if tools_note:
            conversation = with_system_note(conversation, "")
        if wants.needs_question and lacks_question(conversation, wants.needs_question):
            conversation = with_question(conversation)
        write_calls = self._source.write_calls if dialect.writes_calls else None
        history = History(self._escaper, wants, dialect.blocks, dialect.one_system, write_calls)
        messages = history.fields(conversation.messages, open=conversation.open)
        if tools_note:
            # The note's example holds control tokens, so it is added after the caller's text was escaped.
            gap = "\n\n" if last_text(messages[0]) else ""
            messages[0] = with_text_added(messages[0], gap + tools_note)
        variables = self._variables(conversation, wants) | overrides | {"add_generation_prompt": cue}

        def render(shown: list[dict[str, Any]]) -> str:
            return self._template.render(variables | {"messages": shown})

        if any(IS_ASIDE in fields for fields in messages) and self._asides:
            rendered = self._asides.render(messages, render)
        else:
            rendered = render(messages)
        if wants.stray_end:
            return rendered.replace(GOES_ON + wants.stray_end, "").replace(GOES_ON, "")
        return rendered

    @cached_property
    def _asides(self) -> Asides | None:
        """Found when first needed, since deriving a format makes many writers that never need it."""
        return Asides.find(
            lambda messages: self._tried(
                Conversation(tuple(messages), (PROBE_TOOL,), thinking=True), self.wants
            )
        )

    @cached_property
    def _shows_images_in_results(self) -> bool:
        return shows_images_in_results(self._tried, self.wants)

    @property
    def _writes_tools_itself(self) -> bool:
        return bool(self._dialect.adapt or self._dialect.tools_note)

    def _tools_note(self, tools: tuple[Tool, ...]) -> str:
        note = self._dialect.tools_note
        return (
            note.replace("{tools}", self._escaper.text(declarations.listing(tools))) if note and tools else ""
        )

    def _variables(self, conversation: Conversation, wants: Wants) -> dict[str, Any]:
        dialect = self._dialect
        variables: dict[str, Any] = {name: self._escaper.data(v) for name, v in conversation.options.items()}
        variables |= self._source.named_tokens
        tools = [self._declaration(tool.declaration) for tool in conversation.tools]
        variables["tools"] = tools if tools or wants.no_tools == "empty" else None
        if conversation.thinking is not None:
            variables["enable_thinking"] = variables["thinking"] = conversation.thinking
            variables |= dialect.on if conversation.thinking else dialect.off
        if conversation.effort and conversation.thinking is not False:
            variables[dialect.effort_variable] = conversation.effort
        return variables

    def _tried(self, conversation: Conversation, wants: Wants, *, cue: bool = True, **overrides: Any) -> str:
        try:
            return self._render(conversation, wants, cue=cue, **overrides)
        except TemplateFailed:
            return ""

    def _opened(self, thinking: bool | None, turn: Message) -> str:
        conversation = Conversation((_QUESTION, turn), open=True, thinking=thinking)
        opened, found, _ = self._tried(conversation, self.wants, cue=False).partition(HERE)
        return opened if found else ""

    def _declared(self, declaration: Declaration) -> str:
        """A prompt with this one tool, handed to the template as it is."""
        tool = Tool(declaration["function"]["name"], None, declaration)
        if self._writes_tools_itself:
            return self._tried(Conversation((_QUESTION,), (tool,)), self.wants)
        return self._tried(Conversation((_QUESTION,)), self.wants, tools=[declaration])

    def _declaration_shown_whole(self, declaration: Declaration) -> Any:
        return self._escaper.data(declarations.shown_whole(declaration, self._declared))

    def _find_missing_cue(self) -> str:
        """Where a template writes no cue, the control tokens that begin every kind of turn serve as one."""
        question = Conversation((_QUESTION,))
        asked = self._tried(question, self.wants)
        if not self._dialect.calls or asked != self._tried(question, self.wants, cue=False):
            return ""
        turns = Message("assistant", ("Done.",)), Message("assistant", calls=(Call("a", "look", "{}"),))
        texts = [self._tried(replace(question, messages=(_QUESTION, turn)), self.wants) for turn in turns]
        if not all(text.startswith(asked) for text in texts):
            return ""
        vocabulary = self._source.vocabulary
        first = vocabulary.split_markup(shared_start(texts)[len(asked) :])[:1]
        return vocabulary.decode(segment for segment in first if isinstance(segment, int))
