"""Whatever in a checkpoint changes transformers' result is followed, refused or reported."""

import json
import math
import shutil
import sys

import numpy as np
import pytest

import airc as package
from checkpoints import DECODERS, NAMES, QUICK, copy, edit_json, expected, generate, relative_error, with_tokenizer
from driver import ROOT, airc, compile_model, error_of, execute

# Keys of transformers' GenerationConfig, each with a value that changes the tokens and one that does not.
UNSUPPORTED = {
    "repetition_penalty": (1.1, 1.0),
    "encoder_repetition_penalty": (1.5, 1),
    "no_repeat_ngram_size": (3, 0),
    "encoder_no_repeat_ngram_size": (2, 0),
    "bad_words_ids": ([[5]], []),
    "suppress_tokens": ([5], []),
    "begin_suppress_tokens": ([5], []),
    "sequence_bias": ([[[5], -2.0]], None),
    "forced_bos_token_id": (0, None),
    "forced_eos_token_id": (0, None),
    "guidance_scale": (3, 1),
    "watermarking_config": ({}, None),
    "token_healing": (True, False),
    "min_length": (30, 0),
    "min_new_tokens": (4, 0),
    "exponential_decay_length_penalty": ([4, 1.5], None),
    "stop_strings": ("\nUser:", None),
    "max_time": (2.5, None),
    "is_assistant": (True, False),
    "min_p": (0.05, 0.0),
    "typical_p": (0.9, 1.0),
    "top_h": (0.4, None),
    "epsilon_cutoff": (3e-4, 0.0),
    "eta_cutoff": (3e-4, 0.0),
    "num_beams": (4, 1),
    "num_return_sequences": (2, 1),
    "penalty_alpha": (0.6, 0),
    "dola_layers": ("high", None),
    "constraints": ([{}], None),
    "force_words_ids": ([[5]], None),
    "assistant_ensemble_weight": (0.5, None),
    "cache_implementation": ("quantized", "hybrid"),
}
ONLY_WITH_BEAMS = {"length_penalty": 2.0, "early_stopping": True, "num_beam_groups": 2, "diversity_penalty": 0.5}
ONLY_WITH_SAMPLING = {"temperature": 0.7, "top_k": 20, "top_p": 0.8}
LENGTHS = {"max_length": 4096, "max_new_tokens": 100}
# They concern speed, extra outputs, padding, encoders or lossless speculation. airc stops at NaN logits with an error.
HARMLESS = """
    use_cache cache_config max_cache_len compile_config disable_compile continuous_batching_config low_memory
    prefill_chunk_size output_attentions output_hidden_states output_scores output_logits return_dict_in_generate
    renormalize_logits remove_invalid_values pad_token_id bos_token_id decoder_start_token_id use_mtp
    num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold prompt_lookup_num_tokens
    max_matching_ngram_size assistant_early_exit assistant_lookbehind target_lookbehind speculation_type
    _from_model_config transformers_version
"""


def with_generation(folder, **settings):
    (folder / "generation_config.json").write_text(json.dumps(settings))
    return folder


def remarks(folder, *options):
    return airc("info", folder, *options).stderr


@pytest.mark.parametrize("key", UNSUPPORTED)
def test_a_generation_setting_that_airc_lacks_is_a_warning(tmp_path, key):
    folder = with_generation(copy("llama_tied", tmp_path), **{key: UNSUPPORTED[key][0]})
    (line,) = remarks(folder).splitlines()
    assert line.startswith(f"warning: {folder}: generation_config.json: airc ignores {key}")


def test_neutral_settings_are_quiet(tmp_path):
    settings = {key: values[1] for key, values in UNSUPPORTED.items()} | ONLY_WITH_BEAMS | ONLY_WITH_SAMPLING
    assert remarks(with_generation(copy("llama_tied", tmp_path), **settings, do_sample=False, max_length=20)) == ""


def test_ordinary_checkpoints_are_quiet():
    assert {name: said for name in NAMES if (said := remarks(DECODERS / name))} == {}


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        (ONLY_WITH_BEAMS | {"num_beams": 2}, "warning"),
        (ONLY_WITH_SAMPLING | {"do_sample": True}, "note"),
        (LENGTHS, "note"),
    ],
    ids=["beams", "sampling", "lengths"],
)
def test_one_line_gives_all_the_values(tmp_path, settings, kind):
    (line,) = remarks(with_generation(copy("llama_tied", tmp_path), **settings)).splitlines()
    assert line.startswith(f"{kind}: ")
    assert all(f"{key}={json.dumps(value)}" in line for key, value in settings.items())


def test_generation_settings_in_config_json_count_only_without_a_generation_config(tmp_path):
    folder = copy("llama_tied", tmp_path, repetition_penalty=1.3)
    assert ": config.json: airc ignores repetition_penalty=1.3" in remarks(folder)
    assert remarks(with_generation(folder)) == ""


@pytest.mark.parametrize("file", ["adapter_config.json", "adapter_model.safetensors", "adapter_model.bin"])
def test_an_adapter_is_a_warning_beside_the_weights_and_an_error_alone(tmp_path, file):
    folder = copy("llama_tied", tmp_path)
    (folder / file).write_text("{}")
    assert remarks(folder).startswith(f"warning: {folder}: the adapter beside the weights ({file}) is not applied")
    (folder / "config.json").unlink()
    assert "only an adapter" in error_of("info", folder)


def test_warnings_reach_the_users_of_every_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", QUICK["CFLAGS"])
    folder = with_generation(with_tokenizer(tmp_path), repetition_penalty=1.1, do_sample=True)
    (folder / "adapter_config.json").write_text("{}")
    options, env = ["--max-context", 64, "--threads", 1], {"PYTHONPATH": str(ROOT / "tools/python")}
    said = [
        airc("compile", folder, "-o", tmp_path / "out").stderr,
        airc("generate", folder, "--tokens", "1,2", "--max-new-tokens", 1, *options).stderr,
        execute(sys.executable, "-m", "airc.chat", folder, *options, env=env).stderr,
    ]
    with pytest.warns(UserWarning, match=str(folder)) as caught:
        package.load_decoder(folder, threads=1, max_context=64)
    for text in [*said, "\n".join(str(warning.message) for warning in caught)]:
        assert [text.count(word) for word in ("repetition_penalty=1.1", "do_sample", "adapter_config")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("name", "key"),
    [("llama_tied", "sliding_window"), ("gpt2_prefixed", "sliding_window"), ("phi3_defaults", "attention_chunk_size")],
)
def test_a_window_that_only_transformers_cache_obeys_is_a_warning_if_the_context_is_longer(tmp_path, name, key):
    folder = copy(name, tmp_path, **{key: 8})
    assert f"{key}=8 is ignored" in remarks(folder, "--max-context", 9)
    assert remarks(folder, "--max-context", 8) == ""


def test_other_configuration_files_are_a_warning(tmp_path):
    assert "configuration_files" in remarks(copy("llama_tied", tmp_path, configuration_files=["config.4.0.0.json"]))


# Each of these leaves transformers' result as it is, which a test below confirms.
EQUIVALENT = {
    "mixtral_fused_window": {"layer_types": ["full_attention", "full_attention"]},
    "gemma3_pattern_old_odd": {
        "rope_parameters": {"full_attention": {"rope_type": "linear", "factor": 9.0}, "sliding_attention": {}},
        "rope_scaling": {"factor": 2.0},
    },
}


@pytest.mark.parametrize("name", EQUIVALENT)
def test_keys_combine_as_in_transformers(tmp_path, name):
    wanted = expected(name)
    _, logits = generate(copy(name, tmp_path, **EQUIVALENT[name]), [wanted["prompt"]], count=1)
    assert relative_error(logits, wanted["logits"][:1]) <= 1e-4


def moved_weights(parent, name, named):
    """The real weights are under another name, and a damaged model.safetensors stands in the usual place."""
    folder = copy(name, parent, transformers_weights=named)
    (folder / named).parent.mkdir(exist_ok=True)
    (folder / ("model.safetensors.index.json" if named.endswith(".json") else "model.safetensors")).rename(
        folder / named
    )
    shutil.copyfile(DECODERS / "gpt2_prefixed/model.safetensors", folder / "model.safetensors")
    return folder


MOVED = [
    ("llama_tied", "tuned.safetensors"),
    ("llama_tied", "tuned/model.safetensors"),
    ("llama_sharded", "tuned.safetensors.index.json"),
    ("llama_sharded", "tuned/model.safetensors.index.json"),
]


@pytest.mark.parametrize(("name", "named"), MOVED)
def test_transformers_weights_says_which_weights_to_read(tmp_path, name, named):
    outputs = [
        compile_model(moved_weights(tmp_path, name, named), tmp_path / "a"),
        compile_model(DECODERS / name, tmp_path / "b"),
    ]
    assert (outputs[0] / "net.weights").read_bytes() == (outputs[1] / "net.weights").read_bytes()


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ("absent.safetensors", "No such file"),
        ("../outside.safetensors", "leads outside"),
        (str(DECODERS / "llama_tied/model.safetensors"), "absolute"),
        ("adapter_model.bin", "must name a .safetensors"),
        (["model.safetensors"], "must be a string"),
    ],
    ids=["absent", "outside", "absolute", "pickle", "list"],
)
def test_transformers_weights_that_cannot_be_read_is_an_error(tmp_path, named, cause):
    folder = copy("llama_tied", tmp_path, transformers_weights=named)
    shutil.copyfile(folder / "model.safetensors", tmp_path / "outside.safetensors")
    error = error_of("info", folder)
    assert "transformers_weights" in error
    assert cause in error


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 1e39, {"__float__": "Infinity"}], ids=str)
@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("llama_defaults", "rope_theta"),
        ("llama_tied", "rope_parameters.rope_theta"),
        ("llama_yarn", "rope_parameters.attention_factor"),
        ("llama_tied", "rms_norm_eps"),
        ("llama_tied", "max_position_embeddings"),
        ("mistral_window", "sliding_window"),
        ("gemma3_layer_types", "rope_parameters.sliding_attention.rope_theta"),
        ("gemma3_defaults", "final_logit_softcapping"),
        ("gpt2_prefixed", "layer_norm_epsilon"),
    ],
)
def test_a_number_that_is_not_finite_is_refused(tmp_path, name, path, value):
    file = copy(name, tmp_path) / "config.json"
    config = holder = json.loads(file.read_text())
    *parents, key = path.split(".")
    for parent in parents:
        holder = holder.setdefault(parent, {})
    holder[key] = value
    file.write_text(json.dumps(config))
    assert f"{path} must be" in error_of("info", file.parent)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_null_and_an_unused_infinity_are_not_mistaken_for_that(tmp_path, encoding):
    file = copy("llama_defaults", tmp_path) / "config.json"
    for theta, status in ((None, 0), (math.nan, 1)):
        config = json.loads((DECODERS / "llama_defaults/config.json").read_text())
        config |= {"rope_theta": theta, "nullable": {"null": "\null NaN"}, "limit": [0, math.inf], "loss": math.nan}
        file.write_text(json.dumps(config), encoding)
        assert ("not NaN or infinity" in airc("info", file.parent, status=status).stderr) == bool(status)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"rope_theta": 1e-60}, "gives NaN or infinity"),
        ({"rope_type": "linear", "factor": 1e-60}, "gives NaN or infinity"),
        ({"full_attention": {"rope_theta": 100.0}}, "for each layer type"),
    ],
    ids=str,
)
def test_rope_parameters_that_cannot_be_followed_are_refused(tmp_path, parameters, cause):
    assert cause in error_of("info", copy("llama_tied", tmp_path, rope_parameters=parameters))


def transformers_model(folder):
    import torch
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def transformers_tokens(folder, prompt):
    import torch

    made = transformers_model(folder).generate(torch.tensor([prompt.tolist()]), max_new_tokens=8)
    return made[0, len(prompt) :].tolist()


@pytest.mark.full
def test_every_key_of_transformers_generation_config_is_accounted_for():
    from transformers import GenerationConfig

    known = {*UNSUPPORTED, *ONLY_WITH_BEAMS, *ONLY_WITH_SAMPLING, *LENGTHS, *HARMLESS.split()}
    assert set(vars(GenerationConfig())) == known | {"do_sample", "eos_token_id"}


@pytest.mark.full
def test_transformers_reads_these_files_as_the_tests_above_assume(tmp_path):
    import torch

    folders = [(name, copy(name, tmp_path / name, **config)) for name, config in EQUIVALENT.items()]
    folders += [(name, moved_weights(tmp_path / str(index), name, named)) for index, (name, named) in enumerate(MOVED)]
    for name, folder in folders:
        logits = transformers_model(folder)(torch.tensor([expected(name)["prompt"].tolist()])).logits
        assert relative_error(np.asarray(logits[0, -1:].detach()), expected(name)["logits"][:1]) <= 1e-4

    prompt, greedy = expected("llama_tied")["prompt"], expected("llama_tied")["tokens"][:8].tolist()
    folder = copy("llama_tied", tmp_path, suppress_tokens=greedy[:1])
    assert transformers_tokens(folder, prompt) != greedy
    assert transformers_tokens(with_generation(folder), prompt) == greedy
    edit_json(folder / "config.json", sliding_window=4)
    assert transformers_tokens(folder, prompt) != greedy
