"""Exports the calls of torch_calls.py, each as a model of its own."""

import contextlib
import io
import itertools
import logging
import warnings
from typing import NamedTuple

import onnx
import torch
from onnx import helper

from torch_calls import SIZES


class Variant(NamedTuple):
    exporter: str
    sizes: str
    opset: int


VARIANTS = [Variant(*row) for row in itertools.product(["script", "dynamo"], ["fixed", "dynamic"], [17, 20, 23])]


class Batch(torch.nn.Module):
    """Independent calls side by side."""

    def __init__(self, calls):
        super().__init__()
        self.calls = torch.nn.ModuleList(calls)
        self.eval()

    def forward(self, *tensors):
        rest = iter(tensors)
        return tuple(y for call in self.calls for y in call(*[next(rest) for _ in call.inputs]))


def subgraphs_of(node):
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def names_read_by(node):
    inner = [name for graph in subgraphs_of(node) for each in graph.node for name in names_read_by(each)]
    return {*node.input, *inner, *(value.name for graph in subgraphs_of(node) for value in graph.output)}


def rename(graph, new_name):
    """Renames tensors and dimensions, and drops what airc does not compute with."""
    graph.name = "graph"
    graph.ClearField("value_info")
    for value in graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.dim_param = new_name(dim.dim_param)
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    for node in graph.node:
        node.input[:], node.output[:] = (
            [name and new_name(name) for name in side] for side in (node.input, node.output)
        )
        for field in ("name", "doc_string", "metadata_props"):
            node.ClearField(field)
        for attribute in node.attribute:
            if attribute.HasField("t"):
                attribute.t.ClearField("name")
        for inner in subgraphs_of(node):
            rename(inner, new_name)
    for value in [*graph.input, *graph.initializer, *graph.output]:
        value.name = new_name(value.name)
        value.ClearField("metadata_props")


def part_of(model, inputs, outputs):
    """What computes the outputs. Its inputs are named by position, and equal parts are equal bytes."""
    needed, nodes = set(outputs), []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output) - {""}:
            nodes.insert(0, node)
            needed |= names_read_by(node)
    graph = helper.make_graph(
        nodes,
        "graph",
        [value for value in model.graph.input if value.name in inputs],
        [value for value in model.graph.output if value.name in outputs],
        [tensor for tensor in model.graph.initializer if tensor.name in needed],
    )
    names = {name: f"x{position}" for position, name in enumerate(inputs)}
    rename(graph, lambda name: names.setdefault(name, f"v{len(names)}"))
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=10, functions=model.functions)


def export_batch(calls, variant):
    inputs = [[f"in_{call.name}_{i}" for i in range(len(call.inputs))] for call in calls]
    outputs = [[f"out_{call.name}_{i}" for i in range(len(call(*call.tensors(SIZES[0]))))] for call in calls]
    axes = [given.named_axes() if variant.sizes == "dynamic" else {} for call in calls for given in call.inputs]
    arguments = Batch(calls), tuple(tensor for call in calls for tensor in call.tensors(SIZES[0]))
    options = {
        "input_names": [*itertools.chain(*inputs)],
        "output_names": [*itertools.chain(*outputs)],
        "opset_version": variant.opset,
    }
    if variant.exporter == "dynamo":
        shapes = (tuple(dict.fromkeys(named, torch.export.Dim.AUTO) for named in axes),)
        model = torch.onnx.export(*arguments, dynamic_shapes=shapes, verbose=False, **options).model_proto
    else:
        file = io.BytesIO()
        dynamic_axes = dict(zip(options["input_names"], axes, strict=True))
        torch.onnx.export(*arguments, file, dynamo=False, dynamic_axes=dynamic_axes, **options)
        model = onnx.load_from_string(file.getvalue())
    return {call.name: part_of(model, *names) for call, *names in zip(calls, inputs, outputs, strict=True)}


def export(calls, variant):
    """Each call's model by its name, or None if the exporter fails. A batch that fails is halved."""
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            return export_batch(calls, variant)
    except Exception:  # The exporters raise every kind.
        if len(calls) == 1:
            return {calls[0].name: None}
    return export(calls[: len(calls) // 2], variant) | export(calls[len(calls) // 2 :], variant)
