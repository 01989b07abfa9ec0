"""The shape of a text completion request."""

from typing import ClassVar

from turnrail.protocols.chat.models import OpenAIBody
from turnrail.protocols.constraints import Advice, Kind
from turnrail.protocols.validation import MaxTokens, TokenId, TopLogprobs


class CompletionsBody(OpenAIBody):
    HARMLESS = frozenset({"user"})
    INSTEAD: ClassVar[Advice] = {
        **OpenAIBody.INSTEAD,
        Kind.TOOLS: "this route has no tools, so use /v1/chat/completions",
    }

    prompt: str | list[TokenId] | list[str] | list[list[TokenId]]
    max_tokens: MaxTokens | None = 16
    logprobs: TopLogprobs | None = None
    echo: bool | None = None
    best_of: int | None = None
    suffix: str | None = None
