"""Valid models that other tools refuse or get wrong. Awkward names are tested with the output folder."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper

import networks
from driver import airc, compile_model, make, manifest, run_model, run_program
from graph import Graph, floats, value_info
from networks import LOOKUP_INPUTS
from oracle import assert_close, assert_equal, outputs_of

X = floats(2, 3)


@pytest.fixture
def run(tmp_path):
    return lambda graph, **inputs: run_model(graph.save(tmp_path / "model.onnx"), inputs)


def test_a_node_may_use_one_tensor_twice(run):
    graph = Graph()
    x = graph.input("x", [3, 3])
    for result in (graph.Mul(x, x), graph.MatMul(x, x), graph.Concat(x, x, axis=0)):
        graph.output(result)
    x = floats(3, 3)
    assert_close(run(graph, x=x), [x * x, x @ x, np.concatenate([x, x])])


def test_an_initializer_listed_as_an_input_is_a_default(run, tmp_path):
    graph = Graph()
    bias = graph.input(graph.initializer(floats(3), "bias"), [3])
    graph.output(graph.Add(graph.input("x", [2, 3]), bias))
    assert_equal(run(graph, x=X), [X + floats(3)])
    folder = compile_model(tmp_path / "model.onnx", tmp_path / "out")
    assert [tensor["name"] for tensor in manifest(folder)["inputs"]] == ["x"]


def test_an_empty_input_name_keeps_later_operands_in_place(run):
    graph = Graph()
    graph.output(graph.Slice(graph.input("x", [2, 3]), [0, 0], [2, 3], "", [1, 2]))
    assert_equal(run(graph, x=X), [X[:, ::2]])


def test_an_empty_output_name_keeps_later_results_in_place(run):
    graph = Graph()
    x = graph.input("x", [2, 3])
    for name in ("first", "second"):  # Two empty names are not two definitions of one tensor.
        graph.LayerNormalization(x, graph.weight(3), outputs=[f"{name}_y", "", name], epsilon=1e-5)
        graph.output(name)
    assert_close(run(graph, x=X), [1 / np.sqrt(X.var(axis=1, keepdims=True) + 1e-5)] * 2)


@pytest.mark.parametrize("declared", [0, "past"])
def test_a_dimension_may_be_zero(run, declared):
    graph = Graph()
    past = graph.input("past", [declared, 3])
    graph.output(graph.Concat(past, graph.input("x", [2, 3]), axis=0))
    graph.output(graph.MatMul(past, graph.weight(3, 4)))
    graph.output(graph.MatMul(graph.Transpose(past), past))
    assert_equal(run(graph, past=floats(0, 3), x=X), [X, floats(0, 4), np.zeros((3, 3), np.float32)])


def test_every_kind_of_output_is_filled(run):
    graph = Graph()
    x = graph.input("x", [2, 3])
    y = graph.Relu(x)
    for result in (x, graph.initializer(floats(4)), y, y, graph.Identity(y), graph.Add(y, x)):
        graph.output(result)
    y = np.maximum(X, 0)
    assert_equal(run(graph, x=X), [X, floats(4), y, y, y, y + X])


def test_same_upper_pads_for_the_dilated_kernel(run, tmp_path):
    def convolution(**padding):
        graph = Graph()
        x = graph.input("x", [1, 2, 10, 9])
        graph.output(graph.Conv(x, graph.weight(4, 2, 3, 2), dilations=[2, 3], strides=[2, 1], **padding))
        return graph

    # ONNX Runtime refuses the pair, so it gets the pads by hand: kernels span 5 and 4, and each axis lacks 3.
    x = floats(1, 2, 10, 9)
    expected = outputs_of(convolution(pads=[1, 1, 2, 2]).save(tmp_path / "explicit.onnx"), {"x": x})
    assert expected[0].shape == (1, 4, 5, 9)
    assert_close(run(convolution(auto_pad="SAME_UPPER"), x=x), expected)


@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_a_deep_network_halves_an_image_of_any_size(padding, tmp_path):
    graph = Graph()
    y = graph.input("x", [1, 2, "h", "w"])
    for _ in range(3):
        y = graph.Conv(y, graph.weight(2, 2, 3, 3), strides=[2, 2], auto_pad=padding)
        y = graph.MaxPool(y, kernel_shape=[3, 3], strides=[2, 2], auto_pad=padding)
    for start, fixed in ((3, [1, -1, 1]), (2, [1, -1])):
        y = graph.Reshape(y, graph.Concat(np.array(fixed), graph.Shape(y, start=start), axis=0))
    graph.output(y)
    model = graph.save(tmp_path / "model.onnx")
    folder = make(compile_model(model, tmp_path / "out"), "net")
    for x in (floats(1, 2, 200, 263), floats(1, 2, 257, 192)):
        assert_close(run_program(folder, {"x": x}, 1), outputs_of(model, {"x": x}))


SHRINKING_LAYERS = {
    "crop": lambda graph, x: graph.Slice(x, [1], [-1], [2]),
    "drop_first": lambda graph, x: graph.Slice(x, [2], [2**63 - 1], [2]),
    "every_other": lambda graph, x: graph.Slice(x, [1], [2**63 - 1], [2], [2]),
    "convolve_and_crop": lambda graph, x: graph.Slice(graph.Conv(x, graph.weight(2, 2, 3)), [1], [-1], [2]),
    "ceil_mode": lambda graph, x: graph.MaxPool(x, kernel_shape=[3], strides=[2], ceil_mode=1),
}


@pytest.mark.parametrize("layer", SHRINKING_LAYERS)
def test_many_layers_may_shrink_a_symbolic_size(layer, tmp_path):
    graph = Graph()
    y = graph.input("x", [1, 2, "n"])
    for _ in range(12):
        y = SHRINKING_LAYERS[layer](graph, y)
    graph.output(y)
    model, inputs = graph.save(tmp_path / "model.onnx"), {"x": floats(1, 2, 20_001)}
    folder = make(compile_model(model, tmp_path / "out"), "net")
    assert_close(run_program(folder, inputs), outputs_of(model, inputs))


def test_fixed_ends_slice_a_symbolic_size_as_numpy_does(tmp_path):
    ends = [-(2**63), -3, -1, 0, 2, 4, 2**63 - 1]
    cuts = [slice(start, end, step) for start in ends for end in ends for step in (1, 2)]
    graph = Graph()
    x = graph.input("x", ["n"])
    graph.outputs(*(graph.Slice(x, [cut.start], [cut.stop], [0], [cut.step]) for cut in cuts))
    folder = make(compile_model(graph.save(tmp_path / "model.onnx"), tmp_path / "out"), "net")
    for x in map(floats, range(9)):
        assert_equal(run_program(folder, {"x": x}), [x[cut] for cut in cuts])


def test_no_ceil_mode_window_starts_past_the_input(run):
    graph = Graph()
    graph.output(graph.MaxPool(graph.input("x", [1, 1, 12, 12]), kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1))
    x = floats(1, 1, 12, 12)
    assert_equal(run(graph, x=x), [x[..., ::2, ::2]])


def test_one_size_may_have_two_names(run):
    graph = Graph()
    graph.output(graph.Add(graph.input("x", ["batch", 3]), graph.input("y", ["N", 3])), ["rows", 3])
    assert_equal(run(graph, x=X, y=2 * X), [X + 2 * X])


def test_inference_wins_over_stale_value_info(run):
    graph = Graph()
    y = graph.Relu(graph.input("x", ["batch", 3]))
    graph.proto.value_info.extend([value_info(y, [1, 7]), value_info("long_gone", [5])])
    graph.output(graph.Add(y, y), [1, 3])
    assert_equal(run(graph, x=X), [2 * np.maximum(X, 0)])


@pytest.mark.parametrize("name", ["", "same"], ids=["unnamed", "duplicate"])
def test_nodes_need_no_order_and_no_names(run, lookup_model, name):
    graph = networks.lookup()
    graph.proto.node.reverse()
    for node in graph.proto.node:
        node.name = name
    assert_close(run(graph, **LOOKUP_INPUTS), outputs_of(lookup_model, LOOKUP_INPUTS))


def test_constants_keep_every_bit(run):
    limits = np.finfo(np.float32)
    values = [np.inf, -np.inf, np.nan, -0.0, 0.1, 1 / 3, limits.max, limits.tiny, limits.smallest_subnormal]
    values = np.array(values, np.float32)
    integers = np.array([np.iinfo(np.int64).min, np.iinfo(np.int64).max, 2**53 + 1])
    graph = Graph()
    never = graph.input("never", [1], bool)
    expected = []
    for array in (values, integers):
        x = graph.input(array.dtype.name, [1], array.dtype)
        # A scalar is printed into the source; an array goes into the weights file.
        for constant in (array, *array):
            graph.output(graph.Where(never, x, constant), dtype=array.dtype)
            expected.append(constant.tobytes())
    outputs = run(graph, never=np.zeros(1, bool), float32=floats(1), int64=np.ones(1, np.int64))
    assert [output.tobytes() for output in outputs] == expected


def test_initializers_may_use_the_typed_fields(run):
    graph = Graph()
    graph.proto.initializer.append(helper.make_tensor("bias", TensorProto.FLOAT, [3], [1, 2, 3]))
    graph.proto.initializer.append(helper.make_tensor("shape", TensorProto.INT64, [2], [-1, 2]))
    graph.output(graph.Reshape(graph.Add(graph.input("x", [2, 3]), "bias"), "shape"))
    assert_equal(run(graph, x=X), [(X + np.float32([1, 2, 3])).reshape(3, 2)])


def save_with_external_data(path):
    return networks.lookup().save(path, save_as_external_data=True, location="tensors.bin", size_threshold=0)


def test_external_data_is_read(lookup_model, tmp_path):
    model = save_with_external_data(tmp_path / "model.onnx")
    assert_close(run_model(model, LOOKUP_INPUTS), outputs_of(lookup_model, LOOKUP_INPUTS))


def test_external_data_is_read_through_the_links_of_a_hub_cache(lookup_model, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    save_with_external_data(snapshot / "model.onnx")
    for index, file in enumerate(sorted(snapshot.iterdir())):
        file.symlink_to(file.rename(blobs / str(index)))
    assert_close(run_model(snapshot / "model.onnx", LOOKUP_INPUTS), outputs_of(lookup_model, LOOKUP_INPUTS))


def test_the_cache_notices_changed_external_data(tmp_path):
    model = save_with_external_data(tmp_path / "model.onnx")
    run_model(model, LOOKUP_INPUTS)
    (np.fromfile(tmp_path / "tensors.bin", np.float32) / 2).tofile(tmp_path / "tensors.bin")
    assert_close(run_model(model, LOOKUP_INPUTS), outputs_of(model, LOOKUP_INPUTS))


@pytest.mark.parametrize("rows", [0, 1, 4])
def test_one_row_of_a_symbolic_axis_broadcasts(run, rows):
    graph = Graph()
    x = graph.input("x", [2, "rows", 3])
    graph.output(graph.Sub(x, graph.Slice(x, [0], [1], [1])))
    graph.output(graph.Sub(x, graph.Slice(x, [-1], [2**63 - 1], [1])))
    x = floats(2, rows, 3)
    assert_equal(run(graph, x=x), [x - x[:, :1], x - x[:, -1:]])


def test_a_size_may_be_the_square_of_a_dimension(run):
    graph = Graph()
    graph.output(graph.Gather(graph.Reshape(graph.input("x", ["n", 4, "n"]), [-1]), [1]))
    x = floats(3, 4, 3)
    assert_equal(run(graph, x=x), [x.ravel()[1:2]])


def test_nothing_may_be_gathered_from_an_empty_axis(run):
    graph = Graph()
    graph.output(graph.Gather(graph.input("x", [3, 0]), graph.input("ids", [0], np.int64), axis=1))
    assert run(graph, x=floats(3, 0), ids=np.zeros(0, np.int64))[0].shape == (3, 0)


def test_run_fixes_a_symbolic_size_that_can_only_broadcast(run):
    graph = Graph()
    graph.output(graph.Add(graph.Slice(graph.input("x", ["n"]), [0], [2]), graph.input("y", [3])))
    assert_equal(run(graph, x=X[0, :1], y=X[1]), [X[0, :1] + X[1]])


def test_run_fixes_a_symbolic_size_that_must_broadcast(run):
    graph = Graph()
    graph.outputs(graph.Add(graph.input("x", ["rows", 3]), graph.input("mask", ["mask_rows", "columns"])))
    for mask in (X, X[:1], X[:, :1]):
        assert_equal(run(graph, x=X, mask=mask), [X + mask])


@pytest.mark.full
def test_layers_on_a_huge_image_run_in_strips_and_are_right(tmp_path):
    graph, inputs = Graph(), {"x": floats(1, 32, 1101, 803)}
    x = graph.input("x", inputs["x"].shape)
    for seed in (1, 2):
        x = graph.Relu(graph.Conv(x, graph.initializer(floats(32, 32, 3, 3, seed=seed) / 17), pads=[1] * 4))
    graph.outputs(x)
    model = graph.save(tmp_path / "model.onnx")
    assert_close(run_model(model, inputs, "--threads", 2), outputs_of(model, inputs))
    assert json.loads(airc("info", model, "--json").stdout)["workspace"]["bytes"] < inputs["x"].nbytes / 2


@pytest.mark.parametrize("size", [[9, 45], ["h", "w"]], ids=["fixed", "symbolic"])
def test_windows_that_step_along_rows_and_repeated_channels_are_right(size, tmp_path):
    graph, x = Graph(), floats(2, 12, 9, 45)
    image, steps = graph.input("x", [2, 12, *size]), {"strides": [2, 2], "pads": [1] * 4}
    mixed = graph.Conv(image, graph.weight(12, 12, 1, 1))
    graph.outputs(
        graph.MaxPool(image, kernel_shape=[3, 3], **steps),
        graph.Conv(image, graph.weight(12, 1, 3, 3), group=12, **steps),
        graph.Conv(image, graph.weight(24, 1, 3, 3), group=12),
        graph.Conv(mixed, graph.weight(36, 1, 3, 3), group=12, **steps),
        graph.Relu(graph.Conv(mixed, graph.weight(15, 4, 3, 3), graph.weight(15), group=3)),
    )
    model = graph.save(tmp_path / "model.onnx")
    assert_close(run_model(model, {"x": x}), outputs_of(model, {"x": x}))
