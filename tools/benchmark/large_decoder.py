"""A decoder of Llama 3.2 1B's shape with seeded random weights, as a checkpoint and as a GGUF file.

The weights are drawn as blocks of 4-bit codes, so both files hold the same numbers without a converter.
"""

import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

LAYERS, WIDTH, HIDDEN, HEADS, KV_HEADS, HEAD, VOCABULARY = 16, 2048, 8192, 32, 8, 64, 128256
CONTEXT, ROPE_THETA, EPSILON = 131072, 500000.0, 1e-5
BLOCK = 32
CODE_DEVIATION = 4.6

# The checkpoint's name, GGUF's name, rows and columns.
LAYER_MATRICES = [
    ("self_attn.q_proj", "attn_q", HEADS * HEAD, WIDTH),
    ("self_attn.k_proj", "attn_k", KV_HEADS * HEAD, WIDTH),
    ("self_attn.v_proj", "attn_v", KV_HEADS * HEAD, WIDTH),
    ("self_attn.o_proj", "attn_output", WIDTH, HEADS * HEAD),
    ("mlp.gate_proj", "ffn_gate", HIDDEN, WIDTH),
    ("mlp.up_proj", "ffn_up", HIDDEN, WIDTH),
    ("mlp.down_proj", "ffn_down", WIDTH, HIDDEN),
]
NORMS = {"model.norm.weight": "output_norm.weight"} | {
    f"model.layers.{layer}.{name}.weight": f"blk.{layer}.{gguf_name}.weight"
    for layer in range(LAYERS)
    for name, gguf_name in (("input_layernorm", "attn_norm"), ("post_attention_layernorm", "ffn_norm"))
}


@dataclass(frozen=True)
class Matrix:
    name: str
    gguf_name: str
    codes: NDArray[np.uint8]  # [rows, blocks, BLOCK]. A weight is (code - 8) * scale, negated in some blocks.
    negated: NDArray[np.uint8]  # [rows, blocks, 1]
    scale: float

    def values(self) -> NDArray[np.float16]:
        levels = (np.arange(16) - 8) * self.scale
        table = np.concatenate([levels, -levels]).astype(np.float16)
        return table[self.codes | self.negated * np.uint8(16)].reshape(len(self.codes), -1)

    def blocks(self, payload: NDArray[Any]) -> NDArray[np.uint8]:
        scales = np.where(self.negated, -self.scale, self.scale).astype(np.float16).view(np.uint8)
        return np.concatenate([scales, payload], axis=2).reshape(len(self.codes), -1)

    def q4(self) -> NDArray[np.uint8]:
        return self.blocks(self.codes[..., : BLOCK // 2] | self.codes[..., BLOCK // 2 :] * np.uint8(16))

    def q8(self) -> NDArray[np.uint8]:
        return self.blocks(self.codes - np.uint8(8))


def matrices() -> Iterator[Matrix]:
    shapes = [("model.embed_tokens", "token_embd", VOCABULARY, WIDTH)]
    for layer in range(LAYERS):
        for name, gguf_name, rows, columns in LAYER_MATRICES:
            shapes.append((f"model.layers.{layer}.{name}", f"blk.{layer}.{gguf_name}", rows, columns))
    random = np.random.default_rng(0)
    for name, gguf_name, rows, columns in shapes:
        codes = random.bit_generator.random_raw(rows * columns // 8).view(np.uint8).reshape(rows, -1, BLOCK)
        codes &= 15
        codes[..., 0] = 0  # The largest weight of a block gives a quantiser its scale.
        negated = random.integers(0, 2, (rows, columns // BLOCK, 1), dtype=np.uint8)
        scale = 2.0 ** -round(math.log2(CODE_DEVIATION * math.sqrt(columns)))
        yield Matrix(f"{name}.weight", f"{gguf_name}.weight", codes, negated, scale)


def write_checkpoint(folder: Path) -> None:
    from safetensors.numpy import save_file

    config = {
        "model_type": "llama",
        "num_hidden_layers": LAYERS,
        "hidden_size": WIDTH,
        "intermediate_size": HIDDEN,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "vocab_size": VOCABULARY,
        "max_position_embeddings": CONTEXT,
        "rope_theta": ROPE_THETA,
        "rms_norm_eps": EPSILON,
        "tie_word_embeddings": True,
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
    norms = {name: np.ones(WIDTH, np.float16) for name in NORMS}
    save_file(norms | {matrix.name: matrix.values() for matrix in matrices()}, folder / "model.safetensors")


def write_gguf(llama_source: Path, weights: str, path: Path) -> None:
    """Q8_0 or Q4_0. The tied embedding is Q8_0 in both, as airc has it."""
    sys.path.append(str(llama_source / "gguf-py"))
    import gguf

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(LAYERS)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_vocab_size(VOCABULARY)
    writer.add_context_length(CONTEXT)
    writer.add_rope_freq_base(ROPE_THETA)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_tokenizer_model("none")
    for name in NORMS.values():
        writer.add_tensor(name, np.ones(WIDTH, np.float32))
    for matrix in matrices():
        is_q4 = weights == "q4" and matrix.gguf_name != "token_embd.weight"
        rows = matrix.q4() if is_q4 else matrix.q8()
        if matrix.gguf_name.endswith(("attn_q.weight", "attn_k.weight")):
            # llama.cpp rotates neighbours, where transformers pairs the two halves of a head.
            rows = rows.reshape(-1, 2, HEAD // 2, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
        writer.add_tensor(matrix.gguf_name, rows, raw_dtype=gguf.GGMLQuantizationType["Q4_0" if is_q4 else "Q8_0"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
