"""GGUF files: their blocks, their models, and their faults."""

import json
import struct

import numpy as np
import pytest

import checkpoints
import gguf_files
import gpu
from checkpoints import generate, relative_error
from driver import AIRC, ANY_CPU, airc, compile_model, error_of, execute, json_of, manifest, require, run_model
from gguf_files import TYPES, Llama

PROMPTS = [[3, 1, 4, 1, 5, 9, 2, 6]]
COLUMNS, DEPTH = 37, 512
TARGETS = {
    "native": ([], {}),
    "avx2": (["--cpu", "avx2"], ANY_CPU),
    "generic": (["--cpu", "generic"], {}),
    "cuda": (gpu.CUDA, gpu.stand_in()),
    "neon": (["--cpu", "neon"], ANY_CPU),
    "amx": (["--cpu", "amx"], ANY_CPU),
}
PRODUCT = f"""
func @product_{{name}} {{{{
  %r = axis : index<rows>
  %c = axis : index<{COLUMNS}>
  %k = axis : index<{DEPTH}>
  %x = capture : f32[rows, {DEPTH}]
  %w = capture : f32[{COLUMNS}, {DEPTH}]<encoding={{name}}>
  %a = load %x at=[%r, %k] : f32
  %b = load %w at=[%c, %k] : f32
  %s = dot %a, %b, %k : f32
  yield %s, %r, %c
}}}}
"""


def program_of_blocks(folder, use):
    """A result for each type, from `use` of its matrix. Also returns the matrices as floats."""
    data, lines, expected = b"", [], []
    for kind, (name, _) in TYPES.items():
        blocks = gguf_files.random_blocks(kind, COLUMNS, DEPTH)
        lines += [
            f'%b_{name} = constant value=file("blocks.data", {len(data)}) : u8[{COLUMNS}, {blocks.shape[1]}]',
            f"%w_{name} = encode %b_{name} transposed=0 : f32[{COLUMNS}, {DEPTH}]<encoding={name}>",
            f"%y_{name} = {use.format(name=name)}",
            f'result %y_{name} sym="{name}"',
        ]
        data += blocks.tobytes()
        expected.append(gguf_files.dequantised(blocks, kind))
    (folder / "blocks.data").write_bytes(data)
    functions = "".join(PRODUCT.format(name=name) for name, _ in TYPES.values())
    entry = "\n".join([f'%x = param sym="x" : f32[rows, {DEPTH}]', *lines])
    (folder / "blocks.air").write_text(f"air 2\ndim rows [1, 64]\n{functions}\nentry {{\n{entry}\n}}\n")
    return folder / "blocks.air", expected


@pytest.mark.parametrize("options", [["--reference"], ["--cpu", "native"], gpu.CUDA], ids=str)
def test_each_type_decodes_exactly_as_gguf_does(tmp_path, options):
    program, expected = program_of_blocks(tmp_path, "mul %w_{name}, %x")
    ones = {"x": np.ones((1, DEPTH), "f4")}
    outputs = run_model(program, ones, "--dim", "rows=1", *options, env=checkpoints.QUICK | gpu.stand_in())
    for name, got, wanted in zip(TYPES, outputs, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, err_msg=name)


@pytest.mark.parametrize(
    ("target", "rows"),
    [
        *[("native", 1), ("native", 9), ("avx2", 3), ("generic", 2), ("cuda", 2)],
        *(pytest.param(*case, marks=pytest.mark.full) for case in [("neon", 5), ("amx", 40), ("cuda", 40)]),
    ],
)
def test_each_type_multiplies_on_the_fast_kernels(tmp_path, target, rows):
    program, expected = program_of_blocks(
        tmp_path, f"contract %x, %w_{{name}} body=@product_{{name}} : f32[rows, {COLUMNS}]"
    )
    # Rounding these to 8 bits changes nothing.
    x = np.random.default_rng(rows).integers(-127, 128, (rows, DEPTH)).astype("f4")
    x[:, ::32] = 127
    options, env = [*TARGETS[target][0], "--dim", f"rows={rows}"], TARGETS[target][1]
    for name, got, weights in zip(TYPES, run_model(program, {"x": x}, *options, env=env), expected, strict=True):
        assert relative_error(got, x.astype("f8") @ weights.T) < (1e-2 if target == "amx" else 1e-5), name
    schedules = {
        launch["schedule"] for launch in manifest(compile_model(program, tmp_path / "out", *options))["launches"]
    }
    assert not [schedule for schedule in schedules if "naive" in str(schedule)]


@pytest.fixture(scope="module")
def mixture(tmp_path_factory):
    """A file with every type, and the logits of the same numbers as a checkpoint."""
    folder, model = tmp_path_factory.mktemp("gguf"), Llama(list(reversed(TYPES)))
    return model.gguf(folder / "model.gguf"), generate(model.checkpoint(folder / "floats"), PROMPTS, count=1)[1]


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [([], 3e-2), (["--weights", "f32"], 1e-5), (["--tp", 2, "--cpu", "generic"], 3e-2), (gpu.CUDA, 1e-4)],
    ids=str,
)
def test_a_mixture_of_types_gives_the_logits_of_its_floats(mixture, options, tolerance):
    if "--tp" in options:
        require("mpirun")
    _, logits = generate(mixture[0], PROMPTS, *options, count=1, env=checkpoints.QUICK | gpu.stand_in())
    assert relative_error(logits, mixture[1]) < tolerance


def test_blocks_are_never_quantised_again_and_tags_are_transformers_paths(mixture, tmp_path):
    assert "stay as they are" in airc("compile", mixture[0], "-o", tmp_path, "--name", "net", "--weights", "q4").stderr
    described = manifest(tmp_path)
    assert {tensor.get("encoding") for tensor in described["weights"]["tensors"]} >= {
        name for name, _ in TYPES.values()
    }
    assert described["weights"]["bytes"] < 1.08 * mixture[0].stat().st_size
    assert any("/model/layers.1/self_attn/q_proj" in launch["modules"] for launch in described["launches"])
    emitted = compile_model(mixture[0], tmp_path / "emitted", "--emit", "tensor")
    again = compile_model(emitted / "net.air", tmp_path / "again")
    assert (again / "net.weights").read_bytes() == (tmp_path / "net.weights").read_bytes()


def test_any_part_of_a_split_file_stands_for_all(tmp_path):
    model = Llama(["Q8_0"], width=32)
    whole = compile_model(model.gguf(tmp_path / "whole.gguf"), tmp_path / "whole")
    model.gguf(tmp_path / "split.gguf", split_max_tensors=8)
    parts = sorted(tmp_path.glob("split-*"))
    assert len(parts) == 3
    split = compile_model(parts[1], tmp_path / "split", "--depfile", tmp_path / "net.d")
    assert (split / "net.weights").read_bytes() == (whole / "net.weights").read_bytes()
    assert all(part.name in (tmp_path / "net.d").read_text() for part in parts)
    parts[2].rename(tmp_path / "lone.gguf")
    assert parts[2].name in error_of("info", parts[0])
    assert "part 3 of 3" in error_of("info", tmp_path / "lone.gguf")


def as_stored(tmp_path, weights, name):
    weights.tofile(tmp_path / "weights.data")
    shape = f"f32{list(weights.shape)}"
    (tmp_path / "model.air").write_text(
        f'air 2\nentry {{\n%x = param sym="x" : f32[1]\n%f = constant value=file("weights.data", 0) : {shape}\n'
        f'%w = encode %f transposed=0 : {shape}<encoding={name}>\n%y = mul %w, %x\nresult %y sym="y"\n}}\n'
    )
    return run_model(tmp_path / "model.air", {"x": np.ones(1, "f4")}, "--reference")[0]


@pytest.mark.parametrize("name", ["q4_k", "q5_k", "q6_k"])
def test_a_k_quant_guards_a_feature_whose_weights_hardly_vary(tmp_path, name):
    weights = np.random.default_rng(0).standard_normal((128, 256), np.float32) / 8
    weights[:, 70] = weights[:, 70] / 100 - 0.2
    errors = (as_stored(tmp_path, weights, name) - weights).std(axis=0)
    assert errors[70] < np.median(errors) / 3
    assert errors.max() < 2 * np.median(errors)


@pytest.mark.parametrize(("name", "most"), [("q4_k", 0.075), ("q5_k", 0.038), ("q6_k", 0.018)])
def test_a_k_quant_loses_little_of_normal_weights(tmp_path, name, most):
    weights = np.random.default_rng(0).standard_normal((COLUMNS, 300), np.float32) / 50
    weights[0], weights[1], weights[2] = 0, 0.25, abs(weights[2])
    stored = as_stored(tmp_path, weights, name)
    assert not stored[0].any()
    np.testing.assert_allclose(stored[1], 0.25, rtol=0.5 / 63)  # Half a step of a six-bit factor.
    assert np.linalg.norm(stored[2:] - weights[2:]) < most * np.linalg.norm(weights[2:])


def test_a_checkpoint_takes_k_quants_with_its_tables_in_q6_k(mixture, tmp_path):
    floats = mixture[0].with_name("floats")
    tensors = manifest(compile_model(floats, tmp_path, "--weights", "q5_k"))["weights"]["tensors"]
    assert [tensor.get("encoding") for tensor in tensors].count("q6_k") == 2
    assert relative_error(generate(floats, PROMPTS, "--weights", "q5_k", count=1)[1], mixture[1]) < 0.2


def test_what_would_change_the_result_is_refused(tmp_path):
    def refusal(keys=None, tensors=None, architecture="llama"):
        model = Llama(["Q8_0"], width=32)
        tensors = {name: own for name, own in (model.tensors | (tensors or {})).items() if own is not None}
        return error_of("info", gguf_files.write(tmp_path / "m.gguf", architecture, model.keys | (keys or {}), tensors))

    assert "'mamba' is unknown" in refusal(architecture="mamba")
    assert "llama.attention.clamp_kqv=8" in refusal({"attention.clamp_kqv": 8.0})
    assert "llama.block_count must be" in refusal({"block_count": "two"})
    assert "'blk.0.attn_q.scale'" in refusal(tensors={"blk.0.attn_q.scale": np.ones(1, "f4")})
    assert "Q3_K" in refusal(tensors={"output.weight": (np.zeros((70, 110), np.uint8), "Q3_K")})
    assert "mlp.up_proj.weight' is missing" in refusal(tensors={"blk.1.ffn_up.weight": None})
    folder = Llama(["Q8_0"], width=32).checkpoint(tmp_path / "folder")
    (folder / "model.safetensors").rename(folder / "model.gguf")
    assert "give that file" in error_of("info", folder)


def test_a_damaged_file_gets_a_clear_error_in_little_memory(tmp_path):
    whole = Llama(["Q8_0"], width=32).gguf(tmp_path / "model.gguf").read_bytes()

    def with_number(at, number):
        return whole[:at] + struct.pack("<Q", number) + whole[at + 8 :]

    entry = whole.index(b"blk.0.attn_q.weight") + len("blk.0.attn_q.weight") + 4
    header = b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k"
    cases = [
        *((whole[:size], "truncated") for size in (6, 30, 400, entry, len(whole) // 2, len(whole) - 40)),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"GGUF\0\0\0\3" + whole[8:], "big-endian"),
        (with_number(8, 2**40), "past the limit"),
        (with_number(16, 2**63), "past the limit"),
        (with_number(24, 2**50), "truncated"),
        (with_number(entry, 2**62), "out of range"),
        (with_number(entry, 33), "not whole blocks"),
        (with_number(entry + 8, 2**30), "truncated"),
        (with_number(entry + 20, 32), "overlaps"),
        (with_number(entry + 20, 2**64 - 32), "truncated"),
        (header + struct.pack("<IIQ", 9, 0, 2**23) + bytes(2**23), "past the limit"),
    ]
    for content, cause in cases:
        (tmp_path / "bad.gguf").write_bytes(content)
        said = execute("prlimit", f"--as={200 << 20}", AIRC, "info", tmp_path / "bad.gguf", status=1, timeout=20).stderr
        assert said.startswith("error: ")
        assert cause in said


def test_the_tokens_that_end_a_turn_end_a_sequence(tmp_path):
    model = Llama(["Q8_0"], width=32, vocabulary=4)
    model.keys |= {".tokenizer.ggml.tokens": ["a", "</s>", "<|im_end|>", "<|end|>"], ".tokenizer.ggml.eos_token_id": 1}
    model.keys[".tokenizer.ggml.token_type"] = [1, 3, 3, 1]
    blob = model.gguf(tmp_path / "sha256-1234")
    assert manifest(compile_model(blob, tmp_path / "out"))["decoder"]["end_tokens"] == [1, 2]
    assert json_of("info", blob, "--json")["parameters"] > 0


def test_gpt_oss_keeps_the_mxfp4_of_its_checkpoint(tmp_path):
    name = next(name for name in checkpoints.NAMES if name.startswith("gpt_oss"))
    config = json.loads((checkpoints.DECODERS / name / "config.json").read_text())
    sizes = {config["hidden_size"]: 64, config["intermediate_size"]: 32}
    plain = checkpoints.copy(name, tmp_path, hidden_size=64, intermediate_size=32)
    shapes = {"gate_up_proj": (64, 64), "down_proj": (32, 64), "gate_up_proj_bias": (64,), "down_proj_bias": (64,)}
    draw, floats, packed = np.random.default_rng(0), {}, {}
    for key, tensor in checkpoints.read_tensors(plain).items():
        shape = list(tensor.shape)
        if ".experts." in key:
            shape[1:] = shapes[key.rsplit(".", 1)[1]]
        elif "o_proj" in key or "norm" in key:
            shape[0] = sizes[shape[0]]
        elif len(shape) == 2:
            shape[1] = sizes[shape[1]]
        if len(shape) < 3:
            floats[key] = packed[key] = draw.standard_normal(shape, np.float32) / 4
            continue
        nibbles = draw.integers(0, 16, (shape[0], shape[2], shape[1] // 32, 32), np.uint8)
        scales = draw.integers(121, 124, nibbles.shape[:3], np.uint8)
        values = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])[nibbles % 8] * np.where(nibbles < 8, 1, -1)
        values *= 2.0 ** (scales[..., None] - 127.0)
        floats[key] = values.reshape(shape[0], shape[2], -1).swapaxes(1, 2).astype("f4", order="C")
        packed |= {f"{key}_blocks": nibbles[..., ::2] | nibbles[..., 1::2] << 4, f"{key}_scales": scales}
    checkpoints.write_tensors(plain, floats)
    expected = generate(plain, PROMPTS, count=1)[1]
    checkpoints.write_tensors(plain, packed)
    checkpoints.edit_json(plain / "config.json", quantization_config={"quant_method": "mxfp4"})
    assert relative_error(generate(plain, PROMPTS, "--cpu", "generic", count=1)[1], expected) < 1e-4
    assert '"mxfp4"' in (compile_model(plain, tmp_path / "out") / "net.json").read_text()


def as_recorded(config):
    """The settings that a GGUF file has no place for, at the values that llama.cpp takes."""
    kind, layers = config["model_type"], range(config.get("num_hidden_layers", 0))
    usual = {"hidden_act": "silu", "swiglu_limit": 7.0, "swiglu_alpha": 1.702, "activation_function": "gelu_new"}
    usual |= {"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False}
    config |= {key: value for key, value in usual.items() if key in config}
    if kind in ("mistral", "mixtral", "qwen2", "qwen3", "qwen3_moe", "smollm3"):
        config |= {"sliding_window": None, "use_sliding_window": False}
        config.pop("layer_types", None)
    if period := {"gemma3_text": 6, "gpt_oss": 2}.get(kind):
        config["layer_types"] = ["sliding_attention" if (i + 1) % period else "full_attention" for i in layers]
    if kind == "gemma3_text":
        config["query_pre_attn_scalar"] = config["head_dim"]
    rope = config.get("rope_parameters") or {}
    if kind == "gemma4_text":
        rope["full_attention"].pop("factor", None)
    if kind == "llama" and rope["rope_type"] in ("dynamic", "longrope"):
        rope["rope_type"] = "default"
    if "mscale" in rope:
        rope["mscale"] = rope["mscale_all_dim"] = rope["mscale_all_dim"] * (kind == "deepseek_v3")
    if kind == "phi3":
        rope.pop("attention_factor", None)
    return config | ({"n_ctx": config["n_positions"]} if kind == "gpt2" else {})


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    folders = {name: checkpoints.copy(name, tmp_path_factory.mktemp(name)) for name in checkpoints.NAMES}
    for folder in folders.values():
        # The converter knows none of transformers' defaults, and expects a Qwen3.5 with a head to have draft layers.
        config = transformers.AutoConfig.from_pretrained(folder)
        kind = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)].__name__.replace("3_5ForCausalLM", "3_5TextModel")
        written = as_recorded(json.loads(config.to_json_string(use_diff=False))) | {"architectures": [kind]}
        (folder / "config.json").write_text(json.dumps(written))
        vocabulary = {"model": {"vocab": [0] * config.vocab_size}, "added_tokens": []}
        (folder / "tokenizer.json").write_text(json.dumps(vocabulary))
        if config.model_type == "gemma3_text":  # The converter would round each norm's weights plus one to f16.
            tensors = checkpoints.read_tensors(folder).items()
            checkpoints.write_tensors(folder, {name: x.astype("f4") if x.dtype == "f2" else x for name, x in tensors})
    gguf_files.convert(folders.values())
    return folders


@pytest.mark.full
@pytest.mark.parametrize("name", checkpoints.NAMES)
def test_what_llama_cpps_converter_writes_gives_the_checkpoints_logits(converted, name):
    folder = converted[name]
    if (folder / "model.gguf.refused").exists():
        pytest.skip(f"the converter refuses it: {(folder / 'model.gguf.refused').read_text()[:100]}")
    if json.loads((folder / "config.json").read_text()).get("n_inner"):
        pytest.skip("the converter writes a wrong width for the MLP")
    prompts = [checkpoints.expected(name)["prompt"]]
    ours, wanted = (generate(model, prompts, "--ignore-eos")[1] for model in (folder / "model.gguf", folder))
    assert relative_error(ours, wanted) < 1e-4
