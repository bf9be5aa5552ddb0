#!/usr/bin/env python3
"""Makes tiny random decoder checkpoints, each with what transformers generates from it.

A folder holds config.json, safetensors and expected.npz:
  prompt  int64 [11]
  tokens  int64 [17], greedy, not stopping at an end token
  logits  float32 [17, vocab]; row 0 comes from the prefill, row i from decoding tokens[i - 1] with the KV cache
Phi3's generate() rebuilds its cache when the sequence outgrows original_max_position_embeddings. Where that changes
the result, generate_tokens and generate_logits hold it too.
"""

import argparse
import json
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from safetensors.torch import save_file

Config = dict[str, Any]
Tensors = dict[str, torch.Tensor]

VOCAB = 67
PROMPT_LENGTH = 11
NEW_TOKENS = 17
# The least lead of the chosen token, or of the last chosen expert, over the next, as a share of the largest logit.
MARGIN = 1e-3
# Random models like to repeat one token, which would hide a wrong position in the cache.
DISTINCT_TOKENS = 9
SEEDS = 200


@dataclass(frozen=True)
class Fixture:
    name: str
    config: Config  # Written as it stands, so that what it leaves out tests the defaults.
    dtype: str = "bfloat16"
    store_tied_head: bool = False  # With values of its own, to show which of the two a loader uses.
    fused_experts: bool = False
    strip_prefix: bool = False
    mask_buffers: bool = False
    shards: int = 1
    generation_config: Config | None = None


def decoder(model_type: str, hidden: int = 32, inner: int = 24, heads: int = 4, layers: int = 2, **keys: Any) -> Config:
    return {
        "model_type": model_type,
        "vocab_size": VOCAB,
        "hidden_size": hidden,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        **keys,
    }


def grouped(model_type: str, kv_heads: int = 2, **keys: Any) -> Config:
    return decoder(model_type, num_key_value_heads=kv_heads, **keys)


def phi3(**keys: Any) -> Config:
    """The default padding token lies outside this vocabulary, which torch refuses."""
    return decoder("phi3", pad_token_id=0, eos_token_id=2, **keys)


def gpt2(hidden: int = 32, heads: int = 4, layers: int = 2, **keys: Any) -> Config:
    sizes = {"vocab_size": VOCAB, "n_positions": 32, "n_embd": hidden, "n_head": heads, "n_layer": layers}
    return {"model_type": "gpt2", **sizes, "bos_token_id": 2, "eos_token_id": 2, **keys}


def smollm3(**keys: Any) -> Config:
    return grouped("smollm3", pad_token_id=0, eos_token_id=2, **keys)


def qwen3_5(key_heads: int, value_heads: int, key_size: int, value_size: int, **keys: Any) -> Config:
    heads = {"linear_num_key_heads": key_heads, "linear_num_value_heads": value_heads}
    return grouped("qwen3_5_text", **heads, linear_key_head_dim=key_size, linear_value_head_dim=value_size, **keys)


def deepseek(heads: int, rank: int, unrotated: int, rotated: int, value_size: int, **keys: Any) -> Config:
    sizes = {"kv_lora_rank": rank, "qk_nope_head_dim": unrotated, "qk_rope_head_dim": rotated, "v_head_dim": value_size}
    return grouped("deepseek_v3", heads, heads=heads, **sizes, **keys)


def rope(rope_type: str = "default", theta: float = 100.0, **keys: Any) -> Config:
    """A small theta makes every frequency turn visibly within these few positions."""
    return {"rope_type": rope_type, "rope_theta": theta, **keys}


def longrope_factors(count: int) -> Config:
    return {
        "short_factor": [1.125 + 0.25 * i for i in range(count)],
        "long_factor": [1.5 + 1.25 * i for i in range(count)],
    }


FULL, SLIDING = "full_attention", "sliding_attention"
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}

# Positions run from 0 to 26: a threshold of 16 is crossed while decoding, one of 8 by the prompt.
FIXTURES = [
    Fixture("llama_defaults", decoder("llama"), "float32"),
    Fixture(
        "llama_tied",
        grouped(
            "llama",
            hidden=64,
            inner=64,
            tie_word_embeddings=True,
            rms_norm_eps=1e-5,
            rope_theta=100000,
            rope_scaling=None,
        ),
    ),
    Fixture(
        "llama_biases_odd",
        grouped("llama", 1, hidden=36, inner=50, heads=3, attention_bias=True, mlp_bias=True, rope_parameters=rope()),
        "float16",
    ),
    Fixture(
        "llama_tied_stored_head",
        grouped("llama", head_dim=None, tie_word_embeddings=True, hidden_act="gelu", rms_norm_eps=1e-3),
        store_tied_head=True,
    ),
    Fixture(
        "llama_sharded",
        grouped("llama", head_dim=16, eos_token_id=[2, 5], rope_parameters=rope("linear", factor=2.5)),
        "float16",
        shards=3,
        generation_config={"bos_token_id": 1, "eos_token_id": [2, 5, 9]},
    ),
    Fixture("llama_linear_old", grouped("llama", rope_theta=500.0, rope_scaling={"type": "linear", "factor": 4.0})),
    Fixture("llama_llama3", grouped("llama", 1, heads=2, rope_parameters=rope("llama3", **LLAMA3))),
    Fixture(
        "llama_llama3_old",
        grouped("llama", 1, heads=2, rope_theta=500.0, rope_scaling={"rope_type": "llama3", **LLAMA3}),
    ),
    Fixture(
        "llama_yarn",
        grouped(
            "llama",
            1,
            heads=2,
            max_position_embeddings=256,
            rope_parameters=rope(
                "yarn",
                factor=4.0,
                original_max_position_embeddings=64,
                beta_fast=6.0,
                beta_slow=0.5,
                mscale=1.5,
                mscale_all_dim=0.5,
                truncate=False,
            ),
        ),
    ),
    Fixture(
        "llama_dynamic_crossed",
        grouped("llama", max_position_embeddings=16, rope_parameters=rope("dynamic", factor=4.0)),
    ),
    Fixture(
        "llama_dynamic_past_old",
        grouped("llama", max_position_embeddings=8, rope_theta=100.0, rope_scaling={"type": "dynamic", "factor": 2.0}),
    ),
    Fixture(
        "llama_longrope_crossed",
        grouped(
            "llama",
            max_position_embeddings=64,
            rope_parameters=rope("longrope", factor=8.0, original_max_position_embeddings=16, **longrope_factors(4)),
        ),
    ),
    Fixture("mistral_defaults", decoder("mistral", heads=16, head_dim=4)),
    Fixture("mistral_window", grouped("mistral", head_dim=12, sliding_window=5, rope_parameters=rope()), "float16"),
    Fixture(
        "mistral_window_crossed", grouped("mistral", 1, inner=64, head_dim=None, sliding_window=16, rope_theta=1000.0)
    ),
    Fixture(
        "qwen2_window_off",
        grouped("qwen2", use_sliding_window=False, sliding_window=4, max_window_layers=0, tie_word_embeddings=True),
    ),
    Fixture(
        "qwen2_window_old",
        grouped("qwen2", layers=3, use_sliding_window=True, sliding_window=6, max_window_layers=1, rope_theta=1e6),
    ),
    Fixture(
        "qwen2_layer_types_odd",
        grouped(
            "qwen2",
            1,
            hidden=30,
            inner=45,
            heads=3,
            use_sliding_window=True,
            sliding_window=7,
            layer_types=[SLIDING, FULL],
            rope_parameters=rope(),
        ),
        "float32",
    ),
    Fixture(
        "qwen2_yarn_old",
        grouped(
            "qwen2",
            1,
            heads=2,
            rope_theta=100.0,
            rope_scaling={"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 384},
        ),
    ),
    Fixture("qwen3_defaults", grouped("qwen3", 1, hidden=16, inner=32, heads=2)),
    Fixture(
        "qwen3_window",
        grouped(
            "qwen3",
            inner=64,
            head_dim=16,
            attention_bias=True,
            tie_word_embeddings=True,
            use_sliding_window=True,
            sliding_window=6,
            max_window_layers=1,
            max_position_embeddings=64,
            rope_parameters=rope("yarn", factor=2.0, attention_factor=1.25),
        ),
        "float16",
    ),
    Fixture("phi3_defaults", phi3(inner=64)),
    Fixture(
        "phi3_window_partial_odd",
        phi3(
            hidden=36,
            inner=50,
            heads=3,
            num_key_value_heads=1,
            sliding_window=7,
            rope_parameters=rope(partial_rotary_factor=0.5),
        ),
        "float16",
    ),
    Fixture(
        "phi3_longrope_crossed",
        phi3(
            num_key_value_heads=2,
            max_position_embeddings=64,
            original_max_position_embeddings=16,
            rope_parameters=rope("longrope", attention_factor=1.125, **longrope_factors(4)),
        ),
    ),
    Fixture(
        "phi3_longrope_past_old",
        phi3(
            heads=2,
            num_key_value_heads=1,
            tie_word_embeddings=True,
            max_position_embeddings=64,
            original_max_position_embeddings=8,
            partial_rotary_factor=0.75,
            rope_theta=100.0,
            rope_scaling={"type": "longrope", **longrope_factors(6)},
        ),
    ),
    Fixture("gemma3_defaults", grouped("gemma3_text", 1, heads=2, layers=6, head_dim=8, sliding_window=6)),
    Fixture(
        "gemma3_layer_types",
        grouped(
            "gemma3_text",
            layers=3,
            head_dim=12,
            query_pre_attn_scalar=10,
            sliding_window=5,
            layer_types=[SLIDING, FULL, SLIDING],
            rope_parameters={FULL: rope("linear", 1000.0, factor=8.0), SLIDING: rope()},
        ),
    ),
    Fixture(
        "gemma3_pattern_old_odd",
        grouped(
            "gemma3_text",
            1,
            hidden=36,
            inner=50,
            heads=3,
            head_dim=10,
            query_pre_attn_scalar=7,
            attention_bias=True,
            tie_word_embeddings=False,
            final_logit_softcapping=3.0,
            attn_logit_softcapping=None,
            sliding_window=7,
            sliding_window_pattern=2,
            rope_theta=2000.0,
            rope_local_base_freq=50.0,
            rope_scaling={"rope_type": "linear", "factor": 2.0},
        ),
        "float16",
    ),
    Fixture("gpt2_prefixed", gpt2()),
    Fixture("gpt2_bare_masks", gpt2(n_inner=32, n_ctx=32), "float32", strip_prefix=True, mask_buffers=True),
    Fixture(
        "gpt2_options_odd",
        gpt2(
            hidden=36,
            heads=3,
            n_inner=50,
            activation_function="relu",
            layer_norm_epsilon=1e-3,
            scale_attn_by_inverse_layer_idx=True,
            reorder_and_upcast_attn=True,
            tie_word_embeddings=False,
        ),
        "float16",
        mask_buffers=True,
    ),
    Fixture("gpt2_unscaled", gpt2(heads=8, n_inner=32, scale_attn_weights=False, activation_function="quick_gelu")),
    Fixture("mixtral_defaults", grouped("mixtral", hidden=24, inner=16)),
    Fixture(
        "mixtral_fused_window",
        grouped(
            "mixtral", inner=32, num_local_experts=4, num_experts_per_tok=2, sliding_window=6, rope_parameters=rope()
        ),
        "float16",
        fused_experts=True,
    ),
    Fixture(
        "qwen3_moe_norm_topk",
        grouped(
            "qwen3_moe",
            head_dim=16,
            num_experts=4,
            num_experts_per_tok=2,
            moe_intermediate_size=32,
            norm_topk_prob=True,
            rope_theta=1e6,
        ),
    ),
    Fixture(
        "qwen3_moe_fused_dense_odd",
        grouped(
            "qwen3_moe",
            1,
            hidden=36,
            inner=50,
            heads=3,
            layers=3,
            num_local_experts=5,
            num_experts_per_tok=3,
            moe_intermediate_size=14,
            mlp_only_layers=[1],
            use_sliding_window=True,
            sliding_window=6,
            rope_parameters=rope(),
        ),
        "float16",
        fused_experts=True,
    ),
    Fixture(
        "qwen3_moe_sparse_step",
        grouped(
            "qwen3_moe",
            inner=32,
            layers=4,
            num_experts=3,
            num_experts_per_tok=1,
            moe_intermediate_size=16,
            decoder_sparse_step=2,
            norm_topk_prob=False,
        ),
        shards=2,
    ),
    Fixture("smollm3_defaults", smollm3(hidden=16, layers=4)),
    Fixture(
        "smollm3_window_odd",
        smollm3(
            hidden=36,
            inner=25,
            heads=6,
            attention_bias=True,
            mlp_bias=True,
            tie_word_embeddings=False,
            no_rope_layers=[0, 1],
            use_sliding_window=True,
            sliding_window=5,
            rope_parameters=rope(),
        ),
    ),
    Fixture(
        "granite_multipliers_odd",
        grouped(
            "granite",
            1,
            hidden=30,
            inner=25,
            heads=3,
            attention_bias=True,
            mlp_bias=True,
            embedding_multiplier=3,
            residual_multiplier=0.6,
            attention_multiplier=0.45,
            logits_scaling=2.5,
            rope_theta=100.0,
        ),
    ),
    Fixture(
        "olmo3_yarn_old",
        decoder(
            "olmo3",
            hidden=16,
            heads=2,
            layers=4,
            sliding_window=6,
            rope_theta=100.0,
            rope_scaling={"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64},
        ),
    ),
    Fixture(
        "olmo3_layer_types_odd",
        grouped(
            "olmo3",
            1,
            hidden=30,
            inner=25,
            heads=3,
            attention_bias=True,
            sliding_window=5,
            layer_types=[FULL, SLIDING],
            rope_parameters={FULL: rope("linear", 1000.0, factor=2.0), SLIDING: rope()},
        ),
    ),
    Fixture(
        "lfm2_old",
        grouped(
            "lfm2", layers=3, block_ff_dim=31, block_ffn_dim_multiplier=1.25, block_multiple_of=16, full_attn_idxs=[1]
        ),
    ),
    Fixture(
        "lfm2_biases_odd",
        grouped(
            "lfm2",
            1,
            hidden=30,
            inner=25,
            heads=3,
            layers=3,
            block_auto_adjust_ff_dim=False,
            conv_bias=True,
            conv_L_cache=5,
            norm_eps=1e-3,
            tie_embedding=False,
            layer_types=["conv", FULL, "conv"],
            rope_parameters=rope(),
        ),
    ),
    Fixture("qwen3_5_defaults", qwen3_5(2, 2, 16, 16, hidden=16, layers=4, head_dim=16, tie_word_embeddings=True)),
    Fixture(
        "qwen3_5_grouped_odd",
        qwen3_5(
            3,
            6,
            5,
            7,
            hidden=22,
            inner=25,
            heads=6,
            layers=3,
            head_dim=6,
            attention_bias=True,
            linear_conv_kernel_dim=3,
            layer_types=["linear_attention", FULL, "linear_attention"],
            rope_parameters=rope(partial_rotary_factor=0.75, mrope_section=[1, 1, 0], mrope_interleaved=True),
        ),
    ),
    Fixture(
        "gpt_oss_defaults",
        grouped("gpt_oss", inner=32, head_dim=16, num_local_experts=5, sliding_window=6),
        fused_experts=True,
    ),
    Fixture(
        "gpt_oss_clamped_odd",
        grouped(
            "gpt_oss",
            1,
            hidden=30,
            inner=13,
            heads=3,
            head_dim=10,
            num_local_experts=3,
            num_experts_per_tok=2,
            swiglu_limit=0.75,
            swiglu_alpha=1.25,
            sliding_window=4,
            layer_types=[FULL, SLIDING],
            rope_parameters=rope(),
        ),
        fused_experts=True,
    ),
    Fixture(
        "deepseek_v3_groups_yarn",
        deepseek(
            4,
            24,
            8,
            8,
            8,
            q_lora_rank=16,
            first_k_dense_replace=1,
            moe_intermediate_size=8,
            n_routed_experts=9,
            n_group=3,
            topk_group=2,
            num_experts_per_tok=3,
            max_position_embeddings=256,
            rope_theta=100.0,
            rope_scaling={
                "type": "yarn",
                "factor": 4.0,
                "original_max_position_embeddings": 64,
                "mscale": 1.0,
                "mscale_all_dim": 1.5,
            },
        ),
    ),
    Fixture(
        "deepseek_v3_plain_odd",
        deepseek(
            3,
            13,
            5,
            6,
            7,
            hidden=30,
            q_lora_rank=None,
            attention_bias=True,
            rms_norm_eps=1e-3,
            rope_interleave=False,
            first_k_dense_replace=0,
            moe_intermediate_size=7,
            n_shared_experts=2,
            n_routed_experts=4,
            n_group=1,
            topk_group=1,
            num_experts_per_tok=2,
            norm_topk_prob=False,
            routed_scaling_factor=1.5,
            rope_parameters=rope(),
        ),
        fused_experts=True,
    ),
    Fixture(
        "gemma4_shared_caches",
        grouped(
            "gemma4_text",
            1,
            hidden=16,
            inner=12,
            heads=2,
            layers=5,
            head_dim=8,
            global_head_dim=16,
            sliding_window=5,
            layer_types=[SLIDING, SLIDING, FULL, SLIDING, SLIDING],
            num_kv_shared_layers=2,
            use_double_wide_mlp=True,
            hidden_size_per_layer_input=6,
            vocab_size_per_layer_input=VOCAB + 2,
            final_logit_softcapping=3.0,
        ),
    ),
    Fixture(
        "gemma4_experts_odd",
        grouped(
            "gemma4_text",
            3,
            hidden=22,
            inner=13,
            heads=6,
            head_dim=6,
            per_layer_config={"1": {"head_dim": 10, "num_key_value_heads": 2}},
            attention_k_eq_v=True,
            attention_bias=True,
            tie_word_embeddings=False,
            sliding_window=4,
            hidden_size_per_layer_input=0,
            enable_moe_block=True,
            num_experts=4,
            top_k_experts=2,
            moe_intermediate_size=7,
            rope_parameters={FULL: rope("proportional", partial_rotary_factor=0.5, factor=2.0), SLIDING: rope()},
        ),
        fused_experts=True,
    ),
]


def random_tensor(name: str, shape: tuple[int, ...], model_type: str, rng: np.random.Generator) -> torch.Tensor:
    """The residual stream stays small, so that a wrong epsilon in a norm shows in the logits."""
    module = name.removesuffix(".weight").removesuffix(".bias")
    gain = 0.2 if module.endswith(("o_proj", "down_proj", "c_proj", "out_proj", "w2")) else 1.0
    values = rng.standard_normal(shape)
    if module.endswith(("embed_tokens", "wte", "wpe")):
        # The last two have norms after their blocks, whose results would drown a small embedding.
        values *= {"gemma3_text": 0.02, "gemma4_text": 0.25, "olmo3": 1.0}.get(model_type, 0.05)
    elif name.endswith("A_log"):
        values -= 2  # So that a head remembers several tokens.
    elif name.endswith((".bias", "_bias")):
        values *= 0.2 * gain
    elif len(shape) == 1:
        values = 1 + 0.3 * values
        if module in ("model.norm", "model.embedding_norm", "transformer.ln_f"):
            # With equal signs a tied head would always predict the token that it was given.
            values *= rng.choice([-1, 1], shape)
        if model_type in ("gemma3_text", "qwen3_5_text") and not module.endswith("linear_attn.norm"):
            values -= 1
    else:
        is_conv1d = model_type == "gpt2" and module != "lm_head"
        values *= gain / np.sqrt(shape[0] if is_conv1d else shape[-1])
    return torch.from_numpy(values)


def split_experts(tensors: Tensors, model_type: str) -> Tensors:
    """Turns transformers' fused experts into the layout of the published checkpoints."""
    is_mixtral = model_type == "mixtral"
    gate, up, down = ("w1", "w3", "w2") if is_mixtral else ("gate_proj", "up_proj", "down_proj")
    result = {}
    for name, tensor in tensors.items():
        stored = name.replace(".mlp.", ".block_sparse_moe.") if is_mixtral else name
        module, _, leaf = stored.rpartition(".")
        if not module.endswith(".experts"):
            result[stored] = tensor
            continue
        parts = {down: tensor} if leaf == "down_proj" else dict(zip((gate, up), tensor.chunk(2, dim=1), strict=True))
        for part, experts in parts.items():
            result |= {f"{module}.{index}.{part}.weight": expert.clone() for index, expert in enumerate(experts)}
    return result


def random_weights(fixture: Fixture, config: Any, rng: np.random.Generator) -> Tensors:
    dtype = getattr(torch, fixture.dtype)
    tensors = {
        name: random_tensor(name, tuple(tensor.shape), config.model_type, rng).to(dtype)
        for name, tensor in sorted(transformers.AutoModelForCausalLM.from_config(config).state_dict().items())
    }
    if config.tie_word_embeddings and not fixture.store_tied_head:
        del tensors["lm_head.weight"]
    if not fixture.fused_experts:
        tensors = split_experts(tensors, config.model_type)
    if fixture.mask_buffers:
        for layer in range(config.n_layer):
            mask = torch.ones(1, 1, config.n_positions, config.n_positions, dtype=dtype).tril()
            tensors[f"transformer.h.{layer}.attn.bias"] = mask if fixture.strip_prefix else mask.bool()
    if fixture.strip_prefix:
        tensors = {name.removeprefix("transformer."): tensor for name, tensor in tensors.items()}
    return tensors


def write_json(path: Path, content: Config) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")


def write_weights(folder: Path, tensors: Tensors, shards: int) -> None:
    if shards == 1:
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        return
    files = [f"model-{shard + 1:05}-of-{shards:05}.safetensors" for shard in range(shards)]
    weight_map = {name: files[index * shards // len(tensors)] for index, name in enumerate(tensors)}
    for file in files:
        save_file(
            {name: tensors[name] for name in tensors if weight_map[name] == file}, folder / file, {"format": "pt"}
        )
    metadata = {"total_size": sum(tensor.nbytes for tensor in tensors.values())}
    write_json(folder / "model.safetensors.index.json", {"metadata": metadata, "weight_map": weight_map})


def load(folder: Path) -> Any:
    """Load afresh for each sequence: dynamic RoPE remembers the longest one that it has seen."""
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation="eager",
        experts_implementation="eager",
        output_loading_info=True,
    )
    if any(report.values()):
        raise RuntimeError(f"{folder}: transformers did not load it cleanly: {report}")
    return model


def lead(scores: NDArray[np.float32], rank: int) -> float:
    """The least lead, over all rows, of the `rank`th score over the next, as a share of the largest."""
    ordered = -np.sort(-scores, axis=-1)
    return float((ordered[:, rank - 1] - ordered[:, rank]).min() / np.abs(scores).max())


def watch_routers(model: Any) -> list[tuple[torch.Tensor, int]]:
    """Gives a list that fills with the scores that each router chooses by, and how many of them it takes."""
    choices = []

    def record(router: Any, _inputs: Any, outputs: Any) -> None:
        scores = outputs[0]
        if hasattr(router, "e_score_correction_bias"):
            groups = (scores.sigmoid() + router.e_score_correction_bias).view(len(scores), router.num_group, -1)
            merits = groups.topk(2).values.sum(-1)
            choices.append((merits, router.topk_group))
            is_kept = merits >= merits.topk(router.topk_group).values[:, -1:]
            scores = groups.where(is_kept[..., None], -1).flatten(1)
        choices.append((scores, outputs[-1].shape[-1]))

    for name, module in model.named_modules():
        if name.endswith((".mlp.gate", ".router")):
            module.register_forward_hook(record)
    return choices


def decode_greedily(model: Any, prompt: NDArray[np.int64]) -> NDArray[np.float32]:
    cache = transformers.DynamicCache(config=model.config)
    tokens = torch.from_numpy(prompt)[None]
    rows = []
    for _ in range(NEW_TOKENS):
        rows.append(model(input_ids=tokens, cache=cache, use_cache=True).logits[0, -1])
        tokens = rows[-1].argmax().view(1, 1)
    return np.asarray(torch.stack(rows))


def generate(model: Any, prompt: NDArray[np.int64]) -> NDArray[np.float32]:
    tokens = torch.from_numpy(prompt)[None]
    model.generation_config.eos_token_id = None
    output = model.generate(
        tokens,
        attention_mask=torch.ones_like(tokens),
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return np.asarray(torch.cat(output.logits))


def reference(folder: Path, prompt: NDArray[np.int64]) -> dict[str, Any] | None:
    """Returns nothing if rounding could change a choice, or if the tokens hardly vary."""
    model = load(folder)
    choices = watch_routers(model)
    logits = decode_greedily(model, prompt)
    tokens = logits.argmax(-1)
    if lead(logits, 1) <= MARGIN or len(set(tokens)) < DISTINCT_TOKENS:
        return None
    for shape in {(scores.shape[1], taken) for scores, taken in choices if taken < scores.shape[1]}:
        alike = [scores for scores, taken in choices if (scores.shape[1], taken) == shape]
        if lead(torch.cat(alike).numpy(), shape[1]) <= MARGIN:
            return None
    expected = {"prompt": prompt, "tokens": tokens, "logits": logits}
    generated = generate(load(folder), prompt)
    if np.abs(generated - logits).max() <= 1e-5 * np.abs(logits).max():
        return expected
    if model.config.model_type != "phi3":
        raise RuntimeError(f"{folder}: generate() disagrees with decoding step by step")
    if lead(generated, 1) <= MARGIN:
        return None
    return expected | {"generate_tokens": generated.argmax(-1), "generate_logits": generated}


def make(fixture: Fixture, folder: Path) -> int:
    """Returns the first seed that gave a usable reference."""
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    dtype_key = "dtype" if "rope_parameters" in fixture.config else "torch_dtype"
    write_json(folder / "config.json", fixture.config | {dtype_key: fixture.dtype})
    if fixture.generation_config:
        write_json(folder / "generation_config.json", fixture.generation_config)
    config = transformers.AutoConfig.from_pretrained(folder)
    for seed in range(SEEDS):
        rng = np.random.default_rng([zlib.crc32(fixture.name.encode()), seed])
        write_weights(folder, random_weights(fixture, config, rng), fixture.shards)
        if expected := reference(folder, rng.choice(VOCAB, PROMPT_LENGTH, replace=False)):
            np.savez(folder / "expected.npz", **expected)
            return seed
    raise RuntimeError(f"{fixture.name}: none of {SEEDS} seeds gives clear and varied choices")


def main() -> None:
    fixtures = {fixture.name: fixture for fixture in FIXTURES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, help="gets a folder for each fixture, replacing any of that name")
    parser.add_argument("names", nargs="*", help="the fixtures to make (default: all)")
    args = parser.parse_args()
    if unknown := set(args.names) - set(fixtures):
        parser.error(f"no such fixture: {', '.join(sorted(unknown))}")

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name in args.names or fixtures:
        folder = args.output / name
        seed = make(fixtures[name], folder)
        print(f"{name:28} seed {seed:3} {sum(file.stat().st_size for file in folder.iterdir()):7} bytes")


if __name__ == "__main__":
    main()
