"""`airc extract` and --module: each part passes ONNX's checker, and gives what the whole model gives at its border."""

import numpy as np
import onnx
import pytest
from onnx import helper

import networks
from driver import airc, compile_model, error_of, json_of, manifest, run_model
from graph import Graph, floats, value_info
from oracle import assert_close, border_of

X = {"x": floats(3, 4)}
TOKENS = {name: np.arange(14).reshape(2, 7) % 2 for name in networks.TOKEN_INPUTS}


def extract(model, *modules, options=()):
    part = model.parent / "parts/part.onnx"
    part.parent.mkdir(exist_ok=True)
    airc("extract", model, *(word for module in modules for word in ("--module", module)), "-o", part, *options)
    return part


def border_names(model, inputs, *modules):
    return tuple(map(list, border_of(extract(model, *modules), model, inputs)))


def shape_of(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


@pytest.mark.parametrize("opset", [11, 20])
def test_every_module_of_an_encoder_extracts(opset, tmp_path):
    model = networks.Bert(opset).save(tmp_path / "bert.onnx")
    for module in ["/", *json_of("tags", model)["subgraph_info"]]:
        if "layer.0" not in module:
            border_of(extract(model, module), model, TOKENS)


def test_a_part_has_typed_borders_its_own_weights_and_its_tags(tmp_path):
    model = networks.Bert(20).save(tmp_path / "bert.onnx")
    part = extract(model, "pooler")
    graph = onnx.load(part).graph
    assert [shape_of(value) for value in [*graph.input, *graph.output]] == [["batch", "seq", 36], ["batch", 36]]
    assert [list(tensor.dims) for tensor in graph.initializer] == [[36, 36], [36]]
    assert json_of("tags", part)["node_tags"] == json_of("tags", model, "--module", "pooler")["node_tags"]
    fixed = extract(model, "pooler", options=["--dim", "batch=2", "--dim", "seq=7"])
    assert shape_of(onnx.load(fixed).graph.input[0]) == [2, 7, 36]


def test_module_compiles_and_runs_just_that_part(tmp_path):
    model = networks.Bert(20).save(tmp_path / "bert.onnx")
    given, made = border_of(extract(model, "layer.1.output"), model, TOKENS)
    assert_close(run_model(model, given, "--module", "layer.1.output"), made.values())
    described = manifest(compile_model(model, tmp_path / "out", "--module", "layer.1.output", "--dim", "batch=2"))
    assert [tensor["name"] for tensor in described["inputs"]] == list(given)
    modules = {module for launch in described["launches"] for module in launch["modules"]}
    assert modules == {f"/encoder/layer.1/output{below}" for below in ("", "/dense", "/LayerNorm")}


@pytest.mark.parametrize("second", ["fc", "fc_1"])
def test_a_module_that_is_called_twice_has_a_border_for_each_call_and_its_weights_once(second, tmp_path):
    graph = Graph()
    weight = graph.weight(4, 4)
    with graph.module("fc"):
        x = graph.MatMul(graph.input("x", [3, 4]), weight, outputs=["first"])
    with graph.module("act"):
        x = graph.Tanh(x, outputs=["between"])
    with graph.module(second):
        graph.output(graph.MatMul(x, weight, outputs=["second"]))
    model = graph.save(tmp_path / "model.onnx")
    assert border_names(model, X, "fc") == (["x", "between"], ["first", "second"])
    assert len(onnx.load(extract(model, "fc")).graph.initializer) == 1
    assert border_names(model, X, "fc", "act") == (["x"], ["second"])


def borrower():
    """The head uses a weight, a constant and a size that stand in the body."""
    graph = Graph()
    x = graph.input("x", ["n", 4])
    with graph.module("body"):
        weight = graph.weight(4, 4)
        transposed = graph.Transpose(weight)
        shift = graph.Constant(value=onnx.numpy_helper.from_array(floats(4), "shift"))
        shape = graph.Concat(graph.Gather(graph.Shape(x), [0]), [2, 2], axis=0)
        x = graph.Add(graph.MatMul(x, weight), shift, outputs=["hidden"])
    with graph.module("head"):
        x = graph.Add(graph.MatMul(graph.MatMul(x, weight), transposed), shift)
        graph.output(graph.Reshape(x, shape, outputs=["y"]), ["n", 2, 2])
    return graph


def test_weights_constants_and_sizes_from_another_module_come_along(tmp_path):
    model = borrower().save(tmp_path / "model.onnx")
    assert border_names(model, X, "body") == (["x"], ["hidden"])
    assert border_names(model, X, "head") == (["hidden"], ["y"])
    assert list(json_of("tags", extract(model, "head"))["subgraph_info"]) == ["/head"]


def test_what_only_dead_nodes_read_is_no_output(tmp_path):
    graph = Graph()
    x = graph.input("x", [3, 4])
    with graph.module("body"):
        graph.output(graph.Neg(x, outputs=["y"]))
        x = graph.Abs(x)
    with graph.module("dead"):
        graph.Tanh(x)
    model = graph.save(tmp_path / "model.onnx")
    assert border_names(model, X, "body") == (["x"], ["y"])
    assert "nothing uses the results" in error_of("extract", model, "--module", "dead", "-o", tmp_path / "part.onnx")


def test_external_data_goes_into_the_part(tmp_path):
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 0, "convert_attribute": True}
    model = borrower().save(tmp_path / "model.onnx", **options)
    assert border_names(model, X, "head") == (["hidden"], ["y"])
    assert [file.name for file in (tmp_path / "parts").iterdir()] == ["part.onnx"]
    for own in (model, tmp_path / "weights"):
        assert "would replace the model's own file" in error_of("extract", model, "--module", "head", "-o", own)


@pytest.mark.parametrize(("opset", "ir_version"), [(7, 3), (9, 4), (13, 7), (23, 11)])
def test_old_and_new_files_extract(opset, ir_version, tmp_path):
    graph = borrower().proto
    if ir_version < 4:
        graph.input.extend(value_info(tensor.name, tensor.dims) for tensor in graph.initializer)
    model = tmp_path / "model.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir_version), model)
    assert border_names(model, X, "head") == (["hidden"], ["y"])


def test_tags_in_custom_attributes_are_written_as_metadata(tmp_path):
    graph = Graph()
    graph.output(graph.Neg(graph.input("x", [4]), hierarchy_tag="/Net/Head", name="/head/Neg"))
    part = extract(graph.save(tmp_path / "model.onnx"), "Head")
    onnx.checker.check_model(part, full_check=True)
    assert {entry.key: entry.value for entry in onnx.load(part).graph.node[0].metadata_props} == {
        "winml.hierarchy.tag": "/Net/Head",
        "airc.aliases": '["/head"]',
    }


def test_a_model_that_airc_cannot_compile_extracts(tmp_path):
    model = networks.control_flow().save(tmp_path / "model.onnx")
    inputs = X | {"flag": np.array(True)}
    assert border_names(model, inputs, "choose") == (["flag", "scaled"], ["chosen"])
    assert border_names(model, inputs, "repeat") == (["scaled", "chosen"], ["repeated"])
    assert json_of("info", model, "--module", "head", "--json")["launches"] == 1


def test_a_part_of_such_a_part_extracts(tmp_path):
    model = networks.control_flow().save(tmp_path / "model.onnx")
    part = extract(extract(model, "choose", "repeat"), "repeat")
    border_of(part, model, X | {"flag": np.array(False)})


def test_a_border_of_unknown_type_is_refused_with_the_remedy(tmp_path):
    graph = networks.control_flow()
    del graph.proto.value_info[:]
    error = error_of("extract", graph.save(tmp_path / "model.onnx"), "--module", "head", "-o", tmp_path / "part.onnx")
    assert "onnx.shape_inference" in error
    assert not (tmp_path / "part.onnx").exists()


def test_a_size_that_depends_on_data_is_an_open_dimension_of_the_border(tmp_path):
    graph = Graph()
    with graph.module("find"):
        places = graph.NonZero(graph.input("x", [3, 4]), outputs=["places"])
    with graph.module("head"):
        graph.output(graph.Neg(places, outputs=["y"]), [2, None], np.int64)
    graph.proto.value_info.append(value_info(places, [2, None], np.int64))
    model = graph.save(tmp_path / "model.onnx")
    assert border_names(model, X, "find") == (["x"], ["places"])
    assert border_names(model, X, "head") == (["places"], ["y"])
