"""--lora, and the text models of multimodal checkpoints."""

import json

import numpy as np
import pytest

import checkpoints
import gguf_files
from checkpoints import generate, relative_error
from driver import airc, compile_model, error_of
from graph import floats

PROMPTS = [[3, 1, 4, 1, 5]]


def write_adapter(folder, tensors, **config):
    folder.mkdir(exist_ok=True)
    checkpoints.write_tensors(folder, {f"base_model.model.{name}": tensor for name, tensor in tensors.items()})
    (folder / "model.safetensors").rename(folder / "adapter_model.safetensors")
    usual = {"peft_type": "LORA", "r": 2, "lora_alpha": 3, "use_dora": False, "loftq_config": {}, "bias": "none"}
    (folder / "adapter_config.json").write_text(json.dumps(usual | config))
    return folder


def widened(tensor):
    return (tensor.astype("u4") << 16).view("f4") if tensor.dtype == "u2" else tensor.astype("f4")


def adapt(weights, modules):
    """`modules` has each one's rank and scale. Changes the weights, and returns the adapter's tensors."""
    tensors = {}
    for module, (rank, scale) in modules.items():
        weight, is_table = widened(weights[f"{module}.weight"]), module.endswith(("embed_tokens", "wte"))
        flips = is_table or ".c_" in module
        outputs, inputs = weight.shape[:: -1 if flips else 1]
        a, b = floats(rank, inputs, seed=len(tensors)) / 8, floats(outputs, rank) / 8
        names = ("lora_embedding_A", "lora_embedding_B") if is_table else ("lora_A.weight", "lora_B.weight")
        tensors |= {f"{module}.{names[0]}": a, f"{module}.{names[1]}": b}
        weights[f"{module}.weight"] = weight + np.float32(scale) * ((b @ a).T if flips else b @ a)
    return tensors


LAYER = "model.layers.1."
CASES = {
    "patterns": (
        "llama_biases_odd",
        {
            "use_rslora": True,
            "rank_pattern": {"q_proj": 4},
            "alpha_pattern": {r"layers\.1\.mlp\..*": 8, "proj": 1, "down_proj": 5},
        },
        {LAYER + "self_attn.q_proj": (4, 3 / 2), LAYER + "mlp.down_proj": (2, 8 / 2**0.5)},
    ),
    "conv1d": (
        "gpt2_prefixed",
        {"fan_in_fan_out": True},
        {"transformer.h.0.attn.c_attn": (2, 1.5), "transformer.h.0.attn.c_proj": (2, 1.5)},
    ),
    "a tied table": ("llama_tied", {}, {"model.embed_tokens": (2, 1.5)}),
}


@pytest.mark.parametrize("case", CASES)
def test_an_adapter_gives_the_logits_of_the_merged_model(tmp_path, case):
    name, config, modules = CASES[case]
    merged = checkpoints.copy(name, tmp_path)
    weights = checkpoints.read_tensors(merged)
    if case == "a tied table":
        weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    tensors = adapt(weights, modules)
    if case == "patterns":
        tensors["model.norm.weight"] = weights["model.norm.weight"] = widened(weights["model.norm.weight"]) * 2
    checkpoints.write_tensors(merged, weights)
    adapter = write_adapter(tmp_path / "adapter", tensors, **config)
    logits = generate(checkpoints.DECODERS / name, PROMPTS, "--lora", adapter, count=1)[1]
    assert relative_error(logits, generate(merged, PROMPTS, count=1)[1]) < 1e-5


PEFT_CASES = {
    "rslora and patterns": (
        "llama_biases_odd",
        {
            "target_modules": "all-linear",
            "use_rslora": True,
            "rank_pattern": {"q_proj": 4, "layers.1.mlp.up_proj": 3},
            "alpha_pattern": {"v_proj": 7, r"^model\.layers\.0\..*": 1},
        },
    ),
    "conv1d": ("gpt2_prefixed", {"target_modules": ["c_attn", "c_proj"], "fan_in_fan_out": True, "bias": "all"}),
    "tables": ("llama_biases_odd", {"target_modules": ["embed_tokens", "lm_head"], "modules_to_save": ["norm"]}),
    "a tied table": ("llama_tied", {"target_modules": ["embed_tokens", "k_proj"]}),
    "a tied head": ("llama_tied", {"target_modules": ["lm_head"]}),
    "a saved tied head": ("llama_tied", {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]}),
    "a scaled table": ("gemma3_defaults", {"target_modules": ["embed_tokens", "o_proj"]}),
    "gated delta": ("qwen3_5_defaults", {"target_modules": "all-linear"}),
}


@pytest.mark.full
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", PEFT_CASES)
def test_an_adapter_that_peft_saved_gives_its_logits(tmp_path, case):
    torch, transformers, peft = map(pytest.importorskip, ("torch", "transformers", "peft"))
    name, options = PEFT_CASES[case]
    torch.manual_seed(0)
    base = transformers.AutoModelForCausalLM.from_pretrained(checkpoints.DECODERS / name, dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(task_type="CAUSAL_LM", r=2, lora_alpha=3, **options)).eval()
    with torch.no_grad():
        before = model(torch.tensor(PROMPTS)).logits[:, -1].numpy()
        for parameter in model.parameters():
            parameter += parameter.requires_grad * 0.2 * torch.randn_like(parameter)
        wanted = model(torch.tensor(PROMPTS)).logits[:, -1].numpy()
    model.save_pretrained(tmp_path)
    logits = generate(checkpoints.DECODERS / name, PROMPTS, "--lora", tmp_path, count=1)[1]
    assert relative_error(logits, wanted) <= 1e-4 < relative_error(before, wanted) / 100


def test_an_adapter_merges_into_a_gguf_file(tmp_path):
    model = gguf_files.Llama(["Q4_0"], width=32)
    adapter = write_adapter(tmp_path / "adapter", adapt(model.floats, {LAYER + "self_attn.k_proj": (2, 1.5)}))
    logits = generate(model.gguf(tmp_path / "m.gguf"), PROMPTS, "--lora", adapter, "--weights", "f32", count=1)[1]
    assert relative_error(logits, generate(model.checkpoint(tmp_path / "merged"), PROMPTS, count=1)[1]) < 1e-5


def test_an_unknown_variant_or_another_models_adapter_is_refused(tmp_path):
    base = checkpoints.DECODERS / "llama_tied"
    good = adapt(checkpoints.read_tensors(base), {LAYER + "mlp.up_proj": (2, 1)})
    first = next(iter(good))

    def refusal(tensors=good, **config):
        return error_of("info", base, "--lora", write_adapter(tmp_path, tensors, **config))

    assert "use_dora=true" in refusal(use_dora=True)
    assert "use_tomorrow=true" in refusal(use_tomorrow=True)
    assert "only LORA" in refusal(peft_type="IA3")
    assert "pissa" in refusal(init_lora_weights="pissa")
    assert "its rank is 4" in refusal(r=4)
    assert "regular expression" in refusal(rank_pattern={"(": 1})
    assert "only one of its two" in refusal({first: good[first]})
    assert "but the model's is" in refusal(good | {first: floats(2, 999)})
    assert "layers.9" in refusal({name.replace(".1.", ".9."): tensor for name, tensor in good.items()})


@pytest.mark.parametrize("prefix", ["model.language_model.", "language_model.model."])
def test_a_multimodal_checkpoint_gives_its_text_model_with_a_note(tmp_path, prefix):
    folder = checkpoints.copy("gemma3_defaults", tmp_path)
    plain = compile_model(folder, tmp_path / "plain")
    tensors = {name.replace("model.", prefix, 1): own for name, own in checkpoints.read_tensors(folder).items()}
    checkpoints.write_tensors(folder, tensors | {"model.vision_tower.patches.weight": floats(2, 2)})
    config = {"model_type": "gemma3", "text_config": json.loads((folder / "config.json").read_text())}
    (folder / "config.json").write_text(json.dumps(config))
    said = airc("compile", folder, "-o", tmp_path / "text", "--name", "net", "--cpu", "native").stderr
    assert said == f"note: {folder}: 'gemma3' is multimodal; airc compiles only its text model\n"
    assert (tmp_path / "text/net.c").read_bytes() == (plain / "net.c").read_bytes()
