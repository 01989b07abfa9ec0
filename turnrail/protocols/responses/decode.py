"""A Responses request, read into the request that all protocols share."""

from functools import partial

from turnrail.chat import Answer, ChatRequest
from turnrail.protocols.body import Json, dumps
from turnrail.protocols.protocol import DecodedRequest
from turnrail.protocols.reader import BodyReader
from turnrail.protocols.responses.encode import ResponseEncoder
from turnrail.protocols.responses.gather import Item, gather_items
from turnrail.protocols.responses.history import read_conversation
from turnrail.protocols.responses.models import ResponsesBody, TextFormat
from turnrail.protocols.responses.store import ResponseStore
from turnrail.protocols.responses.tools import DeclaredTools
from turnrail.protocols.settle import settled
from turnrail.protocols.thinking import read_thinking
from turnrail.protocols.validation import needed, refuse_beside, stop_strings
from turnrail.vocabulary import Vocabulary


def decode(
    raw: Json, vocabulary: Vocabulary, store: ResponseStore, max_referenced_bytes: int, *, sees: bool = False
) -> DecodedRequest[ChatRequest]:
    """The body may refer to what is in `store`, and the encoder saves the response there.

    Unless the model `sees`, an image in a tool's output becomes a line of text.
    """
    reader = BodyReader()
    body = reader.read(ResponsesBody, raw)
    if body.truncation == "auto":
        reader.warn("truncation: nothing is cut; an input that is too long is refused")
    if body.reasoning_summary:
        reader.warn("reasoning.summary: a summary holds the whole reasoning")
    items = gather_items(body, store, max_referenced_bytes)
    declared = DeclaredTools(reader)
    tools = declared.declare(body.tools or [], "tools")
    messages = read_conversation(body.instructions, items, declared, reader, sees=sees)
    request = ChatRequest(
        messages=messages,
        tools=tools,
        tool_choice=declared.choice(body.tool_choice, parallel=body.parallel_tool_calls is not False),
        answer=body.answer(_answer(body.text.format if body.text else None, reader)),
        thinking=read_thinking(body, reader),
        include_reasoning=body.wants_reasoning,
        template_options=body.template_options(),
        continuation=None if _is_unfinished(items[-1]) else False,
        max_tokens=body.max_output_tokens,
        stop=stop_strings(body.stop, "stop"),
        sampling=body.sampling(_logprobs(body)),
        close_at_limit=bool(body.close_at_limit),
        confidence=bool(body.confidence),
        cache_salt=body.cache_salt,
        warnings=reader.warnings,
    )
    save = None
    if body.store is not False:
        save = partial(store.save, [dumps(item.fields) for item in items])
    encoder = partial(
        ResponseEncoder, body=body, originals=declared.originals, vocabulary=vocabulary, save=save
    )
    return DecodedRequest(settled(request), encoder, body.model, bool(body.stream))


def _answer(stated: Json | None, reader: BodyReader) -> Answer | None:
    if stated is None:
        return None
    wanted = reader.read(TextFormat, stated, "text.format")
    if wanted.type == "text":
        refuse_beside(wanted, "text", ("answer_schema",), "text.format")
        return None
    if wanted.type == "json_schema":
        needed(wanted.name, "text.format.name")
        needed(wanted.answer_schema, "text.format.schema")
    param = "text.format" if wanted.answer_schema is None else "text.format.schema"
    return Answer(wanted.answer_schema, wanted.name, wanted.description, param)


def _is_unfinished(item: Item) -> bool:
    return item.kind == "message" and item.fields.get("status") in ("incomplete", "in_progress")


def _logprobs(body: ResponsesBody) -> int | None:
    if body.top_logprobs:
        return body.top_logprobs
    return 0 if "message.output_text.logprobs" in (body.include or ()) else None
