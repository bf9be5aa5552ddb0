"""`airc profile`, `compile --profile` and `airc verify`."""

import json
import re

import numpy as np
import pytest

import networks
from driver import (
    STRICT_CFLAGS,
    airc,
    compile_model,
    error_of,
    execute,
    input_options,
    json_of,
    make,
    manifest,
    require,
    run_model,
    save_inputs,
)
from graph import Graph, floats
from oracle import assert_close, outputs_of, values_in

X = {"x": floats(32, 32)}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """The activation and the residual fuse into a product. /block/slow has 256 times the work of any other module."""
    graph = Graph()
    x = networks.linear(graph, "stem", graph.input("x", [32, 32]), 32, 32)
    with graph.module("act"):
        x = graph.Tanh(x, outputs=["activated"])
    with graph.module("block"):
        with graph.module("slow"):
            wide = graph.MatMul(x, graph.weight(32, 2000, scale=0.2))
            y = graph.MatMul(wide, graph.weight(2000, 32, scale=0.02), outputs=["slow"])  # Too shallow to be split.
        x = graph.Add(x, y, outputs=["sum"])
    graph.output(networks.linear(graph, "head", x, 32, 32))
    return graph.save(tmp_path_factory.mktemp("planted") / "planted.onnx")


@pytest.fixture(scope="module")
def profiled(model):
    """The JSON and the trace of one run."""
    trace = model.with_name("trace.json")
    return json_of("profile", model, "--iterations", 21, "--json", "--trace", trace), json.loads(trace.read_text())


def test_a_planted_slow_module_tops_the_profile(model):
    text = airc("profile", model, "--iterations", 21).stdout
    tree, slowest, _ = (part.splitlines() for part in text.split("\n\n"))
    assert tree[0].split() == ["module", "ms", "share", "FLOPs", "bytes", "GFLOP/s"]
    assert [line[:40].rstrip() for line in tree[1:]] == ["/", "  stem", "  act", "  block", "    slow", "  head"]
    assert slowest[1].endswith("%  /block/slow")
    assert "    slow" not in airc("profile", model, "--iterations", 1, "--depth", 1).stdout


def test_the_modules_share_out_exactly_what_the_launches_cost(profiled):
    profile, _ = profiled
    assert (profile["format"], profile["version"], profile["iterations"]) == ("airc-profile", 1, 21)
    modules = {module["path"]: module for module in profile["modules"]}
    for cost in ("ms", "flops", "bytes"):
        assert modules["/"][cost] == pytest.approx(sum(launch[cost] for launch in profile["launches"]))
    assert sum(module["self_ms"] for module in modules.values()) == pytest.approx(profile["total_ms"])
    assert sum(module["share"] for module in modules.values() if module["depth"] == 1) == pytest.approx(1)
    assert modules["/block/slow"]["flops"] == pytest.approx(2 * 2 * 32 * 32 * 2000)
    # A product and a bias, against one tanh, for each element.
    assert profile["launches"][0]["modules"] == [
        {"path": "/stem", "share": pytest.approx(65 / 66)},
        {"path": "/act", "share": pytest.approx(1 / 66)},
    ]


def test_the_trace_nests_each_launch_in_its_modules(profiled):
    profile, trace = profiled
    slices = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    open_slices, stacks = [], []
    for event in slices:
        start = round(event["ts"] * 1000)
        end = start + round(event["dur"] * 1000)
        open_slices = [(name, until) for name, until in open_slices if until > start]
        assert all(end <= until for _, until in open_slices)
        if event["cat"] == "launch":
            stacks.append([name for name, _ in open_slices])
        open_slices.append((event["name"], end))
    assert stacks == [["/", "stem"], ["/", "block", "slow"], ["/", "block", "slow"], ["/", "head"]]
    assert slices[0]["dur"] == pytest.approx(profile["total_ms"] * 1000, abs=0.01)


@pytest.mark.parametrize(
    ("network", "shared"),
    # Both layers of the newer form make the same mask, and equal work is done once.
    [(networks.ResNet(), []), (networks.Bert(11), []), (networks.Bert(20), [["Where", "Where"]])],
)
def test_no_fuse_modules_gives_each_launch_one_module(network, shared, tmp_path):
    def spanning(*options):
        launches = manifest(compile_model(path, tmp_path / "out", *options))["launches"]
        return [[op["type"] for op in launch["operations"]] for launch in launches if len(launch["modules"]) > 1]

    path = network.save(tmp_path / "model.onnx")
    assert len(spanning()) > len(shared)
    assert spanning("--no-fuse-modules") == shared


def test_no_fuse_modules_leaves_the_results_unchanged(model):
    assert_close(run_model(model, X, "--no-fuse-modules"), outputs_of(model, X))


def test_a_model_that_computes_nothing_has_a_profile(tmp_path):
    graph = Graph()
    graph.output(graph.Identity(graph.input("x", [0])))
    assert "one root module" in airc("profile", graph.save(tmp_path / "model.onnx"), "--iterations", 1).stderr


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    graph, paths = networks.awkward_names()
    return graph.save(tmp_path_factory.mktemp("awkward") / "a<b>.onnx"), paths


def test_a_profiled_program_prints_each_launch_under_its_name(awkward, tmp_path):
    path, modules = awkward
    folder = make(compile_model(path, tmp_path / "out", "--profile"), "net", f"CFLAGS={STRICT_CFLAGS} -trigraphs")
    assert [launch["modules"] for launch in manifest(folder)["launches"]] == [[module] for module in modules]
    inputs = save_inputs({"x": floats(4, 4)}, tmp_path).values()
    printed = execute(folder / "net", "--weights", folder / "net.weights", "--threads", 2, *inputs).stdout
    labels = re.findall(r"^launch \d+ +[\d.]+ ms  Softmax (.*)$", printed, re.MULTILINE)
    assert labels == [module.replace("\n", "\\x0a") for module in modules]


def test_a_profiled_cuda_program_builds(awkward, tmp_path):
    folder = compile_model(awkward[0], tmp_path / "out", "--profile", "--target", "cuda")
    assert "on_launch" in (folder / "net.cu").read_text()
    require("nvcc")
    assert "warning" not in execute("make", "-C", folder, "net").stderr


def test_awkward_names_stay_text_in_the_page_and_the_trace(awkward, tmp_path):
    path, modules = awkward
    page, trace = tmp_path / "page.html", tmp_path / "trace.json"
    airc("profile", path, "--iterations", 1, "--html", page, "--trace", trace)
    text = page.read_text()
    start = text.rindex("{", 0, text.index('"format": "airc-profile"'))
    profile, end = json.JSONDecoder().raw_decode(text, start)
    assert "<" not in text[start:end]
    assert set(modules) <= {module["path"] for module in profile["modules"]}
    assert set(modules) <= {event["args"].get("path") for event in json.loads(trace.read_text())["traceEvents"]}


def test_verify_passes_a_good_model_at_every_module(model):
    report = json_of("verify", model, "--json")
    assert (report["format"], report["version"], report["passed"]) == ("airc-verify", 1, True)
    assert [check["module"] for check in report["modules"]] == ["/stem", "/act", "/block/slow", "/block", "/head"]
    assert [check["module"] for check in report["outputs"]] == ["/head"]


def test_verify_names_the_module_of_a_planted_fault(model):
    # Only scalar code calls tanhf, so the two builds come to disagree.
    result = airc("verify", model, env={"CFLAGS": "-O1 -Dtanhf=atanf"}, status=1)
    assert result.stdout.splitlines()[-1].startswith("first out of tolerance: /act, at 'activated'")


def test_verify_names_the_first_module_that_makes_a_nan(tmp_path):
    graph = Graph()
    x = graph.input("x", [8])
    for module, operator in [("negate", "Neg"), ("root", "Sqrt"), ("head", "Abs")]:
        with graph.module(module):
            x = graph.node(operator, x, outputs=[module])
    graph.output(x)
    result = airc("verify", graph.save(tmp_path / "model.onnx"), status=1)
    assert result.stdout.splitlines()[-1] == "first NaN: /root, at 'root'; the reference has it too"


def test_verify_names_the_first_module_that_differs_from_saved_tensors(model, tmp_path):
    def command(**expected):
        for name, value in expected.items():
            np.save(tmp_path / f"{name}.npy", value)
        files = [word for name in expected for word in ("--expect", f"{name}={tmp_path}/{name}.npy")]
        return ["verify", model, *input_options(save_inputs(X, tmp_path)), *files]

    values = values_in(model, X, ["activated", "slow", "sum"])
    # By a module's name or a tensor's, and in any order.
    airc(*command(block=values["sum"], slow=values["slow"], act=values["activated"]))
    wrong = command(block=values["sum"] * 1.01, slow=values["slow"] * 1.01, act=values["activated"])
    failure = json_of(*wrong, "--json", status=1)["first_failure"]
    assert (failure["module"], failure["error"]) == ("/block/slow", pytest.approx(0.01 / 1.01, rel=0.01))
    airc(*wrong, "--tolerance", 0.02)
    assert "the reference is f32[32]" in error_of(*command(block=X["x"][0], slow=X["x"], act=X["x"]))
    assert "did you mean 'activated'" in error_of(*command(activate=X["x"]))


def test_verify_finds_a_sum_that_loses_its_small_terms(tmp_path):
    graph = Graph()
    model = graph.outputs(graph.ReduceSum(graph.input("x", [3]))).save(tmp_path / "model.onnx")
    inputs = input_options(save_inputs({"x": np.float32([2**25, 1, -(2**25)])}, tmp_path))
    assert json_of("verify", model, *inputs, "--json", status=1)["first_failure"]["error"] == 1


@pytest.mark.full
def test_verify_allows_a_tie_to_be_quantised_either_way(tmp_path):
    graph, step, zero = Graph(), np.float32(0.00625), np.int8(0)
    x = graph.input("x", [16384, 32])
    for layer in range(4):
        with graph.module(f"layer{layer}"):
            x = graph.Tanh(graph.MatMul(x, graph.weight(32, 32, scale=0.2)))
            x = graph.DequantizeLinear(graph.QuantizeLinear(x, step, zero), step, zero, outputs=[f"y{layer}"])
    model, inputs = graph.outputs(x).save(tmp_path / "model.onnx"), {"x": floats(16384, 32)}
    options = input_options(save_inputs(inputs, tmp_path))
    assert max(check["error"] for check in json_of("verify", model, *options, "--json")["modules"]) > 1e-3
    # Faults still show: another function, or a value that is three steps off.
    result = airc("verify", model, *options, env={"CFLAGS": "-O1 -Dtanhf=atanf"}, status=1)
    assert result.stdout.splitlines()[-1].startswith("first out of tolerance: /layer0")
    first = values_in(model, inputs, ["y0"])["y0"]
    for steps, status in [(0, 0), (3, 1)]:
        np.save(tmp_path / "y0.npy", first + steps * step)
        airc("verify", model, *options, "--expect", f"y0={tmp_path}/y0.npy", status=status)


def test_verify_refuses_a_program_that_is_already_fused(model, tmp_path):
    compile_model(model, tmp_path, "--emit", "tensor")
    assert "already fused" in error_of("verify", tmp_path / "net.air")
