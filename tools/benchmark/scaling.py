"""How the time of `airc compile` grows with the number of nodes, and how long awkward models take to build."""

import shutil
import statistics
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmark import measure, models, report, slow_builds

SIZES = [10_000, 100_000]
BASELINE = "minilm.onnx"
OPERATORS = ["Tanh", "Add", "MatMul", "Relu", "Softmax", "Mul"]
WIDTH = 8


def add_node(graph: onnx.GraphProto, operator: str, inputs: list[str]) -> str:
    number = len(graph.node)
    graph.node.append(helper.make_node(operator, inputs, [f"t{number}"], f"/m{number // 100}/n{number}"))
    return f"t{number}"


def add_step(graph: onnx.GraphProto, number: int, x: str) -> str:
    operator = OPERATORS[number % len(OPERATORS)]
    return add_node(graph, operator, [x, "w"] if operator in ("Add", "Mul", "MatMul") else [x])


def deep(graph: onnx.GraphProto, nodes: int) -> str:
    """One chain."""
    x = "x"
    for number in range(nodes):
        x = add_step(graph, number, x)
    return x


def wide(graph: onnx.GraphProto, nodes: int) -> str:
    """Branches of two nodes, each with a weight of its own, that all meet in one Sum."""
    ends = []
    for number in range(nodes // 2):
        graph.initializer.append(numpy_helper.from_array(np.full(WIDTH, number + 0.5, np.float32), f"c{number}"))
        ends.append(add_step(graph, number, add_node(graph, "Add", ["x", f"c{number}"])))
    return add_node(graph, "Sum", ends)


def write(shape: Callable[[onnx.GraphProto, int], str], nodes: int, path: Path) -> Path:
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [WIDTH, WIDTH])
    graph = helper.make_graph([], "graph", [x], [], [numpy_helper.from_array(np.ones((WIDTH, WIDTH), np.float32), "w")])
    graph.output.append(onnx.ValueInfoProto(name=shape(graph, nodes)))
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def graphs_table(rounds: int, scratch: Path) -> str:
    rows = []
    for shape in (deep, wide):
        files = [write(shape, nodes, scratch / f"{nodes}.onnx") for nodes in SIZES]
        times = [
            [measure.seconds([measure.AIRC, "compile", file, "-o", scratch / "out"]) for file in files]
            for _ in range(rounds)
        ]
        small, large = map(statistics.median, zip(*times, strict=True))
        growth = report.speed([large / small for small, large in times])
        rows.append([shape.__name__, f"{small:.2f}", f"{large:.1f}", growth])
    header = ["Graph", *(f"{nodes:,} nodes, s" for nodes in SIZES), "Growth"]
    return report.table(header, rows)


def build_seconds(arguments: slow_builds.Arguments, folder: Path) -> tuple[float, float]:
    """Of airc, and of a `make` that runs one compiler at a time."""
    shutil.rmtree(folder, ignore_errors=True)
    built = measure.build(Path(arguments[0]), folder, *map(str, arguments[1:]))
    return built.airc_seconds, built.cc_seconds


def builds_table(rounds: int, scratch: Path) -> str:
    cases: dict[str, slow_builds.Arguments] = {"MiniLM-L6": [models.fetch(BASELINE)]}
    for name, make in slow_builds.MODELS.items():
        folder = scratch / f"model{len(cases)}"
        folder.mkdir()
        cases[name] = make(folder)
    times = [{name: build_seconds(case, scratch / "out") for name, case in cases.items()} for _ in range(rounds)]

    def ratios(name: str, other: str) -> list[float]:
        return [sum(seconds[name]) / sum(seconds[other]) for seconds in times]

    rows = []
    for name in cases:
        medians = [f"{statistics.median(seconds[name][side] for seconds in times):.2f}" for side in (0, 1)]
        rows.append([name, *medians, report.speed(ratios(name, "MiniLM-L6"))])
    growth = ratios(slow_builds.MANY_LAUNCHES, slow_builds.FEW_LAUNCHES)
    table = report.table(["Model", "`airc compile`, s", "`make`, s", "Over MiniLM"], rows)
    return f"{table}\n\nTen times the launches take {report.speed(growth)} the time."


def benchmark(rounds: int, scratch: Path) -> None:
    print(f"{report.processor()}. Each figure is the median of {rounds} rounds.")
    print(f"\n{graphs_table(rounds, scratch)}", flush=True)
    print(f"\n{builds_table(rounds, scratch)}")
