"""Many sequences in one decoder: packed prefills, steps of several tokens, and the paged and quantised caches."""

import json
from pathlib import Path

import numpy as np
import pytest

import gpu
import ranks
from checkpoints import DECODERS, NAMES, copy, expected, generate, listed, relative_error
from driver import airc, compile_model, error_of, execute, has_feature, json_of, make, manifest

USER = Path(__file__).with_name("serving_user.cpp")
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
SANITIZE = ["-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
LIMITS = ["--max-batch", 3, "--max-context", 300]
POOL = ["--kv-pool", 400]
WINDOWS = "gemma3_pattern_old_odd"
EXPERTS = "qwen3_moe_fused_dense_odd"
# Their results depend on how a prompt is cut, as transformers' do.
DEPEND_ON_LENGTH = [name for name in NAMES if "dynamic" in name or "longrope" in name]


def slow(*values, **keys):
    return pytest.param(*values, marks=pytest.mark.full, **keys)


def serve(folder, name, options, *words, flags=("-O2",), mesh="", calls=150):
    """Runs serving_user.cpp, and gives its counts of what happened."""
    compile_model(DECODERS / name, folder, *LIMITS, *options, *ranks.flags(mesh))
    make(folder, "net.o", "CFLAGS=" + " ".join([*flags, *WARNINGS, "-DAIRC_MIN_TASKS=0"]))
    compiler = ["mpicxx", "-DOMPI_SKIP_MPICXX"] if mesh else ["c++"]
    sanitizers = [flag for flag in flags if flag in SANITIZE]
    execute(*compiler, *sanitizers, *WARNINGS, "-fopenmp", "-I", folder, USER, folder / "net.o", "-o", folder / "user")
    count = int(np.prod([int(part[2:]) for part in mesh.split()]))
    launcher = [*ranks.MPIRUN, "-np", count] if mesh else []
    output = execute(*launcher, folder / "user", folder, calls, 1 if mesh else 5, *words, env=ranks.LOCAL)
    counts = json.loads(output.stdout)
    assert counts["rows"] >= calls // 2
    return counts


@pytest.mark.parametrize(
    "options",
    [
        ["--weights", "q8"],
        slow([]),
        slow(["--weights", "f16", "--kv", "f16"]),
        slow(["--weights", "q4_k", "--max-step", 40]),
        slow(["--cpu", "generic", "--weights", "q4"]),
        slow(["--naive"]),
        slow(["--checked"]),
    ],
    ids=str,
)
def test_no_bit_depends_on_the_batch_the_cuts_the_phase_or_the_threads(tmp_path, options):
    serve(tmp_path, EXPERTS, options)


@pytest.mark.full
@pytest.mark.parametrize("weights", ["f32", "q8", "q6_k"])
@pytest.mark.parametrize(("cpu", "feature"), [("sse2", "sse2"), ("avx2", "avx2"), ("avx512bf16", "avx512_bf16")])
def test_nor_on_other_processors(tmp_path, cpu, feature, weights):
    if not has_feature(feature):
        pytest.skip(f"needs {feature}")
    serve(tmp_path, "llama_biases_odd", ["--cpu", cpu, "--weights", weights], calls=60)


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in NAMES if name not in DEPEND_ON_LENGTH and "gpt2" not in name])
def test_nor_in_any_family_with_a_paged_cache(tmp_path, name):
    # A gated delta layer sums a chunk of tokens in another order than one at a time.
    serve(tmp_path, name, POOL, *["close"] * name.startswith("qwen3_5"), calls=60)


def test_a_pool_shares_prefixes_slides_windows_and_refuses_when_full(tmp_path):
    counts = serve(tmp_path, WINDOWS, [*POOL, "--kv", "q8"], flags=["-Og", *SANITIZE], calls=200)
    assert min(counts["reused"], counts["full"], counts["lost"]) > 0


@pytest.mark.parametrize(
    ("name", "mesh"),
    [
        (WINDOWS, "tp2 pp2"),
        slow(EXPERTS, "ep3"),
        slow(EXPERTS, "tp2 ep2"),
        slow(WINDOWS, "tp3"),
        slow(WINDOWS, "sp2 dp2"),
        slow("gemma4_shared_caches", "pp2"),
        slow("deepseek_v3_plain_odd", "tp2"),
    ],
)
def test_all_of_it_holds_on_many_ranks(tmp_path, name, mesh):
    assert serve(tmp_path, name, [*POOL, "--kv", "q8"], flags=["-O0"], mesh=mesh, calls=40)["reused"] > 0


@pytest.mark.full
@pytest.mark.parametrize("name", [WINDOWS, "deepseek_v3_plain_odd"])
def test_it_holds_on_a_gpu_whose_two_phases_round_differently(tmp_path, name):
    compile_model(DECODERS / name, tmp_path, *gpu.CUDA, "--max-batch", 3, "--max-context", 80, "--kv-pool", 160)
    user = tmp_path / "user"
    execute(gpu.NVCC, "-I", tmp_path, USER, tmp_path / "net.cu", "-o", user, env=gpu.stand_in(flags="-O1"))
    for order, word in zip(gpu.ORDERS, ["close", "prefills"], strict=True):
        assert json.loads(execute(user, tmp_path, 40, 1, word, env=gpu.stand_in(order)).stdout)["rows"] > 20


@pytest.mark.parametrize("name", ["gpt_oss_clamped_odd", slow("llama_dynamic_crossed"), slow("gpt2_options_odd")])
def test_a_paged_cache_gives_the_logits_of_transformers(name):
    wanted = expected(name)
    _, logits = generate(DECODERS / name, [wanted["prompt"], [5, 6]], "--ignore-eos", "--kv-pool", 96)
    assert relative_error(logits, wanted["logits"]) <= 1e-4


@pytest.mark.parametrize("name", ["qwen2_layer_types_odd", slow("deepseek_v3_groups_yarn")])
def test_a_q8_cache_costs_what_its_precision_implies(name):
    wanted = expected(name)
    _, logits = generate(DECODERS / name, [wanted["prompt"]], "--kv", "q8", count=1)
    assert 1e-5 <= relative_error(logits, wanted["logits"][:1]) <= 4e-2


def test_the_sizes_of_the_caches(tmp_path):
    folder = copy("mistral_window", tmp_path, head_dim=64, sliding_window=100, max_position_embeddings=4096)
    (folder / "model.safetensors").unlink()
    config = json.loads((folder / "config.json").read_text())
    vectors = 2 * config["num_hidden_layers"] * config["num_key_value_heads"]

    def size(*options):
        return json_of("dag", folder, "--steps", 0, "--max-batch", 4, *options)["devices"][0]["cache_bytes"]

    assert size("--kv", "f16") == vectors * 4 * 4096 * 128
    assert size("--kv", "q8") == vectors * 4 * 4096 * 66
    assert size("--kv-pool", 1000) == vectors * 1024 * 256


def test_a_window_needs_only_its_own_pages(tmp_path):
    folder = compile_model(DECODERS / WINDOWS, tmp_path, "--max-context", 4096, "--kv-pool", 4096)
    pages = {tensor["name"][-5:]: tensor["shape"][0] for tensor in manifest(folder)["cache"]["tensors"]}
    assert pages == {"pool0": 128, "pool1": 10}
    assert manifest(folder)["decoder"]["kv_pool"] == 4096


def test_a_sequence_outgrows_a_pool_only_if_it_has_a_window():
    words = ["--tokens", listed(np.arange(30) % 67), "--max-new-tokens", 200, "--ignore-eos", "--kv-pool", 64]
    made = airc("generate", DECODERS / "mistral_window", *words, env={"CFLAGS": "-O0"}).stdout
    assert len(made.split(",")) == 200
    assert "a larger --kv-pool" in error_of("generate", DECODERS / "llama_tied", *words, env={"CFLAGS": "-O0"})
