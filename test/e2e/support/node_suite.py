"""The official ONNX test cases in the onnx wheel, and the rule for which of them airc must pass."""

import functools
import re
from pathlib import Path

import onnx
from onnx import AttributeProto, TensorProto

from driver import airc

SUITE = Path(onnx.__file__).parent / "backend/test/data/node"

DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
FOREIGN_OPERATORS = re.compile("Random|Bernoulli|Multinomial|ImageDecoder")
# Its loop appends vectors to a sequence that starts with a scalar, as many times as an input says.
MIXED_RANKS = {"test_loop16_seq_none"}
# Where the true value is 0, these expect 1.9e-7, the rounding error of NumPy's FFT. The suite allows 1e-7.
INEXACT = {"test_dft_inverse", "test_dft_inverse_opset19"}
# PyTorch and ONNX Runtime agree against the stored outputs of these.
DISPUTED = {
    "test_maxunpool_export_with_output_shape",
    "test_resize_downsample_scales_cubic_align_corners",
    "test_resize_downsample_scales_linear_align_corners",
}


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
    """No strings, randomness, training, images or preview operators."""
    has_strings = any(value.type.tensor_type.elem_type == TensorProto.STRING for value in [*graph.input, *graph.output])
    return not has_strings and not any(
        node.domain not in DOMAINS or is_training(node) or FOREIGN_OPERATORS.search(node.op_type)
        for node in nodes(graph)
    )


def is_tensor(value):
    return value.type.HasField("tensor_type")


@functools.cache
def cases_in_scope(suite="node"):
    paths = sorted(SUITE.with_name(suite).glob("*/model.onnx"))
    return [path.parent for path in paths if in_scope(onnx.load(path).graph)]


def assert_cases_pass(cases, *options, env=None):
    cases = [case for case in cases if case.name not in INEXACT | DISPUTED | MIXED_RANKS]
    result = airc("test", *options, *cases, status=None, env=env)
    failures = [line for line in result.stdout.splitlines() if not line.startswith("PASS ")]
    assert failures == [f"{len(cases)} passed, 0 failed"], "\n".join([*failures, result.stderr])
    assert result.returncode == 0
