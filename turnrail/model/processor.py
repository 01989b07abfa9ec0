"""A model's own image processor, as transformers has it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import PIL.Image

from turnrail.images.picture import room_for
from turnrail.prompt.conversation import Unwritable
from turnrail.vocabulary import Segment, Vocabulary

_TRIAL_SIZES = ((640, 480), (90, 700), (1500, 1100))
_OPTIONS = {"add_special_tokens": False, "padding": False, "do_convert_rgb": True, "return_tensors": "pt"}
_UNUSED = "unused"
"""Stands for the parts of a processor that read video and sound. The first would need torchvision."""

Segments = tuple[Segment, ...]
Expand = Callable[[int, int], Segments]


class Processor:
    """A `Layout`. Raises `Unwritable`, or any error of transformers, if the model has none that can serve."""

    def __init__(self, folder: Path, vocabulary: Vocabulary) -> None:
        from transformers import AutoConfig  # It takes seconds, which only a model that sees should spend.

        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        self._processor = _for_images_alone(config).from_pretrained(
            folder, trust_remote_code=False, video_processor=_UNUSED, feature_extractor=_UNUSED
        )
        self._vocabulary = vocabulary
        self._token = str(self._processor.image_token)
        self.pad: int = config.image_token_id
        if self._token not in vocabulary.controls or self.pad not in vocabulary.control_ids:
            raise Unwritable(f"{self._token} is not a control token, so any text could pass for an image")
        self.placeholder = vocabulary.controls[self._token]
        self.spelled = [self.placeholder]
        self._expand = lru_cache(1024)(self._quickest())

    def expand(self, width: int, height: int) -> Segments:
        return self._expand(width, height)

    def inputs(self, image: PIL.Image.Image) -> dict[str, Any]:
        """The tensors that the model takes for a prompt of this image alone."""
        return dict(self._processor(images=[[image]], text=[self._token], **_OPTIONS))

    def blank_inputs(self, width: int, height: int) -> dict[str, Any]:
        """For what depends on an image's size alone."""
        with room_for(width * height):
            return self.inputs(PIL.Image.new("RGB", (width, height)))

    def _by_blank(self, width: int, height: int) -> Segments:
        """Right for any processor, but as slow as processing a real image."""
        ids = self.blank_inputs(width, height)["input_ids"][0].tolist()
        if self.pad not in ids:
            raise ValueError("its processor gives it no tokens")
        segments: list[Segment] = []
        for is_control, run in groupby(ids, self._vocabulary.control_ids.__contains__):
            tokens = list(run)
            segments += tokens if is_control else [self._vocabulary.decode(tokens)]
        return tuple(segments)

    def _quickest(self) -> Expand:
        """A shortcut is taken if it agrees with the processor itself at a few sizes."""
        samples = {size: self._by_blank(*size) for size in _TRIAL_SIZES}
        for shortcut in (self._by_count(samples[_TRIAL_SIZES[0]]), self._by_grid(samples)):
            # Not every processor can count.
            with suppress(AttributeError, LookupError, TypeError, ValueError):
                if all(shortcut(*size) == segments for size, segments in samples.items()):
                    return shortcut
        return self._by_blank

    def _by_count(self, sample: Segments) -> Expand:
        """Most processors put one run of pads between fixed markers."""
        before, after = sample[: sample.index(self.pad)], sample[len(sample) - sample[::-1].index(self.pad) :]
        return lambda width, height: (*before, *[self.pad] * self._pads(width, height), *after)

    def _by_grid(self, samples: Mapping[tuple[int, int], Segments]) -> Expand:
        """Others cut an image into tiles, and write the same for all with the same rows and columns."""
        known: dict[tuple[int, ...], Segments] = {}

        def expand(width: int, height: int) -> Segments:
            _, rows, columns = self._processor.image_processor.get_number_of_image_patches(height, width, {})
            grid = rows, columns, self._pads(width, height)
            if grid not in known:
                known[grid] = samples.get((width, height)) or self._by_blank(width, height)
            return known[grid]

        return expand

    def _pads(self, width: int, height: int) -> int:
        counted = self._processor._get_num_multimodal_tokens(image_sizes=[(height, width)])
        return int(counted["num_image_tokens"][0])


def _for_images_alone(config: Any) -> Any:
    from transformers import PROCESSOR_MAPPING

    if type(config) not in PROCESSOR_MAPPING:
        raise Unwritable(f"transformers has no processor for model type '{config.model_type}'")
    whole: Any = PROCESSOR_MAPPING[type(config)]

    def check(processor: Any, name: str, part: Any) -> Any:
        return None if part is _UNUSED else whole.check_argument_for_proper_class(processor, name, part)

    return type(whole.__name__, (whole,), {"check_argument_for_proper_class": check})
