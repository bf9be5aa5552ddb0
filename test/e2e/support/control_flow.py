"""Models with If, Loop, Scan and sizes that depend on data, each with some inputs and the options that it needs."""

import numpy as np

from graph import Graph, floats


def loop_body(path, *carried):
    body = Graph(path=path)
    body.input(f"{path}/round", [], np.int64)
    body.input(f"{path}/going", [], bool)
    return body, f"{path}/round", f"{path}/going", *(body.input(f"{path}/{name}", None) for name in carried)


def branches():
    """Both read the graph around them, and their results differ in shape."""
    graph, yes, no = Graph(), Graph(path="yes"), Graph(path="no")
    x = graph.Tanh(graph.input("x", ["n", 40]))
    yes.outputs(yes.MatMul(x, yes.weight(40, 40, scale=0.1)), yes.Identity(x))
    no.outputs(no.Concat(x, x, axis=0), no.Neg(x))
    flag = graph.Greater(graph.ReduceSum(x, keepdims=0), 0.0)
    graph.If(flag, then_branch=yes.proto, else_branch=no.proto, outputs=["a", "b"])
    graph.outputs(graph.Relu("a"), graph.Add("b", x))
    return graph, [{"x": floats(n, 40) + shift} for n, shift in [(3, 1), (3, -1), (700, 1), (701, -1), (0, 0)]], []


def swapping_loop():
    """Each carried value is made from the other, and one is transposed."""
    graph = Graph()
    x = graph.input("x", ["n", "n"])
    offset = graph.Sigmoid(x)
    body, count, going, a, b = loop_body("body", "a", "b")
    scaled = body.Mul(body.Add(a, offset), body.Cast(count, to=1))
    body.outputs(body.Identity(going), body.Transpose(b), body.Tanh(scaled), body.ReduceSum(a, keepdims=0))
    trips = graph.input("trips", [], np.int64)
    graph.Loop(trips, True, x, graph.Neg(x), body=body.proto, outputs=["a", "b", "sums"])
    graph.outputs("a", "b", "sums")
    feeds = [{"x": floats(n, n), "trips": np.array(trips)} for n, trips in [(3, 4), (1, 1), (190, 5)]]
    return graph, feeds, ["--dim", "a=0:5"]


def while_loop():
    """It ends on its data, and has a branch and a scan inside."""
    graph, yes, no, step = Graph(), Graph(path="yes"), Graph(path="no"), Graph(path="step")
    x = graph.input("x", ["n", 5])
    body, count, _, value = loop_body("body", "value")
    total = step.Add(step.input("total", [5]), step.input("row", [5]))
    step.outputs(total, step.Identity(total))
    yes.Scan(yes.weight(5), value, body=step.proto, num_scan_inputs=1, outputs=["last", "running"])
    yes.outputs(yes.Add(value, yes.Abs(yes.Tanh("running"))))
    no.outputs(no.Add(value, 0.5))
    grown = body.If(body.Equal(body.Mod(count, 2), 0), then_branch=yes.proto, else_branch=no.proto)
    body.outputs(body.Less(body.ReduceMin(grown, keepdims=0), 3.0), grown, body.ReduceMax(grown, axes=[1]))
    graph.Loop("", True, x, body=body.proto, outputs=["final", "peaks"])
    graph.outputs("final", graph.Sqrt(graph.Abs("peaks")))
    return graph, [{"x": floats(n, 5) + shift} for n, shift in [(4, 0), (1, 9), (33, -2)]], ["--dim", "final=0:40"]


def selection():
    """A measured size flows through a product and into other shapes."""
    graph = Graph()
    x = graph.input("x", ["n", 6])
    places = graph.NonZero(graph.Greater(graph.ReduceMax(x, axes=[1], keepdims=0), 1.0))
    rows = graph.MatMul(graph.Gather(x, graph.Squeeze(places, [0])), graph.weight(6, 20))
    graph.outputs(graph.Softmax(graph.Reshape(rows, [-1, 10])), graph.Shape(rows), places)
    return graph, [{"x": floats(n, 6) + shift} for n, shift in [(9, 0), (4, -9), (0, 0), (3000, 0)]], []


def durations():
    """As a speech model decides how long its output is."""
    graph = Graph()
    x = graph.input("x", [1, 4, "n"])
    length = graph.Cast(graph.ReduceSum(graph.Ceil(graph.Abs(x)), keepdims=0), to=7)
    steps = graph.Cast(graph.Range(0, length, 1, outputs=["frames"]), to=1)
    wave = graph.Sin(graph.Mul(graph.ReduceMean(x, axes=[2]), steps))
    graph.outputs(graph.ConvTranspose(wave, graph.weight(4, 2, 4), strides=[2], pads=[1, 1]))
    return graph, [{"x": floats(1, 4, n)} for n in (1, 7)], ["--dim", "frames=0:64"]


def data_slice():
    graph = Graph()
    x, ends = graph.input("x", ["n", 3]), graph.input("ends", [2], np.int64)
    graph.outputs(*(graph.Slice(x, graph.Gather(ends, [0]), graph.Gather(ends, [1]), [0], [step]) for step in (2, -1)))
    return graph, [{"x": floats(7, 3), "ends": np.array(ends)} for ends in [(1, -1), (-2, -99), (5, 99), (3, 3)]], []


MODELS = [branches, swapping_loop, while_loop, selection, durations, data_slice]
