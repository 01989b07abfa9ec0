"""What a GGUF file states about its model, under the names that a folder has for it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar


@dataclass(frozen=True)
class GgufSettings:
    """A `ModelSource`."""

    without_template: ClassVar[str] = "give one with --chat-template"

    model_type: str
    template: str
    tool_template: str
    named_tokens: Mapping[str, str]
    context_length: int
    end_ids: tuple[int, ...]
    sampling: Mapping[str, float]
    template_given: bool = False

    def with_template(self, template: str) -> "GgufSettings":
        return replace(self, template=template, tool_template="", template_given=True)

    def find(self, name: str) -> Path | None:
        """Nothing: people keep many models in one folder, so a file beside this one may be for another."""
        return None
