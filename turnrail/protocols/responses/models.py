"""OpenAI's Responses request, as far as it is read. Items and tools are validated one by one, by `type`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from turnrail.chat import Thinking
from turnrail.protocols.body import Json
from turnrail.protocols.constraints import Advice, Kind
from turnrail.protocols.thinking import ReasoningSwitch, ThinkingBody
from turnrail.protocols.tools import MAX_TOOLS, ToolModel, schema_advice
from turnrail.protocols.validation import (
    OPENAI_HINTS,
    BodyModel,
    MaxTokens,
    ModelName,
    Past,
    PastTurn,
    TopLogprobs,
)

Content = str | list[Json]
Name = Annotated[str, Field(min_length=1)]

_IN_CUSTOM = schema_advice(
    'state a custom tool\'s grammar as `format: {"type": "grammar", syntax, definition}`'
)
_IN_FORMAT = schema_advice("state the schema as `text.format.schema`")
_IN_CHOICE = {
    Kind.TOOLS: "list tools in a `tool_choice` of type `allowed_tools`",
    Kind.PARALLEL: "send `parallel_tool_calls` on the request",
}


class ItemReference(Past):
    id: str


class TextPart(Past):
    text: str


class RefusalPart(Past):
    refusal: str


class MessageItem(PastTurn):
    role: Literal["user", "assistant", "system", "developer"]
    content: Content | None


class ReasoningItem(Past):
    content: list[TextPart] | None = None
    summary: list[TextPart] | None = None
    encrypted_content: str | None = None


class CallItem(Past):
    call_id: Name
    name: Name
    namespace: str | None = None


class FunctionCallItem(CallItem):
    arguments: str


class CustomCallItem(CallItem):
    input: str


class ResultItem(Past):
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    output: Content | None


class AgentMessageItem(Past):
    HARMLESS = Past.HARMLESS | {"agent", "author", "recipient"}

    content: Content


class SearchItem(Past):
    """What the call and the output of a tool search share."""

    HARMLESS = Past.HARMLESS | {"created_by", "role"}

    call_id: str | None = None
    execution: Literal["server", "client"] | None = None

    @property
    def client_call_id(self) -> str | None:
        return None if self.execution == "server" else self.call_id


class SearchCallItem(SearchItem):
    arguments: Any = None


class ToolsItem(SearchItem):
    tools: list[Json]


class FunctionTool(ToolModel):
    INSTEAD = schema_advice("state a function's schema as `parameters`, beside its `name`")

    name: Name
    parameters: Json | None = None


class InputFormat(BodyModel):
    INSTEAD = _IN_CUSTOM

    type: Literal["text", "grammar"]
    syntax: Literal["regex", "lark"] | None = None
    definition: str | None = None


class CustomTool(ToolModel):
    INSTEAD = _IN_CUSTOM

    name: Name
    format: InputFormat | None = None


class Namespace(BodyModel):
    INSTEAD = schema_advice("state it on a tool inside the namespace's `tools`")

    type: str
    name: Name
    description: str | None = None
    tools: list[Json]


class ChosenTool(BodyModel):
    INSTEAD = _IN_CHOICE

    type: str
    name: str
    namespace: str | None = None


class AllowedTools(BodyModel):
    INSTEAD = _IN_CHOICE

    type: str
    mode: Literal["auto", "required"] = "auto"
    tools: Annotated[list[Json], Field(max_length=MAX_TOOLS)]


class TextFormat(BodyModel):
    """A `json_object` may hold a `schema`, as on chat."""

    INSTEAD = _IN_FORMAT

    type: Literal["text", "json_object", "json_schema"]
    name: str | None = None
    answer_schema: Json | None = Field(None, alias="schema")
    description: str | None = None
    strict: bool | None = None


class TextConfig(BodyModel):
    INSTEAD = _IN_FORMAT

    format: Json | None = None
    """Kept as it came, because the response repeats it."""


class ReasoningConfig(ReasoningSwitch):
    summary: Literal["auto", "concise", "detailed", "none"] | None = None


class ResponsesBody(ThinkingBody):
    # `max_tool_calls` is a limit on hosted tools.
    HARMLESS = OPENAI_HINTS | {"client_metadata", "max_tool_calls", "storage_routing", "stream_options"}
    REFUSED: ClassVar[Mapping[str, str]] = {
        "background": "responses are not run in the background; use `stream`",
        "conversation": "this server keeps no conversations; use `previous_response_id`",
        "prompt": "this server keeps no prompt templates; use `instructions`",
    }
    INSTEAD: ClassVar[Advice] = {
        **ThinkingBody.INSTEAD,
        Kind.ANSWER: "state it as a schema in `text.format`, or in `structured_outputs`",
        Kind.TOOLS: "send `tools` and `tool_choice`",
        Kind.PARALLEL: "send `parallel_tool_calls`",
        Kind.STOP: "send strings as `stop`",
        Kind.LIMIT: "send `max_output_tokens`",
    }

    model: ModelName | None = None
    input: Content | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    tools: list[Json] | None = None
    tool_choice: Literal["auto", "none", "required"] | Json | None = None
    parallel_tool_calls: bool | None = None
    text: TextConfig | None = None
    reasoning: ReasoningConfig | None = None
    max_output_tokens: MaxTokens | None = None
    stop: str | list[str] | None = None
    close_at_limit: bool | None = None
    include: list[str] | None = None
    top_logprobs: TopLogprobs | None = None
    truncation: Literal["auto", "disabled"] | None = None
    metadata: dict[str, str] | None = None
    store: bool | None = None
    stream: bool | None = None

    @property
    def reasoning_summary(self) -> str | None:
        """The kind of summary that is asked for, if any is."""
        return self.reasoning.summary if self.reasoning and self.reasoning.summary != "none" else None

    def reasoning_switch(self) -> Thinking:
        """Here it is the route's own switch, which a model that cannot reason refuses."""
        return replace(super().reasoning_switch(), param="reasoning.effort", optional=False)
