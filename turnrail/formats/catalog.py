"""The list of families."""

from turnrail.formats import (
    deepseek,
    deepseek_v3_2,
    glm,
    gpt_oss,
    granite,
    inkling,
    kimi_k2,
    kimi_k3,
    lfm,
    llama,
    plain,
    qwen,
    qwen4,
    smollm2,
    smollm3,
)
from turnrail.formats.description import FormatDescription

FAMILIES = (
    *(kimi_k3, kimi_k2, deepseek, deepseek_v3_2, smollm3, qwen4, qwen, glm, inkling, gpt_oss),
    *(llama, lfm, granite, smollm2),
)
"""Detection takes the first format that fits, so a later version stands ahead of the one it grew from."""

WITH_TOOLS: dict[str, FormatDescription] = {
    known.name: known for family in FAMILIES for known in family.FORMATS
}
DERIVED = "derived"
"""The name of any format that is derived from a model's template."""
NAMES = (*WITH_TOOLS, DERIVED, *plain.TEMPLATES, plain.CHAT_JSON)
