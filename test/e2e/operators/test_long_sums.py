"""Sums of many terms stay within 1e-5 of float64, in every schedule."""

import numpy as np
import pytest

import gpu
from driver import compile_model, make, run_model, run_program
from graph import Graph
from oracle import assert_equal

TOLERANCE = 1e-5  # Of the largest output.
BUILDS = {"native": [], "generic": ["--cpu", "generic"], "naive": ["--naive"]}


def uniform(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def nearly_constant(*shape):
    return uniform(*shape) * 1e-3 + 0.7


def constant(*shape):
    return np.full(shape, 0.1, np.float32)


def normalised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + np.float32(1e-5))


def assert_accurate(actual, expected):
    for position, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        bound = TOLERANCE * np.abs(wanted).max()
        np.testing.assert_allclose(got, wanted, rtol=0, atol=bound, equal_nan=False, err_msg=f"output {position}")


def image_statistics(side, is_symbolic=False):
    """The graph, and its outputs as a function of the image."""
    graph = Graph(21)
    x = graph.input("x", [1, 2, "height", "width"] if is_symbolic else [1, 2, side, side])
    ones, zeros = np.ones(2, "f4"), np.zeros(2, "f4")
    graph.outputs(
        graph.GroupNormalization(x, ones, zeros, num_groups=1),
        graph.InstanceNormalization(x, ones, zeros),
        graph.LayerNormalization(x, np.ones(1, "f4")),
        graph.GlobalAveragePool(x),
        graph.AveragePool(x, kernel_shape=[side, side]),
        graph.ReduceMean(x, [2]),
        graph.ReduceMean(graph.Transpose(x, perm=[2, 3, 0, 1]), [0, 1], keepdims=0),
        graph.ReduceL2(x),
    )

    def expected(x):
        means = x.mean((2, 3), keepdims=True)
        norms = [normalised(x, axes) for axes in [(1, 2, 3), (2, 3), 3]]
        return [*norms, means, means, x.mean(2, keepdims=True), means[..., 0, 0], np.sqrt((x * x).sum(keepdims=True))]

    return graph, expected


def check_image_statistics(side, options, is_symbolic, folder):
    graph, expected = image_statistics(side, is_symbolic)
    make(compile_model(graph.save(folder / "model.onnx"), folder, *options))
    for image in (uniform, nearly_constant):
        x = image(1, 2, side, side)
        outputs = run_program(folder, {"x": x})
        assert_accurate(outputs, expected(x.astype("f8")))
    assert_equal(run_program(folder, {"x": x}, threads=3), outputs)


@pytest.mark.parametrize(("build", "is_symbolic"), [("native", False), ("native", True), ("generic", False)])
def test_means_norms_and_pools_of_a_large_image(build, is_symbolic, tmp_path):
    check_image_statistics(1001, BUILDS[build], is_symbolic, tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("is_symbolic", [False, True])
@pytest.mark.parametrize("build", BUILDS)
def test_means_norms_and_pools_at_4096_by_4096(build, is_symbolic, tmp_path):
    check_image_statistics(4096, BUILDS[build], is_symbolic, tmp_path)


def test_means_norms_and_pools_on_a_gpu(tmp_path):
    graph, expected = image_statistics(400)
    x = nearly_constant(1, 2, 400, 400)
    folder = gpu.build(graph.save(tmp_path / "model.onnx"), tmp_path / "out")
    assert_accurate(gpu.outputs(folder, {"x": x}), expected(x.astype("f8")))


def deep_products(depth):
    """Equal terms round the same way each time, which is the worst case."""
    graph = Graph(23)
    x = constant(12, depth)
    graph.input("x", x.shape)
    keys = graph.Reshape(graph.Transpose("x"), [1, 1, depth, 12])
    graph.outputs(
        graph.MatMul("x", graph.Transpose("x")),
        graph.MatMul(graph.Slice("x", [0], [1]), graph.initializer(constant(depth, 16))),
        graph.ReduceSum("x"),
        graph.Gather(graph.CumSum("x", 1), -1, axis=1),
        graph.Attention(np.ones((1, 1, 2, 12), "f4"), keys, keys),
    )
    term = np.float64(x[0, 0])
    totals = {(12, 12): depth * term**2, (1, 16): depth * term**2, (1, 1): 12 * depth * term, (12,): depth * term}
    return graph, x, [np.full(shape, total) for shape, total in (totals | {(1, 1, 2, 12): term}).items()]


@pytest.mark.parametrize("build", BUILDS)
def test_deep_products_and_attention_over_many_keys(build, tmp_path):
    graph, x, expected = deep_products(100_000)
    assert_accurate(run_model(graph.save(tmp_path / "model.onnx"), {"x": x}, *BUILDS[build]), expected)


def test_deep_products_on_a_gpu(tmp_path):
    graph, x, expected = deep_products(20_000)
    assert_accurate(gpu.outputs(gpu.build(graph.save(tmp_path / "model.onnx"), tmp_path / "out"), {"x": x}), expected)


@pytest.mark.parametrize("build", ["native", "generic"])
def test_a_long_sum_keeps_infinities_and_nans(build, tmp_path):
    graph = Graph()
    graph.outputs(graph.ReduceSum(graph.input("x", [5, "length"]), [1], keepdims=0))
    x = np.ones((5, 10_000), "f4")
    x[:4, 3000] = [np.inf, -np.inf, np.inf, np.nan]
    x[2, 7000] = -np.inf
    (sums,) = run_model(graph.save(tmp_path / "model.onnx"), {"x": x}, *BUILDS[build])
    np.testing.assert_array_equal(sums, [np.inf, -np.inf, np.nan, np.nan, 10_000])
