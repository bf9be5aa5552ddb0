"""Operators where onnx's Python reference differs from PyTorch and ONNX Runtime, and attributes that airc lacks."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state

from driver import airc, compile_model, error_of, make, manifest, run_model, run_program
from graph import Graph, floats
from oracle import assert_close, assert_equal, outputs_of

CONTRIB = {"domain": "com.microsoft"}
TRANSFORMS = ["asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
# The last three are no simple fraction in f32: 90 * 1.3 is 116.
SCALES = [1 / 3, 0.4, 0.7, 1.2, 1.05, 1.3, 0.8317, 2**0.5]


def check(graph, inputs, folder):
    model = graph.save(folder / "model.onnx")
    assert_close(run_model(model, inputs), outputs_of(model, inputs))


def resized(graph, x, scales="", sizes="", transform="half_pixel", **attributes):
    return graph.Resize(x, "", scales, sizes, coordinate_transformation_mode=transform, **attributes)


@pytest.mark.parametrize("is_symbolic", [False, True])
def test_nearest_pixels_and_sizes_are_onnx_runtimes(is_symbolic, tmp_path):
    graph = Graph(19)
    x = graph.input("x", [1, 1, 1, "width" if is_symbolic else 90])
    for scale in SCALES:
        graph.outputs(
            resized(graph, x, [1, 1, 1, scale], transform="asymmetric", nearest_mode="floor"),
            resized(graph, x, [1, 1, 1, scale], nearest_mode="round_prefer_floor"),
            resized(graph, x, [1, 1, 1, scale], nearest_mode="round_prefer_ceil"),
        )
    model = graph.save(tmp_path / "model.onnx")
    folder = make(compile_model(model, tmp_path / "out"))
    for width in [3, 10, 14, 15, 30, 90, 170, 1200, 10000] if is_symbolic else [90]:
        inputs = {"x": np.arange(width, dtype="f4").reshape(1, 1, 1, -1)}
        assert_equal(run_program(folder, inputs), outputs_of(model, inputs))


def test_nearest_pixels_by_size_are_exact_unless_pytorch_and_onnx_runtime_agree(tmp_path):
    graph, sizes = Graph(19), [1, 6, 46, 82]
    x = graph.input("x", ["width"])
    graph.outputs(*(resized(graph, x, "", [size], "asymmetric", nearest_mode="floor") for size in sizes))
    model = graph.save(tmp_path / "model.onnx")
    folder = make(compile_model(model, tmp_path / "out"))
    for width in range(1, 45):
        inputs = {"x": np.arange(width, dtype="f4")}
        for size, got, runtime in zip(sizes, run_program(folder, inputs), outputs_of(model, inputs), strict=True):
            pytorch = np.floor(np.arange(size, dtype="f4") * (np.float32(width) / np.float32(size)))
            np.testing.assert_array_equal(got, np.where(runtime == pytorch, runtime, np.arange(size) * width // size))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_interpolation_uses_whole_lengths(mode, tmp_path):
    graph = Graph(19)
    x = graph.input("x", [1, 1, 15, 10])
    for transform, scales in itertools.product(TRANSFORMS, [(0.5, 0.7), (0.1, 1.25), (1.05, 1.05)]):
        graph.outputs(resized(graph, x, [1, 1, *scales], transform=transform, mode=mode))
    graph.outputs(resized(graph, x, "", [1, 1, 1, 5], "pytorch_half_pixel", mode=mode))
    check(graph, {"x": floats(1, 1, 15, 10)}, tmp_path)


def attention_by_definition(q, k, v, is_seen):
    scores = np.where(is_seen, q.astype("f8") @ k.swapaxes(2, 3) / np.sqrt(q.shape[3]), -np.inf)
    weights = np.exp(scores)
    weights /= np.maximum(weights.sum(3, keepdims=True), 1e-300)
    return (weights @ v).astype("f4"), weights.astype("f4")


@pytest.mark.parametrize("options", [[], ["--cpu", "generic"]])
def test_attention_masks_by_position_and_gives_zeros_for_an_empty_row(options, tmp_path):
    inputs = {"q": floats(2, 3, 5, 8), "k": floats(2, 3, 9, 8, seed=1), "v": floats(2, 3, 9, 8, seed=2)}
    inputs |= {"mask": floats(2, 1, 5, 9) > 0, "used": np.array([7, 3])}
    inputs["mask"][0, 0, 1] = False
    inputs |= {"bias": np.where(inputs["mask"], 0, -np.inf).astype("f4"), "rows": inputs["mask"][..., :1]}
    graph = Graph(25)
    for name, value in inputs.items():
        graph.input(name, value.shape, value.dtype)
    key = np.arange(9)
    query = np.arange(5)[:, None]
    used = inputs["used"].reshape(2, 1, 1, 1)
    last = query + used - 5
    cases = [
        (["mask"], {}, inputs["mask"]),
        (["bias"], {"is_causal": 1}, inputs["mask"] & (key <= query)),
        (["rows"], {}, inputs["rows"]),
        (["", "", "", "used"], {"is_causal": 1}, key <= last),
        (
            ["", "", "", "used"],
            {"left_window_size": 1, "right_window_size": 2},
            (abs(key - last - 0.5) < 2) & (key < used),
        ),
        ([], {"is_causal": 1, "left_window_size": 1}, (key <= query) & (key >= query - 1)),
        (["mask"], {"left_window_size": 0, "right_window_size": -1}, inputs["mask"] & (key >= query)),
    ]
    expected = []
    for more, attributes, is_seen in cases:
        graph.outputs(graph.Attention("q", "k", "v", *more, **attributes))
        expected.append(attention_by_definition(inputs["q"], inputs["k"], inputs["v"], is_seen)[0])
    graph.Attention("v", "k", "k", "", "k", "k", outputs=["y"], is_causal=1, left_window_size=4)
    both = np.concatenate([inputs["k"]] * 2, 2)
    behind = np.arange(9)[:, None] + 9 - np.arange(18)
    expected.append(attention_by_definition(inputs["v"], both, both, (behind >= 0) & (behind <= 4))[0])
    graph.Attention("q", "k", "k", "mask", outputs=["z", "", "", "weights"], qk_matmul_output_mode=3)
    expected.append(attention_by_definition(inputs["q"], inputs["k"], inputs["k"], inputs["mask"])[1])
    assert_close(run_model(graph.outputs("y", "weights").save(tmp_path / "model.onnx"), inputs, *options), expected)


def test_masked_attention_is_one_kernel_that_keeps_a_nan(tmp_path):
    graph = Graph(23)
    q, k = graph.input("q", [1, 2, 4, 8]), graph.input("k", [1, 2, 4, 8])
    model = graph.outputs(graph.Attention(q, k, k, graph.input("mask", [4, 4], bool))).save(tmp_path / "model.onnx")
    inputs = {"q": floats(1, 2, 4, 8), "k": floats(1, 2, 4, 8), "mask": np.tri(4, k=-1, dtype=bool)}
    inputs["q"][0, 1, 2, 0] = np.nan
    (y,) = run_model(model, inputs)
    assert not y[:, :, 0].any()
    np.testing.assert_array_equal(np.isnan(y).all(3), np.isnan(inputs["q"]).any(3))
    assert "attention" in [launch["schedule"] for launch in manifest(compile_model(model, tmp_path))["launches"]]


def test_max_unpool_counts_through_its_output_shape(tmp_path):
    graph = Graph()
    x = graph.input("x", [2, 3, "height", "width"])
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    graph.MaxPool(x, outputs=["peaks", "indices"], **window)
    graph.outputs(graph.MaxUnpool("peaks", "indices", graph.Shape(x), **window))
    check(graph, {"x": floats(2, 3, 5, 7)}, tmp_path)


def test_cubic_grid_sampling_pads_its_taps(tmp_path):
    graph = Graph(20)
    x, grid = graph.input("x", [1, 2, 5, 4]), graph.input("grid", [1, 9, 9, 2])
    for padding, corners in itertools.product(["zeros", "border", "reflection"], [0, 1]):
        graph.outputs(graph.GridSample(x, grid, mode="cubic", padding_mode=padding, align_corners=corners))
    check(graph, {"x": floats(1, 2, 5, 4), "grid": floats(1, 9, 9, 2, seed=1) * 1.5}, tmp_path)


def test_the_skip_norms_have_onnx_runtimes_epsilon(tmp_path):
    graph = Graph()
    x = graph.input("x", [1, 3, 16])
    for operator in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"):
        graph.outputs(graph.node(operator, x, x, graph.weight(16), **CONTRIB))
    check(graph, {"x": floats(1, 3, 16) * 1e-5}, tmp_path)


def test_every_attribute_in_a_schema_is_known_or_refused_by_name(tmp_path):
    supported = set(airc("operators").stdout.split())
    graph = Graph(27)
    x = graph.input("x", [1])
    for schema in [*onnx.defs.get_all_schemas_with_history(), *onnxruntime_pybind11_state.get_all_operator_schema()]:
        name = f"{schema.domain}.{schema.name}".lstrip(".")
        if name in supported and schema.since_version <= graph.opset:
            attributes = dict.fromkeys([*schema.attributes, "novel"], 1)
            graph.outputs(graph.node(schema.name, x, domain=schema.domain, **attributes))
    lines = error_of("info", graph.save(tmp_path / "model.onnx")).splitlines()[1:]
    assert {line.split(":")[0].strip() for line in lines} == {f"'novel' of {name}" for name in supported} | {
        "'value_string' of Constant",
        "'value_strings' of Constant",
        "'pool_strings' of TfIdfVectorizer",
        # Of opset 1.
        "'height_scale' of Upsample",
        "'width_scale' of Upsample",
        "'across_channels' of MeanVarianceNormalization",
        "'normalize_variance' of MeanVarianceNormalization",
    }


def test_an_unknown_attribute_is_found_inside_a_function(tmp_path):
    graph = Graph()
    body = [helper.make_node("Relu", ["a"], ["b"], alpha=0.5)]
    graph.functions.append(helper.make_function("local", "Block", ["a"], ["b"], body, [helper.make_opsetid("", 17)]))
    graph.outputs(graph.Block(graph.input("x", [1]), domain="local"))
    assert "'alpha' of Relu: 1 node(s), first Block '/Block'" in error_of("info", graph.save(tmp_path / "model.onnx"))


@pytest.mark.parametrize(
    ("operator", "attributes", "complaint"),
    [
        ("LeakyRelu", {"alpha": 2}, "alpha must be a float"),
        ("Softmax", {"axis": 1.0}, "axis must be an integer"),
        ("Transpose", {"perm": 1}, "perm must be a list of integers"),
        ("Dropout", {"is_test": 0}, "training mode"),
        ("Split", {"num_outputs": 2}, "num_outputs is 2"),
    ],
)
def test_an_attribute_that_would_be_misread_is_refused(operator, attributes, complaint, tmp_path):
    graph = Graph()
    graph.outputs(graph.node(operator, graph.input("x", [2, 2]), **attributes))
    assert complaint in error_of("info", graph.save(tmp_path / "model.onnx"))
