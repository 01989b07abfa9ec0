"""A model's own processor and vision tower, for any vision-language model of transformers.

No list says which models those are. Each is tried at load: an image that is fed in parts, as the step loop
feeds it, must give the logits that the model gives when it is handed the processor's tensors.
"""

import inspect
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

import PIL.Image
import torch
from torch import Tensor

from turnrail.images.picture import Picture
from turnrail.model.processor import Processor
from turnrail.runtime.engines.embedded.network import FedImage, Feed, Logits, Network
from turnrail.runtime.engines.embedded.pytorch.features import TorchFeatures, rows_by_field
from turnrail.runtime.engines.embedded.pytorch.tolerance import agree

Inputs = Mapping[str, Any]

_TOKEN_TYPES = ("mm_token_type_ids", "token_type_ids")
_TRIAL_SIZE = (448, 112)
"""A strip is cheap for a model that cuts images into tiles."""
_BEFORE, _AFTER = [11, 48, 23], [97, 35, 76, 64]


class TorchEyes:
    def __init__(self, model: Any, processor: Processor, dtype: torch.dtype, device: torch.device) -> None:
        self._model, self._processor, self._dtype, self._device = model, processor, dtype, device
        self._rope_index = getattr(model.base_model, "get_rope_index", None)
        # Qwen takes token types only to work out positions. Gemma lets an image's tokens see each other.
        parameters = () if self._rope_index else inspect.signature(model.forward).parameters
        self._token_types = next((name for name in _TOKEN_TYPES if name in parameters), None)
        self.reads_whole = self._token_types is not None
        self._shift = lru_cache(4096)(self._shift_by_size)

    def encode(self, picture: Picture) -> TorchFeatures:
        with picture.opened() as image:
            inputs = self._processor.inputs(image)
        with torch.inference_mode():
            return self._features(inputs, self._tower(inputs))

    def shift(self, picture: Picture) -> int:
        return self._shift(picture.width, picture.height) if self._rope_index else 0

    def trial(self) -> Callable[[Network[Any]], None]:
        """Note what the model gives by itself. The result raises unless a network of it gives the same."""
        inputs = self._processor.inputs(PIL.Image.radial_gradient("L").resize(_TRIAL_SIZE))
        output = self._tower(inputs)
        image = FedImage(self._span(inputs, len(_BEFORE)), self._features(inputs, output))
        shift = self._shift_of(inputs)
        self._check_second_image(inputs, shift)

        framed = _framed(inputs)
        expected = self._own_logits(framed, output)
        ids, span = framed["input_ids"][0].tolist(), image.span
        cuts = [0, 1, *([] if self.reads_whole else [span.start + len(span) // 2]), span.stop]

        def check(network: Network[Any]) -> None:
            memory = network.allocate(len(ids))
            for start, end in pairwise(cuts):
                network.run([Feed(memory, start, ids[start:end], 0, len(ids), image if start else None)])
            rest = Feed(memory, span.stop, ids[span.stop :], len(_AFTER), len(ids), shift=shift)
            [logits] = network.run([rest])
            network.free(memory)
            if not agree(logits, expected, self._dtype):
                raise ValueError("an image that is read in parts gives other logits than the model's own")

        return check

    def _own_logits(self, inputs: Inputs, tower_output: Any) -> Logits:
        given = {name: value.to(self._device) for name, value in inputs.items() if "pixel" not in name}
        given |= {"mm_encoder_outputs": {"image": tower_output}, "logits_to_keep": len(_AFTER)}
        try:
            logits: Logits = self._model(**given, use_cache=False).logits[0].float().cpu().numpy()
        finally:
            if self._rope_index:
                self._model.base_model.rope_deltas = None  # Or this image would shift every later sequence.
        return logits

    def _tower(self, inputs: Inputs) -> Any:
        tower = self._model.base_model.get_image_features
        arguments = {name: self._placed(value) for name, value in _taken_by(tower, inputs).items()}
        return tower(**arguments, return_dict=True)

    def _placed(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        return value.to(self._device, self._dtype if value.is_floating_point() else None)

    def _features(self, inputs: Inputs, output: Any) -> TorchFeatures:
        span = self._span(inputs)
        is_pad = inputs["input_ids"][0, span.start : span.stop] == self._processor.pad
        positions = None
        if self._rope_index:
            positions = self._positions(inputs)[:, span.start : span.stop] - span.start
        fields = rows_by_field(output, int(is_pad.sum()))
        return TorchFeatures(type(output), fields, is_pad, positions, self._token_types)

    def _span(self, inputs: Inputs, offset: int = 0) -> range:
        pads = (inputs["input_ids"][0] == self._processor.pad).nonzero()
        return range(offset + int(pads[0]), offset + int(pads[-1]) + 1)

    def _positions(self, inputs: Inputs) -> Tensor:
        """A row for each axis."""
        assert self._rope_index
        positions: Tensor = self._rope_index(**_taken_by(self._rope_index, inputs))[0]
        return positions[:, 0]

    def _shift_by_size(self, width: int, height: int) -> int:
        return self._shift_of(self._processor.blank_inputs(width, height))

    def _shift_of(self, inputs: Inputs) -> int:
        if not self._rope_index:
            return 0
        positions = self._positions(_framed(inputs))
        return int(positions[0, -1]) + 1 - positions.shape[1]

    def _check_second_image(self, inputs: Inputs, shift: int) -> None:
        """We take it that a later image has the first one's positions, only further on."""
        if not self._rope_index:
            return
        once = _framed(inputs)
        length = once["input_ids"].shape[1]
        twice = {name: torch.cat([value] * 2, int(_by_token(name))) for name, value in once.items()}
        if not torch.equal(self._positions(twice)[:, length:], self._positions(once) + length + shift):
            raise ValueError("the positions of an image depend on the images before it")


def _taken_by(function: Callable[..., Any], inputs: Inputs) -> dict[str, Any]:
    return {name: inputs[name] for name in inspect.signature(function).parameters if name in inputs}


def _by_token(name: str) -> bool:
    return name in ("input_ids", "attention_mask", *_TOKEN_TYPES)


def _framed(inputs: Inputs) -> dict[str, Tensor]:
    """The tensors, with a few tokens of text on either side of the image."""

    def framed(name: str, value: Tensor) -> Tensor:
        before, after = (
            value.new_tensor([ids if name == "input_ids" else [name == "attention_mask"] * len(ids)])
            for ids in (_BEFORE, _AFTER)
        )
        return torch.cat([before, value, after], 1)

    tensors = {name: value for name, value in inputs.items() if isinstance(value, Tensor)}
    return {name: framed(name, value) if _by_token(name) else value for name, value in tensors.items()}
