"""Products of bytes: exact at the ends of their ranges, on every schedule, and taken from QDQ models."""

from pathlib import Path

import numpy as np
import pytest

from driver import STRICT_CFLAGS, compile_model, make, manifest, require, run_model, run_program
from graph import Graph, floats
from networks import extreme_levels, integer_products
from oracle import assert_close, assert_equal, outputs_of


@pytest.mark.parametrize(
    ("cpu", "compiler"), [("native", "gcc"), ("native", "clang"), ("avx2", "gcc"), ("generic", "gcc")]
)
def test_sums_are_exact_where_pairs_of_products_pass_16_bits(cpu, compiler, tmp_path):
    require(compiler)
    if cpu == "avx2" and "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX2")
    graph, cases = integer_products()
    folder = compile_model(graph.save(tmp_path / "model.onnx"), tmp_path / "out", "--cpu", cpu)
    make(folder, "net", f"CC={compiler}", f"CFLAGS={STRICT_CFLAGS}", *(["OPENMP="] if compiler == "clang" else []))
    for inputs, expected in cases:
        assert_equal(run_program(folder, inputs, 3), expected)


def through_levels(graph, x, scale, zero):
    return graph.DequantizeLinear(graph.QuantizeLinear(x, scale, zero), scale, zero)


def weights(graph, *shape, axis):
    """Powers of two make every sum exact, in floats too."""
    scales = np.float32(2.0) ** -(7 + np.arange(shape[axis]) % 3)
    return graph.DequantizeLinear(graph.initializer(extreme_levels("i1", *shape)), scales.astype("f4"), axis=axis)


@pytest.mark.parametrize("zero", [np.uint8(0), np.uint8(131), np.int8(-9)], ids=str)
def test_a_qdq_model_keeps_its_weights_in_bytes(zero, tmp_path):
    graph, inputs = Graph(), {"x": floats(2, 3, 9, 9)}
    x = through_levels(graph, graph.input("x", ["n", 3, 9, 9]), 1 / 32, zero)
    x = through_levels(graph, graph.Relu(graph.Conv(x, weights(graph, 64, 3, 3, 3, axis=0), pads=[1] * 4)), 1 / 8, zero)
    depthwise = graph.Conv(x, weights(graph, 64, 1, 3, 3, axis=0), pads=[1] * 4, group=64)
    x = graph.MaxPool(graph.Add(x, through_levels(graph, depthwise, 1 / 8, zero)), kernel_shape=[3, 3], strides=[2, 2])
    x = through_levels(graph, graph.Flatten(x), 1 / 4, zero)
    x = through_levels(graph, graph.Gemm(x, weights(graph, 256, 1024, axis=0), transB=1), 2.0, zero)
    graph.outputs(graph.MatMul(x, weights(graph, 256, 64, axis=1)))
    model = graph.save(tmp_path / "model.onnx")
    assert_equal(run_model(model, inputs), outputs_of(model, inputs))
    assert (compile_model(model, tmp_path / "out") / "net.weights").stat().st_size < 2 * 256 * 1024


def test_scales_along_the_depth_leave_a_product_in_floats(tmp_path):
    graph, inputs = Graph(), {"x": floats(5, 32)}
    x = through_levels(graph, graph.input("x", [5, 32]), 1 / 32, np.uint8(128))
    graph.outputs(graph.MatMul(x, weights(graph, 32, 32, axis=0)))
    model = graph.save(tmp_path / "model.onnx")
    assert_close(run_model(model, inputs), outputs_of(model, inputs))


def test_quantising_rounds_ties_to_even_and_saturates_in_vectors_as_in_scalars(tmp_path):
    graph = Graph()
    x = graph.input("x", ["n"])
    graph.outputs(graph.QuantizeLinear(x, 1.0, np.uint8(3)), graph.QuantizeLinear(x, 1.0, np.int8(-3)), graph.Round(x))
    values = np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 252.5, 1e30, -1e30, np.inf, -np.inf, np.nan, 2**23 + 1, -0.2] * 3)
    whole = np.round(values)
    levels = [np.nan_to_num(np.clip(whole + zero, *ends)) for zero, ends in [(3, (0, 255)), (-3, (-128, 127))]]
    outputs = run_model(graph.save(tmp_path / "model.onnx"), {"x": values})
    assert_equal(outputs, [levels[0].astype("u1"), levels[1].astype("i1"), whole])


@pytest.mark.parametrize("largest", [64, 65])
def test_sums_are_exact_on_both_sides_of_the_weights_that_cannot_saturate(largest, tmp_path):
    graph, x = Graph(), np.full((7, 40), 255, "u1")
    filled = np.tile(np.int8([largest, -largest]), (40, 20))
    graph.outputs(graph.MatMulInteger(graph.input("x", x.shape, "u1"), graph.initializer(filled)))
    assert_equal(run_model(graph.save(tmp_path / "model.onnx"), {"x": x}), [x.astype("i4") @ filled])


@pytest.mark.parametrize("zero", [np.uint8(131), np.int8(-9)], ids=str)
def test_no_float_tensor_is_stored_between_quantised_layers(zero, tmp_path):
    graph, inputs = Graph(), {"x": floats(2, 8, 12, 12)}

    def levels(x, scale=1 / 8):
        return through_levels(graph, x, scale, zero)

    x = levels(graph.Conv(levels(graph.input("x", ["n", 8, 12, 12])), weights(graph, 32, 8, 1, 1, axis=0)))
    shifted = graph.DequantizeLinear(graph.initializer(extreme_levels("u1", 32, 1, 5, 5)), 2.0**-9, np.uint8(77))
    depthwise = levels(graph.Conv(x, shifted, graph.initializer(floats(32).round()), pads=[2] * 4, group=32), 1 / 4)
    grouped = levels(graph.Conv(x, weights(graph, 32, 8, 3, 3, axis=0), pads=[1] * 4, group=4), 1 / 2)
    gate = levels(graph.HardSigmoid(levels(graph.GlobalMaxPool(x)), alpha=0.25), 1 / 128)
    x = levels(graph.Concat(levels(graph.Add(depthwise, x)), levels(graph.Mul(grouped, gate)), x, axis=1), 1 / 4)
    x = levels(graph.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4), 1 / 4)
    x = levels(graph.AveragePool(x, kernel_shape=[2, 2], strides=[2, 2]), 1 / 4)
    graph.outputs(levels(graph.Conv(x, weights(graph, 16, 96, 1, 1, axis=0)), 1.0))
    model = graph.save(tmp_path / "model.onnx")
    assert_equal(run_model(model, inputs), outputs_of(model, inputs))
    *inner, last = (launch["dtype"] for launch in manifest(compile_model(model, tmp_path / "out"))["launches"])
    assert (set(inner) <= {"u8", "i8"}, last) == (True, "f32"), inner
