"""A model's own forward pass over the tokens of all sequences at once, for decoders with ordinary attention.

No list says which models those are. Each is tried at load, and must give the logits that it gives alone.
"""

import inspect
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch

from turnrail.runtime.engines.base import first_line
from turnrail.runtime.engines.embedded.network import Feed, Logits
from turnrail.runtime.engines.embedded.pytorch import attention
from turnrail.runtime.engines.embedded.pytorch.attention import FirstPass, Pass, Unbatchable
from turnrail.runtime.engines.embedded.pytorch.features import image_arguments
from turnrail.runtime.engines.embedded.pytorch.key_values import KeyValueNetwork, KeyValues, Rows, by_feed
from turnrail.runtime.engines.embedded.pytorch.rope import LengthAwareRope
from turnrail.runtime.engines.embedded.pytorch.tolerance import agree

_TRIAL, _NEIGHBOUR = [11, 48, 23, 97, 35, 76], [64, 19, 82, 57]


class BatchedNetwork(KeyValueNetwork):
    def __init__(
        self, model: Any, rope: LengthAwareRope, dtype: torch.dtype, device: torch.device, *, pack: bool
    ) -> None:
        """Raises `Unbatchable`, and leaves the model as it was, if the trial fails."""
        super().__init__(dtype, device, pack=pack)
        self._model, self._rope = model, rope
        self.switches, self.longest = rope.switches, rope.longest
        parameters = inspect.signature(model.forward).parameters
        if missing := {"cache", "position_ids", "logits_to_keep"} - set(parameters):
            raise Unbatchable(f"its forward pass takes no {min(missing)}")

        own_attention = model.config.get_text_config()._attn_implementation
        attention.register()
        try:
            with torch.inference_mode():
                self._try()
        except Exception as error:
            self._attend_with(own_attention)
            raise Unbatchable(first_line(error)) from error

    def run(self, feeds: Sequence[Feed[KeyValues]]) -> list[Logits]:
        # A pass has one set of RoPE frequencies, so sequences on either side of a switch cannot share it.
        # Nor can an image share one: the model would give its features to any other sequence's pads too.
        def group(index: int) -> int:
            feed = feeds[index]
            return -1 - index if feed.image else sum(feed.sequence_length > n for n in self.switches)

        results: dict[int, Logits] = {}
        for _, members in groupby(sorted(range(len(feeds)), key=group), group):
            indices = list(members)
            results.update(zip(indices, self._forward([feeds[at] for at in indices], Pass), strict=True))
        return [results[index] for index in range(len(feeds))]

    def _forward(self, feeds: Sequence[Feed[KeyValues]], kind: type[Pass]) -> list[Logits]:
        rows = Rows.of(feeds, self._device)
        self._rope.sequence_length = feeds[0].sequence_length
        cache = kind(feeds, rows.positions)
        inputs = {"input_ids": rows.token_ids[None], "position_ids": rows.positions[None]}
        inputs |= image_arguments(feeds[0], self._device)
        with cache.running():
            output = self._model(**inputs, cache=cache, use_cache=True, logits_to_keep=rows.wanted)
        return by_feed(output.logits[0], feeds)

    def _attend_with(self, implementation: str) -> None:
        """A vision tower keeps its own attention."""
        has_tower = "text_config" in self._model.config.sub_configs
        self._model.set_attn_implementation({"text_config": implementation} if has_tower else implementation)

    def _try(self) -> None:
        """Read a sequence in two passes, behind another and over a wrong draft, and compare its logits."""
        self._rope.sequence_length = length = len(_TRIAL)
        alone = self._model(input_ids=torch.tensor([_TRIAL], device=self._device), use_cache=False)
        expected = alone.logits[0, 3:].float().cpu().numpy()
        self._attend_with(attention.IMPLEMENTATION)

        memory: KeyValues = []
        self._forward([Feed(memory, 0, _TRIAL[:3] + _NEIGHBOUR[:3], 0, length)], FirstPass)
        self._shapes = [(1, layer.shape[1], layer.shape[3]) for layer in memory]
        neighbour = Feed(self.allocate(length), 0, _NEIGHBOUR, 1, length)
        _, logits = self.run([neighbour, Feed(memory, 3, _TRIAL[3:], 3, length)])
        if not agree(logits, expected, self._dtype):
            raise Unbatchable("its logits in a batch differ from its logits alone")
