"""What a folder and a GGUF file both say about a model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Protocol, Self


class ModelUnusable(Exception):
    """The model cannot be loaded. The message says why, and what to do about it."""


UNSTATED_CONTEXT = 4096


class ModelSource(Protocol):
    without_template: ClassVar[str]
    """What to do about a model of this kind that has no chat template."""

    @property
    def model_type(self) -> str:
        """As transformers names it."""

    @property
    def template(self) -> str:
        """The Jinja chat template, or nothing."""

    @property
    def tool_template(self) -> str:
        """The template for requests with tools, where the maker ships a separate one."""

    @property
    def template_given(self) -> bool:
        """Whether the user gave `template` in place of the model's own."""

    @property
    def named_tokens(self) -> Mapping[str, str]:
        """`bos_token`, `eos_token` and their like, which templates read."""

    @property
    def context_length(self) -> int: ...

    @property
    def end_ids(self) -> Sequence[int]: ...

    @property
    def sampling(self) -> Mapping[str, float]:
        """The values that the maker states, by the names of `Sampling`'s fields."""

    def with_template(self, template: str) -> Self:
        """The same model with one template for every request."""

    def find(self, name: str) -> Path | None:
        """A file that someone put in the model's folder."""
