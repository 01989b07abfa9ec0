"""The request that every protocol decodes to.

A `param` names the field of the body that a value came from, so that a refusal can point at it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Mode = Literal["think", "response", "none"]
Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class Image:
    """As the client stated it. Nothing is checked until the model is known to see."""

    param: str
    url: str = field(default="", repr=False)
    url_param: str = "messages"
    """The field within `param` that holds the data, or should."""


@dataclass(frozen=True, slots=True)
class TextGrammar:
    syntax: Literal["regex", "lark"]
    definition: str


@dataclass(frozen=True, slots=True)
class Tool:
    """A function. A free-text tool is a function of one string, `input`."""

    name: str
    parameters: Any
    """A JSON Schema, or None for a function that takes nothing."""
    declaration: Mapping[str, Any]
    """What the model is shown: OpenAI's `{"type": "function", "function": {...}}`, with nothing added."""
    path: str = "tools"
    """Where the body has the object with its name."""
    schema_field: str = "parameters"
    input_grammar: TextGrammar | None = None
    deferred: bool = False
    """Whether it is to stay hidden until the conversation refers to it. Decoding settles that."""

    @property
    def param(self) -> str:
        return f"{self.path}.{self.schema_field}"


@dataclass(frozen=True, slots=True)
class Call:
    id: str
    name: str
    arguments: str
    """The text as the client sent it, which need not be JSON."""


@dataclass(frozen=True, slots=True)
class Message:
    role: Role
    content: tuple[str | Image, ...] = ()
    """Empty for null content, which some formats write differently from `("",)`."""
    name: str | None = None
    reasoning: str | None = None
    calls: tuple[Call, ...] = ()
    call_id: str | None = None
    tools: tuple[Tool, ...] = ()
    """Tools that a system message declares in mid-conversation."""
    references: tuple[str, ...] = ()
    """The deferred tools that this message loads, by name. Decoding settles that too."""
    beside_results: bool = False
    """Whether a user's text came in one turn with tool results, so that their loop is still running."""

    @property
    def text(self) -> str:
        return "".join(part for part in self.content if isinstance(part, str))

    @property
    def has_images(self) -> bool:
        return Image in map(type, self.content)


@dataclass(frozen=True, slots=True)
class ToolChoice:
    kind: Literal["auto", "none", "required", "named"] = "auto"
    names: tuple[str, ...] | None = None
    """The named tool or the allowed ones. None allows all."""
    parallel: bool = True


@dataclass(frozen=True, slots=True)
class Answer:
    """A demand that the response be JSON."""

    schema: Any = None
    """None asks for any object."""
    name: str | None = None
    description: str | None = None
    param: str = "response_format"


@dataclass(frozen=True, slots=True)
class TextAnswer:
    """A demand that the response be one of some strings, or follow a grammar, with no quotes around it."""

    allowed: tuple[str, ...] | TextGrammar
    param: str = "structured_outputs"


@dataclass(frozen=True, slots=True)
class Thinking:
    enabled: bool | None = None
    """None leaves the model's default. Stating an effort or a budget sets this too."""
    effort: str | None = None
    budget: int | None = None
    param: str = "reasoning_effort"
    optional: bool = False
    """A format that cannot reason warns instead of refusing."""


@dataclass(frozen=True, slots=True)
class Sampling:
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    """Zero is off."""
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    seed: int | None = None
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    logprobs: int | None = None
    """How many alternatives to report beside each token. None reports no log probabilities."""
    min_tokens: int = 0
    """Neither a stop token nor a stop string ends the reply before it has so many tokens."""
    ignore_eos: bool = False
    """No stop token ends the reply at all."""


@dataclass(frozen=True, slots=True)
class Caps:
    """Bounds that keep a model from running on within what the grammar allows."""

    preamble_tokens: int = 256
    """Text before a call that is required."""
    whitespace: int = 24
    """A run of whitespace between JSON tokens."""
    digits: int = 24
    """A run of digits in a number."""
    calls: int = 32
    identical_calls: int = 4
    resamples: int = 4
    """New attempts at a value that failed the final check."""


@dataclass(frozen=True, slots=True)
class ImageLimits:
    count: int = 256
    """In one request. With none, the model is served as one that cannot see."""
    bytes: int = 64 << 20
    pixels: int = 80_000_000
    """These two are for each image."""


@dataclass(frozen=True, slots=True)
class ChatRequest:
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    tool_choice: ToolChoice = ToolChoice()
    answer: Answer | TextAnswer | None = None
    thinking: Thinking = Thinking()
    include_reasoning: bool = True
    """False keeps the reasoning out of the reply. The model still reasons."""
    continuation: bool | None = None
    """Whether a final assistant message is left open. None leaves it to the server."""
    template_options: Mapping[str, Any] = field(default_factory=dict)
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """The fields of `Sampling` that the caller stated. The model's defaults fill the rest."""
    close_at_limit: bool = False
    trace: bool = False
    """Report every token, even without log probabilities."""
    confidence: bool = False
    """Report the model's probability for each value of the answer and of the calls."""
    cache_salt: str | None = None
    """Requests share cached prefixes and drafts only if their salts are equal."""
    warnings: tuple[str, ...] = ()

    @property
    def all_tools(self) -> tuple[Tool, ...]:
        return self.tools + tuple(tool for message in self.messages for tool in message.tools)

    @property
    def images(self) -> list[Image]:
        return [part for message in self.messages for part in message.content if isinstance(part, Image)]


@dataclass(frozen=True, slots=True)
class TextRequest:
    """A raw completion: no chat format. Control spellings in the prompt are control tokens."""

    prompt: str | tuple[int, ...]
    """Text, or ids that the decoder has found to be in the vocabulary."""
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    sampling: Mapping[str, Any] = field(default_factory=dict)
    answer: Answer | TextAnswer | None = None
    confidence: bool = False
    cache_salt: str | None = None
    warnings: tuple[str, ...] = ()
