"""The gradients of each operator and of control flow, against finite differences."""

import random
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from control_flow import MODELS
from differences import Differences
from gpu import CUDA, stand_in
from graph import Graph, floats
from node_suite import cases_in_scope, is_tensor

STRICT = {"CFLAGS": "-O1 -Wall -Wextra -Werror -DAIRC_MIN_TASKS=0"}
BATCHES = 2
SAMPLE = 100
# Finite differences say nothing of these.
UNSUITABLE = re.compile(
    "|".join(
        [
            "_empty_set|_acosh_example|_pow$|_castlike_DOUBLE|_mask_causal$",  # They give NaN or infinity, or nearly.
            "_sign$|_unique|_l2normalization_axis_0",  # They jump at their inputs.
            "_onehot|_range_|_melweight",  # Their floats decide shapes.
            "_dequantizelinear|_causal_expanded|_linear_attention.*_expanded",  # They keep a float32 of their own.
        ]
    )
)


def is_suitable(case):
    graph = onnx.load(case / "model.onnx").graph
    sides = [[value.type.tensor_type.elem_type for value in side] for side in (graph.input, graph.output)]
    is_usual = all(max(side, default=0) <= TensorProto.UINT64 and TensorProto.FLOAT16 not in side for side in sides)
    has_floats = all(TensorProto.FLOAT in side for side in sides)
    return (
        is_usual
        and has_floats
        and all(map(is_tensor, [*graph.input, *graph.output]))
        and not UNSUITABLE.search(case.name)
    )


def check_case(case, folder):
    model = onnx.load(case / "model.onnx")
    inputs = {
        value.name: numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/input_{index}.pb"))
        for index, value in enumerate(model.graph.input)
    }
    wide = Differences(model, inputs, folder)
    if model.graph.node[0].op_type in ("Resize", "Upsample"):
        wide.names = wide.names[:1]
    try:
        return wide.check(wide.gradients("--reference"))
    except AssertionError as error:
        raise AssertionError(f"{case.name}: {error}") from error


@pytest.fixture(scope="module")
def cases():
    return list(filter(is_suitable, cases_in_scope()))


@pytest.mark.parametrize("batch", range(BATCHES))
def test_a_sample_of_the_official_cases_has_the_right_gradients(cases, batch, tmp_path):
    sample = random.Random(0).sample(cases, SAMPLE)[batch::BATCHES]
    assert sum(check_case(case, tmp_path) for case in sample) >= len(sample)


@pytest.mark.full
@pytest.mark.parametrize("batch", range(BATCHES))
def test_all_official_cases_have_the_right_gradients(cases, batch, tmp_path):
    assert sum(check_case(case, tmp_path) for case in cases[batch::BATCHES]) >= len(cases[batch::BATCHES])


def recurrent(operator, gates, **attributes):
    def make():
        graph, count = Graph(), 2 if attributes.get("direction") == "bidirectional" else 1
        x = graph.input("x", ["steps", "batch", 3])
        weights = [graph.weight(count, gates * 4, *rest, scale=0.5) for rest in ([3], [4])]
        lengths = graph.input("lengths", ["batch"], np.int32)
        state = graph.input("state", [count, "batch", 4])
        outputs = ["all", "last", "cell"][: 3 if operator == "LSTM" else 2]
        graph.node(
            operator,
            x,
            *weights,
            graph.weight(count, gates * 8),
            lengths,
            state,
            hidden_size=4,
            outputs=outputs,
            **attributes,
        )
        feed = {"x": floats(5, 2, 3), "lengths": np.array([5, 3], np.int32), "state": floats(count, 2, 4)}
        return graph.outputs(*outputs), [feed], []

    make.__name__ = operator
    return make


def repeated_indices():
    """The last write to a place wins, and the others have no gradient."""
    graph = Graph(opset=18)
    x, updates = graph.input("x", ["n", 3]), graph.input("updates", [6, 3])
    rows = graph.input("rows", [6, 1], np.int64)
    wide_rows = graph.Expand(rows, [6, 3])
    graph.outputs(
        graph.ScatterND(graph.Sin(x), rows, updates),
        *(graph.ScatterElements(x, wide_rows, updates, reduction=name) for name in ("none", "add", "mul", "max")),
        graph.ReduceProd(graph.Gather(x, rows), [0]),
    )
    return (
        graph,
        [{"x": floats(4, 3), "updates": floats(6, 3, seed=1), "rows": np.array([[1], [3], [1], [0], [1], [3]])}],
        [],
    )


CONTROL = [
    *MODELS,
    recurrent("LSTM", 4, direction="bidirectional"),
    recurrent("GRU", 3, direction="reverse", linear_before_reset=1),
    recurrent("RNN", 1),
    repeated_indices,
]


@pytest.mark.parametrize("make_model", CONTROL)
def test_gradients_go_through_control_flow(make_model, tmp_path):
    graph, feeds, options = make_model()
    for inputs in feeds[:2]:
        wide = Differences(graph.model(), inputs, tmp_path, options=options)
        expected = wide.gradients("--reference")
        assert wide.check(expected) == len(expected)
        for got, wanted in zip(wide.gradients("--checked", "--threads", 3, env=STRICT), expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("make_model", CONTROL)
def test_cuda_gives_the_same_gradients(make_model, tmp_path):
    graph, feeds, options = make_model()
    wide = Differences(graph.model(), feeds[0], tmp_path, options=options)
    for got, wanted in zip(wide.gradients(*CUDA, env=stand_in()), wide.gradients("--reference"), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-12)
