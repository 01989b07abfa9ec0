"""A tiny configuration of any of transformers' model types, with each of its own traits kept."""

from transformers import AutoConfig

from tests.runtime.engines.embedded.rig import SMALL_VOCABULARY, STOP

_LAYERS = 4
_SIZES = {
    ("hidden_size", "n_embd", "d_model", "word_embed_proj_dim"): 64,
    ("intermediate_size", "intermediate_size_mlp", "ffn_dim", "ffn_hidden_size", "decoder_ffn_dim"): 48,
    ("moe_intermediate_size", "shared_intermediate_size", "shared_expert_intermediate_size"): 16,
    ("num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers"): _LAYERS,
    ("num_attention_heads", "n_head", "n_heads", "num_heads", "decoder_attention_heads"): 4,
    ("num_key_value_heads",): 2,
    ("head_dim", "kv_lora_rank", "q_lora_rank", "hidden_size_per_layer_input"): 16,
    ("num_experts", "num_local_experts", "n_routed_experts", "moe_num_experts"): 4,
    ("num_experts_per_tok", "moe_k", "moe_topk"): 2,
    ("n_group", "topk_group", "first_k_dense_replace"): 1,
    ("sliding_window", "attention_chunk_size"): 16,
    ("rotary_dim", "mamba_d_state", "mamba_chunk_size"): 8,
    ("vocab_size", "vocab_size_per_layer_input"): SMALL_VOCABULARY,
    ("bos_token_id", "eos_token_id", "pad_token_id"): STOP,
    # Large enough that attention, and so any slip in the cache, decides the next token.
    ("initializer_range", "init_std"): 0.3,
}
_LATENT = {"num_key_value_heads": 4, "qk_rope_head_dim": 8, "qk_nope_head_dim": 16, "v_head_dim": 12}


def shrunk(model_type, **options):
    usual = AutoConfig.for_model(model_type).to_dict()
    sizes = {name: size for names, size in _SIZES.items() for name in names if name in usual}
    if "kv_lora_rank" in usual:
        sizes |= _LATENT
        sizes.pop("head_dim", None)
    if "layer_types" in usual:
        kinds = sorted(set(usual["layer_types"] or ()), reverse=True)
        sizes["layer_types"] = (kinds * _LAYERS)[:_LAYERS] or None
    return AutoConfig.for_model(model_type, **sizes | options)
