"""Small graphs for the faults that test_torch_calls.py found, with the values that PyTorch gives."""

import numpy as np
import pytest

from driver import compile_model, execute, make, run_model, run_program, save_inputs
from graph import Graph
from oracle import assert_close, assert_equal

NAN = np.nan


@pytest.fixture
def run(tmp_path):
    return lambda graph, **inputs: run_model(graph.save(tmp_path / "model.onnx"), inputs)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_max_pool_indices_point_at_the_last_nan_or_the_first_maximum(run, dtype):
    graph = Graph()
    x = graph.input("x", [1, 1, 2, 6], dtype)
    for order in (0, 1):
        names = [f"y{order}", f"indices{order}"]
        graph.MaxPool(x, outputs=names, kernel_shape=[2, 2], strides=[2, 2], pads=[0, 1, 0, 1], storage_order=order)
    graph.outputs("y0", "indices0", "indices1")
    x = np.array([[[[NAN, 1, NAN, 2, 7, 3], [9, NAN, 5, 7, 0, 4]]]], dtype)
    expected = np.array([[[[NAN, NAN, 7, 4]]]], dtype), np.array([[[[0, 7, 4, 11]]]]), np.array([[[[0, 3, 8, 11]]]])
    assert_equal(run(graph, x=x), expected)


def test_celu_with_a_negative_alpha_grows_exponentially(run):
    graph = Graph()
    x = np.array([-150, -50, -30, -10, -2.1, -1.9, -1e-6, 0, 3], "f4")
    graph.outputs(graph.Celu(graph.input("x", x.shape), alpha=-2.0))
    np.testing.assert_allclose(run(graph, x=x)[0], np.where(x < 0, -2 * np.expm1(x.astype("f8") / -2), x), rtol=1e-6)


def test_a_single_point_of_an_affine_grid_lies_at_the_centre(run):
    graph = Graph(20)
    theta = graph.input("theta", [1, 2, 3])
    graph.outputs(*(graph.AffineGrid(theta, [1, 1, 1, 2], align_corners=corners) for corners in (1, 0)))
    expected = [np.array([[[[-x, 5], [x, 5]]]], "f4") for x in (2, 1)]
    assert_close(run(graph, theta=np.array([[[2, 0, 0], [0, 3, 5]]], "f4")), expected)


@pytest.mark.parametrize("length", [6, "length"])
def test_only_a_wrapping_pad_cuts_before_it_pads(length, tmp_path):
    expected = {
        ("reflect", -3, 4): [3, 4, 5, 4, 3, 2, 1],
        ("reflect", 4, -4): [4, 3, 2, 1, 0, 1],
        ("edge", -6, 2): [5, 5],
        ("wrap", -2, 3): [2, 3, 4, 5, 2, 3, 4],
        ("wrap", 2, -1): [3, 4, 0, 1, 2, 3, 4],
    }
    graph = Graph(19)
    x = graph.input("x", [length])
    graph.outputs(*(graph.Pad(x, pads, mode=mode) for mode, *pads in expected))
    folder = make(compile_model(graph.save(tmp_path / "model.onnx"), tmp_path / "out"))
    assert_equal(run_program(folder, {"x": np.arange(6, dtype="f4")}), [np.array(y, "f4") for y in expected.values()])


def test_the_step_of_a_range_may_be_a_size(tmp_path):
    graph = Graph()
    graph.outputs(graph.Range(1, 10, graph.Size(graph.input("x", ["step"]))))
    folder = make(compile_model(graph.save(tmp_path / "model.onnx"), tmp_path / "out"))
    for step in (1, 3, 4, 20):
        assert_equal(run_program(folder, {"x": np.zeros(step, "f4")}), [np.arange(1, 10, step)])
    empty = save_inputs({"x": np.zeros(0, "f4")}, tmp_path)["x"]
    assert "dimension" in execute(folder / "net", "--weights", folder / "net.weights", empty, status=1).stderr
