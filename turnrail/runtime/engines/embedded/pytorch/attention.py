"""Attention over several sequences that a model of transformers takes for one.

Say job A has read 90 tokens and adds one, while job B starts with three. The model is given four tokens, at
positions 90, 0, 1 and 2. All its layers but attention treat each token alone, so they need no change.
Attention comes here, where row 0 meets A's keys and rows 1 to 3 meet B's.

A model reaches other tokens only through its cache, its masks and its attention function. All three are ours,
and each fails on a use that it does not know. So a recurrent layer or a sparse index raises an error in the
first pass, even if its effect would show only after thousands of tokens.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import causal_mask_function, sdpa_mask

from turnrail.runtime.engines.embedded.network import Feed
from turnrail.runtime.engines.embedded.pytorch.key_values import KeyValues

IMPLEMENTATION = "turnrail"
"""The name under which transformers finds this attention."""

# Models hand these on to every attention function. They change nothing that the mask does not say.
_BYSTANDERS = frozenset(
    {"dropout", "is_causal", "logits_to_keep", "position_ids", "return_dict", "use_cache"}
)


class Unbatchable(Exception):
    """The model does something that cannot be done for several sequences in one pass."""


@dataclass(frozen=True, slots=True)
class _Sight:
    """The positions that one feed's tokens attend to."""

    first: int
    """None of them sees an earlier position than this."""
    bias: Tensor | None
    """What to add to the scores from `first` on: minus infinity where a token does not see."""


class _Mask:
    """Stands for one of the model's masks. It is no tensor, so a model that would alter it fails."""

    def __init__(self, rule: Callable[..., Any], use_vmap: bool) -> None:
        self.causal = rule is causal_mask_function
        self._rule, self._use_vmap = rule, use_vmap
        self._sights: dict[int, list[_Sight]] = {}

    def sights(self, feeds: Sequence[Feed[KeyValues]], group: int, like: Tensor) -> list[_Sight]:
        """Each token has `group` rows of bias, one for each query head that shares a key head."""
        if group not in self._sights:
            self._sights[group] = [self._sight(feed, group, like) for feed in feeds]
        return self._sights[group]

    def _sight(self, feed: Feed[KeyValues], group: int, like: Tensor) -> _Sight:
        count = len(feed.token_ids)
        if self.causal and count == 1:
            return _Sight(0, None)
        seen: Any = sdpa_mask(
            batch_size=1,
            q_length=count,
            # One position more shows whether the rule lets a token see ahead.
            kv_length=feed.start + count + 1,
            q_offset=feed.start,
            mask_function=self._rule,
            allow_is_causal_skip=False,
            use_vmap=self._use_vmap,
            device=like.device,
        )
        seen, first = seen[0, 0], 0
        if not self.causal:
            # Only an image's tokens may see later ones, and an image ends within its pass.
            if (seen[:, -1] if feed.image else seen.triu(feed.start + 1)).any():
                raise Unbatchable("its tokens attend to later ones")
            first = int(seen.any(0).byte().argmax())
        seen = seen[:, first:-1]
        bias = like.new_zeros(seen.shape).masked_fill_(~seen, -torch.inf)
        return _Sight(first, bias.repeat_interleave(group, 0))


class Pass:
    """One forward pass. To the model this is its cache, though it is attention that fills the memories."""

    def __init__(self, feeds: Sequence[Feed[KeyValues]], positions: Tensor) -> None:
        self._feeds, self._positions = feeds, positions
        self._counts = [len(feed.token_ids) for feed in feeds]
        self._stored: list[tuple[Tensor, Tensor]] = []
        """The keys and values that this pass has added to each tensor of the memories."""

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
        if not self._stored or len(self._stored) != len(self._feeds[0].memory):
            raise Unbatchable("its attention does not go through transformers' interface")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"it needs more of its cache than keys and values ({name})")

    def update(self, keys: Tensor, values: Tensor, *_: object, **__: object) -> tuple[Tensor, Tensor]:
        return keys, values

    def get_seq_length(self, layer_idx: int = 0) -> Tensor:
        """A model adds this to 0, 1, 2... for its positions, so each row has a length of its own."""
        return self._positions - torch.arange(len(self._positions), device=self._positions.device)

    def get_query_offset(self, layer_idx: int = 0) -> int:
        return 0

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        return query_length, 0

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, mask: _Mask, weigh: Callable[..., Tensor]
    ) -> Tensor:
        """Takes (1, heads, tokens, size), and gives (1, tokens, heads, size)."""
        _, heads, tokens, size = query.shape
        key_heads, sizes = key.shape[1], [size, value.shape[3]]
        # Query heads that share a key head become rows of one query, so its keys are read once.
        group = heads // key_heads
        queries = query.reshape(key_heads, group, tokens, size).transpose(1, 2).flatten(1, 2)[None]
        index, parts = self._store(key, value), []
        for feed, count, sight, rows in zip(
            self._feeds,
            self._counts,
            mask.sights(self._feeds, group, query),
            queries.split_with_sizes([count * group for count in self._counts], 2),
            strict=True,
        ):
            seen = feed.memory[index].narrow(2, sight.first, feed.start + count - sight.first)
            parts.append(weigh(rows, *seen.split_with_sizes(sizes, 3), sight.bias))
        attended = torch.cat(parts, 2) if len(parts) > 1 else parts[0]
        return attended.reshape(key_heads, tokens, group, -1).transpose(0, 1).reshape(1, tokens, heads, -1)

    def _store(self, key: Tensor, value: Tensor) -> int:
        """Returns which tensor of each memory holds these keys and values.

        Tensors go by the order of the calls and not by layer, since some models run a layer several times,
        and some have a layer attend to the keys of an earlier one.
        """
        for index, (stored_key, stored_value) in enumerate(self._stored):
            if key is stored_key and value is stored_value:
                return index
        index, entries = len(self._stored), torch.cat([key, value], 3)
        self._stored.append((key, value))
        for feed, fresh in zip(self._feeds, entries.split_with_sizes(self._counts, 2), strict=True):
            self._write(feed, index, fresh)
        return index

    def _write(self, feed: Feed[KeyValues], index: int, fresh: Tensor) -> None:
        feed.memory[index].narrow(2, feed.start, len(feed.token_ids)).copy_(fresh)


class FirstPass(Pass):
    """Fills an empty memory with a tensor for each layer, which shows what the model keeps."""

    def _write(self, feed: Feed[KeyValues], index: int, fresh: Tensor) -> None:
        feed.memory.append(fresh)


_current: ContextVar[Pass] = ContextVar("pass")


def register() -> None:
    AttentionInterface.register(IMPLEMENTATION, _attention)
    AttentionMaskInterface.register(IMPLEMENTATION, _mask)


def _mask(mask_function: Callable[..., Any], use_vmap: bool = False, **_: object) -> _Mask:
    return _Mask(mask_function, use_vmap)


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: object,
    *,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    sliding_window: int | None = None,
    **others: object,
) -> tuple[Tensor, None]:
    for name, option in others.items():
        if option is not None and option is not False and name not in _BYSTANDERS:
            raise Unbatchable(f"its attention takes {name}")
    if not isinstance(attention_mask, _Mask) or (sliding_window and attention_mask.causal):
        raise Unbatchable("its masks do not say what each token attends to")

    def weigh(rows: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        if softcap is None and s_aux is None:
            return scaled_dot_product_attention(rows, keys, values, bias, scale=scaling)
        scores = (rows @ keys.mT).float() * (rows.shape[3] ** -0.5 if scaling is None else scaling)
        if softcap is not None:
            scores = torch.tanh(scores / softcap) * softcap
        if bias is not None:
            scores += bias
        return _softmax(scores, s_aux).to(values.dtype) @ values

    return _current.get().attend(query, key, value, attention_mask, weigh), None


def _softmax(scores: Tensor, sinks: Tensor | None) -> Tensor:
    """A sink is a score of each head's own, which takes its share of the attention and adds no value."""
    if sinks is None:
        return scores.softmax(3)
    _, key_heads, rows, _ = scores.shape
    sinks = sinks.view(1, key_heads, -1, 1)
    sinks = sinks.repeat(1, 1, rows // sinks.shape[2], 1)
    return torch.cat([scores, sinks], 3).softmax(3)[..., :-1]
