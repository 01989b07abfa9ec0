"""A forward pass of our own for decoders shaped like Llama, over the weights that transformers loaded.

The tokens of all sequences form one matrix, without padding, so each weight is read once a pass. Only
attention runs a sequence at a time, over keys and values that lie side by side and need no gathering.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.linalg import vector_norm
from torch.nn.functional import rms_norm, scaled_dot_product_attention, silu

from turnrail.runtime.engines.embedded.network import Feed, Logits
from turnrail.runtime.engines.embedded.pytorch.key_values import KeyValueNetwork, KeyValues, Rows, by_feed
from turnrail.runtime.engines.embedded.pytorch.linear import Product, convert_all, product

_MODEL_TYPES = frozenset({"llama", "mistral", "qwen2", "qwen3", "qwen3_moe"})
# The others change their frequencies with the length of the sequence.
_STATIC_ROPES = frozenset({"default", "linear", "llama3", "yarn"})


def can_fuse(config: Any) -> bool:
    return (
        config.model_type in _MODEL_TYPES
        and config.hidden_act == "silu"
        and config.rope_parameters["rope_type"] in _STATIC_ROPES
        and config.rope_parameters.get("partial_rotary_factor", 1) == 1
        and getattr(config, "sliding_window", None) is None
        and getattr(config, "quantization_config", None) is None
    )


@dataclass(frozen=True, slots=True)
class _Layer:
    attention_norm: Product
    query_key_value: Product
    head_norm: Tensor | None
    """A row for each query head, then for each key head."""
    output: Product
    mlp_norm: Product
    mlp: Product


@dataclass(frozen=True, slots=True)
class _Span:
    """Where a feed lies in its memory."""

    memory: KeyValues
    count: int
    start: int
    mask: Tensor | None


class FusedNetwork(KeyValueNetwork):
    switches = ()
    longest = None

    def __init__(self, model: Any, dtype: torch.dtype, device: torch.device, *, pack: bool) -> None:
        """Takes the model apart as it goes, so that few layers exist twice."""
        super().__init__(dtype, device, pack=pack)
        config, body = model.config, model.model
        self._pack = pack
        self._heads: int = config.num_attention_heads
        self._key_heads: int = config.num_key_value_heads
        self._head_size: int = body.layers[0].self_attn.head_dim
        self._epsilon: float = config.rms_norm_eps

        self._head = self._product(model.lm_head)
        # Without a copy, this one tensor would keep the whole checkpoint mapped.
        self._embedding: Tensor = body.embed_tokens.weight.detach().to(device, copy=True)
        self._rotary = body.rotary_emb.to(device)
        self._final_norm = self._norm(body.norm)
        layers = dict(enumerate(body.layers))
        del body.layers
        self._layers = convert_all(lambda index: self._convert(layers.pop(index)), list(layers))
        # Each layer keeps its keys, and then its values.
        self._shapes = [(2, self._key_heads, self._head_size)] * len(self._layers)

    def run(self, feeds: Sequence[Feed[KeyValues]]) -> list[Logits]:
        rows, spans = Rows.of(feeds, self._device), [self._span(feed) for feed in feeds]
        hidden = self._embedding.index_select(0, rows.token_ids).to(self._dtype)
        rotation = self._rotation(hidden, rows.positions)

        for index, layer in enumerate(self._layers):
            projected = layer.query_key_value(layer.attention_norm(hidden))
            hidden += layer.output(self._attend(index, projected, rotation, spans))
            hidden += layer.mlp(layer.mlp_norm(hidden))

        if not len(rows.wanted):
            return [np.empty((0, 0), np.float32) for _ in feeds]
        return by_feed(self._head(self._final_norm(hidden[rows.wanted])), feeds)

    def _attend(
        self, index: int, projected: Tensor, rotation: tuple[Tensor, Tensor], spans: list[_Span]
    ) -> Tensor:
        heads, key_heads, size = self._heads, self._key_heads, self._head_size
        projected = projected.view(-1, heads + 2 * key_heads, size)
        rotated = projected.narrow(1, 0, heads + key_heads)
        if (head_norm := self._layers[index].head_norm) is not None:
            torch.mul(rms_norm(rotated, (size,), None, self._epsilon), head_norm, out=rotated)
        cosine, sine = rotation
        torch.addcmul(rotated.roll(size // 2, -1).mul_(sine), rotated, cosine, out=rotated)

        # Query heads that share a key head become rows of one query, so its keys are read once.
        group = heads // key_heads
        queries = projected.narrow(1, 0, heads).view(-1, key_heads, group, size).transpose(0, 1)
        queries = queries.reshape(1, key_heads, -1, size)
        fresh = projected.narrow(1, heads, 2 * key_heads).view(-1, 2, key_heads, size).permute(1, 2, 0, 3)
        parts = []
        for span, query, entries in zip(
            spans,
            queries.split_with_sizes([span.count * group for span in spans], 2),
            fresh.split_with_sizes([span.count for span in spans], 2),
            strict=True,
        ):
            memory = span.memory[index]
            memory.narrow(2, span.start, span.count).copy_(entries)
            keys, values = memory.narrow(2, 0, span.start + span.count).chunk(2)
            parts.append(scaled_dot_product_attention(query, keys, values, span.mask))
        attended = torch.cat(parts, 2) if len(parts) > 1 else parts[0]
        return attended.view(key_heads, -1, group, size).transpose(0, 1).reshape(-1, heads * size)

    def _span(self, feed: Feed[KeyValues]) -> _Span:
        count, mask = len(feed.token_ids), None
        if count > 1:
            shape = (count, feed.start + count)
            future = torch.full(shape, -torch.inf, dtype=self._dtype, device=self._device)
            mask = future.triu_(feed.start + 1).repeat_interleave(self._heads // self._key_heads, 0)
        return _Span(feed.memory, count, feed.start, mask)

    def _rotation(self, hidden: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        cosine, sine = (table[0, :, None] for table in self._rotary(hidden, positions[None]))
        sine[..., : self._head_size // 2].neg_()
        return cosine, sine

    def _convert(self, layer: Any) -> _Layer:
        attention, head_norm = layer.self_attn, None
        if hasattr(attention, "q_norm"):
            query, key = self._scale(attention.q_norm), self._scale(attention.k_norm)
            head_norm = torch.cat([query.expand(self._heads, -1), key.expand(self._key_heads, -1)])
        return _Layer(
            attention_norm=self._norm(layer.input_layernorm),
            query_key_value=self._product(attention.q_proj, attention.k_proj, attention.v_proj),
            head_norm=head_norm,
            output=self._product(attention.o_proj),
            mlp_norm=self._norm(layer.post_attention_layernorm),
            mlp=self._mlp(layer.mlp),
        )

    def _mlp(self, mlp: Any) -> Product:
        if hasattr(mlp, "experts"):
            experts = mlp.to(self._device, self._dtype)
            return lambda hidden: experts(hidden[None])[0]
        gate_and_up, down = self._product(mlp.gate_proj, mlp.up_proj), self._product(mlp.down_proj)

        def gated(hidden: Tensor) -> Tensor:
            gate, up = gate_and_up(hidden).chunk(2, -1)
            return down(silu(gate).mul_(up))

        return gated

    def _norm(self, norm: Any) -> Product:
        scale, epsilon = self._scale(norm), self._epsilon
        if self._device.type != "cpu" or self._dtype != torch.float32:
            return lambda hidden: rms_norm(hidden, scale.shape, scale, epsilon)
        # On a CPU `rms_norm` is a chain of small operators. This is the same value from fewer.
        root = len(scale) ** 0.5
        scale, floor = scale * root, torch.tensor(root * epsilon**0.5)
        return lambda hidden: (hidden * scale).div_(vector_norm(hidden, dim=-1, keepdim=True).hypot_(floor))

    def _product(self, *layers: nn.Linear) -> Product:
        return product(layers, self._dtype, self._device, pack=self._pack)

    def _scale(self, norm: Any) -> Tensor:
        scale: Tensor = norm.weight.detach().to(self._device, self._dtype, copy=True)
        return scale
