"""A checkpoint of Qwen3.5-0.8B's shape with seeded random weights. Three of each four layers are gated delta layers."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

LAYERS, WIDTH, HIDDEN, HEADS, KV_HEADS, HEAD, VOCABULARY = 24, 1024, 3584, 8, 2, 256, 248320
DELTA_HEADS, DELTA_HEAD, TAPS, ATTENTION_INTERVAL = 16, 128, 4, 4
DELTA_WIDTH = DELTA_HEADS * DELTA_HEAD

CONFIG = {
    "architectures": ["Qwen3_5TextModel"],  # Of a model with a head, llama.cpp expects layers that draft tokens.
    "model_type": "qwen3_5_text",
    "num_hidden_layers": LAYERS,
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD,
    "vocab_size": VOCABULARY,
    "full_attention_interval": ATTENTION_INTERVAL,
    "linear_num_key_heads": DELTA_HEADS,
    "linear_num_value_heads": DELTA_HEADS,
    "linear_key_head_dim": DELTA_HEAD,
    "linear_value_head_dim": DELTA_HEAD,
    "linear_conv_kernel_dim": TAPS,
    "max_position_embeddings": 262144,
    "rms_norm_eps": 1e-6,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_section": [11, 11, 10],
        "mrope_interleaved": True,
    },
    "tie_word_embeddings": True,
}


def write_checkpoint(folder: Path) -> None:
    from safetensors.numpy import save_file

    random = np.random.default_rng(0)

    def drawn(*shape: int, gain: float = 1) -> NDArray[np.float16]:
        return np.asarray(random.standard_normal(shape, np.float32) * (gain / shape[-1] ** 0.5), np.float16)

    # Blocks add little to the residual, as trained ones do. Otherwise rounding would grow from layer to layer, and the
    # sides' logits could not be compared. Most norms store their gain less one.
    gain = (2 * LAYERS) ** -0.5
    tensors: dict[str, NDArray[Any]] = {
        "model.embed_tokens.weight": drawn(VOCABULARY, WIDTH, gain=WIDTH**0.5),
        "model.norm.weight": np.full(WIDTH, WIDTH**-0.5 - 1, np.float32),
    }
    for layer in range(LAYERS):
        own: dict[str, NDArray[Any]] = {
            "input_layernorm.weight": np.zeros(WIDTH, np.float32),
            "post_attention_layernorm.weight": np.zeros(WIDTH, np.float32),
            "mlp.gate_proj.weight": drawn(HIDDEN, WIDTH),
            "mlp.up_proj.weight": drawn(HIDDEN, WIDTH),
            "mlp.down_proj.weight": drawn(WIDTH, HIDDEN, gain=gain),
        }
        if (layer + 1) % ATTENTION_INTERVAL == 0:
            own |= {
                "self_attn.q_proj.weight": drawn(2 * HEADS * HEAD, WIDTH),
                "self_attn.k_proj.weight": drawn(KV_HEADS * HEAD, WIDTH),
                "self_attn.v_proj.weight": drawn(KV_HEADS * HEAD, WIDTH),
                "self_attn.o_proj.weight": drawn(WIDTH, HEADS * HEAD, gain=gain),
                "self_attn.q_norm.weight": np.zeros(HEAD, np.float32),
                "self_attn.k_norm.weight": np.zeros(HEAD, np.float32),
            }
        else:
            own |= {
                "linear_attn.in_proj_qkv.weight": drawn(3 * DELTA_WIDTH, WIDTH),
                "linear_attn.in_proj_z.weight": drawn(DELTA_WIDTH, WIDTH),
                "linear_attn.in_proj_a.weight": drawn(DELTA_HEADS, WIDTH),
                "linear_attn.in_proj_b.weight": drawn(DELTA_HEADS, WIDTH),
                "linear_attn.conv1d.weight": drawn(3 * DELTA_WIDTH, 1, TAPS),
                "linear_attn.out_proj.weight": drawn(WIDTH, DELTA_WIDTH, gain=gain),
                "linear_attn.norm.weight": np.ones(DELTA_HEAD, np.float32),
                "linear_attn.dt_bias": np.zeros(DELTA_HEADS, np.float32),
                "linear_attn.A_log": np.linspace(-5, 0, DELTA_HEADS, dtype=np.float32),
            }
        tensors |= {f"model.layers.{layer}.{name}": tensor for name, tensor in own.items()}
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG, indent=2), encoding="utf-8")
    save_file(tensors, folder / "model.safetensors")
