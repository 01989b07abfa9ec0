"""Anthropic's request, as far as it is read. Blocks and tools are validated one by one, by their `type`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from turnrail.server.body import Json
from turnrail.server.thinking import Effort
from turnrail.server.wire import SampledBody, TokenCount, Wire, WireBody

Content = str | list[Json]


class Typed(Wire):
    type: str


class TextBlock(Wire):
    text: str


class ThinkingBlock(Wire):
    thinking: str | None = None
    signature: str | None = None


class ToolUseBlock(Wire):
    id: Annotated[str, Field(min_length=1)]
    name: Annotated[str, Field(min_length=1)]
    input: Json


class ToolResultBlock(Wire):
    tool_use_id: Annotated[str, Field(min_length=1)]
    content: Content | None = None
    is_error: bool | None = None
    status: Literal["completed", "failed"] | None = None


class ToolReferenceBlock(Wire):
    tool_name: str


class DocumentSource(Wire):
    type: str
    data: str = ""
    content: Content = ""


class DocumentBlock(Wire):
    source: DocumentSource
    title: str | None = None
    context: str | None = None
    citations: Json | None = None


class SearchResultBlock(Wire):
    content: Content
    source: str
    title: str
    citations: Json | None = None


class WireMessage(Wire):
    role: Literal["user", "assistant", "system"]
    content: Content
    clear_at: Literal["never", "next_user_message"] | None = None
    output_config: Json | None = None


class ToolHead(Wire):
    type: str | None = None


class ClientTool(Wire):
    type: Literal["custom"] | None = None
    name: str
    input_schema: Json
    description: str | None = None
    input_examples: list[Any] | None = None
    defer_loading: bool | None = None
    strict: bool | None = None


class WireToolChoice(Wire):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class WireThinking(Wire):
    type: Literal["enabled", "adaptive", "disabled", "between_tools"]
    budget_tokens: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    display: str | None = None


class OutputFormat(Wire):
    type: Literal["json_schema"]
    json_schema: Json = Field(alias="schema")


class OutputConfig(WireBody):
    effort: Effort | None = None
    format: OutputFormat | None = None


class PromptBody(SampledBody):
    """What `count_tokens` takes. It lets the fields of a whole request through."""

    model: str | None = None
    messages: Annotated[list[WireMessage], Field(min_length=1)]
    system: Content | None = None
    tools: list[Json] | None = None
    tool_choice: WireToolChoice | None = None
    thinking: WireThinking | None = None
    output_config: OutputConfig | None = None
    output_format: OutputFormat | None = None
    """What `output_config.format` was called in its beta."""
    stop_sequences: list[str] | None = None
    stream: bool | None = None
    close_at_limit: bool | None = None


class MessagesBody(PromptBody):
    max_tokens: TokenCount
