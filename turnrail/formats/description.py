"""A whole format as data. A family's module states one, derivation finds one, and a file can hold one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from turnrail.parsers.description import ReplyFormat
from turnrail.prompt.conversation import Source, Writer
from turnrail.prompt.reasoning import Reasoning


@dataclass(frozen=True)
class Signs:
    """How to detect a format: all of these hold for a model that has it."""

    model_type: str | None = None
    template: tuple[str, ...] = ()
    """Phrases in its chat template."""
    without: tuple[str, ...] = ()
    """Phrases that only the templates of similar formats have."""

    def fit(self, model_type: str, template: str) -> bool:
        return (
            self.model_type in (None, model_type)
            and all(phrase in template for phrase in self.template)
            and not any(phrase in template for phrase in self.without)
        )


@dataclass(frozen=True)
class FormatDescription:
    name: str
    signs: Signs
    writer: Callable[[Source], Writer]
    reply: ReplyFormat
    reasoning: Reasoning | None = None
    by_vocabulary: bool = False
    """Whether its control tokens alone show that a folder with a `chat.json` is of this format."""
    template_miswrites_calls: bool = False
    """Whether the template writes calls as the model never does, so that the proof uses the mended one."""
    card_sampling: Mapping[str, float] = field(default_factory=dict)
    """What the maker recommends in the model card and leaves out of `generation_config.json`."""
