"""How Kimi K3 is shown an image. Its size is the original one, and a pad stands for 28 by 28 pixels.

<|media_begin|>image 56x28<|media_content|><|media_pad|><|media_pad|><|media_end|>
"""

from collections.abc import Mapping
from math import ceil, sqrt
from typing import Any

from pydantic import BaseModel, PositiveInt, ValidationError

from turnrail.prompt.conversation import Source, Unwritable
from turnrail.vocabulary import Segment

PAD = "<|media_pad|>"
_SPELLED = "<|kimi_image_placeholder|>"
"""Despite its looks this is no control token, but eight ordinary ones."""


class PatchLimits(BaseModel):
    """The `media_proc_cfg` of the model's `preprocessor_config.json`."""

    patch_size: PositiveInt
    merge_kernel_size: PositiveInt
    in_patch_limit: PositiveInt
    patch_limit_on_one_side: PositiveInt
    fixed_output_tokens: PositiveInt | None = None

    def pads(self, width: int, height: int) -> int:
        if self.fixed_output_tokens:
            return self.fixed_output_tokens
        patch, longest = self.patch_size, self.patch_limit_on_one_side * self.patch_size
        patches = max(1, width // patch) * max(1, height // patch)
        scale = min(1, sqrt(self.in_patch_limit / patches), longest / width, longest / height)
        across, down = (min(max(1, int(side * scale)), longest) for side in (width, height))
        merged = patch * self.merge_kernel_size
        return ceil(across / merged) * ceil(down / merged)


class KimiK3Layout:
    def __init__(self, source: Source, settings: Mapping[str, Any]) -> None:
        try:
            self._limits = PatchLimits.model_validate(settings.get("media_proc_cfg"))
        except ValidationError as error:
            field = ".".join(["media_proc_cfg", *map(str, error.errors()[0]["loc"])])
            raise Unwritable(f"preprocessor_config.json has no usable {field}") from None
        markers = ("<|media_begin|>", "<|media_content|>", PAD, "<|media_end|>")
        self._begin, self._content, self.pad, self._end = map(source.control, markers)
        self.placeholder = self.pad
        self.spelled = source.vocabulary.encode(_SPELLED)

    def expand(self, width: int, height: int) -> list[Segment]:
        pads = [self.pad] * self._limits.pads(width, height)
        return [self._begin, f"image {width}x{height}", self._content, *pads, self._end]
