"""--precision, by module and for decoders; the note that suggests it; and `airc tune`."""

import json
import shlex

import numpy as np
import pytest

import networks
from checkpoints import DECODERS, expected, generate, relative_error
from driver import ANY_CPU, airc, compile_model, error_of, has_feature, input_options, manifest, run_model, save_inputs
from graph import Graph, floats
from oracle import assert_equal, outputs_of

REAL_AMX = pytest.param(None, marks=pytest.mark.skipif(not has_feature("amx_bf16"), reason="needs AMX"), id="processor")
each_amx = pytest.mark.parametrize("env", [pytest.param(ANY_CPU, id="model"), REAL_AMX])


def matrix_modules(folder):
    launches = [launch for launch in manifest(folder)["launches"] if launch["schedule"].startswith("matrix")]
    return sorted(
        op["name"].rpartition("/")[0] for each in launches for op in each["operations"] if op["type"] == "MatMul"
    )


def block(path):
    """Convolutions with a residual, a depthwise one, and attention over their positions."""
    graph = Graph()

    def conv(x, *shape, **attributes):
        weights = graph.weight(*shape, scale=np.prod(shape[1:]) ** -0.5)
        return graph.Conv(x, weights, graph.weight(shape[0]), pads=[shape[2] // 2] * 4, **attributes)

    stem = graph.Relu(conv(graph.input("x", ["batch", 3, 47, 61]), 64, 3, 3, 3))
    inner = graph.Relu(conv(conv(stem, 64, 1, 3, 3, group=64), 64, 64, 1, 1))
    small = conv(
        graph.MaxPool(graph.Add(inner, stem), kernel_shape=[3, 3], strides=[3, 3]), 64, 64, 3, 3, strides=[2, 2]
    )
    rows = graph.Transpose(graph.Reshape(small, [0, 64, -1]), perm=[0, 2, 1])
    query, key, value = (networks.linear(graph, name, rows, 64, 64) for name in "qkv")
    scores = graph.Mul(graph.MatMul(query, graph.Transpose(key, perm=[0, 2, 1])), 0.02)
    return graph.outputs(graph.MatMul(graph.Softmax(scores), value)).save(path)


@each_amx
@pytest.mark.parametrize(("precision", "least", "most"), [("bf16", 1e-4, 2e-2), ("bf16x3", 0, 3e-5)])
def test_a_network_is_as_exact_as_its_precision_says(tmp_path, env, precision, least, most):
    model, inputs = block(tmp_path / "model.onnx"), {"x": floats(2, 3, 47, 61)}
    options = ["--cpu", "amx", "--precision", precision]
    schedules = {
        launch["schedule"] for launch in manifest(compile_model(model, tmp_path / "out", *options))["launches"]
    }
    assert {"matrix", "matrix_attention", "window"} <= schedules
    (got,) = run_model(model, inputs, *options, "--threads", 2, env=env)
    assert least < relative_error(got, outputs_of(model, inputs)[0]) < most


@each_amx
def test_products_of_bytes_stay_exact(tmp_path, env):
    graph, inputs = networks.mixed_products()
    model = graph.save(tmp_path / "model.onnx")
    levels = networks.extreme_levels(np.int8, 250, 200).astype("i4")
    assert [
        launch["schedule"] for launch in manifest(compile_model(model, tmp_path / "out", "--cpu", "amx"))["launches"]
    ].count("matrix") == 1
    assert_equal(run_model(model, inputs, "--cpu", "amx", env=env)[1:], [inputs["q"].astype("i4") @ levels])


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    """The second of its three layers magnifies any error in its weights, which nearly cancel."""
    graph = Graph()
    with graph.module("body"):
        first = graph.Relu(networks.linear(graph, "first", graph.input("x", ["rows", 256]), 256, 256))
        with graph.module("it's [touchy]"):
            large = floats(256, 256, seed=9) * 10
            weights = np.concatenate([large + floats(256, 256, seed=8) / 16, -large])
            second = graph.MatMul(graph.Concat(first, first, axis=1), graph.initializer(weights))
    graph.outputs(networks.linear(graph, "head", second, 256, 2048))
    return graph.save(tmp_path_factory.mktemp("layers") / "model.onnx")


@pytest.mark.parametrize(
    ("choices", "rounded"),
    [
        ("bf16", ["/body/first", "/body/it's [touchy]", "/head"]),
        ("bf16 /body=f32", ["/head"]),
        ("/body/first=bf16x3 /body=f32 bf16", ["/body/first", "/head"]),
        ("head=tf32", ["/head"]),
        ("bf16 f32", []),
    ],
)
def test_the_longest_path_wins(tmp_path, layers, choices, rounded):
    options = [word for choice in choices.split() for word in ("--precision", choice)]
    assert matrix_modules(compile_model(layers, tmp_path, "--cpu", "amx", *options)) == rounded


def test_a_precision_lasts_through_an_air_file(tmp_path, layers):
    compile_model(layers, tmp_path, "--emit", "tensor", "--precision", "/head=bf16", name="fused")
    assert matrix_modules(compile_model(tmp_path / "fused.air", tmp_path / "out", "--cpu", "amx")) == ["/head"]
    assert "too late for --precision" in error_of(
        "compile", tmp_path / "fused.air", "-o", tmp_path, "--precision", "f32"
    )


@pytest.mark.parametrize(("precision", "target"), [("bf16", "--cpu avx512"), ("bf16x3", "--cpu avx512bf16")])
def test_a_target_with_no_faster_way_uses_f32(tmp_path, layers, precision, target):
    plain = compile_model(layers, tmp_path / "plain", *target.split())
    coarse = compile_model(layers, tmp_path / "coarse", *target.split(), "--precision", precision)
    assert manifest(plain) == manifest(coarse)


def test_compile_says_once_where_a_precision_would_be_much_faster(tmp_path, layers):
    def said(*options):
        return airc("compile", layers, "-o", tmp_path, *options).stderr.splitlines()

    (note,) = said("--cpu", "amx")
    assert note.startswith("note: ")
    assert "--precision bf16x3" in note
    (note,) = said("--cpu", "avx512bf16")
    assert "--precision bf16;" in note
    assert said("--cpu", "avx512") == said("--cpu", "amx", "--precision", "f32") == []


def test_a_wrong_choice_is_named(tmp_path, layers):
    words = ["compile", layers, "-o", tmp_path, "--precision"]
    assert "fp8" in airc(*words, "fp8", status=2).stderr
    assert "names no module" in airc(*words, "=bf16", status=2).stderr
    assert "'/head'" in error_of(*words, "/haed=bf16")


def test_verify_allows_for_the_precision(layers):
    airc("verify", layers, "--cpu", "amx", "--precision", "/head=bf16", "--dim", "rows=5", env=ANY_CPU)


@each_amx
@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("qwen3_moe_norm_topk", "--weights q4", 5e-2),
        ("mistral_window", "--precision bf16 --kv f16", 5e-2),
    ],
)
def test_a_prefill_uses_tiles_and_does_not_depend_on_the_batch(tmp_path, env, name, options, tolerance):
    words = ["--cpu", "amx", "--max-context", 64, "--max-batch", 2, *options.split()]
    launches = manifest(compile_model(DECODERS / name, tmp_path, *words))["launches"]
    assert {launch["phase"] for launch in launches if launch["schedule"].startswith("matrix")} == {"prefill"}

    prompt = expected(name)["prompt"]
    _, alone = generate(DECODERS / name, [prompt], "--ignore-eos", *words, count=2, env=env)
    _, batched = generate(DECODERS / name, [prompt, [1, 2, 3]], "--ignore-eos", *words, count=2, env=env)
    assert_equal([batched], [alone])
    _, plain = generate(DECODERS / name, [prompt], "--cpu", "generic", *options.split(), count=1)
    assert 0 < relative_error(alone[:1], plain) < tolerance


def test_tune_prints_each_modules_error_and_options_that_keep_the_tolerance(tmp_path, layers):
    inputs, tolerance = {"x": floats(1, 256)}, 0.02
    result = airc(
        "tune", layers, *input_options(save_inputs(inputs, tmp_path)), "--tolerance", tolerance, "--dim", "rows=1"
    )
    assert "[1]" not in result.stderr, "progress is for a terminal"
    *table, options = result.stdout.splitlines()
    errors = {line[:19].strip(): float(line[19:].split()[0]) for line in table if line.startswith("/")}
    assert list(errors) == ["/body/first", "/body/it's [touchy]", "/head"]
    assert max(errors, key=errors.get) == "/body/it's [touchy]"
    (got,) = run_model(layers, inputs, "--dim", "rows=1", *shlex.split(options))
    assert relative_error(got, outputs_of(layers, inputs)[0]) <= tolerance


def test_tune_keeps_f32_where_nothing_else_is_exact_enough(tmp_path):
    graph = Graph()
    model = graph.outputs(networks.linear(graph, "only", graph.input("x", [1, 64]), 64, 64)).save(
        tmp_path / "model.onnx"
    )
    words = ["tune", model, "--tolerance", 0]
    report = json.loads(airc(*words, *input_options(save_inputs({"x": floats(1, 64)}, tmp_path)), "--json").stdout)
    assert (report["format"], report["version"], report["options"]) == ("airc-tune", 1, ["--precision", "f32"])
    assert "missing input 'x'" in error_of(*words)
