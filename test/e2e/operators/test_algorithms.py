"""Fourier transforms and NonMaxSuppression, at sizes where the algorithm shows."""

import json

import numpy as np
import pytest

from driver import airc, compile_model, make, run_program
from graph import Graph, floats
from oracle import assert_equal, outputs_of


def built(graph, tmp_path):
    folder = compile_model(graph.save(tmp_path / "model.onnx"), tmp_path / "out")
    make(folder, "net", "CFLAGS=-O1")
    return folder


def assert_transforms(outputs, signal, real):
    values = signal[..., 0].astype("f8") + 1j * signal[..., 1]
    one_sided = np.fft.rfft(real[..., 0].astype("f8"), axis=1)
    wanted = [np.fft.fft(values, axis=1), np.fft.ifft(values, axis=1), one_sided]
    for got, exact in zip(outputs, wanted, strict=False):
        assert np.abs(got[..., 0] + 1j * got[..., 1] - exact).max() < 2e-6 * np.abs(exact).max()
    assert np.abs(outputs[3] - real).max() < 5e-6 * np.abs(real).max()


def transforms(length):
    graph = Graph(opset=20)
    x, real, axis = graph.input("x", [2, length, 3, 2]), graph.input("real", [2, length, 3, 1]), np.int64(1)
    size = graph.Gather(graph.Shape(real), axis)
    spectrum = graph.DFT(real, "", axis, onesided=1)
    back = graph.DFT(spectrum, size, axis, onesided=1, inverse=1)
    graph.outputs(graph.DFT(x, "", axis), graph.DFT(x, "", axis, inverse=1), spectrum, back)
    return graph


# One stage, two, three, a large prime among the factors, and one too large for a stage.
@pytest.mark.parametrize("length", [31, 400, 4096, 2 * 113, 1009])
def test_a_transform_of_a_fixed_length_is_right(length, tmp_path):
    inputs = {"x": floats(2, length, 3, 2), "real": floats(2, length, 3, 1)}
    assert_transforms(run_program(built(transforms(length), tmp_path), inputs, 2), *inputs.values())


def test_the_first_and_the_middle_bin_of_a_real_signal_are_real(tmp_path):
    graph, lengths = Graph(), (20, 64, 400, 1024)
    x = graph.input("x", [1, 2000, 1])
    graph.outputs(*(graph.STFT(x, 100, "", length) for length in lengths))
    for bins in run_program(built(graph, tmp_path), {"x": floats(1, 2000, 1)}):
        assert not bins[:, :, [0, -1], 1].any()


def test_a_transform_of_a_symbolic_length_is_right(tmp_path):
    folder = built(transforms("n"), tmp_path)
    for length in (1, 2, 3, 16, 17, 1000):
        inputs = {"x": floats(2, length, 3, 2), "real": floats(2, length, 3, 1)}
        assert_transforms(run_program(folder, inputs, 2), *inputs.values())


@pytest.mark.parametrize("length", [2**20, 1_000_003])
def test_the_work_of_a_transform_is_not_quadratic(length, tmp_path):
    graph = Graph(opset=20)
    graph.outputs(graph.DFT(graph.input("x", [1, length, 2])))
    info = json.loads(airc("info", graph.save(tmp_path / "model.onnx"), "--json").stdout)
    assert 0 < info["flops"] < 2**34


@pytest.mark.parametrize("centres", [0, 1])
def test_suppression_picks_what_onnx_runtime_picks_over_many_chunks(centres, tmp_path):
    graph = Graph()
    shapes = {"boxes": ["b", "n", 4], "scores": ["b", "c", "n"], "overlap": [1], "least": [1]}
    boxes, scores, overlap, least = (graph.input(name, shape) for name, shape in shapes.items())
    limit = graph.input("limit", [1], np.int64)
    graph.outputs(graph.NonMaxSuppression(boxes, scores, limit, overlap, least, center_point_box=centres))
    folder, random = built(graph, tmp_path), np.random.default_rng(0)
    for count, side, most, threshold in [
        (1500, 300, 2**62, 0),
        (1500, 20, 40, 0),
        (900, 99, 7, 0.9),
        (9, 5, 3, 2),
        (9, 5, 0, 0),
    ]:
        corners, sizes = random.random((2, count, 2), "f4") * side, random.random((2, count, 2), "f4") * 20
        inputs = {
            "boxes": np.concatenate([corners, sizes if centres else corners + sizes - 5], 2),
            "scores": random.random((2, 3, count), "f4").round(2),  # With ties.
            "overlap": np.float32([0.3]),
            "least": np.float32([threshold]),
            "limit": np.int64([most]),
        }
        assert_equal(run_program(folder, inputs, 2), outputs_of(tmp_path / "model.onnx", inputs))
