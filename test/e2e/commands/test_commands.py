"""The commands and their options, on the demo's model."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from driver import DIGIT_SAMPLE, DIGITS, airc, compile_model, load_outputs, manifest, run_model
from graph import Graph, floats
from oracle import assert_close, assert_equal, outputs_of

COMMANDS = {
    "compile": ["-o", "--name", "--target", "--cpu", "--dim", "--shape", "--const", "--emit"],
    "run": ["--input", "--output-dir", "--threads", "--dim"],
    "test": [],
    "bench": ["--input", "--threads", "--iterations", "--json"],
    "info": ["--json"],
    "opt": ["--passes", "--print-after-all", "--time-passes"],
    "operators": [],
}
SAMPLE = {"image": np.load(DIGIT_SAMPLE)}


def test_help_lists_the_commands():
    assert set(COMMANDS) <= set(airc("--help").stdout.split())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_lists_the_options(command):
    text = airc(command, "--help").stdout
    assert [word for word in [command, *COMMANDS[command]] if word not in text] == []


def test_the_demo_model_reads_its_sample_as_a_3():
    outputs = run_model(DIGITS, SAMPLE)
    assert outputs[0].argmax() == 3
    assert_close(outputs, outputs_of(DIGITS, SAMPLE))


def test_run_reads_a_tensor_proto(tmp_path):
    onnx.save_tensor(numpy_helper.from_array(SAMPLE["image"]), tmp_path / "image.pb")
    airc("run", DIGITS, "--input", f"image={tmp_path / 'image.pb'}", "--output-dir", tmp_path / "out")
    assert_close(load_outputs(tmp_path / "out"), outputs_of(DIGITS, SAMPLE))


def test_run_compiles_once_for_every_batch_size(tmp_path):
    log, compiler = tmp_path / "log", tmp_path / "logging-cc"
    compiler.write_text(f'#!/bin/sh\necho "$@" >>"{log}"\nexec cc "$@"\n')
    compiler.chmod(0o755)
    env = {"CC": str(compiler), "CFLAGS": "-O1 -DFROM_THE_USER", "AIRC_CACHE": str(tmp_path / "cache")}
    for batch in (2, 7):
        inputs = {"image": floats(batch, 1, 8, 8)}
        assert_close(run_model(DIGITS, inputs, env=env), outputs_of(DIGITS, inputs))
    assert sum("-DFROM_THE_USER" in line for line in log.read_text().splitlines()) == 1
    assert any((tmp_path / "cache").iterdir())


def reshape_model(path):
    graph = Graph()
    graph.output(graph.Reshape(graph.input("x", [2, 6]), graph.input("shape", [2], np.int64)))
    return graph.save(path)


def test_run_binds_a_shape_input_as_a_constant(tmp_path):
    model, x = reshape_model(tmp_path / "model.onnx"), floats(2, 6)
    for shape in ([3, 4], [12, 1]):
        assert_equal(run_model(model, {"x": x, "shape": np.array(shape)}), [x.reshape(shape)])


def test_const_removes_an_input(tmp_path):
    np.save(tmp_path / "shape.npy", np.array([4, 3]))
    model = reshape_model(tmp_path / "model.onnx")
    listed = manifest(compile_model(model, tmp_path / "out", "--const", f"shape={tmp_path / 'shape.npy'}"))
    assert [tensor["name"] for tensor in listed["inputs"]] == ["x"]
    assert listed["outputs"][0]["shape"] == [4, 3]


@pytest.mark.parametrize("option", [("--dim", "batch=4"), ("--shape", "image=4x1x8x8")], ids=["dim", "shape"])
def test_a_dimension_can_be_fixed(tmp_path, option):
    listed = manifest(compile_model(DIGITS, tmp_path / "out", *option))
    assert listed["dims"] == []
    assert listed["outputs"][0]["shape"] == [4, 10]


def test_info_shows_the_interface_and_the_modules():
    text = airc("info", DIGITS).stdout
    words = ["image", "probabilities", "batch", "features", "conv2", "classifier", "hidden"]
    assert [word for word in words if word not in text] == []


def test_info_counts_two_flops_for_a_multiply_and_add(tmp_path):
    graph = Graph()
    graph.output(graph.MatMul(graph.input("x", ["rows", 20]), graph.weight(20, 30)))
    info = json.loads(airc("info", "--json", graph.save(tmp_path / "model.onnx"), "--dim", "rows=7").stdout)
    assert info["flops"] == 2 * 7 * 20 * 30


def test_bench_prints_json():
    options = ["--input", f"image={DIGIT_SAMPLE}", "--threads", 2, "--iterations", 3, "--json"]
    report = json.loads(airc("bench", DIGITS, *options).stdout)
    assert (report["format"], report["version"]) == ("airc-bench", 1)
    assert isinstance(report["median_ms"], float)


def test_bench_makes_up_inputs_whose_indices_are_in_range(lookup_model):
    assert "ms" in airc("bench", lookup_model, "--iterations", 3).stdout


@pytest.mark.parametrize("level", ["tensor", "dag", "loop"])
def test_opt_prints_what_it_reads(tmp_path, level):
    text = compile_model(DIGITS, tmp_path / "out", "--emit", level) / "net.air"
    assert airc("opt", text).stdout.splitlines() == text.read_text().splitlines()


@pytest.mark.parametrize(("cpu", "warns"), [("avx2", True), ("generic", False)])
def test_compile_warns_of_scalar_code_on_a_target_with_vectors(cpu, warns, tmp_path):
    graph = Graph()
    with graph.module("warp"):
        graph.outputs(graph.Tan(graph.input("x", [1000, 1000])))
    said = airc("compile", graph.save(tmp_path / "model.onnx"), "-o", tmp_path / "out", "--cpu", cpu).stderr
    assert (
        bool(re.fullmatch(r"warning: Elementwise in /warp runs as scalar code, .* `tan` has no vector form\n", said))
        == warns
    )
