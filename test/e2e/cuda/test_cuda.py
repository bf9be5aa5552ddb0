"""ONNX models as CUDA, run on the stand-in: their results, their host code, and that mistakes in them would show."""

import json
import os
import random
import re
import shutil

import numpy as np
import pytest

import gpu
import networks
from benchmark.rows import tokens
from driver import DIGITS, airc, compile_model, error_of, execute, json_of, manifest, run_model, save_inputs
from gpu import CUDA, ORDERS, stand_in
from graph import Graph, floats
from node_suite import assert_cases_pass, cases_in_scope
from oracle import assert_close, outputs_of
from random_graph import RandomGraph

GRAPHS = int(os.environ.get("AIRC_RANDOM_GRAPHS") or 4)
BATCHES = 8
BERT_INPUTS = tokens(2, 37, networks.VOCABULARY)


def assert_pass_in_both_orders(cases):
    for order in ORDERS:
        assert_cases_pass(cases, *CUDA, env=stand_in(order))


def test_a_sample_of_the_node_cases_passes():
    assert_pass_in_both_orders(random.Random(0).sample(cases_in_scope(), 24))


@pytest.mark.full
@pytest.mark.parametrize("batch", range(BATCHES))
def test_all_node_cases_pass(batch):
    assert_pass_in_both_orders(cases_in_scope()[batch::BATCHES])


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_a_random_graph_matches_onnx_runtime(seed, tmp_path):
    case = RandomGraph(seed)
    model = case.graph.save(tmp_path / "model.onnx")
    for inputs in case.feeds:
        for order in ORDERS:
            assert_close(run_model(model, inputs, *CUDA, "--checked", env=stand_in(order)), outputs_of(model, inputs))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    model = networks.Bert(20).save(tmp_path_factory.mktemp("bert") / "model.onnx")
    return model, gpu.build(model, model.parent / "out")


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (1, 16), (3, 37), (2, 80)])
def test_bert_matches(bert, batch, length):
    model, folder = bert
    inputs = tokens(batch, length, networks.VOCABULARY)
    for order in ORDERS:
        assert_close(gpu.outputs(folder, inputs, order), outputs_of(model, inputs))


@pytest.mark.parametrize("options", [["--naive"], ["--dim", "batch=1", "--dim", "seq=16"]], ids=["naive", "thin"])
def test_other_builds_of_bert_match(bert, options):
    inputs = tokens(1, 16, networks.VOCABULARY)
    for order in ORDERS:
        assert_close(run_model(bert[0], inputs, *CUDA, *options, env=stand_in(order)), outputs_of(bert[0], inputs))


def test_resnet_matches_and_stays_in_its_memory(tmp_path):
    model = networks.ResNet().save(tmp_path / "model.onnx")
    folder = gpu.build(model, tmp_path / "out", flags=gpu.SANITIZED)
    convolutions = [launch for launch in manifest(folder)["launches"] if launch["kind"] == "Conv"]
    assert {launch["schedule"] for launch in convolutions} == {"gemm"}
    for batch, order in [(1, "forward"), (2, "reverse")]:
        inputs = {"x": floats(batch, 3, 33, 29)}
        assert_close(gpu.outputs(folder, inputs, order), outputs_of(model, inputs))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        pytest.param(r"(airc_wait_copies<1>\(\);\n) +__syncthreads\(\);\n", r"\1", id="a barrier"),
        pytest.param(r"^.*airc_wait\(queues, 0, [1-9]\).*\n", "", id="an event wait"),
        pytest.param(r"(= in0\[.*)\]", r"\1 + 1]", id="an index"),
        pytest.param(r"airc_wait_copies<1>", "airc_wait_copies<2>", id="a wait for copies"),
    ],
)
def test_the_stand_in_catches_a_mistake_in_generated_code(bert, tmp_path, right, wrong):
    model, built = bert
    source = shutil.copytree(built, tmp_path / "out") / "net.cu"
    edited, changes = re.subn(right, wrong, source.read_text(), flags=re.MULTILINE)
    assert changes > 0
    source.write_text(edited)
    gpu.make_program(source.parent)

    def is_right(order):
        try:
            assert_close(gpu.outputs(source.parent, BERT_INPUTS, order), outputs_of(model, BERT_INPUTS))
        except (AssertionError, pytest.fail.Exception):
            return False
        return True

    assert not all(is_right(order) for order in ORDERS)


def test_queries_keys_and_values_are_computed_on_different_streams(bert, tmp_path):
    calls = gpu.calls_of(bert[1] / "net", *save_inputs(BERT_INPUTS, tmp_path).values())
    launched = [re.search(r"stream=(\d+)", call)[1] for call in calls if call.startswith("cudaLaunchKernel")]
    launches = manifest(bert[1])["launches"]
    assert len(set(zip(launched, [launch["stream"] for launch in launches], strict=True))) == len(set(launched))
    first = next(index for index, launch in enumerate(launches) if launch["kind"] == "Attention")
    assert len({launch["stream"] for launch in launches[:first] if launch["kind"] == "Linear"}) == 3


@pytest.fixture(scope="module")
def lookup(lookup_model, tmp_path_factory):
    """The command that runs a build with a tensor in each kind of memory, and NVTX."""
    folder = tmp_path_factory.mktemp("lookup")
    options = ["--attr", "ids:pin_memory=true", "--attr", "scores:device=cpu"]
    gpu.build(lookup_model, folder / "out", *options, flags="-DAIRC_NVTX")
    return [folder / "out/net", *save_inputs(networks.LOOKUP_INPUTS, folder).values()]


def test_tensors_on_the_host_cross_by_transfers_from_pinned_memory_if_they_ask(lookup, lookup_model):
    folder = lookup[0].parent
    kinds = [launch["kind"] for launch in manifest(folder)["launches"]]
    assert (kinds[0], kinds[-1]) == ("Transfer", "Transfer")
    calls = gpu.calls_of(*lookup)
    copies = [calls[index + 1] for index, call in enumerate(calls) if call.startswith("nvtxRangePushA Transfer")]
    assert [copy.split()[-2:] for copy in copies] == [["kind=h2d", "host=pinned"], ["kind=d2h", "host=pageable"]]
    for order in ORDERS:
        assert_close(
            gpu.outputs(folder, networks.LOOKUP_INPUTS, order), outputs_of(lookup_model, networks.LOOKUP_INPUTS)
        )


def test_nvtx_ranges_name_the_modules(lookup):
    calls = gpu.calls_of(*lookup)
    ranges = [call.removeprefix("nvtxRangePushA ") for call in calls if call.startswith("nvtxRangePushA")]
    assert {"Embedding /embed", "Linear /hidden, /", "Linear /head"} <= set(ranges)
    assert calls.count("nvtxRangePop") == len(ranges)


def test_whichever_call_fails_the_program_says_so(lookup):
    count = sum(not call.startswith("nvtx") for call in gpu.calls_of(*lookup))
    assert count > 15
    for failing in range(1, count + 1):
        assert execute(*lookup, status=1, env=stand_in(fail=failing)).stderr.startswith("error: ")


def test_without_a_gpu_the_message_says_so(lookup):
    assert "has no CUDA GPU" in execute(*lookup, status=1, env=stand_in(devices=0)).stderr
    assert "has no CUDA GPU" in error_of("bench", DIGITS, *CUDA, "--dim", "batch=1", env=stand_in(devices=0))
    assert "install the CUDA toolkit" in error_of("bench", DIGITS, *CUDA, "--dim", "batch=1", env={"NVCC": "absent"})


def test_an_index_out_of_range_is_reported(lookup, tmp_path):
    files = save_inputs({"ids": np.array([3, 10], np.int64)}, tmp_path).values()
    assert "out of range" in execute(lookup[0], *files, status=1, env=stand_in()).stderr


def test_a_caller_can_do_without_queues_capture_a_run_and_link_two_models(bert, lookup_model, tmp_path):
    compile_model(lookup_model, tmp_path, *CUDA, name="other")
    user = gpu.NVCC.parent / "cases/user.cu"
    sources = [user, tmp_path / "other.cu", bert[1] / "net.o", f"-I{tmp_path}", f"-I{bert[1]}"]
    execute(gpu.NVCC, *sources, "-o", tmp_path / "user", env=stand_in())
    for order in ORDERS:
        assert execute(tmp_path / "user", bert[1] / "net.weights", env=stand_in(order)).stdout == "done\n"


def test_a_profile_is_taken_with_events(lookup_model, tmp_path):
    log = tmp_path / "log"
    report = json_of("profile", lookup_model, *CUDA, "--iterations", 2, "--json", env=stand_in(log=log))
    assert all(launch["ms"] > 0 for launch in report["launches"])
    assert "machine" not in report
    assert log.read_text().count("cudaEventElapsedTime") == 4 * len(report["launches"])

    folder = gpu.build(lookup_model, tmp_path / "out", "--profile")
    printed = execute(folder / "net", *save_inputs(networks.LOOKUP_INPUTS, tmp_path).values(), env=stand_in()).stdout
    assert re.search(r"^launch 1 +[\d.]+ ms  Linear /hidden, /$", printed, re.MULTILINE)


def test_cublas_takes_the_large_product_and_leaves_the_small(tmp_path):
    graph = Graph()
    wide = graph.Relu(graph.MatMul(graph.input("x", [300, 256]), graph.weight(256, 260)))
    graph.output(graph.MatMul(wide, graph.weight(260, 8)))
    model, inputs = graph.save(tmp_path / "model.onnx"), {"x": floats(300, 256)}
    folder = gpu.build(model, tmp_path / "out", "--blas", "cublas")
    assert [launch["schedule"] for launch in manifest(folder)["launches"]] == ["blas", "pointwise", "gemm"]
    for order in ORDERS:
        assert_close(gpu.outputs(folder, inputs, order), outputs_of(model, inputs))
    calls = [call.split()[0] for call in gpu.calls_of(folder / "net", *save_inputs(inputs, tmp_path).values())]
    first = calls.index("cublasSetStream")
    assert calls[first + 1 : first + 3] == ["cublasSetWorkspace", "cublasGemmStridedBatchedEx"]
    failed = execute(folder / "net", *save_inputs(inputs, tmp_path).values(), status=1, env=stand_in(fail=first + 3))
    assert "failed to launch on the GPU" in failed.stderr
    assert "needs --target cuda" in airc("info", model, "--blas", "cublas", status=2).stderr


def test_an_architecture_is_recorded_and_is_the_makefiles_default(lookup_model, tmp_path):
    folder = compile_model(lookup_model, tmp_path, *CUDA, "--arch", "sm_90")
    assert manifest(folder)["target"] == "sm_90"
    assert "ARCH ?= sm_90" in (folder / "Makefile").read_text()
    assert "needs --target cuda" in airc("info", lookup_model, "--arch", "sm_90", status=2).stderr


@pytest.fixture(scope="module")
def tensor_core_model(tmp_path_factory):
    return networks.tensor_core_products().save(tmp_path_factory.mktemp("products") / "model.onnx")


@pytest.mark.parametrize("arch", ["sm_70", pytest.param("sm_75", marks=pytest.mark.full)])
def test_an_older_gpu_does_without_the_newer_instructions(tensor_core_model, arch):
    inputs = networks.TENSOR_CORE_INPUTS
    found = run_model(
        tensor_core_model, inputs, *CUDA, "--precision", "tf32", env=stand_in() | {"NVCCFLAGS": f"-arch={arch}"}
    )
    for own, wanted in zip(found, outputs_of(tensor_core_model, inputs), strict=True):
        assert np.abs(own - wanted).max() <= 2e-3 * np.abs(wanted).max()


@pytest.mark.parametrize("level", ["tensor", "dag", "loop"])
def test_each_level_reads_back_and_gives_the_same_source(bert, tmp_path, level):
    model, built = bert
    compile_model(model, tmp_path / "level", *CUDA, "--emit", level)
    again = compile_model(tmp_path / "level/net.air", tmp_path / "again", *CUDA)
    assert (again / "net.cu").read_text() == (built / "net.cu").read_text()


def test_info_gives_the_workspace_that_the_program_asks_for(lookup_model, tmp_path):
    folder = gpu.build(lookup_model, tmp_path / "out", "--dim", "rows=3")
    files = save_inputs(networks.LOOKUP_INPUTS, tmp_path).values()
    used = json.loads(execute(folder / "net", "--json", *files, env=stand_in()).stdout)["workspace_bytes"]
    assert json_of("info", lookup_model, *CUDA, "--dim", "rows=3", "--json")["workspace"]["bytes"] == used
