"""Random graphs against ONNX Runtime. $AIRC_RANDOM_GRAPHS says how many."""

import os

import pytest

from driver import run_model
from oracle import assert_close, outputs_of
from random_graph import RandomGraph

COUNT = int(os.environ.get("AIRC_RANDOM_GRAPHS") or 24)
CFLAGS = "-O0 -Wall -Wextra -Werror"


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_graph_matches_onnx_runtime(seed, tmp_path):
    case = RandomGraph(seed)
    model = case.graph.save(tmp_path / "model.onnx")
    cpu = "generic" if seed % 4 == 3 else "native"
    for inputs in case.feeds:
        expected = outputs_of(model, inputs)
        for threads in (1, 3):
            assert_close(run_model(model, inputs, "--cpu", cpu, "--threads", threads, env={"CFLAGS": CFLAGS}), expected)
