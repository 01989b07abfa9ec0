"""One module for each family of formats."""

from turnrail.formats.deepseek import DEEPSEEK_V4
from turnrail.formats.glm import GLM
from turnrail.formats.gpt_oss import HARMONY
from turnrail.formats.inkling import INKLING
from turnrail.formats.kimi_k2 import KIMI_K2, KIMI_K2_5
from turnrail.formats.kimi_k3 import KIMI_K3
from turnrail.formats.qwen import QWEN3, QWEN3_5
from turnrail.formats.smollm2 import SMOLLM2

__all__ = [
    "DEEPSEEK_V4",
    "GLM",
    "HARMONY",
    "INKLING",
    "KIMI_K2",
    "KIMI_K2_5",
    "KIMI_K3",
    "QWEN3",
    "QWEN3_5",
    "SMOLLM2",
]
