"""OpenAI's Responses request, as far as it is read. Items and tools are validated one by one, by `type`."""

from typing import Annotated, Literal

from pydantic import Field

from turnrail.server.body import Json
from turnrail.server.thinking import Effort
from turnrail.server.tools import MAX_TOOLS
from turnrail.server.wire import SampledBody, TokenCount, TopLogprobs, Wire, WireBody

Content = str | list[Json]
Name = Annotated[str, Field(min_length=1)]


class Typed(Wire):
    type: str


class ItemHead(Wire):
    type: str | None = None


class ItemReference(Wire):
    id: str


class TextPart(Wire):
    text: str


class RefusalPart(Wire):
    refusal: str


class MessageItem(Wire):
    role: Literal["user", "assistant", "system", "developer"]
    content: Content | None


class ReasoningItem(Wire):
    content: list[TextPart] | None = None
    summary: list[TextPart] | None = None
    encrypted_content: str | None = None


class CallItem(Wire):
    call_id: Name
    name: Name
    namespace: str | None = None


class FunctionCallItem(CallItem):
    arguments: str


class CustomCallItem(CallItem):
    input: str


class OutputItem(Wire):
    call_id: Name
    output: Content | None


class ToolsItem(Wire):
    tools: list[Json]


class FunctionTool(Wire):
    name: Name
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class InputFormat(Wire):
    type: Literal["text", "grammar"]


class GrammarFormat(Wire):
    syntax: Literal["regex", "lark"]
    definition: str


class CustomTool(Wire):
    name: Name
    description: str | None = None
    format: Json | None = None


class Namespace(Wire):
    name: Name
    description: str | None = None
    tools: list[Json]


class ChosenTool(Wire):
    name: str
    namespace: str | None = None


class AllowedTools(Wire):
    mode: Literal["auto", "required"] = "auto"
    tools: Annotated[list[Json], Field(max_length=MAX_TOOLS)]


class TextFormat(Wire):
    type: Literal["text", "json_object", "json_schema"]


class SchemaFormat(Wire):
    name: str
    json_schema: Json = Field(alias="schema")
    description: str | None = None
    strict: bool | None = None


class TextConfig(WireBody):
    format: Json | None = None


class ReasoningConfig(WireBody):
    effort: Effort | None = None
    summary: Literal["auto", "concise", "detailed", "none"] | None = None

    @property
    def wants_summary(self) -> bool:
        return self.summary not in (None, "none")


class ResponsesBody(SampledBody):
    model: str | None = None
    input: Content | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    tools: list[Json] | None = None
    tool_choice: Literal["auto", "none", "required"] | Json | None = None
    parallel_tool_calls: bool | None = None
    text: TextConfig | None = None
    reasoning: ReasoningConfig | None = None
    max_output_tokens: TokenCount | None = None
    close_at_limit: bool | None = None
    include: list[str] | None = None
    top_logprobs: TopLogprobs | None = None
    truncation: Literal["auto", "disabled"] | None = None
    metadata: dict[str, str] | None = None
    store: bool | None = None
    stream: bool | None = None
