"""What decoders compute, against transformers' results in test/decoders, and the commands that take them."""

import json
import re

import numpy as np
import pytest

from checkpoints import (
    DECODERS,
    NAMES,
    QUICK,
    WITH_OWN_BLOCKS,
    copy,
    edit_json,
    expected,
    generate,
    listed,
    read_tensors,
    relative_error,
    write_tensors,
)
from driver import airc, compile_model, contents, error_of, json_of, manifest

LLAMA = DECODERS / "llama_tied"
PROMPT = expected("llama_tied")["prompt"]
GREEDY = expected("llama_tied")["tokens"].tolist()
# To keep the quick suite short. Each of their families has another fixture in it.
FULL_ONLY = ("smollm3_defaults", "olmo3_yarn_old", "lfm2_old", "qwen3_5_defaults", "gpt_oss_defaults")


def assert_matches_transformers(name, *options, folder=None, env=QUICK):
    wanted = expected(name)
    tokens, logits = generate(folder or DECODERS / name, [wanted["prompt"]], "--ignore-eos", *options, env=env)
    assert relative_error(logits, wanted["logits"]) <= 1e-4
    assert tokens == [wanted["tokens"].tolist()]


def error_until_they_part(logits, wanted):
    """After a different choice the two continue different texts."""
    same = logits.argmax(1) == wanted.argmax(1)
    rows = len(same) if same.all() else same.argmin() + 1
    return relative_error(logits[:rows], wanted[:rows])


def test_there_is_a_fixture_of_every_family(tmp_path):
    families = {json.loads((DECODERS / name / "config.json").read_text())["model_type"] for name in NAMES}
    error = error_of("info", copy("llama_tied", tmp_path, model_type="other"))
    assert error.strip().endswith("airc knows " + ", ".join(sorted(families)))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.full) if name in FULL_ONLY else name for name in NAMES]
)
def test_logits_and_tokens_are_those_of_transformers(name):
    assert_matches_transformers(name)


@pytest.mark.parametrize("options", [["--cpu", "generic"], ["--naive"], ["--checked"]], ids=" ".join)
@pytest.mark.parametrize("name", ["gemma3_pattern_old_odd", "qwen3_moe_fused_dense_odd"])
def test_other_builds_agree_too(name, options):
    assert_matches_transformers(name, *options)


@pytest.mark.parametrize(
    "name", ["gpt2_options_odd", pytest.param("qwen3_moe_fused_dense_odd", marks=pytest.mark.full)]
)
def test_optimised_code_agrees_and_threads_change_no_bit(name):
    assert_matches_transformers(name, env={})
    # Long enough for launches to be shared among threads.
    prompt = np.arange(28) * 7 % 67
    runs = [generate(DECODERS / name, [prompt], "--ignore-eos", "--threads", n, count=4, env={}) for n in (1, 2, 5)]
    for _, logits in runs[1:]:
        np.testing.assert_array_equal(logits, runs[0][1])


# The fixture is stored in float32. These models are random, and so far touchier than trained ones.
@pytest.mark.parametrize(
    ("option", "least", "most"),
    [
        ("--weights=f32", 0, 1e-4),
        ("--weights=f16", 1e-5, 5e-3),
        ("--weights=bf16", 1e-4, 4e-2),
        ("--weights=q8", 1e-4, 6e-2),
        ("--weights=q4", 1e-2, 0.55),
        ("--kv=f16", 1e-5, 5e-3),
    ],
)
def test_a_narrower_type_costs_what_its_precision_implies(option, least, most):
    wanted = expected("qwen2_layer_types_odd")
    _, logits = generate(DECODERS / "qwen2_layer_types_odd", [wanted["prompt"]], "--ignore-eos", option)
    assert least <= error_until_they_part(logits, wanted["logits"]) <= most


def test_a_wider_type_costs_nothing():
    assert_matches_transformers("llama_tied", "--weights", "f32")


@pytest.mark.parametrize(
    ("name", "weights"),
    [pytest.param("gpt2_options_odd", "q8", marks=pytest.mark.full), ("mixtral_fused_window", "q4")],
)
def test_integer_products_agree_with_plain_c_and_with_float_products_of_the_same_weights(name, weights):
    def logits(*options, env=QUICK):
        return generate(DECODERS / name, [expected(name)["prompt"]], "--weights", weights, *options, count=3, env=env)[
            1
        ]

    fast = logits("--ignore-eos", env={})
    assert error_until_they_part(fast, logits("--ignore-eos", env={"CFLAGS": "-O0 -DAIRC_PLAIN_BLOCKS"})) <= 5e-3
    # The naive schedule does not round activations.
    assert error_until_they_part(fast, logits("--ignore-eos", "--naive")) <= 4e-2


@pytest.mark.parametrize("name", ["mixtral_fused_window", "gpt2_prefixed", "llama_dynamic_crossed"])
def test_a_batch_gives_what_each_prompt_gives_alone(name):
    prompts = [expected(name)["prompt"], [3], np.arange(15) * 5 % 67]

    def run(some):
        return generate(DECODERS / name, some, "--ignore-eos", "--max-batch", 3, "--max-context", 32)

    together, logits = run(prompts)
    assert together == [run([prompt])[0][0] for prompt in prompts]
    assert relative_error(logits, expected(name)["logits"]) <= 1e-4


@pytest.mark.parametrize(
    ("config", "generation", "last"),
    [(GREEDY[4], None, 4), ([GREEDY[6], 1000, GREEDY[2]], None, 2), (GREEDY[6], [GREEDY[3]], 3), (None, GREEDY[0], 0)],
    ids=["number", "list", "both files", "first token"],
)
def test_generation_stops_after_any_end_token(tmp_path, config, generation, last):
    folder = copy("llama_tied", tmp_path, eos_token_id=config)
    if generation is not None:
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": generation}))
    tokens, logits = generate(folder, [PROMPT])
    assert tokens == [GREEDY[: GREEDY.index(GREEDY[last]) + 1]]
    assert len(logits) == len(tokens[0])
    assert generate(folder, [PROMPT], "--ignore-eos")[0] == [GREEDY]


def test_a_batch_goes_on_when_one_sequence_ends(tmp_path):
    folder = copy("llama_tied", tmp_path, eos_token_id=GREEDY[-1])
    early = [*PROMPT, *GREEDY[:-2]]
    assert generate(folder, [early, PROMPT])[0] == [GREEDY[-2:], GREEDY[: GREEDY.index(GREEDY[-1]) + 1]]


def test_sampling_follows_its_seed():
    def sampled(*options):
        return generate(LLAMA, [PROMPT], "--ignore-eos", *options)[0][0]

    first = sampled("--temperature", 2, "--seed", 7)
    assert first == sampled("--temperature", 2, "--seed", 7, "--threads", 2)
    assert first != sampled("--temperature", 2, "--seed", 8)
    assert GREEDY not in (first, sampled("--top-k", 20), sampled("--top-p", 0.9))
    assert sampled("--temperature", 1e6, "--top-k", 1) == GREEDY
    assert sampled("--temperature", 2, "--top-p", 1e-6) == GREEDY
    assert sampled("--temperature", 0, "--top-k", 20) == GREEDY


def test_tokens_may_be_written_as_python_prints_them():
    result = airc("generate", LLAMA, "--tokens", str(PROMPT.tolist()), "--max-new-tokens", 3, env=QUICK)
    assert (result.stdout, result.stderr) == (listed(GREEDY[:3]) + "\n", "")


def test_the_context_can_be_filled_but_not_passed():
    assert_matches_transformers("llama_tied", "--max-context", 27)
    words = ["--tokens", listed(PROMPT), "--max-new-tokens"]
    assert "a context of 28, but it holds 27" in error_of("generate", LLAMA, *words, 18, "--max-context", 27)
    assert "a context of 33, but it holds 32" in error_of("generate", DECODERS / "gpt2_prefixed", *words, 23)
    assert "1 to 32" in error_of("info", DECODERS / "gpt2_prefixed", "--max-context", 33)
    assert "2048 GiB; lower --max-context" in error_of("info", LLAMA, "--max-context", 2**24, "--max-batch", 256)
    assert "--prompt can be at most 256" in error_of("profile", LLAMA, "--phase", "prefill", "--prompt", 257)


@pytest.mark.parametrize("token", [67, -1, 2**40])
def test_a_token_outside_the_vocabulary_is_named(token):
    error = error_of("generate", LLAMA, f"--tokens=1,{token}", "--max-new-tokens", 1)
    assert f"token {token} is outside the vocabulary" in error


def test_an_expert_that_no_token_is_routed_to_is_not_computed(tmp_path):
    folder = copy("mixtral_fused_window", tmp_path)
    tensors = read_tensors(folder)
    # With a router of zeros all experts tie, and the first two win.
    for name, tensor in tensors.items():
        if name.endswith(".gate.weight"):
            tensor[:] = 0

    def spoil(experts):
        for name, tensor in tensors.items():
            if ".experts." in name:
                tensor[experts] = np.nan
        write_tensors(folder, tensors)
        return folder

    clean = generate(spoil([]), [PROMPT], count=3)[1]
    np.testing.assert_array_equal(generate(spoil([2, 3]), [PROMPT], count=3)[1], clean)
    assert "NaN" in error_of("generate", spoil([1]), "--tokens", 1, "--max-new-tokens", 1, env=QUICK)


@pytest.mark.parametrize("name", ["llama_tied", "mixtral_defaults"])
def test_more_layers_add_launches_but_no_kernels(tmp_path, name):
    folder = copy(name, tmp_path, num_hidden_layers=12)
    tensors = read_tensors(folder)
    for layer in range(2, 12):
        tensors |= {key.replace("layers.1.", f"layers.{layer}."): tensors[key] for key in tensors if "layers.1." in key}
    write_tensors(folder, tensors)
    few = manifest(compile_model(DECODERS / name, tmp_path / "few"))["launches"]
    many = manifest(compile_model(folder, tmp_path / "many"))["launches"]
    assert len(many) > 4 * len(few)
    assert len({launch["kernel"] for launch in many}) == len({launch["kernel"] for launch in few})


@pytest.mark.parametrize(
    ("weights", "table", "others"), [("f16", "f16", "f16"), ("q8", "q8", "q8"), ("q4", "q8", "q4")]
)
def test_each_weight_is_stored_once_though_it_is_tied_and_both_phases_use_it(tmp_path, weights, table, others):
    stored = manifest(compile_model(LLAMA, tmp_path, "--weights", weights))["weights"]["tensors"]
    encodings = {tensor["from"][0]: tensor.get("encoding") for tensor in stored}
    assert len(encodings) == len(stored)
    assert set(encodings) == {*read_tensors(LLAMA), "model.rotary_emb.inv_freq"}
    assert encodings["model.embed_tokens.weight"] == table
    assert {encoding for name, encoding in encodings.items() if "_proj" in name} == {others}


@pytest.mark.parametrize(("kv", "size"), [("f32", 4), ("f16", 2)])
def test_the_manifest_has_the_cache_the_bounds_and_the_phases(tmp_path, kv, size):
    options = ["--kv", kv, "--max-context", 40, "--max-batch", 3]
    found = manifest(compile_model(DECODERS / "llama_sharded", tmp_path, *options))
    assert found["decoder"] == {"vocabulary": 67, "max_context": 40, "max_batch": 3, "end_tokens": [2, 5, 9]}
    # Layers, keys and values, sequences, heads, the context in whole blocks, and a head's size.
    assert found["cache"]["bytes"] == 2 * 2 * 3 * 2 * 64 * 16 * size
    assert [tensor["shape"] for tensor in found["cache"]["tensors"]] == [[3, 2, 2, 16, 32], [3, 2, 64, 16]] * 2
    assert {launch["phase"] for launch in found["launches"]} == {"prefill", "decode"}
    assert json_of("info", DECODERS / "llama_sharded", *options, "--json")["cache_bytes"] == found["cache"]["bytes"]


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("lfm2_biases_odd", [[3, 4, 30], [3, 1, 1, 10, 32], [3, 1, 32, 10], [3, 4, 30]]),
        ("deepseek_v3_groups_yarn", [[3, 32, 24 + 8]] * 2),
        ("gemma4_shared_caches", [[3, 1, 1, 8, 32], [3, 1, 32, 8]] * 2 + [[3, 1, 1, 16, 32], [3, 1, 32, 16]]),
        ("gpt_oss_clamped_odd", [[3, 1, 2, 10, 32], [3, 1, 64, 10]] * 2),
    ],
)
def test_the_cache_holds_only_what_each_kind_of_layer_needs(tmp_path, name, shapes):
    found = manifest(compile_model(DECODERS / name, tmp_path, "--max-context", 32, "--max-batch", 3))
    assert [tensor["shape"] for tensor in found["cache"]["tensors"]] == shapes
    assert found["decoder"].get("recurrent", False) == name.startswith("lfm2")


def test_a_gated_delta_layer_prefills_by_matrix_products(tmp_path):
    launches = manifest(compile_model(DECODERS / "qwen3_5_defaults", tmp_path, "--cpu", "avx2"))["launches"]
    own = [launch for launch in launches if "/model/layers.0/linear_attn" in launch["modules"]]
    schedules = [launch["schedule"] for launch in own if launch["phase"] == "prefill"]
    assert schedules.count("gemm") == 7
    assert "naive" not in schedules


@pytest.mark.full
@pytest.mark.parametrize("name", WITH_OWN_BLOCKS)
def test_every_block_agrees_when_optimised_naive_or_evaluated(name):
    assert_matches_transformers(name, "--threads", 3, "--max-context", 27, env={})
    assert_matches_transformers(name, "--naive")
    assert json_of("verify", DECODERS / name, "--json", env=QUICK)["passed"]


@pytest.mark.full
@pytest.mark.parametrize("name", ["gpt_oss_clamped_odd", "deepseek_v3_plain_odd"])
def test_transposed_stacks_take_integer_products_and_their_attention_a_half_cache(name):
    def logits(*options):
        narrow = ["--weights", "q8", "--kv", "f16", "--ignore-eos"]
        return generate(DECODERS / name, [expected(name)["prompt"]], *narrow, *options, count=3)[1]

    # The naive schedule does not round activations.
    assert error_until_they_part(logits(), logits("--naive")) <= 4e-2


def test_output_is_deterministic(tmp_path):
    model = DECODERS / "qwen3_moe_sparse_step"
    first, second = (contents(compile_model(model, tmp_path / out, "--weights", "q4")) for out in "ab")
    assert first == second


@pytest.mark.parametrize("level", ["tensor", "dag", "loop"])
@pytest.mark.parametrize(("name", "weights"), [("qwen3_moe_fused_dense_odd", "q4"), ("gpt2_prefixed", "f16")])
def test_each_emitted_level_compiles_to_the_same_source_and_weights(tmp_path, level, name, weights):
    options = ["--weights", weights, "--kv", "f16", "--max-batch", 2]
    direct = compile_model(DECODERS / name, tmp_path / "direct", *options)
    emitted = compile_model(DECODERS / name, tmp_path / "emitted", *options, "--emit", level)
    again = compile_model(emitted / "net.air", tmp_path / "again")
    for file in ("net.c", "net.h", "net.weights", "main.c"):
        assert (again / file).read_bytes() == (direct / file).read_bytes(), file


def test_info_counts_parameters_and_shows_the_modules():
    info = json_of("info", LLAMA, "--json")
    assert (info["format"], info["version"]) == ("airc-info", 1)
    frequencies = 8
    assert info["parameters"] == sum(tensor.size for tensor in read_tensors(LLAMA).values()) + frequencies
    assert re.search(r"\n      self_attn ", airc("info", LLAMA).stdout)


def test_tags_are_the_module_paths_and_classes_of_transformers():
    operations = json_of("tags", DECODERS / "gpt2_bare_masks")["node_tags"]
    found = operations["/transformer/h.1/attn/c_attn/Linear_key"]
    assert found["tags"] == ["/transformer/h.1/attn/c_attn"]
    assert found["aliases"] == ["/GPT2LMHeadModel/GPT2Model/GPT2Block.1/GPT2Attention/Conv1D"]


def test_lineage_leads_from_the_logits_to_the_weights_and_the_tokens():
    text = airc("lineage", LLAMA, "prefill_logits").stdout
    assert all(name in text for name in [*read_tensors(LLAMA), "prefill_tokens"])


@pytest.mark.parametrize(("phase", "rows"), [("decode", 1), ("prefill", 20)])
def test_a_profile_charges_one_phase_to_modules(phase, rows):
    profile = json_of("profile", LLAMA, "--phase", phase, "--prompt", 20, "--iterations", 2, "--json", env=QUICK)
    modules = {module["path"]: module for module in profile["modules"]}
    assert modules["/model/layers.1/self_attn/q_proj"]["flops"] == 2 * rows * 64 * 64
    assert modules["/lm_head"]["flops"] == 2 * 64 * 67


def test_a_profile_reads_a_half_cache_where_it_lies():
    launches = json_of("profile", LLAMA, "--kv", "f16", "--iterations", 1, "--json", env=QUICK)["launches"]
    attending = [launch for launch in launches if "Attention" in (own["type"] for own in launch["operations"])]
    assert {launch["kind"] for launch in attending} == {"Attention"}


@pytest.mark.parametrize(
    ("name", "options", "length"), [("gpt2_prefixed", [], 31), ("llama_tied", ["--max-context", 8], 7)]
)
def test_the_default_prompt_of_a_profile_fits_the_context(name, options, length):
    result = airc("profile", DECODERS / name, *options, "--iterations", 1, env=QUICK)
    assert f"a decode step after {length} tokens" in result.stderr


@pytest.mark.parametrize("weights", ["f32", "q4"])
def test_verify_passes_a_sound_checkpoint(weights):
    report = json_of("verify", DECODERS / "mixtral_fused_window", "--weights", weights, "--json", env=QUICK)
    assert report["passed"]
    assert {check["tensor"] for check in report["outputs"]} == {"prefill_logits", "decode_logits"}


def test_verify_names_the_module_with_a_nan(tmp_path):
    folder = copy("llama_defaults", tmp_path)
    tensors = read_tensors(folder)
    tensors["model.layers.1.mlp.up_proj.weight"][3, 4] = np.nan
    write_tensors(folder, tensors)
    report = json_of("verify", folder, "--tokens", "1,2,3", "--json", status=1, env=QUICK)
    assert report["first_failure"]["module"] == "/model/layers.1/mlp/up_proj"


def test_bench_gives_both_rates():
    rates = json_of("bench", LLAMA, "--prompt", 8, "--gen", 4, "--json", env=QUICK)
    assert (rates["format"], rates["version"]) == ("airc-decoder-bench", 1)
    assert rates["prefill_tokens_per_s"] > 0
    assert rates["decode_tokens_per_s"] > 0


def test_a_tied_checkpoint_may_store_only_its_head(tmp_path):
    folder = copy("llama_tied", tmp_path)
    tensors = read_tensors(folder)
    tensors["lm_head.weight"] = tensors.pop("model.embed_tokens.weight")
    write_tensors(folder, tensors)
    assert_matches_transformers("llama_tied", folder=folder)


def test_tensors_may_be_unaligned_and_float64(tmp_path):
    folder = copy("llama_defaults", tmp_path)
    tensors = {name: tensor.astype("f8") for name, tensor in read_tensors(folder).items()}
    write_tensors(folder, {"rotary_emb.inv_freq": np.zeros(3, "i1")} | tensors)
    assert_matches_transformers("llama_defaults", folder=folder)


def test_a_config_may_be_saved_on_windows_with_whole_numbers_as_floats(tmp_path):
    folder = copy("llama_tied", tmp_path)
    edit_json(folder / "config.json", hidden_size=64.0, _name_or_path="C:\\modèles")
    text = json.dumps(json.loads((folder / "config.json").read_text()), indent="\t", ensure_ascii=False)
    (folder / "config.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_matches_transformers("llama_tied", folder=folder)


def test_a_snapshot_in_the_hugging_face_cache_is_read_through_its_links(tmp_path):
    repository = tmp_path / "models--someone--tiny"
    snapshot = repository / "snapshots/0123abcd"
    snapshot.mkdir(parents=True)
    (repository / "blobs").mkdir()
    for number, file in enumerate((DECODERS / "llama_sharded").iterdir()):
        (repository / f"blobs/{number}").write_bytes(file.read_bytes())
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    assert_matches_transformers("llama_sharded", folder=snapshot)
