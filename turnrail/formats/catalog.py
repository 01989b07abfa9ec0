"""Every chat format by name: how to recognise it, how it writes a prompt, how it writes a reply."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from turnrail import formats
from turnrail.model.folder import Folder
from turnrail.parsers.description import ReplyFormat
from turnrail.prompt import harmony, smollm2, typescript
from turnrail.prompt.conversation import Source, Writer
from turnrail.prompt.deepseek import DeepSeekWriter
from turnrail.prompt.kimi_k2 import KimiK2
from turnrail.prompt.kimi_k3 import KimiK3Writer
from turnrail.prompt.reasoning import Reasoning
from turnrail.prompt.template import Jinja


@dataclass(frozen=True)
class Signs:
    """All of these hold for a folder of the format."""

    model_type: str | None = None
    template: tuple[str, ...] = ()
    """Phrases in its chat template."""
    without: tuple[str, ...] = ()
    """Phrases that give away a look-alike."""

    def fit(self, folder: Folder) -> bool:
        return (
            self.model_type in (None, folder.model_type)
            and all(phrase in folder.template for phrase in self.template)
            and not any(phrase in folder.template for phrase in self.without)
        )


@dataclass(frozen=True)
class Entry:
    name: str
    signs: Signs
    writer: Callable[[Source], Writer]
    reply: ReplyFormat
    reasoning: Reasoning | None = None
    by_vocabulary: bool = False
    """Whether its markers alone show that a folder with a `chat.json` is of this format."""


def _without_reasoning(reply: ReplyFormat) -> ReplyFormat:
    return replace(reply, think=None, controls=tuple(c for c in reply.controls if "think>" not in c))


_QWEN_JSON = ("<|im_start|>", "You may call one or more functions", "<args-json-object>")
_QWEN_XML = ("<|im_start|>", "<function=example_function_name>")
_QWEN3_5 = (*_QWEN_XML, "<think>", "last_query_index")
_GLM = ("[gMASK]<sop>", "<tool_call>{function-name}<arg_key>")

_QWEN3_5_TEMPLATE = Jinja(
    one_system=True,
    # A later system message is written as Qwen3 writes it. A user turn would erase a tool loop's reasoning.
    edits=(
        (
            "raise_exception('System message must be at the beginning.')",
            r"'<|im_start|>system\n' + content + '<|im_end|>\n'",
        ),
    ),
)

# The first that fits is taken, so a later version stands ahead of the one that it grew from.
WITH_TOOLS = (
    Entry(
        "kimi_k3",
        Signs("kimi_k3"),
        KimiK3Writer,
        formats.KIMI_K3,
        Reasoning(("low", "high", "max")),
        by_vocabulary=True,
    ),
    Entry(
        "kimi_k2_5",
        Signs("kimi_k25"),
        KimiK2(declare=typescript.namespace, think="cue"),
        formats.KIMI_K2_5,
        Reasoning(),
    ),
    Entry(
        "kimi_k2_thinking",
        Signs("kimi_k2", ("<think>",)),
        KimiK2(default_system=True, think="model"),
        formats.KIMI_K2_5,
        Reasoning(optional=False),
    ),
    Entry("kimi_k2", Signs("kimi_k2"), KimiK2(default_system=True), formats.KIMI_K2),
    Entry("kimi_linear", Signs("kimi_linear"), KimiK2(), formats.KIMI_K2, by_vocabulary=True),
    Entry(
        "deepseek_v4",
        Signs("deepseek_v4", without=(" calls>",)),
        DeepSeekWriter,
        formats.DEEPSEEK_V4,
        Reasoning(("low", "high", "max")),
        by_vocabulary=True,
    ),
    Entry(
        "qwen3_8",
        Signs(template=(*_QWEN3_5, "reasoning_effort")),
        _QWEN3_5_TEMPLATE,
        formats.QWEN3_5,
        Reasoning(("low", "medium", "xhigh")),
    ),
    Entry(
        "qwen3_6",
        Signs(template=(*_QWEN3_5, "preserve_thinking")),
        _QWEN3_5_TEMPLATE,
        formats.QWEN3_5,
        Reasoning(),
    ),
    Entry("qwen3_5", Signs(template=_QWEN3_5), _QWEN3_5_TEMPLATE, formats.QWEN3_5, Reasoning()),
    Entry(
        "qwen3_coder",
        Signs(template=_QWEN_XML, without=("<think>",)),
        Jinja(),
        _without_reasoning(formats.QWEN3_5),
    ),
    Entry(
        "qwen3",
        Signs(template=(*_QWEN_JSON, "enable_thinking")),
        Jinja(raw_arguments=True),
        formats.QWEN3,
        Reasoning(),
    ),
    Entry(
        "qwen3_thinking",
        Signs(template=(*_QWEN_JSON, r"<|im_start|>assistant\n<think>\n")),
        Jinja(raw_arguments=True),
        formats.QWEN3,
        Reasoning(optional=False),
    ),
    Entry("qwen_instruct", Signs(template=_QWEN_JSON), Jinja(), _without_reasoning(formats.QWEN3)),
    Entry(
        "glm5_3",
        Signs(template=(*_GLM, "Reasoning Effort"), without=("enable_thinking",)),
        Jinja(),
        formats.GLM,
        Reasoning(("low", "high", "max"), optional=False),
    ),
    Entry(
        "glm5_2",
        Signs(template=(*_GLM, "Reasoning Effort")),
        Jinja(),
        formats.GLM,
        Reasoning(("high", "max")),
    ),
    Entry("glm4_7", Signs(template=_GLM), Jinja(), formats.GLM, Reasoning()),
    Entry(
        "inkling",
        Signs(template=("<|content_model_end_sampling|>", "<|content_invoke_tool_json|>")),
        Jinja(blocks=True, off_effort="none"),
        formats.INKLING,
        Reasoning(("minimal", "low", "medium", "high", "max")),
    ),
    Entry(
        "gpt_oss",
        Signs(template=("<|channel|>analysis<|message|>", "<|channel|>final<|message|>")),
        harmony.HARMONY,
        formats.HARMONY,
        Reasoning(("low", "medium", "high"), optional=False),
    ),
    Entry(
        "smollm2",
        Signs(template=("<|im_start|>", "named SmolLM"), without=("think",)),
        Jinja(adapt=smollm2.tools_as_text),
        formats.SMOLLM2,
    ),
)

CHAT_JSON = "chat_json"
TEMPLATE = "template"
PLAIN_TEMPLATES = {"olmoe": Signs("olmoe"), TEMPLATE: Signs()}
"""Formats of plain chat and JSON answers, whose stop tokens are found by trying the model's template."""

NAMES = (*(entry.name for entry in WITH_TOOLS), *PLAIN_TEMPLATES, CHAT_JSON)

CARD_SAMPLING = {"smollm2": {"temperature": 0.2, "top_p": 0.9}}
"""What a maker recommends in the model card and leaves out of `generation_config.json`."""
