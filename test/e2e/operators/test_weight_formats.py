"""Weights stay in their format, or take the one that --weights chooses, whichever reader they came from."""

import itertools
import shutil

import numpy as np
import pytest

import gpu
from checkpoints import DECODERS
from driver import STRICT_CFLAGS, airc, compile_model, error_of, make, manifest, run_model, run_program
from graph import Graph, floats
from oracle import assert_close, outputs_of

CONTRIB = {"domain": "com.microsoft"}


def schedules(folder):
    return [launch["schedule"] for launch in manifest(folder)["launches"]]


def encodings(folder):
    return [tensor["encoding"] for tensor in manifest(folder)["weights"]["tensors"] if "encoding" in tensor]


def stored_bytes(graph):
    return sum(len(tensor.raw_data) for tensor in graph.proto.initializer)


def relative_error(got, wanted):
    return np.abs(got - wanted).max() / np.abs(wanted).max()


def packed(levels, bits):
    levels = np.pad(levels, [(0, 0), (0, -levels.shape[1] % (8 // bits))]).reshape(len(levels), -1, 8 // bits)
    return (levels << np.arange(0, 8, bits)).sum(2).astype("u1")


def block_product(graph, x, depth, columns, bits=4, block=32, zeros=None, dtype="f4", **attributes):
    """Adds a MatMulNBits, and returns its output and its weights in float64."""
    rng = np.random.default_rng(len(graph.proto.node))
    blocks = -(-depth // block)
    levels = rng.integers(0, 2**bits, (columns, blocks * block))
    scales = (rng.standard_normal((columns, blocks)) / 2**bits).astype(dtype)
    points = rng.integers(0, 2**bits, (columns, blocks)) if zeros else np.full((columns, blocks), 2 ** (bits - 1))
    points = (points + 0.25).astype(dtype) if zeros == "float" else points
    parts = [packed(levels, bits).reshape(columns, blocks, -1), scales.ravel()]
    parts += {None: [], "float": [points], "packed": [packed(points.astype(int), bits).ravel()]}[zeros]
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    y = graph.MatMulNBits(x, *map(graph.initializer, parts), **sizes, **attributes, **CONTRIB)
    weights = (levels - points.astype("f8").repeat(block, 1)) * scales.astype("f8").repeat(block, 1)
    return y, weights[:, :depth].T


def exact_in_8_bits(rows, depth):
    """Each 32 values hold a 1 and otherwise multiples of 1/127, so rounding them changes nothing."""
    x = np.random.default_rng(rows).integers(-127, 128, (rows, depth)).astype("f4") / 127
    x[:, ::32] = 1
    return x


def block_products(rows, cases):
    graph = Graph(21)
    x = graph.input("x", [rows, 300])
    outputs, weights = zip(*(block_product(graph, x, 300, 45, **case) for case in cases), strict=True)
    return graph.outputs(*outputs), weights


BLOCK_CASES = [
    {"bits": 4, "block": 16, "zeros": "packed"},
    {"bits": 4, "block": 128},
    {"bits": 2, "block": 64, "zeros": "float"},
    {"bits": 8, "block": 512, "zeros": "packed"},
    {"bits": 4, "block": 32, "accuracy_level": 4},
    {"bits": 2, "block": 128, "zeros": "packed", "accuracy_level": 4},
    {"bits": 8, "block": 64, "zeros": "float", "accuracy_level": 4},
]
ALL_BLOCK_CASES = [
    {"bits": bits, "block": block, "zeros": zeros, "accuracy_level": level}
    for bits, block, zeros, level in itertools.product([2, 4, 8], [16, 32, 256], [None, "packed", "float"], [0, 4])
]


def check_block_products(cases, options, folder):
    graph, weights = block_products("rows", cases)
    compile_model(graph.save(folder / "model.onnx"), folder, *options)
    assert set(schedules(folder)) == {"naive" if "--naive" in options else "panel"}
    make(folder, "net", f"CFLAGS={STRICT_CFLAGS} -O1 -DAIRC_ANY_CPU", "KERNEL_FLAGS=" if "--cpu" in options else "-s")
    for rows in (1, 2, 3, 140):
        x = exact_in_8_bits(rows, 300)
        assert_close(run_program(folder, {"x": x}, 2), [(x @ matrix).astype("f4") for matrix in weights])


@pytest.mark.parametrize("options", [[], ["--cpu", "generic"], ["--naive"]], ids=str)
def test_block_weights_are_exact_for_few_rows_and_for_many(options, tmp_path):
    check_block_products(BLOCK_CASES, options, tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("options", [[], ["--cpu", "avx512"], ["--cpu", "neon"]], ids=str)
def test_every_kind_of_block_is_exact(options, tmp_path):
    check_block_products(ALL_BLOCK_CASES if not options else BLOCK_CASES, options, tmp_path)


@pytest.mark.parametrize(("rows", "schedule"), [(2, "gemv"), (40, "gemm")])
def test_block_weights_are_exact_on_a_gpu(rows, schedule, tmp_path):
    graph, weights = block_products(rows, BLOCK_CASES[:4])
    folder = gpu.build(graph.save(tmp_path / "model.onnx"), tmp_path / "out")
    assert schedule in schedules(folder)
    x = floats(rows, 300)
    assert_close(gpu.outputs(folder, {"x": x}), [(x @ matrix).astype("f4") for matrix in weights])


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_block_weights_keep_their_size_and_their_kernel_before_a_cast(dtype, tmp_path):
    graph = Graph(21)
    x = graph.input("x", [1, "rows", 512], dtype)
    y = block_product(graph, x, 512, 256, block=128, zeros="packed", dtype=dtype)[0]
    y = block_product(graph, graph.Tanh(y), 256, 512, dtype=dtype)[0]
    model = graph.outputs(graph.Cast(y, to=11)).save(tmp_path / "model.onnx")
    folder = compile_model(model, tmp_path / "out")
    assert schedules(folder) == ["pointwise"] * (dtype == "f2") + ["panel", "panel"]  # The first widens the input.
    assert (folder / "net.weights").stat().st_size <= 1.1 * stored_bytes(graph)
    inputs = {"x": floats(1, 5, 512).astype(dtype) / 8}
    assert relative_error(run_model(model, inputs)[0], outputs_of(model, inputs)[0]) < (1e-2 if dtype == "f2" else 1e-5)


def test_block_weights_that_are_inputs_still_work(tmp_path):
    graph = Graph(21)
    x = graph.input("x", [3, 64])
    levels = graph.input("levels", [8, 2, 16], "u1")
    graph.outputs(graph.MatMulNBits(x, levels, graph.weight(16), K=64, N=8, block_size=32, **CONTRIB))
    model = graph.save(tmp_path / "model.onnx")
    inputs = {"x": floats(3, 64), "levels": np.arange(256, dtype="u1").reshape(8, 2, 16)}
    assert_close(run_model(model, inputs), outputs_of(model, inputs))


@pytest.mark.parametrize("is_cast", [False, True])
def test_half_weights_stay_16_bits_wide(is_cast, tmp_path):
    graph, dtype = Graph(), "f4" if is_cast else "f2"

    def weight(*shape):
        stored = graph.initializer((floats(*shape) / np.sqrt(np.prod(shape[1:]))).astype("f2"))
        return graph.Cast(stored, to=1) if is_cast else stored

    image = graph.Conv(graph.input("x", [1, 48, 12, 12], dtype), weight(48, 48, 3, 3), pads=[1] * 4)
    rows = graph.Add(graph.Reshape(image, [48, 144]), graph.Gather(weight(100, 144), graph.input("ids", [48], "i8")))
    graph.outputs(graph.MatMul(graph.Gemm(rows, weight(96, 144), transB=1), weight(96, 96)))
    model = graph.save(tmp_path / "model.onnx")
    folder = compile_model(model, tmp_path / "out")
    assert schedules(folder).count("gemm") == 3
    assert (folder / "net.weights").stat().st_size <= 1.1 * stored_bytes(graph)
    inputs = {"x": floats(1, 48, 12, 12).astype(dtype), "ids": np.arange(48)}
    assert relative_error(run_model(model, inputs)[0], outputs_of(model, inputs)[0]) < (1e-5 if is_cast else 1e-2)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    graph = Graph()
    with graph.module("stem"):
        image = graph.Conv(graph.input("x", ["n", 32, 6, 6]), graph.weight(64, 32, 3, 3, scale=0.06), pads=[1] * 4)
    with graph.module("grouped"):
        image = graph.Conv(graph.Relu(image), graph.weight(64, 32, 2, 2, scale=0.1), group=2, strides=[4, 4])
    with graph.module("embedding"):
        x = graph.Add(graph.Flatten(image), graph.Gather(graph.weight(64, 256), graph.input("ids", ["n"], "i8")))
    with graph.module("head"):
        with graph.module("hidden"):
            x = graph.Tanh(graph.MatMul(x, graph.weight(256, 128, scale=0.06)))
        with graph.module("out"):
            x = graph.Gemm(x, graph.weight(32, 128), graph.weight(32), transB=1)
    model = graph.outputs(x).save(tmp_path_factory.mktemp("network") / "model.onnx")
    return model, {"x": floats(3, 32, 6, 6), "ids": np.array([5, 63, 0])}, stored_bytes(graph)


@pytest.mark.parametrize(
    ("name", "share", "errors"),
    [("f16", 0.55, (1e-5, 2e-3)), ("bf16", 0.55, (1e-4, 2e-2)), ("q8", 0.28, (1e-4, 3e-2)), ("q4", 0.19, (1e-2, 0.3))],
)
def test_a_format_for_a_whole_onnx_model(network, name, share, errors, tmp_path):
    model, inputs, size = network
    folder = compile_model(model, tmp_path, "--weights", name)
    assert (folder / "net.weights").stat().st_size <= share * size
    assert schedules(folder).count("panel" if name.startswith("q") else "gemm") == 4
    error = relative_error(run_program(make(folder, "net"), inputs, 2)[0], outputs_of(model, inputs)[0])
    assert errors[0] < error < errors[1]


def test_a_quantised_onnx_model_on_a_gpu(network, tmp_path):
    model, inputs, _ = network
    expected = run_model(model, inputs, "--weights", "q4", "--naive")
    assert_close(gpu.outputs(gpu.build(model, tmp_path, "--weights", "q4"), inputs), expected)


def test_the_longest_path_wins(network, tmp_path):
    choices = ["/head/out=q8", "head=q4", "f16", "stem=f32"]
    folder = compile_model(network[0], tmp_path, *(f"--weights={choice}" for choice in choices))
    assert encodings(folder) == ["f16", "q4", "q8"]
    plain = [tensor for tensor in manifest(folder)["weights"]["tensors"] if "encoding" not in tensor]
    assert [tensor["dtype"] for tensor in plain if len(tensor["shape"]) > 2] == ["f32", "f16"]
    airc("verify", network[0], "--weights", "head=q8")


def test_a_format_for_a_checkpoints_module_leaves_its_router_alone(tmp_path):
    folder = shutil.copytree(DECODERS / "mixtral_defaults", tmp_path / "checkpoint")
    whole = compile_model(folder, tmp_path / "whole", "--weights", "q8")
    by_module = compile_model(folder, tmp_path / "by_module", "--weights", "q4", "--weights", "/=q8")
    assert (whole / "net.weights").read_bytes() == (by_module / "net.weights").read_bytes()
    assert set(encodings(compile_model(folder, tmp_path / "head", "--weights", "lm_head=q4"))) - {"q4"} == set(
        encodings(compile_model(folder, tmp_path / "stored"))
    )


def test_a_choice_that_cannot_apply_is_reported(network, tmp_path):
    model = network[0]
    assert "did you mean '/head'" in error_of("info", model, "--weights", "haed=q8")
    assert "q3" in airc("info", model, "--weights", "head=q3", status=2).stderr
    compile_model(model, tmp_path, "--emit", "tensor")
    assert "too late for --weights" in error_of("info", tmp_path / "net.air", "--weights", "q8")
    graph = Graph()
    graph.outputs(graph.Relu(graph.input("x", [4])))
    assert "applies to no float product" in airc("info", graph.save(tmp_path / "relu.onnx"), "--weights", "q8").stderr
    graph.outputs(graph.MatMul("x", graph.initializer(np.full((4, 4), 1e5, "f4"), "large")))
    assert "too large for f16" in error_of("info", graph.save(tmp_path / "large.onnx"), "--weights", "f16")
