"""GGUF files: a small Llama with random blocks, and what llama.cpp's converter makes of the tiny decoders."""

import json

import gguf
import numpy as np

import checkpoints

# airc's name for each type, and where a block has its f16 scales.
TYPES = {
    "Q4_0": ("q4", [0]),
    "Q4_1": ("q4_1", [0, 2]),
    "Q5_0": ("q5_0", [0]),
    "Q5_1": ("q5_1", [0, 2]),
    "Q8_0": ("q8", [0]),
    "Q4_K": ("q4_k", [0, 2]),
    "Q5_K": ("q5_k", [0, 2]),
    "Q6_K": ("q6_k", [208]),
    "IQ4_NL": ("iq4_nl", [0]),
    "IQ4_XS": ("iq4_xs", [0]),
    "MXFP4": ("mxfp4", []),
}


def dequantised(blocks, name):
    return gguf.dequantize(blocks, gguf.GGMLQuantizationType[name])


def random_blocks(name, rows, depth, seed=0):
    """Any bits, but for scales that make the weights about as large as a model's."""
    draw = np.random.default_rng(seed)
    steps, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    blocks = draw.integers(0, 256, (rows * depth // steps, size), np.uint8)
    scales = draw.uniform(-1, 1, (len(TYPES[name][1]), len(blocks), 1))

    def with_scales(factor):
        for offset, own in zip(TYPES[name][1], scales, strict=True):
            blocks[:, offset : offset + 2] = (own * factor).astype("<f2").view(np.uint8)
        return blocks.reshape(rows, -1)

    if name == "MXFP4":
        blocks[:, 0] = draw.integers(120, 123, len(blocks))
    return with_scales(depth**-0.5 / dequantised(with_scales(1), name).std())


def write(path, architecture, keys, tensors, **options):
    """A tensor is floats, or blocks with the name of their type. A key without a dot in front gets the architecture."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in keys.items():
        name = key[1:] if key.startswith(".") else f"{architecture}.{key}"
        writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        blocks, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, blocks, raw_dtype=kind and gguf.GGMLQuantizationType[kind])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


class Llama:
    """Its matrices take the types in turn. `checkpoint` has the same numbers as floats."""

    def __init__(self, types, width=256, layers=2, vocabulary=70):
        self.config = {
            "model_type": "llama",
            "vocab_size": vocabulary,
            "hidden_size": width,
            "intermediate_size": 3 * width,
            "num_hidden_layers": layers,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
        }
        self.keys = {
            "block_count": layers,
            "context_length": 64,
            "embedding_length": width,
            "feed_forward_length": 3 * width,
            "attention.head_count": 4,
            "attention.head_count_kv": 2,
            "attention.layer_norm_rms_epsilon": 1e-6,
        }
        self.tensors, self.floats = {}, {}
        shapes = {
            ("token_embd", "model.embed_tokens"): (vocabulary, width),
            ("output", "lm_head"): (vocabulary, width),
            ("output_norm", "model.norm"): (width,),
        }
        for layer in range(layers):
            for (name, own), shape in {
                ("attn_norm", "input_layernorm"): (width,),
                ("attn_q", "self_attn.q_proj"): (width, width),
                ("attn_k", "self_attn.k_proj"): (width // 2, width),
                ("attn_v", "self_attn.v_proj"): (width // 2, width),
                ("attn_output", "self_attn.o_proj"): (width, width),
                ("ffn_norm", "post_attention_layernorm"): (width,),
                ("ffn_gate", "mlp.gate_proj"): (3 * width, width),
                ("ffn_up", "mlp.up_proj"): (3 * width, width),
                ("ffn_down", "mlp.down_proj"): (width, 3 * width),
            }.items():
                shapes[f"blk.{layer}.{name}", f"model.layers.{layer}.{own}"] = shape
        count = 0
        for seed, ((name, own), shape) in enumerate(shapes.items()):
            values = stored = np.random.default_rng(seed).uniform(0.5, 1.5, shape).astype("f4")
            if len(shape) == 2:
                kind, count = types[count % len(types)], count + 1
                blocks = random_blocks(kind, *shape, seed)
                values = dequantised(blocks, kind)
                if name.endswith(("attn_q", "attn_k")):
                    blocks = blocks.reshape(-1, 2, width // 8, blocks.shape[1]).swapaxes(1, 2).reshape(blocks.shape)
                stored = (blocks, kind)
            self.tensors[f"{name}.weight"], self.floats[f"{own}.weight"] = stored, values

    def gguf(self, path, **options):
        return write(path, "llama", self.keys, self.tensors, **options)

    def checkpoint(self, folder):
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(self.config))
        checkpoints.write_tensors(folder, self.floats)
        return folder


def convert(folders):
    """Writes model.gguf into each, or model.gguf.refused with the reason."""
    from benchmark import llama_cpp

    llama_cpp.convert_without_tokenizers({folder: folder / "model.gguf" for folder in folders})


def seeds(folder):
    """For the fuzzer, which needs small files."""
    small = [name for name in TYPES if gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]][0] == 32]
    model = Llama(small, width=32, layers=1, vocabulary=4)
    model.keys |= {".tokenizer.ggml.tokens": ["<|end|>", "a"], ".tokenizer.ggml.token_type": [3, 1]}
    model.keys |= {"rope.scaling.type": "yarn", "rope.scaling.factor": 2.0, "rope.dimension_count": 8}
    for architecture in ("llama", "gemma3", "gpt2", "phi3", "qwen3moe", "qwen35", "deepseek2", "lfm2", "gpt-oss"):
        yield write(folder / "seed.gguf", architecture, model.keys, model.tensors).read_bytes()
