"""The shapes of a chat request."""

from typing import Annotated, Any, Literal

from pydantic import Field

from turnrail.server.thinking import Effort
from turnrail.server.wire import SampledBody, TokenCount, TokenId, TopLogprobs, Wire, WireBody

PlainChoice = Literal["auto", "none", "required"]


class Function(Wire):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Grammar(Wire):
    syntax: Literal["regex", "lark"]
    definition: str


class CustomFormat(Wire):
    type: Literal["text", "grammar"]
    grammar: Grammar | None = None


class Custom(Wire):
    name: str
    description: str | None = None
    format: CustomFormat | None = None


class Declared(Wire):
    type: Literal["function", "custom"]
    function: dict[str, Any] | None = None
    """Kept as it came, because the model is shown exactly that."""
    custom: Custom | None = None


class Name(Wire):
    name: str


class Reference(Wire):
    type: Literal["function", "custom"]
    function: Name | None = None
    custom: Name | None = None


class AllowedTools(Wire):
    mode: Literal["auto", "required"]
    tools: list[Reference]


class Choice(Wire):
    type: Literal["function", "custom", "allowed_tools"]
    function: Name | None = None
    custom: Name | None = None
    allowed_tools: AllowedTools | None = None


class FunctionCall(Wire):
    name: str
    arguments: str | dict[str, Any] | None = None


class CustomCall(Wire):
    name: str
    input: str


class PastCall(Wire):
    id: str
    type: Literal["function", "custom"] | None = None
    function: FunctionCall | None = None
    custom: CustomCall | None = None


class Part(Wire):
    type: str
    text: str | None = None
    refusal: str | None = None


class PastMessage(Wire):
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
    function_call: Any = None
    audio: Any = None


class Described(Wire):
    description: str | None = None
    json_schema_body: dict[str, Any] | None = Field(None, alias="schema")


class JsonSchema(Described):
    name: str
    strict: bool | None = None


class ResponseFormat(Described):
    """A `json_object` may hold a `schema`, as in llama.cpp."""

    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None


class ThinkingSwitch(Wire):
    type: Literal["enabled", "disabled", "adaptive"] | None = None
    effort: Effort | None = None
    budget_tokens: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    keep: Literal["all"] | None = None


class TemplateSwitches(Wire):
    """The part of `chat_template_kwargs` that means the same for every format."""

    thinking: bool | None = None
    enable_thinking: bool | None = None
    reasoning_effort: Effort | None = None
    thinking_effort: Effort | None = None


class StreamOptions(Wire):
    include_usage: bool | None = None


class OpenAIBody(SampledBody):
    """What chat and text completions have in common."""

    model: str | None = None
    n: Annotated[int, Field(ge=1)] | None = None
    stop: str | list[str] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    @property
    def include_usage(self) -> bool | None:
        return self.stream_options.include_usage if self.stream_options else None


class ChatBody(OpenAIBody):
    messages: Annotated[list[PastMessage], Field(min_length=1)]
    tools: list[Declared] | None = None
    tool_choice: PlainChoice | Choice | None = None
    parallel_tool_calls: bool | None = None
    response_format: ResponseFormat | None = None
    reasoning_effort: Effort | None = None
    thinking: ThinkingSwitch | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    continue_final_message: bool | None = None
    add_generation_prompt: bool | None = None
    max_completion_tokens: TokenCount | None = None
    max_tokens: TokenCount | None = None
    logprobs: bool | None = None
    top_logprobs: TopLogprobs | None = None
    modalities: list[Literal["text"]] | None = None
    close_at_limit: bool | None = None
    trace: bool | None = None


class ReplayBody(WireBody):
    request: dict[str, Any]
    token_ids: list[TokenId]
