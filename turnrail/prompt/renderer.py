"""The steps that every format shares: settle what the request asks, write it, encode it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from turnrail.chat import Answer, ChatRequest, Message, Refusal, TextAnswer, Tool
from turnrail.prompt.conversation import Conversation, ThinkMarkers, Writer, with_text_note
from turnrail.prompt.encoder import Piece, PromptEncoder
from turnrail.prompt.images import Gallery, PromptImages
from turnrail.prompt.reasoning import Reasoning
from turnrail.prompt.results import with_results_after_calls
from turnrail.prompt.think_blocks import with_think_blocks_read
from turnrail.prompt.tokenizing import Oversized


@dataclass(frozen=True, slots=True)
class Prompt:
    packed: memoryview
    """The token ids, with any images expanded."""
    warnings: tuple[str, ...] = ()
    continued: bool = False
    """Whether the last turn was left open."""
    open_text: str = ""
    """The text that such a turn already holds."""
    thinking: bool = False
    """Whether the model may reason in this turn."""
    uncounted: int = 0
    """How many of the tokens that open the assistant's turn the maker's usage count leaves out."""
    images: PromptImages | None = None


@dataclass(frozen=True)
class Renderer:
    """Safe to call from several threads at once."""

    writer: Writer
    encoder: PromptEncoder
    reasoning: Reasoning | None = None
    think: ThinkMarkers | None = None

    def render(
        self,
        request: ChatRequest,
        *,
        continue_by_default: bool,
        token_limit: int,
        gallery: Gallery | None = None,
    ) -> Prompt:
        """Raises `Refusal` for what the format cannot carry, and `Oversized` past `token_limit`.

        A request with images needs their `gallery`.
        """
        return self.start(request, continue_by_default, token_limit, gallery)()

    def start(
        self, request: ChatRequest, continue_by_default: bool, token_limit: int, gallery: Gallery | None
    ) -> Callable[[], Prompt]:
        """`render` in two steps. Between them, new text is being tokenized."""
        if len(request.messages) > token_limit:
            # Every message takes a token, so this cannot fit. The estimate is four characters a token.
            raise Oversized(sum(1 + len(message.text) // 4 for message in request.messages))
        warnings: list[str] = []
        conversation = self.conversation(request, continue_by_default, warnings)
        try:
            pieces = self.writer.write(conversation)
        except RecursionError:
            raise Refusal("A schema or a call's arguments are nested too deeply", "messages") from None
        prompt = partial(
            Prompt,
            warnings=tuple(warnings),
            continued=conversation.open,
            open_text=conversation.last_turn.text,
            thinking=self.reasoning is not None and conversation.thinking is not False,
            uncounted=0 if conversation.open else self.writer.traits.uncounted,
        )

        def encode(pieces: Sequence[Piece]) -> Callable[[], memoryview]:
            return self.encoder.start(pieces, token_limit, request.cache_salt)

        if gallery is None:
            token_ids = encode(pieces)
            return lambda: prompt(token_ids())
        packed, images = gallery.place(
            conversation.messages, pieces, lambda some: encode(some)(), token_limit
        )
        return lambda: prompt(packed, images=images)

    def conversation(
        self, request: ChatRequest, continue_by_default: bool, warnings: list[str]
    ) -> Conversation:
        self._check_messages(request, warnings)
        thinking, effort = (
            self.reasoning.resolve(request.thinking, warnings) if self.reasoning else (False, None)
        )
        messages, is_open = _settle_last_turn(request, continue_by_default)
        messages = self._tidied(messages, is_open, warnings)
        if is_open and not messages[-1].text and thinking is False:
            why = "The final assistant message holds only reasoning and cannot be continued with thinking off"
            raise Refusal(why, "messages")
        options = {}
        for name, value in request.template_options.items():
            if name in self.writer.traits.options:
                options[name] = value
            else:
                warnings.append(f"chat_template_kwargs.{name}: not an option of this model's chat format")
        answer = request.answer
        json_answer = answer if isinstance(answer, Answer) else None
        conversation = Conversation(
            messages, request.tools, request.tool_choice, json_answer, is_open, thinking, effort, options
        )
        return with_text_note(conversation, answer) if isinstance(answer, TextAnswer) else conversation

    def _tidied(
        self, messages: tuple[Message, ...], is_open: bool, warnings: list[str]
    ) -> tuple[Message, ...]:
        read = with_think_blocks_read(messages, self.think) if self.think else messages
        closed = with_results_after_calls(read[:-1] if is_open else read, warnings)
        if not self.writer.traits.text_beside_calls and _has_text_beside_calls(closed):
            warnings.append("messages: this model's chat template has no place for text beside tool_calls")
        if unanswered := _skipped_call(closed):
            warnings.append(f"messages: tool call '{unanswered}' has no result")
        if not is_open:
            return closed
        # Without text after its think block, the turn would be continued inside reasoning that it has closed.
        return (*closed, read[-1] if read[-1].text else messages[-1])

    def _check_messages(self, request: ChatRequest, warnings: list[str]) -> None:
        traits, messages = self.writer.traits, request.messages
        if not messages:
            raise Refusal("At least one message is required", "messages")
        if not traits.calls:
            if request.all_tools:
                raise _unsupported("tools", request.all_tools[0].param)
            if any(message.role == "tool" for message in messages):
                raise _unsupported("tool results (a message with role 'tool')", "messages")
            if any(message.calls for message in messages):
                raise _unsupported("an assistant message's tool_calls", "messages")
        if not traits.any_first_character:
            _check_first_characters(request.all_tools)
        if not traits.names and any(message.name and message.role != "tool" for message in messages):
            warnings.append("messages: this model's chat format has no place for a message's name")


def _check_first_characters(tools: tuple[Tool, ...]) -> None:
    for tool in tools:
        if not (tool.name[0].isalpha() or tool.name[0] == "_"):
            param = f"{tool.path}.name"
            raise Refusal(
                f"{param}: for this model, a tool's name starts with a letter or an underscore", param
            )


def _has_text_beside_calls(messages: tuple[Message, ...]) -> bool:
    """Neighbouring messages of the assistant count as one, since such a template gets them joined."""
    runs = (list(run) for _, run in groupby(messages, key=lambda message: message.role))
    return any(any(m.calls for m in run) and any(m.text.strip() for m in run) for run in runs)


def _skipped_call(messages: tuple[Message, ...]) -> str | None:
    """The id of a call whose turn has fewer results than calls: the model may pair them wrongly."""
    calls: list[str] = []
    answered: set[str | None] = set()
    for message in (*messages, Message("assistant")):  # The added message closes the last turn.
        if message.role == "tool":
            answered.add(message.call_id)
        elif message.role == "assistant":
            if answered and answered < set(calls):
                return next(call for call in calls if call not in answered)
            calls, answered = [call.id for call in message.calls], set()
    return None


def _unsupported(what: str, param: str) -> Refusal:
    return Refusal(f"This model's chat format cannot express {what}", param, code="unsupported_field")


def _settle_last_turn(request: ChatRequest, by_default: bool) -> tuple[tuple[Message, ...], bool]:
    """The messages to write, and whether the last is left open."""
    messages, last = request.messages, request.messages[-1]
    if last.role != "assistant":
        if request.continuation:
            raise Refusal(f"Only an assistant message can be continued, not a {last.role} one", "messages")
        return messages, False
    wanted = by_default if request.continuation is None else request.continuation
    if not wanted:
        return messages, False
    text = last.text or last.reasoning or ""
    if last.calls:
        why = "it has tool_calls; send their results after it"
    elif len(messages) == 1:
        why = "no turn comes before it"
    elif text[-1:].isspace():
        why = "it ends with trailing whitespace, which belongs to the model's next token; remove it"
    else:
        return (messages, True) if text else (messages[:-1], False)
    raise Refusal(f"The final assistant message cannot be continued: {why}", "messages")
