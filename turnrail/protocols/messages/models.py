"""Anthropic's request, as far as it is read. Blocks and tools are validated one by one, by their `type`."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from turnrail.chat import Effort, Thinking
from turnrail.protocols.body import Json
from turnrail.protocols.constraints import Advice, Kind
from turnrail.protocols.thinking import ThinkingBody, ThinkingSwitch, switch
from turnrail.protocols.tools import ToolModel, schema_advice
from turnrail.protocols.validation import BodyModel, MaxTokens, ModelName, Past, PastTurn

Content = str | list[Json]


class TextBlock(Past):
    text: str


class ThinkingBlock(Past):
    HARMLESS = Past.HARMLESS | {"data"}

    thinking: str | None = None
    signature: str | None = None


class ToolUseBlock(Past):
    id: Annotated[str, Field(min_length=1)]
    name: Annotated[str, Field(min_length=1)]
    input: Json


class ToolResultBlock(Past):
    tool_use_id: Annotated[str, Field(min_length=1)]
    content: Content | None = None
    is_error: bool | None = None
    status: Literal["completed", "failed"] | None = None


class ToolReferenceBlock(Past):
    tool_name: str


class DocumentSource(Past):
    HARMLESS = Past.HARMLESS | {"media_type"}

    type: str
    data: str = ""
    content: Content = ""


class DocumentBlock(Past):
    source: DocumentSource
    title: str | None = None
    context: str | None = None
    citations: Json | None = None


class SearchResultBlock(Past):
    content: Content
    source: str
    title: str
    citations: Json | None = None


class PastMessage(PastTurn):
    role: Literal["user", "assistant", "system"]
    content: Content
    clear_at: Literal["never", "next_user_message"] | None = None


class ClientTool(ToolModel):
    INSTEAD = schema_advice("state a tool's schema as `input_schema`")

    type: Literal["custom"] | None = None
    name: str
    input_schema: Json
    input_examples: list[Any] | None = None


_IN_CHOICE = {
    Kind.TOOLS: "send only the allowed `tools`, or name one in `tool_choice`",
    Kind.PARALLEL: "send `tool_choice.disable_parallel_tool_use`",
}
_IN_FORMAT = "state it as a schema in `output_config.format.schema`"


class Choice(BodyModel):
    INSTEAD = _IN_CHOICE

    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class ThinkingConfig(ThinkingSwitch):
    type: Literal["enabled", "adaptive", "disabled", "between_tools"]
    display: str | None = None


class OutputFormat(BodyModel):
    INSTEAD = schema_advice(_IN_FORMAT)

    type: Literal["json_schema"]
    json_schema: Json = Field(alias="schema")


class OutputConfig(BodyModel):
    INSTEAD = schema_advice(_IN_FORMAT)

    effort: Effort | None = None
    format: OutputFormat | None = None


class PromptBody(ThinkingBody):
    """What `count_tokens` takes. It lets the fields of a whole request through."""

    HARMLESS = frozenset(
        {
            "betas",
            "cache_control",
            "inference_geo",
            "max_tokens",
            "metadata",
            "service_tier",
            "speed",
            "user_profile_id",
            "workspace_id",
        }
    )
    INSTEAD: ClassVar[Advice] = {
        **ThinkingBody.INSTEAD,
        **_IN_CHOICE,
        Kind.ANSWER: "state it as a schema in `output_config.format`, or in `structured_outputs`",
        Kind.STOP: "send strings as `stop_sequences`",
        Kind.LIMIT: "send `max_tokens`",
    }

    model: ModelName | None = None
    messages: Annotated[list[PastMessage], Field(min_length=1)]
    system: Content | None = None
    tools: list[Json] | None = None
    tool_choice: Choice | None = None
    thinking: ThinkingConfig | None = None
    output_config: OutputConfig | None = None
    output_format: OutputFormat | None = None
    """What `output_config.format` was called in its beta."""
    stop_sequences: list[str] | None = None
    stream: bool | None = None
    close_at_limit: bool | None = None

    def switches(self) -> Iterator[Thinking]:
        yield from super().switches()
        if self.output_config:
            yield switch("output_config.effort", effort=self.output_config.effort, optional=True)


class MessagesBody(PromptBody):
    max_tokens: MaxTokens
