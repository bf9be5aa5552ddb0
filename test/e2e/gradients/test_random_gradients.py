"""Gradients of random graphs against finite differences. $AIRC_RANDOM_GRAPHS says how many."""

import os

import numpy as np
import pytest

from differences import Differences, run_gradients
from random_graph import STEPS, RandomGraph, classical, fused_attention, integer_product, small_weights

COUNT = int(os.environ.get("AIRC_RANDOM_GRAPHS") or 10)
# The others are of float32 by definition.
WIDE_STEPS = [step for step in STEPS if step not in (classical, fused_attention, integer_product, small_weights)]


def differentiable_case(seed, folder):
    """The first graph from this seed on that takes floats and gives some."""
    while True:
        case = RandomGraph(seed, WIDE_STEPS)
        inputs = case.feeds[-1 if seed % 3 == 0 else 0]
        wide = Differences(case.graph.model(), inputs, folder, seed)
        if wide.names and wide.cotangents:
            return case, inputs, wide
        seed += 1_000_003


@pytest.mark.parametrize("seed", range(COUNT))
def test_the_gradients_of_a_random_graph_match_finite_differences(seed, tmp_path):
    _, _, wide = differentiable_case(seed, tmp_path)
    assert wide.check(wide.gradients("--reference"), groups=3) > 0


@pytest.mark.parametrize("seed", range(COUNT // 2))
def test_compiled_gradients_match_the_evaluator(seed, tmp_path):
    case, inputs, wide = differentiable_case(seed, tmp_path)
    model = case.graph.save(tmp_path / "model.onnx")
    cotangents = {name: array.astype("f4") for name, array in wide.cotangents.items()}
    names = wide.names[seed % 2 :: 2] or wide.names
    options = [
        "--cpu",
        "generic" if seed % 4 == 3 else "native",
        "--threads",
        1 + seed % 3,
        *["--checked"] * (seed % 2),
    ]
    env = {"CFLAGS": "-O0 -Wall -Wextra -Werror -DAIRC_MIN_TASKS=0"}
    compiled = run_gradients(model, inputs, names, cotangents, *options, env=env)
    expected = run_gradients(model, inputs, names, cotangents, "--reference")
    # A gradient that cancels to nothing keeps the rounding errors of its terms.
    largest = max(np.abs(array).max(initial=1) for array in expected)
    for got, wanted in zip(compiled, expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4 * largest, strict=True)
