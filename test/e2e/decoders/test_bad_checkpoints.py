"""Each fault of a checkpoint gives one error that names it, and no output."""

import json

import numpy as np
import pytest

from checkpoints import DECODERS, copy, edit_json, pack, read_tensors, unpack, write_tensors
from driver import DIGITS, airc, error_of

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 12345\n"
UP = "model.layers.1.mlp.up_proj.weight"
SHARD = "model-00002-of-00003.safetensors"
INDEX = "model.safetensors.index.json"


def assert_refused(folder, *causes):
    out = folder.parent / "out"
    error = error_of("compile", folder, "-o", out)
    for cause in (str(folder), *causes):
        assert cause in error
    assert not out.exists() or not any(out.iterdir())


@pytest.mark.parametrize(
    ("name", "config", "cause"),
    [
        ("llama_tied", {"model_type": "falcon"}, "the model_type 'falcon' is unknown"),
        ("llama_tied", {"model_type": None}, "model_type is missing"),
        ("llama_tied", {"rope_scaling": {"type": "mrope"}}, "the RoPE type 'mrope' is unknown"),
        ("llama_tied", {"rope_parameters": {"rope_type": "axial"}}, "the RoPE type 'axial' is unknown"),
        ("llama_tied", {"rope_scaling": {"rope_type": "linear"}}, "rope_scaling.factor is missing"),
        ("llama_tied", {"rope_scaling": {"type": "longrope", "short_factor": [1]}}, "8 numbers in short_factor"),
        ("llama_tied", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("gemma3_defaults", {"rope_parameters": {"sliding_attention": {"rope_type": "odd"}}}, "RoPE type 'odd'"),
        ("gemma3_defaults", {"rope_parameters": {"rope_type": "odd"}}, "full_attention"),
        ("llama_tied", {"quantization_config": {"quant_method": "gptq"}}, "quantised (quantization_config: gptq)"),
        ("llama_tied", {"quantization": {"bits": 4}}, "already quantised"),
        ("llama_tied", {"hidden_act": "xielu"}, "the activation 'xielu' is unknown"),
        ("llama_tied", {"is_causal": False}, "not a decoder"),
        ("gemma3_defaults", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gpt2_prefixed", {"add_cross_attention": True}, "add_cross_attention"),
        ("llama_tied", {"hidden_size": "64"}, 'hidden_size must be a whole number from 1 to 16777216, not "64"'),
        ("llama_tied", {"num_attention_heads": 0}, "num_attention_heads must be"),
        ("llama_tied", {"num_key_value_heads": 3}, "4 heads cannot share 3"),
        ("llama_tied", {"num_hidden_layers": 10**6}, "past the limit"),
        ("llama_tied", {"rms_norm_eps": -1}, "rms_norm_eps must be"),
        ("llama_tied", {"eos_token_id": "</s>"}, "eos_token_id must be"),
        ("qwen3_window", {"layer_types": ["full_attention"]}, "1 entries for 2 layers"),
        ("qwen3_window", {"layer_types": ["full_attention", "linear_attention"]}, "'linear_attention' is unknown"),
        ("mixtral_defaults", {"num_experts_per_tok": 9}, "9 of 8 experts"),
        ("llama_tied", {"per_layer_config": {"0": {"head_dim": 8}}}, "per_layer_config"),
        ("smollm3_defaults", {"no_rope_layers": [1]}, "no_rope_layers has 1 entries for 4 layers"),
        ("olmo3_yarn_old", {"rope_parameters": {"rope_theta": 10}}, "must stand under full_attention"),
        ("lfm2_old", {"layer_types": ["conv", "mamba", "conv"]}, "'mamba' is unknown"),
        ("lfm2_old", {"conv_L_cache": 65}, "conv_L_cache=65 is past the limit"),
        ("lfm2_old", {"block_ffn_dim_multiplier": 1e30}, "block_ffn_dim_multiplier"),
        ("qwen3_5_defaults", {"linear_num_value_heads": 3}, "a multiple of linear_num_key_heads"),
        ("qwen3_5_defaults", {"attn_output_gate": False}, "attn_output_gate"),
        ("gpt_oss_defaults", {"num_local_experts": 0}, "num_local_experts"),
        ("deepseek_v3_groups_yarn", {"scoring_func": "softmax"}, "scoring_func"),
        ("deepseek_v3_groups_yarn", {"moe_layer_freq": 2}, "moe_layer_freq"),
        ("deepseek_v3_groups_yarn", {"n_group": 2}, "9 experts do not make 2 equal groups"),
        ("deepseek_v3_groups_yarn", {"num_experts_per_tok": 7}, "7 experts in 2 of 3 groups"),
        ("deepseek_v3_groups_yarn", {"num_key_value_heads": 2}, "num_key_value_heads"),
        ("gemma4_shared_caches", {"use_bidirectional_attention": "all"}, "use_bidirectional_attention"),
        ("gemma4_shared_caches", {"num_kv_shared_layers": 3}, "leaves layer 2 no layer of its type"),
        ("gemma4_shared_caches", {"vocab_size_per_layer_input": 60}, "vocab_size_per_layer_input"),
        ("gemma4_shared_caches", {"per_layer_config": {"2": {"head_dim": 16}}}, "the same heads to all layers"),
        ("gemma4_experts_odd", {"per_layer_config": {"1": {"sliding_window": 2}}}, "cannot set 'sliding_window'"),
        ("gemma4_experts_odd", {"per_layer_config": {"2": {}}}, "not the number of a layer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_config_that_cannot_be_followed_is_refused(tmp_path, name, config, cause):
    assert_refused(copy(name, tmp_path, **config), "config.json", cause)


@pytest.mark.parametrize("file", ["config.json", "generation_config.json", INDEX])
@pytest.mark.parametrize(
    "content",
    [b"", b'{"model_type": "lla', b"[]", b"\x89\xff\x00", b"<!DOCTYPE html>", b"[" * 100_000, LFS_POINTER],
    ids=len,
)
def test_a_damaged_json_file_is_named(tmp_path, file, content):
    folder = copy("llama_sharded", tmp_path)
    (folder / file).write_bytes(content)
    assert_refused(folder, file)


@pytest.mark.parametrize("file", ["config.json", "generation_config.json", INDEX, SHARD])
def test_a_link_to_a_file_that_is_gone_is_named(tmp_path, file):
    folder = copy("llama_sharded", tmp_path)
    (folder / file).unlink()
    (folder / file).symlink_to("gone")
    assert_refused(folder, file, "No such file")


@pytest.mark.parametrize("file", ["config.json", SHARD])
def test_a_missing_file_is_named(tmp_path, file):
    folder = copy("llama_sharded", tmp_path)
    (folder / file).unlink()
    assert_refused(folder, file, "No such file")


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("pytorch_model.bin", "only 'pytorch_model.bin'"),
        ("model.gguf", "'model.gguf', give that file"),
        (SHARD, "no model.safetensors.index.json"),
        ("notes.txt", "there is no model.safetensors"),
    ],
)
def test_a_folder_without_weights_says_what_it_has_instead(tmp_path, other, cause):
    folder = copy("llama_tied", tmp_path)
    (folder / "model.safetensors").rename(folder / other)
    assert_refused(folder, cause)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: b"", "empty"),
        (lambda content: content[:5], "truncated"),
        (lambda content: content[:100], "truncated"),
        (lambda content: content[:-1], "truncated"),
        (lambda content: content + b"\0", "after its last tensor"),
        (lambda content: LFS_POINTER, "git lfs pull"),
        (lambda content: b"PK\x03\x04" + bytes(range(256)), "not a safetensors file"),
        (lambda content: content[:20] + b"\xff" + content[21:], "header"),
    ],
)
def test_damaged_safetensors_are_refused(tmp_path, spoil, cause):
    file = copy("llama_tied", tmp_path) / "model.safetensors"
    file.write_bytes(spoil(file.read_bytes()))
    assert_refused(file.parent, "model.safetensors", cause)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"data_offsets": [0, 8192]}, "overlap"),
        ({"data_offsets": [8, 0]}, UP),
        ({"data_offsets": [0, 2**62]}, UP),
        ({"shape": [-1]}, UP),
        ({"dtype": None}, UP),
        ({"dtype": "F32"}, "has 8192 bytes"),
    ],
    ids=str,
)
def test_a_header_that_does_not_describe_its_data_is_refused(tmp_path, entry, cause):
    file = copy("llama_tied", tmp_path) / "model.safetensors"
    header, data = unpack(file)
    header[UP] |= entry
    file.write_bytes(pack(header, data))
    assert_refused(file.parent, cause)


@pytest.mark.parametrize(
    ("tensor", "options", "cause"),
    [
        (None, [], "is missing"),
        (np.zeros((32, 24), "f4"), [], "has the shape [32, 24], but config.json calls for [24, 32]"),
        (np.zeros((24, 32), "i1"), [], "already quantised"),
        (np.full((24, 32), np.nan, "f4"), ["--weights", "q8"], "NaN"),
        (np.full((24, 32), 1e6, "f4"), ["--weights", "f16"], "too large for f16"),
    ],
    ids=["missing", "misshapen", "integers", "nan", "overflow"],
)
def test_a_bad_tensor_is_named(tmp_path, tensor, options, cause):
    folder = copy("llama_defaults", tmp_path)
    tensors = read_tensors(folder) | {UP: tensor}
    write_tensors(folder, {name: value for name, value in tensors.items() if value is not None})
    error = error_of("compile", folder, "-o", tmp_path / "out", *options)
    assert UP in error
    assert cause in error


@pytest.mark.parametrize(
    ("name", "config", "tensor"),
    [
        ("llama_tied", {"tie_word_embeddings": False}, "lm_head.weight"),
        ("llama_tied", {"attention_bias": True}, "model.layers.0.self_attn.q_proj.bias"),
        ("mixtral_fused_window", {"num_local_experts": 5}, "model.layers.0.mlp.gate.weight"),
    ],
)
def test_a_config_that_does_not_fit_the_weights_names_the_tensor(tmp_path, name, config, tensor):
    assert_refused(copy(name, tmp_path, **config), tensor)


@pytest.mark.parametrize("way", ["parent", "absolute", "link"])
def test_a_shard_outside_the_folder_is_not_read(tmp_path, way):
    folder = copy("llama_sharded", tmp_path)
    outside = (folder / SHARD).rename(tmp_path / SHARD)
    if way == "link":
        (folder / SHARD).symlink_to(outside)
    else:
        index = (folder / INDEX).read_text()
        (folder / INDEX).write_text(index.replace(SHARD, f"../{SHARD}" if way == "parent" else str(outside)))
    assert_refused(folder, SHARD, "folder")


def test_a_tensor_that_the_index_promises_must_be_in_a_shard(tmp_path):
    folder = copy("llama_sharded", tmp_path)
    edit_json(folder / INDEX, weight_map=json.loads((folder / INDEX).read_text())["weight_map"] | {"extra": SHARD})
    assert_refused(folder, "'extra' is missing", SHARD)


def test_unused_tensors_are_reported_and_old_buffers_are_not(tmp_path):
    result = airc("info", copy("llama_biases_odd", tmp_path, mlp_bias=False))
    assert result.stderr.startswith("warning: ")
    assert "no use for 6 tensor(s): 'model.layers.0.mlp.down_proj.bias'" in result.stderr
    assert airc("info", DECODERS / "gpt2_bare_masks").stderr == ""


@pytest.mark.parametrize("file", ["config.json", "model.safetensors"])
def test_a_file_of_a_checkpoint_points_to_its_folder(file):
    assert "folder" in error_of("info", DECODERS / "llama_tied" / file)


def test_options_for_the_other_kind_of_model_are_refused(tmp_path):
    llama = DECODERS / "llama_tied"
    assert "--kv applies only to a checkpoint" in airc("info", DIGITS, "--kv", "f16", status=2).stderr
    assert "--dim does not apply" in airc("info", llama, "--dim", "n=1", status=2).stderr
