"""The official ONNX node cases in the onnx wheel, and the rule for which of them airc must pass."""

import functools
import re
from pathlib import Path

import onnx
from onnx import AttributeProto, TensorProto

SUITE = Path(onnx.__file__).parent / "backend/test/data/node"

TYPES = {"FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL"} | {
    f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)
}
# Random numbers, image decoding, sequences and optionals.
FOREIGN_OPERATORS = re.compile("Random|Bernoulli|Multinomial|ImageDecoder|(?<!Reverse)Sequence|Optional")


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from nodes(attribute.g)


def is_training(node):
    if node.op_type == "Dropout":
        return len(node.input) == 3
    return any(attribute.name == "training_mode" and attribute.i for attribute in node.attribute)


def in_scope(graph):
    """No strings, sequences, optionals, randomness, training, images, other domains, 8-bit floats or sub-byte types."""
    types = {TensorProto.DataType.Name(value.type.tensor_type.elem_type) for value in [*graph.input, *graph.output]}
    return types <= TYPES and not any(
        node.domain not in ("", "ai.onnx") or is_training(node) or FOREIGN_OPERATORS.search(node.op_type)
        for node in nodes(graph)
    )


@functools.cache
def cases_in_scope():
    """Maps the folder of each case to the operators that it uses."""
    graphs = ((path.parent, onnx.load(path).graph) for path in sorted(SUITE.glob("*/model.onnx")))
    return {folder: {node.op_type for node in nodes(graph)} for folder, graph in graphs if in_scope(graph)}
