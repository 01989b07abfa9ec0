"""A Messages request, read into the request that all protocols share."""

from functools import partial

from turnrail.chat import Answer, ChatRequest, Refusal
from turnrail.protocols.body import Json
from turnrail.protocols.messages.encode import NO_THREADS, MessageEncoder
from turnrail.protocols.messages.history import read_conversation
from turnrail.protocols.messages.models import Choice, MessagesBody, PromptBody
from turnrail.protocols.messages.tools import read_choice, read_tools
from turnrail.protocols.protocol import DecodedRequest
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.settle import settled
from turnrail.protocols.thinking import read_thinking
from turnrail.protocols.validation import invalid, stop_strings


def decode(raw: Json) -> DecodedRequest[ChatRequest]:
    _refuse_thread(raw)
    reader = BodyReader()
    body = reader.read(MessagesBody, raw)
    omit_thinking = body.thinking is not None and body.thinking.display == "omitted"
    encoder = partial(MessageEncoder, omit_thinking=omit_thinking)
    return DecodedRequest(_request(body, body.max_tokens, reader), encoder, body.model, bool(body.stream))


def decode_prompt(raw: Json) -> ChatRequest:
    """The body of `count_tokens`, which needs no `max_tokens`."""
    _refuse_thread(raw)
    reader = BodyReader()
    return _request(reader.read(PromptBody, raw), None, reader)


def _refuse_thread(raw: Json) -> None:
    """This comes before validation, since a body that continues a thread lacks most of its request."""
    if raw.get("thread") is not None:
        message = "This server keeps no threads. Send the whole conversation without `thread`"
        raise Refusal(message, "thread", code=NO_THREADS)


def _request(body: PromptBody, max_tokens: int | None, reader: BodyReader) -> ChatRequest:
    choice = body.tool_choice or Choice(type="auto")
    request = ChatRequest(
        messages=read_conversation(body.system, body.messages, reader),
        tools=read_tools(body.tools or [], choice, reader),
        tool_choice=read_choice(choice),
        answer=body.answer(_answer(body)),
        thinking=read_thinking(body, reader),
        include_reasoning=body.wants_reasoning,
        template_options=body.template_options(),
        max_tokens=max_tokens,
        stop=stop_strings(body.stop_sequences, "stop_sequences"),
        sampling=body.sampling(),
        close_at_limit=bool(body.close_at_limit),
        confidence=bool(body.confidence),
        cache_salt=body.cache_salt,
        warnings=reader.warnings,
    )
    return settled(request)


def _answer(body: PromptBody) -> Answer | None:
    if body.output_config and body.output_config.format:
        if body.output_format:
            raise invalid("output_format", "state either this or output_config.format")
        return Answer(body.output_config.format.json_schema, param="output_config.format.schema")
    if body.output_format:
        return Answer(body.output_format.json_schema, param="output_format.schema")
    return None
