"""Decoders as CUDA, run on the stand-in, on one device and on several."""

import json
import re
from collections import Counter

import numpy as np
import pytest

import gpu
from checkpoints import DECODERS, NAMES, WITH_OWN_BLOCKS, expected, generate, relative_error
from driver import compile_model, execute, manifest, require
from gpu import CUDA, ORDERS, stand_in
from ranks import LOCAL, MPIRUN, flags

DENSE = "llama_biases_odd"
EXPERTS = "qwen3_moe_fused_dense_odd"
PROMPTS = [list(range(1, 20)), [4], [3, 9, 8]]


def config_of(name):
    return json.loads((DECODERS / name / "config.json").read_text())


ONE_OF_EACH_FAMILY = sorted({config_of(name)["model_type"]: name for name in NAMES}.values())
# To keep the quick suite short. Qwen3.5 has the most kernels of its own.
FULL_ONLY = ("smollm3", "granite", "olmo3", "lfm2", "gpt_oss", "deepseek_v3", "gemma4")
QUICK_NAMES = [name for name in ONE_OF_EACH_FAMILY if not name.startswith(FULL_ONLY)]
# Their layers have more than attention and an MLP.
LONGER_LAYERS = ("lfm2", "qwen3_5", "deepseek_v3", "gemma4", "olmo3")


def assert_matches_transformers(name, *options, env=None):
    wanted = expected(name)
    for order in ORDERS:
        tokens, logits = generate(
            DECODERS / name, [wanted["prompt"]], "--ignore-eos", *CUDA, *options, env=stand_in(order) | (env or {})
        )
        assert relative_error(logits, wanted["logits"]) <= 1e-4
        assert tokens == [wanted["tokens"].tolist()]


def assert_as_in_c(name, prompts, options, cuda_options=(), tolerance=1e-4, cflags=""):
    """The naive schedule in C takes quantised weights at their word, as a GPU's kernels do."""
    wanted_tokens, wanted = generate(DECODERS / name, prompts, "--ignore-eos", "--naive", *options, count=4)
    for order in ORDERS:
        arguments = ["--ignore-eos", *CUDA, *options, *cuda_options]
        tokens, logits = generate(DECODERS / name, prompts, *arguments, count=4, env=stand_in(order, cflags) | LOCAL)
        assert relative_error(logits, wanted) <= tolerance
        assert tokens == wanted_tokens


@pytest.mark.parametrize(
    "name", [name if name in QUICK_NAMES else pytest.param(name, marks=pytest.mark.full) for name in NAMES]
)
def test_logits_and_tokens_are_those_of_transformers(name):
    assert_matches_transformers(name)


@pytest.mark.parametrize(("name", "weights"), [("gpt2_options_odd", "q8"), (EXPERTS, "q4"), (DENSE, "f16")])
def test_a_batch_with_narrow_weights_gives_what_c_gives(name, weights):
    assert_as_in_c(name, PROMPTS, ["--weights", weights])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (DENSE, ["--weights", "q4_k", "--kv", "f16", "--kv-pool", 256]),
        *(
            pytest.param(*case, marks=pytest.mark.full)
            for case in [
                (EXPERTS, ["--weights", "q6_k", "--kv", "q8", "--kv-pool", 256]),
                ("gemma3_pattern_old_odd", ["--weights", "bf16", "--kv-pool", 256]),
                (DENSE, ["--weights", "q5_k", "--kv", "q8", "--max-step", 8]),
            ]
        ),
    ],
)
def test_pages_narrow_caches_and_k_quants_give_what_c_gives(name, options):
    """A narrow cache rounds some keys the other way if they differ in their last bits."""
    prompts = [np.arange(70) * 7 % 67, *PROMPTS]
    tolerance = 5e-3 if "q8" in options else 5e-4 if "f16" in options else 1e-4
    assert_as_in_c(name, prompts, [*options, "--max-context", 80], tolerance=tolerance)


def test_a_prefill_groups_tokens_by_expert_and_attends_on_tensor_cores(tmp_path):
    launches = manifest(compile_model(DECODERS / EXPERTS, tmp_path, *CUDA, "--weights", "bf16"))["launches"]
    schedules = {(launch["phase"], launch["kind"], launch["schedule"]) for launch in launches}
    assert {("prefill", "ExpertFFN", "experts"), ("prefill", "Attention", "matrix_attention")} <= schedules
    assert {("decode", "ExpertFFN", "gemv"), ("decode", "Attention", "attention")} <= schedules


@pytest.mark.full
def test_results_hold_when_multiplies_and_adds_are_fused():
    assert_as_in_c(EXPERTS, [np.arange(300) * 7 % 67], ["--max-context", 320], cflags="-O2")


def test_a_context_of_several_chunks_is_split_among_blocks():
    assert_as_in_c("llama_defaults", [np.arange(300) * 7 % 67], ["--max-context", 320])


@pytest.mark.full
@pytest.mark.parametrize("name", WITH_OWN_BLOCKS)
def test_every_block_gives_what_c_gives_for_a_batch_with_a_prompt_of_several_chunks(name):
    assert_as_in_c(name, [np.arange(70) * 7 % 67, *PROMPTS], ["--max-context", 80])


@pytest.mark.full
@pytest.mark.parametrize("name", WITH_OWN_BLOCKS)
def test_every_block_gives_what_c_gives_with_quantised_weights(name):
    assert_as_in_c(name, PROMPTS, ["--weights", "q8"])


@pytest.mark.parametrize("batch", [pytest.param(1, marks=pytest.mark.full), 32])
def test_a_dense_layer_takes_at_most_eight_launches_a_step(tmp_path, batch):
    for name in NAMES:
        if name.startswith(LONGER_LAYERS):
            continue
        folder = compile_model(DECODERS / name, tmp_path / name, *CUDA, "--max-batch", batch)
        launches = [launch for launch in manifest(folder)["launches"] if launch["phase"] == "decode"]
        if any(launch["kind"] == "ExpertFFN" for launch in launches):
            continue
        layers = [set(re.findall(r"/(?:layers|h)\.\d+", " ".join(launch["modules"]))) for launch in launches]
        # The embedding, a table of rotations for each kind of layer, and the head, which has taken in the last norms.
        ends = [launch for launch, own in zip(launches, layers, strict=True) if not own or launch["kind"] == "LMHead"]
        assert len(ends) <= 4, name
        counts = Counter(
            layer for launch, own in zip(launches, layers, strict=True) if launch not in ends for layer in own
        )
        assert max(counts.values()) <= 8, name


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = gpu.build(DECODERS / "llama_defaults", tmp_path_factory.mktemp("llama") / "out", flags=gpu.SANITIZED)
    return [folder / "net", "--tokens", "5,6,7", "--ignore-eos", "--max-new-tokens"]


def test_a_decode_step_is_captured_once_and_replayed(program):
    step = sum(launch["phase"] == "decode" for launch in manifest(program[0].parent)["launches"])
    calls = gpu.calls_of(*program, 6)
    first = next(index for index, call in enumerate(calls) if call.startswith("cudaGraphLaunch"))
    assert [call.split()[-1] for call in calls if call.startswith("cudaGraphLaunch")] == [f"kernels={step}"] * 5
    assert not any(call.startswith("cudaLaunchKernel") for call in calls[first:])
    assert not any(call.startswith("cudaGraph") for call in gpu.calls_of(*program, 6, "--no-graph"))
    replayed, launched = (execute(*program, 6, *more, env=stand_in()).stdout for more in ([], ["--no-graph"]))
    assert replayed == launched


@pytest.mark.full
def test_whichever_call_fails_the_program_says_so(program):
    for failing in range(1, len(gpu.calls_of(*program, 2)) + 1):
        assert execute(
            *program, 2, status=1, env=stand_in(fail=failing) | {"ASAN_OPTIONS": "detect_leaks=0"}
        ).stderr.startswith("error: ")


@pytest.mark.parametrize(
    ("name", "mesh"),
    [
        (DENSE, "tp2"),
        (DENSE, "pp2"),
        (EXPERTS, "ep2"),
        *(
            pytest.param(*case, marks=pytest.mark.full)
            for case in [
                (DENSE, "sp3"),
                (DENSE, "dp2"),
                (EXPERTS, "tp2 ep2 pp2"),
                ("gemma3_pattern_old_odd", "tp2 sp2"),
            ]
        ),
    ],
)
def test_ranks_over_nccl_give_the_results_of_one_device(name, mesh):
    require("mpirun")
    assert_as_in_c(name, PROMPTS, [], flags(mesh), cflags="-DAIRC_MIN_MICROBATCH=2")


def test_a_fault_in_the_network_is_an_error_and_gathers_go_in_groups(tmp_path):
    require("mpirun")
    folder = gpu.build(DECODERS / DENSE, tmp_path / "out", *flags("tp2"), "--max-batch", 3)
    command = [*MPIRUN, "-n", 2, folder / "net", "--tokens", "5,6,7", "--ignore-eos", "--max-new-tokens", 3]
    failed = execute(*command, status=None, env=stand_in(fault=3) | LOCAL)
    assert failed.returncode == 1
    assert "there was a network error" in failed.stderr

    log = tmp_path / "log"
    execute(*command, env=stand_in(log=log) | LOCAL)
    calls = Counter(line.split()[0] for line in log.read_text().splitlines())
    assert 0 < calls["ncclGroupEnd"] == calls["ncclGroupStart"] <= calls["ncclAllGather"] + calls["ncclBroadcast"]
