"""Slow stand-ins for the native operators that a dense causal decoder needs.

No speculative decoding, sliding window, prompt logprobs or min_tokens.
"""

import torch
import torch.nn.functional as F

OPS = []


def op(fn):
    OPS.append(fn)
    return fn


def install():
    for fn in OPS:
        setattr(torch.ops._C, fn.__name__, fn)


def rows(slots, starts):
    """(batch row, request slot, first token, end token) for each request."""
    edges = starts.tolist()
    return [(b, s, edges[b], edges[b + 1]) for b, s in enumerate(slots.tolist())]


@op
def init_cpu_memory_env(nodes):
    pass


@op
def gather_block_table_cpu(table, out, slots, counts, padded):
    for b, s in enumerate(slots.tolist()):
        out[b, : counts[s]] = table[s, : counts[s]]


@op
def compute_slot_mapping_cpu(table, out, slots, starts, pos, size, enabled, pad):
    out.fill_(pad)
    for _, s, lo, hi in rows(slots, starts):
        if enabled and s >= 0:
            out[lo:hi] = table[s, pos[lo:hi] // size].long() * size + pos[lo:hi] % size


@op
def prepare_prefill_inputs_cpu(ids, upcoming, slots, starts, tokens, prompt_len, done):
    for _, s, lo, hi in rows(slots, starts):
        if done[s] < prompt_len[s]:
            ids[lo:hi] = tokens[s, done[s] : done[s] + hi - lo]


@op
def prepare_pos_seq_lens_cpu(slots, starts, done, pos, lens):
    lens.zero_()
    for b, s, lo, hi in rows(slots, starts):
        lens[b] = done[s] + hi - lo
        pos[lo:hi] = torch.arange(int(done[s]), int(lens[b]))


@op
def combine_sampled_and_draft_tokens_cpu(ids, slots, last, starts, lens, prompt_len, drafts, cu, n, new):
    assert n == len(slots), "speculative decoding is not supported"
    for b, s, _, hi in rows(slots, starts):
        if lens[b] > prompt_len[s]:
            ids[hi - 1] = int(last[s])
    return starts[1 : n + 1].long() - 1


@op
def post_update_cpu(slots, done, last, counts, sampled, n_sampled, n_rejected, starts, tokens, total):
    for b, s in enumerate(slots.tolist()):
        if s < 0:
            continue
        for token in sampled[b, : n_sampled[b]].tolist():
            tokens[s, total[s]] = last[s] = token
            total[s] += 1
            if counts is not None:
                counts[s, token] += 1
        done[s] += (0 if starts is None else starts[b + 1] - starts[b]) - n_rejected[b]


@op
def gumbel_sample_cpu(logits, slots, temperature, seeds, pos, scale, drafting, fp64):
    picks = []
    for row, s, p in zip(logits.float(), slots.tolist(), pos.tolist(), strict=False):
        if s >= 0 and temperature[s] > 0:
            rng = torch.Generator().manual_seed(hash((int(seeds[s]), p)) % 2**63)
            noise = torch.empty_like(row).exponential_(generator=rng).clamp_min(1e-30).log()
            row = (row / temperature[s] if scale else row) - noise
        picks.append(int(row.argmax()))
    return torch.tensor(picks, dtype=torch.int64)


@op
def apply_logit_bias_cpu(logits, slots, pos, n_allowed, allowed, n_bias, bias_ids, bias, *min_tokens_state):
    min_lens, n_stops, _, stops, _ = min_tokens_state
    for row, s, position in zip(logits, slots.tolist(), pos.tolist(), strict=False):
        if position + 1 < min_lens[s]:
            row[stops[s, : n_stops[s]].long()] = -torch.inf
        if n_allowed[s]:
            keep = torch.zeros_like(row, dtype=torch.bool)
            keep[allowed[s, : n_allowed[s]].long()] = True
            row.masked_fill_(~keep, -torch.inf)
        row[bias_ids[s, : n_bias[s]].long()] += bias[s, : n_bias[s]]


@op
def cpu_topk_sampling(logits, k):
    for row, n in zip(logits, k.tolist(), strict=False):
        row.masked_fill_(row < row.topk(min(n, len(row))).values[-1], -torch.inf)


@op
def cpu_topp_sampling(logits, p):
    probs, order = logits.softmax(-1).sort(-1, descending=True)
    drop = probs.cumsum(-1) - probs >= p[:, None]
    logits.masked_fill_(drop.scatter(1, order, drop), -torch.inf)


@op
def cpu_topk_topp_sampling(logits, k, p):
    cpu_topk_sampling(logits, k)
    cpu_topp_sampling(logits, p)


@op
def get_scheduler_metadata(*args):
    return None


@op
def cpu_attn_reshape_and_cache(key, value, k_cache, v_cache, where, *args):
    live = (where >= 0).nonzero()[:, 0]
    size = k_cache.shape[2]
    block, offset = where[live] // size, where[live] % size
    k_cache[block, :, offset] = key[live]
    v_cache[block, :, offset] = value[live]


@op
def cpu_attention_with_kv_cache(
    query, k_cache, v_cache, out, starts, lens, scale, causal, alibi, window, table, *args
):
    assert causal and alibi is None and window == -1
    edges = starts.tolist()
    for b, n in enumerate(lens.tolist()):
        lo, hi = edges[b], edges[b + 1]
        if lo == hi:
            continue
        blocks = table[b, : -(-n // k_cache.shape[2])].long()
        k, v = (c[blocks].transpose(0, 1).flatten(1, 2)[None, :, :n] for c in (k_cache, v_cache))
        mask = torch.arange(n) <= torch.arange(n - (hi - lo), n)[:, None]
        q = query[lo:hi].transpose(0, 1)[None]
        result = F.scaled_dot_product_attention(q, k, v, mask, scale=scale, enable_gqa=True)
        out[lo:hi] = result[0].transpose(0, 1).reshape(out[lo:hi].shape)
