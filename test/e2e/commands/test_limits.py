"""Input past a stated limit is refused at once, and large input below it takes little memory."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from driver import AIRC, SANITIZED, compile_model, execute, make, run_program, save_inputs
from graph import Graph
from oracle import assert_equal


def capped(*arguments, megabytes=500, status=0):
    """The cap is on memory that is written to, so a mapped file does not count."""
    return execute(
        "sh", "-c", f'ulimit -d {megabytes * 1000}; ulimit -t 30; exec "$@"', "sh", AIRC, *arguments, status=status
    )


def ramp(graph, *shape):
    return graph.Sin(graph.Cast(graph.Reshape(graph.Range(0, int(np.prod(shape)), 1), shape), to=TensorProto.FLOAT))


def high_rank(graph, x):
    return graph.Reshape(x, [1] * 17)


def large_tensor(graph, x):
    return graph.Expand(x, [1 << 20, 1 << 20])


def large_constant(graph, x):
    return graph.Add(x, ramp(graph, 1 << 15, 1 << 15))


def dear_constant(graph, x):
    return graph.Add(x, graph.MatMul(ramp(graph, 4096, 8192), ramp(graph, 8192, 4096)))


def deep_nesting(graph, x):
    return calls(graph, x, 40, ["xy"])


def many_nodes(graph, x):
    return calls(graph, x, 25, ["xt", "ty"])


def calls(graph, x, count, steps):
    """Each function calls the next one for each step."""
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    for depth in range(count):
        callee = {"op_type": f"F{depth + 1}", "domain": "local"} if depth + 1 < count else {"op_type": "Neg"}
        nodes = [helper.make_node(inputs=[a], outputs=[b], **callee) for a, b in steps]
        graph.functions.append(helper.make_function("local", f"F{depth}", ["x"], ["y"], nodes, opsets))
    return graph.F0(x, domain="local")


REFUSALS = {
    high_rank: "rank 17 is past the limit of 16",
    large_tensor: "past the limit of 1 TiB",
    large_constant: "past the limit of 2 GiB",
    dear_constant: "past the limit of 2^34 operations",
    deep_nesting: "nested more than 32 deep",
    many_nodes: "more than 1000000 nodes",
}


@pytest.mark.parametrize("build", REFUSALS)
def test_a_model_past_a_limit_is_refused(build, tmp_path):
    graph = Graph()
    graph.outputs(build(graph, graph.input("x", [1])))
    assert (
        REFUSALS[build]
        in capped("compile", graph.save(tmp_path / "model.onnx"), "-o", tmp_path / "out", status=1).stderr
    )
    assert not (tmp_path / "out").exists()


def test_a_huge_constant_of_one_value_takes_no_memory(tmp_path):
    graph = Graph()
    graph.outputs(graph.Add(graph.input("x", [1]), graph.Sin(graph.ConstantOfShape([1 << 18, 1 << 18]))))
    capped("compile", graph.save(tmp_path / "model.onnx"), "-o", tmp_path, "--name", "net")
    assert (tmp_path / "net.weights").stat().st_size < 4096


@pytest.mark.full
def test_a_model_over_2_gb_is_never_loaded(tmp_path):
    rows, width = 600_000, 1024
    data = np.memmap(tmp_path / "table", np.float32, "w+", shape=(rows, width))
    data[[0, -1]] = np.arange(2 * width).reshape(2, width)
    data.flush()
    graph = Graph()
    table = graph.proto.initializer.add(name="table", data_type=TensorProto.FLOAT, dims=data.shape)
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table")
    graph.outputs(graph.Gather("table", graph.input("ids", [2], np.int64)))
    capped("compile", graph.save(tmp_path / "model.onnx"), "-o", tmp_path / "out", "--name", "net", megabytes=200)
    assert_equal(run_program(make(tmp_path / "out", "net"), {"ids": np.array([-1, 0])}), [np.array(data[[-1, 0]])])
    (tmp_path / "out/net.weights").unlink()


def test_dividing_by_zero_and_indexing_out_of_range_are_clean_under_the_sanitizers(tmp_path):
    graph = Graph()
    for dtype in ("i1", "u1", "i4", "i8"):
        a, b = (graph.input(f"{name}_{dtype}", [20], dtype) for name in "ab")
        graph.outputs(graph.Div(a, b), graph.Mod(a, b), graph.Mod(a, b, fmod=1), graph.Mul(a, a))
    x, ids = graph.input("x", [4, 20]), graph.input("ids", [4, 1], np.int64)
    updates = graph.Slice(x, [0], [1], [1])
    graph.outputs(graph.Gather(x, ids), graph.GatherND(x, ids), graph.GatherElements(x, ids, axis=1))
    graph.outputs(
        graph.ScatterND(x, ids, x), graph.ScatterElements(x, ids, updates), graph.Cast(x, to=TensorProto.INT32)
    )
    folder = make(compile_model(graph.save(tmp_path / "model.onnx"), tmp_path / "out"), "net", SANITIZED)

    inputs = {}
    for dtype in ("i1", "u1", "i4", "i8"):
        inputs[f"a_{dtype}"] = np.full(20, np.iinfo(dtype).min or 7, dtype)
        inputs[f"b_{dtype}"] = np.array([0, -1] * 10).astype(dtype)
    inputs |= {"x": np.resize(np.float32([np.nan, np.inf, -1e30]), (4, 20)), "ids": np.arange(4).reshape(4, 1)}
    assert not any(quotient[::2].any() for quotient in run_program(folder, inputs)[:16:4])
    for index in (20, -21, 2**31, -(2**63), 2**63 - 1):
        files = save_inputs(inputs | {"ids": np.full((4, 1), index)}, tmp_path).values()
        said = execute(folder / "net", "--weights", folder / "net.weights", *files, status=1).stderr
        assert "index" in said
        assert len(said.splitlines()) == 1
