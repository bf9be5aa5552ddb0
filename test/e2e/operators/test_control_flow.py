"""If, Loop, Scan, functions, and sizes that depend on data, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper

from control_flow import MODELS, durations, loop_body, while_loop
from driver import SANITIZED, airc, compile_model, error_of, json_of, make, run_model, run_program
from gpu import CUDA, stand_in
from graph import Graph, floats
from oracle import assert_close, outputs_of


@pytest.mark.parametrize("make_model", MODELS)
def test_one_sanitised_program_is_right_for_all_data(make_model, tmp_path):
    graph, feeds, options = make_model()
    model = graph.save(tmp_path / "model.onnx")
    folder = make(compile_model(model, tmp_path / "out", "--checked", *options), "net", SANITIZED)
    for inputs in feeds:
        for threads in (1, 3):
            assert_close(run_program(folder, inputs, threads), outputs_of(model, inputs))


@pytest.mark.parametrize("make_model", MODELS)
def test_cuda_gives_the_same(make_model, tmp_path):
    graph, feeds, options = make_model()
    model = graph.save(tmp_path / "model.onnx")
    airc("compile", model, "-o", tmp_path / "air", "--emit", "tensor", *options)
    for inputs in feeds[:2]:
        outputs = run_model(tmp_path / "air/model.air", inputs, *CUDA, env=stand_in("forward"))
        assert_close(outputs, outputs_of(model, inputs))


@pytest.mark.parametrize("level", ["tensor", "dag", "loop"])
def test_the_text_form_keeps_repeats_and_measures(level, tmp_path):
    graph, _, options = while_loop()
    model = graph.save(tmp_path / "model.onnx")
    direct = compile_model(model, tmp_path / "direct", *options)
    text = compile_model(model, tmp_path / "text", "--emit", level, *options)
    assert (compile_model(text / "net.air", tmp_path / "out") / "net.c").read_text() == (direct / "net.c").read_text()


def test_the_other_commands_take_a_model_with_control_flow(tmp_path):
    graph, _, options = while_loop()
    model = graph.save(tmp_path / "model.onnx")
    assert "measured    final up to 40" in airc("info", model, *options).stdout
    assert "Assign" in {node["kind"] for node in json_of("dag", model, *options)["nodes"]}
    assert json_of("profile", model, *options, "--iterations", 2, "--json")["total_ms"] > 0
    airc("verify", model, *options)


def test_a_size_without_a_bound_is_refused_and_one_past_its_bound_fails_the_run(tmp_path):
    graph, feeds, _ = durations()
    model = graph.save(tmp_path / "model.onnx")
    assert "give one with --dim 'frames=0:N'" in error_of("compile", model, "-o", tmp_path / "out")
    np.save(tmp_path / "x.npy", feeds[1]["x"])
    options = ["--dim", "frames=0:8", "--input", f"x={tmp_path / 'x.npy'}", "--output-dir", tmp_path / "out"]
    assert "past its bound" in error_of("run", model, *options)


def test_a_loop_that_outruns_its_bound_fails_the_run(tmp_path):
    graph, feeds, _ = while_loop()
    np.save(tmp_path / "x.npy", feeds[0]["x"])
    options = ["--dim", "final=0:2", "--input", f"x={tmp_path / 'x.npy'}", "--output-dir", tmp_path / "out"]
    assert "past its bound" in error_of("run", graph.save(tmp_path / "model.onnx"), *options)


def test_a_carried_value_may_double(tmp_path):
    graph = Graph()
    body, _, going, value = loop_body("body", "value")
    body.outputs(body.Identity(going), body.Concat(value, value, axis=0))
    graph.outputs(graph.Loop(3, "", graph.input("x", [2]), body=body.proto))
    model, inputs = graph.save(tmp_path / "model.onnx"), {"x": floats(2)}
    assert_close(run_model(model, inputs), outputs_of(model, inputs))


def test_the_rows_of_a_scan_need_no_reader(tmp_path):
    graph, body = Graph(), Graph(path="body")
    total = body.Add(body.input("total", None), body.input("row", None))
    body.outputs(total, body.Identity(total))
    graph.outputs(
        graph.Scan(graph.input("x", [2]), np.ones((3, 2)), body=body.proto, num_scan_inputs=1, outputs=["y", "rows"])
    )
    assert run_model(graph.save(tmp_path / "model.onnx"), {"x": np.float32([1, 2])})[0].tolist() == [4, 5]


def function(name, nodes, inputs=("x",), **options):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs, ["y"], nodes, opsets, **options)


def test_functions_take_attributes_defaults_and_absent_inputs(tmp_path):
    leak = helper.make_node("LeakyRelu", ["clipped"], ["y"])
    leak.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    leak.attribute[0].ref_attr_name = "slope"
    inner = [helper.make_node("Clip", ["x", "low"], ["clipped"]), leak]
    outer = [helper.make_node("Leak", ["x"], ["t"], domain="local"), helper.make_node("Neg", ["t"], ["y"])]
    graph = Graph()
    graph.functions = [
        function("Leak", inner, ["x", "low"], attribute_protos=[helper.make_attribute("slope", 0.5)]),
        function("Outer", outer),
    ]
    x = graph.input("x", [3])
    with graph.module("block"):
        graph.outputs(graph.Leak(x, -2.0, domain="local", slope=0.25), graph.Outer(x, domain="local"))
    airc("extract", graph.save(tmp_path / "model.onnx"), "--module", "block", "-o", tmp_path / "part.onnx")
    outputs = run_model(tmp_path / "part.onnx", {"x": np.float32([-4, -1, 2])})
    assert [output.tolist() for output in outputs] == [[-0.5, -0.25, 2], [2, 0.5, -2]]


def calls(*names):
    tensors = ["x", *(f"t{i}" for i in range(len(names) - 1)), "y"]
    return [helper.make_node(name, [tensors[i]], [tensors[i + 1]], domain="local") for i, name in enumerate(names)]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ([function("F0", calls("F1")), function("F1", calls("F0"))], "calls itself"),
        ([function("F0", calls("Absent"))], "local.Absent: 1 node(s)"),
    ],
    ids=["cycle", "unknown"],
)
def test_functions_that_cannot_be_written_out_are_refused(functions, message, tmp_path):
    graph = Graph()
    graph.functions = functions
    graph.outputs(graph.F0(graph.input("x", [3]), domain="local"))
    assert message in error_of("info", graph.save(tmp_path / "model.onnx"))
