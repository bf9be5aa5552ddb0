"""Real models, each compiled once with symbolic dimensions, against ONNX Runtime."""

import json

import pytest

from benchmark import models
from benchmark.rows import images, tokens
from driver import airc, compile_model, make, run_program
from oracle import assert_close, session

pytestmark = pytest.mark.full


def assert_matches(name, cases, folder):
    model = models.fetch(name)
    make(compile_model(model, folder), "net")
    reference = session(model)
    for inputs in cases:
        expected = reference.run(None, inputs)
        for threads in (1, 2):
            assert_close(run_program(folder, inputs, threads), expected)


@pytest.mark.parametrize("name", ["minilm.onnx", "bert_ts.onnx", "bert_dy.onnx"])
def test_a_text_encoder_matches(name, tmp_path):
    assert_matches(name, [tokens(1, 1), tokens(1, 16), tokens(3, 37), tokens(1, 128)], tmp_path / "out")


@pytest.mark.parametrize("name", ["resnet_ts.onnx", "resnet_dy.onnx"])
def test_resnet_50_matches(name, tmp_path):
    assert_matches(name, [images(1), images(3)], tmp_path / "out")


@pytest.mark.parametrize("name", ["minilm.onnx", "bert_ts.onnx", "bert_dy.onnx", "resnet_ts.onnx", "resnet_dy.onnx"])
def test_the_memory_plan_is_within_a_tenth_of_its_lower_bound(name):
    workspace = json.loads(airc("info", "--json", models.fetch(name)).stdout)["workspace"]
    assert workspace["lower_bound"] <= workspace["bytes"] <= 1.1 * workspace["lower_bound"]
