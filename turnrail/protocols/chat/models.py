"""The shapes of a chat request."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from turnrail.protocols.bare_constraints import ConstrainedBody
from turnrail.protocols.constraints import Advice, Kind
from turnrail.protocols.images import ImageUrl
from turnrail.protocols.thinking import ThinkingBody
from turnrail.protocols.tools import ToolModel, schema_advice
from turnrail.protocols.validation import (
    OPENAI_HINTS,
    BodyModel,
    MaxTokens,
    ModelName,
    Past,
    PastTurn,
    TopLogprobs,
)

PlainChoice = Literal["auto", "none", "required"]

_IN_FUNCTION = "state a function's schema as `function.parameters`"
_IN_CUSTOM = (
    'state a custom tool\'s grammar as `custom.format: {"type": "grammar", "grammar": {syntax, definition}}`'
)
_IN_RESPONSE_FORMAT = schema_advice("state the schema as `response_format.json_schema.schema`")
_IN_CHOICE = {
    Kind.TOOLS: "list tools under `tool_choice.allowed_tools.tools`",
    Kind.PARALLEL: "send `parallel_tool_calls` on the request",
}


class Function(ToolModel):
    INSTEAD = schema_advice(_IN_FUNCTION)

    name: str
    parameters: dict[str, Any] | None = None


class Grammar(BodyModel):
    INSTEAD = schema_advice(_IN_CUSTOM)

    syntax: Literal["regex", "lark"]
    definition: str


class CustomFormat(BodyModel):
    INSTEAD = schema_advice(_IN_CUSTOM)

    type: Literal["text", "grammar"]
    grammar: Grammar | None = None


class Custom(ToolModel):
    INSTEAD = schema_advice(_IN_CUSTOM)

    name: str
    format: CustomFormat | None = None


class Declared(BodyModel):
    HARMLESS = frozenset({"cache_control"})
    LOOKALIKES = ToolModel.LOOKALIKES
    INSTEAD = schema_advice(f"{_IN_FUNCTION}, and {_IN_CUSTOM.removeprefix('state ')}")

    type: Literal["function", "custom"]
    function: dict[str, Any] | None = None
    """Kept as it came, because the model is shown exactly that."""
    custom: Custom | None = None


class Name(BodyModel):
    name: str


class Reference(BodyModel):
    type: Literal["function", "custom"]
    function: Name | None = None
    custom: Name | None = None


class AllowedTools(BodyModel):
    INSTEAD = _IN_CHOICE

    mode: Literal["auto", "required"]
    tools: list[Reference]


class Choice(BodyModel):
    INSTEAD = _IN_CHOICE

    type: Literal["function", "custom", "allowed_tools"]
    function: Name | None = None
    custom: Name | None = None
    allowed_tools: AllowedTools | None = None


class FunctionCall(Past):
    name: str
    arguments: str | dict[str, Any] | None = None


class CustomCall(Past):
    name: str
    input: str


class PastCall(Past):
    id: str
    type: Literal["function", "custom"] | None = None
    function: FunctionCall | None = None
    custom: CustomCall | None = None


class ThoughtPiece(Past):
    text: str


class Part(Past):
    HARMLESS = Past.HARMLESS | {"closed", "signature"}

    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | ImageUrl | None = None
    thinking: str | list[ThoughtPiece] | None = None
    """Anthropic's clients send a string, and Mistral's a list."""


class PastMessage(PastTurn):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    name: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[PastCall] | None = None
    tool_call_id: str | None = None
    tools: list[Declared] | None = None
    partial: bool | None = None
    beside_results: bool | None = None
    function_call: Any = None
    audio: Any = None


class Described(BodyModel):
    INSTEAD = _IN_RESPONSE_FORMAT

    description: str | None = None
    json_schema_body: dict[str, Any] | None = Field(None, alias="schema")


class JsonSchema(Described):
    name: str
    strict: bool | None = None


class ResponseFormat(Described):
    """A `json_object` may hold a `schema`, as in llama.cpp."""

    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None


class StreamOptions(BodyModel):
    include_usage: bool | None = None


class OpenAIBody(ConstrainedBody):
    """What chat and text completions have in common."""

    INSTEAD: ClassVar[Advice] = {
        **ConstrainedBody.INSTEAD,
        Kind.ANSWER: "state it as a schema in `response_format`, or in `structured_outputs`",
        Kind.STOP: "send strings as `stop`",
        Kind.LIMIT: "send `max_tokens`",
    }

    model: ModelName | None = None
    n: Annotated[int, Field(ge=1)] | None = None
    response_format: ResponseFormat | None = None
    stop: str | list[str] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    @property
    def include_usage(self) -> bool | None:
        return self.stream_options.include_usage if self.stream_options else None


class ChatBody(OpenAIBody, ThinkingBody):
    HARMLESS = OPENAI_HINTS | {"metadata", "prediction"}
    REFUSED: ClassVar[Mapping[str, str]] = {"audio": "this server writes text only"}
    INSTEAD: ClassVar[Advice] = {
        **OpenAIBody.INSTEAD,
        Kind.TOOLS: "send `tools` and `tool_choice`",
        Kind.PARALLEL: "send `parallel_tool_calls`",
    }

    messages: Annotated[list[PastMessage], Field(min_length=1)]
    tools: list[Declared] | None = None
    tool_choice: PlainChoice | Choice | None = None
    parallel_tool_calls: bool | None = None
    continue_final_message: bool | None = None
    add_generation_prompt: bool | None = None
    max_completion_tokens: MaxTokens | None = None
    max_tokens: MaxTokens | None = None
    logprobs: bool | None = None
    top_logprobs: TopLogprobs | None = None
    modalities: list[Literal["text"]] | None = None
    close_at_limit: bool | None = None
    trace: bool | None = None
