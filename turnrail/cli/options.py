"""What the flags say. These values are cheap to import, and can be sent to a worker process."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from turnrail.chat import ImageLimits
from turnrail.model.overrides import GivenDescription, GivenTemplate
from turnrail.server.settings import Settings

DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"

EngineKind = Literal["embedded", "vllm", "sglang", "noise"]


@dataclass(frozen=True)
class ModelOptions:
    """What decides a request's grammar. Whatever is not stated here may come from a recording."""

    model: str | None = None
    format: str | GivenDescription | None = None
    template: GivenTemplate | None = None
    context_length: int | None = None
    continue_assistant: bool = True
    exact_max_tokens: bool = False
    caps: Mapping[str, int] = field(default_factory=dict, hash=False)
    image_limits: ImageLimits = field(default_factory=ImageLimits)


@dataclass(frozen=True)
class EngineOptions:
    engine: EngineKind
    engine_url: str | None
    engine_key: str | None = field(repr=False)
    first_token_seconds: float
    next_token_seconds: float
    device: str | None
    weights: str
    trust_remote_code: bool
    max_batch: int | None
    cache_bytes: int | None
    no_drafts: bool


@dataclass(frozen=True)
class BatchOptions:
    model: ModelOptions
    engine: EngineOptions
    input: Path
    output: Path
    served_model_name: str | None
    max_running: int
    max_choices: int
    max_body_bytes: int | None
    max_json_depth: int
    engine_wait_seconds: float


@dataclass(frozen=True)
class ServeOptions:
    model: ModelOptions
    engine: EngineOptions
    settings: Settings
    served_model_name: str | None
    host: str
    port: int
    workers: int
    record: Path | None
    drain_seconds: int
    log_level: str
