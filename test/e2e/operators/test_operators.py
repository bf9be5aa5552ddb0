"""What the ONNX suite leaves out: symbolic sizes, rarer attributes, random numbers and ONNX Runtime's operators."""

import numpy as np
import pytest

from driver import run_model
from graph import Graph, floats
from oracle import assert_close, outputs_of

CONTRIB = {"domain": "com.microsoft"}


def levels(*shape, dtype=np.uint8, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def ties(*shape):
    return np.round(floats(*shape) * 2)


def symbolic(graph, name, value, fixed=()):
    shape = [size if axis in fixed else f"{name}{axis}" for axis, size in enumerate(value.shape)]
    return graph.input(name, shape, value.dtype)


def upsampling(graph):
    x = floats(2, 4, 5, 7)
    image = symbolic(graph, "x", x, [1])
    sizes = graph.Mul(graph.Shape(image), [1, 1, 3, 2])
    graph.outputs(
        graph.ConvTranspose(
            image, graph.weight(4, 3, 4, 3), graph.weight(6), strides=[2, 3], group=2, pads=[1, 0, 2, 1]
        ),
        graph.ConvTranspose(image, graph.weight(4, 20, 2, 3), strides=[3, 2], dilations=[2, 2], output_padding=[2, 1]),
        graph.Resize(
            image, "", [1.0, 1.0, 2.0, 2.0], coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        ),
        graph.Resize(image, "", [1.0, 1.0, 1.5, 0.75], mode="linear"),
        graph.Resize(image, "", "", sizes, mode="cubic", coordinate_transformation_mode="align_corners"),
        graph.Resize(image, np.float32([]), np.float32([]), sizes),
        graph.Pad(image, [0, 0, 2, -1, 0, 0, 1, 3], mode="reflect"),
        graph.DepthToSpace(image, blocksize=2, mode="CRD"),
        graph.Tile(image, [2, 1, 1, 3]),
    )
    return {"x": x}


def recurrent(graph):
    x, lengths = floats(6, 3, 5), np.int32([6, 1, 4])
    steps = symbolic(graph, "x", x, [2])
    graph.input("lengths", ["x1"], np.int32)
    both = {"direction": "bidirectional", "hidden_size": 18}

    def weights(gates, directions=2):
        shapes = [(directions, gates * 18, 5), (directions, gates * 18, 18), (directions, gates * 36)]
        return [graph.weight(*shape, scale=0.3) for shape in shapes]

    graph.LSTM(steps, *weights(4), "lengths", "", "", graph.weight(2, 54), clip=1.5, outputs=["y", "h", "c"], **both)
    graph.GRU(steps, *weights(3), "lengths", linear_before_reset=1, outputs=["g", "gh"], **both)
    leaky = {"activations": ["LeakyRelu"], "activation_alpha": [0.3], "hidden_size": 18}
    graph.RNN(steps, *weights(1, 1), direction="reverse", outputs=["", "r"], **leaky)
    graph.outputs("y", "h", "c", "g", "gh", "r")
    return {"x": x, "lengths": lengths}


def ordering(graph):
    x = ties(37, 3, 2)
    values = symbolic(graph, "x", x)
    graph.TopK(values, [11], axis=0, outputs=["top", "top_at"])
    graph.TopK(values, graph.Shape(values, start=1, end=2), axis=1, largest=0, outputs=["low", "low_at"])
    graph.Unique(values, sorted=0, outputs=["u", "first", "inverse", "counts"])
    graph.Unique(graph.Sign(graph.Relu(values)), axis=0, outputs=["rows", "row_first", "row_inverse", "row_counts"])
    graph.outputs("top", "top_at", "low", "low_at", "u", "first", "inverse", "counts")
    graph.outputs("rows", "row_first", "row_inverse", "row_counts")
    places = graph.Cast(graph.Mod(values, 3.0, fmod=1), to=7)
    graph.outputs(
        graph.ScatterElements(values, places, values, axis=1, reduction="add"),
        graph.CumSum(values, 0, exclusive=1, reverse=1),
        graph.ReduceProd(graph.Cos(values), axes=[0, 2]),
        graph.ArgMax(values, select_last_index=1),
    )
    return {"x": x}


def detection(graph):
    corners = np.abs(floats(2, 60, 4, seed=1)) * 4
    scores, image = floats(2, 3, 60), floats(2, 3, 9, 11)
    boxes = symbolic(graph, "boxes", corners, [2])
    graph.input("scores", ["boxes0", 3, "boxes1"])
    regions = graph.Mul(graph.Abs(graph.Gather(boxes, 0)), [0.3, 0.3, 2.0, 2.0])
    graph.outputs(
        graph.NonMaxSuppression(boxes, "scores", [2**62], [0.2], [0.1]),
        graph.NonMaxSuppression(boxes, "scores", [4], [0.5], center_point_box=1),
        graph.RoiAlign(symbolic(graph, "image", image), regions, np.arange(60) % 2, output_height=2, output_width=3),
    )
    return {"boxes": corners, "scores": scores, "image": image}


def algebra(graph):
    x = floats(3, 5, 5)
    matrices = graph.input("x", ["batch", "n", "n"])
    graph.outputs(
        graph.Det(matrices),
        graph.Einsum(matrices, graph.weight(5, 4), graph.weight(4, 2), equation="...ij, jk, kl -> l...i"),
        graph.Einsum(matrices, matrices, equation="bii,bjk"),
    )
    return {"x": x}


def float_sizes(graph):
    """These need no bound, so they must be known from the shape."""
    x = floats(11)
    length = graph.Cast(graph.Squeeze(graph.Shape(graph.input("x", ["n"]))), to=1)
    third = graph.Cast(graph.Floor(graph.Div(graph.Add(graph.Mul(length, 1.5), 1.0), 3.0)), to=7)
    graph.outputs(graph.Range(length, -0.5, -0.25), graph.Range(0, third, 1))
    return {"x": x}


def fused(graph):
    x = floats(2, 3, 64)
    value, bias = symbolic(graph, "x", x, [2]), graph.weight(64)
    graph.SkipLayerNormalization(value, value, graph.weight(64), bias, bias, outputs=["y", "", "", "sum"], **CONTRIB)
    blocks = {"K": 64, "N": 5, "bits": 4, "block_size": 32}
    packed = [graph.initializer(levels(5, 2, 16)), graph.weight(10)]
    graph.outputs(
        "y",
        "sum",
        graph.SkipSimplifiedLayerNormalization(value, value, graph.weight(64), **CONTRIB),
        graph.Gelu(value, **CONTRIB),
        graph.BiasGelu(value, bias, **CONTRIB),
        graph.FastGelu(value, bias, **CONTRIB),
        graph.QuickGelu(value, **CONTRIB),
        graph.FusedMatMul(value, value, transB=1, alpha=0.25, **CONTRIB),
        graph.FusedGemm(graph.Flatten(value, axis=2), graph.weight(64, 4), activation="Relu", **CONTRIB),
        graph.FusedConv(value, graph.weight(2, 3, 3), activation="Clip", activation_params=[0.0, 1.0], **CONTRIB),
        graph.MatMulNBits(value, *packed, **blocks, **CONTRIB),
        graph.MatMulNBits(value, *packed, graph.initializer(levels(5, seed=1)), **blocks, **CONTRIB),
        graph.DynamicQuantizeMatMul(value, graph.initializer(levels(64, 7)), 0.01, np.uint8(120), **CONTRIB),
    )
    return {"x": x}


@pytest.mark.parametrize("build", [upsampling, recurrent, ordering, detection, algebra, float_sizes, fused])
def test_operators_match_onnx_runtime(build, tmp_path):
    graph = Graph()
    inputs = build(graph)
    model = graph.save(tmp_path / "model.onnx")
    assert_close(run_model(model, inputs, "--threads", 2), outputs_of(model, inputs))


def test_quantised_operators_are_within_a_level_of_onnx_runtime(tmp_path):
    graph, inputs = Graph(), {"x": levels(2, 4, 6, 6)}
    x = [symbolic(graph, "x", inputs["x"], [1]), 0.02, np.uint8(125)]
    y = [0.03, np.uint8(110)]
    matrix = [graph.initializer(levels(3, 144, seed=1)), np.float32([0.001, 0.002, 0.0005]), np.uint8([120, 128, 130])]
    graph.outputs(
        graph.QLinearAdd(*x, *x, *y, **CONTRIB),
        graph.QLinearMul(*x, *x, *y, **CONTRIB),
        graph.QLinearSigmoid(*x, *y, **CONTRIB),
        graph.QLinearLeakyRelu(*x, *y, alpha=0.2, **CONTRIB),
        graph.QLinearGlobalAveragePool(*x, *y, channels_last=1, **CONTRIB),
        graph.QLinearAveragePool(*x, *y, kernel_shape=[3, 3], **CONTRIB),
        graph.QLinearSoftmax(*x, 1 / 256, np.uint8(0), axis=1, opset=13, **CONTRIB),
        graph.QLinearConcat(*y, *x, *x, axis=1, **CONTRIB),
        graph.QLinearWhere(np.arange(6) > 2, *x, x[0], *y, *y, **CONTRIB),
        graph.QGemm(graph.Flatten(x[0]), *x[1:], *matrix, np.int32([900, -900, 0]), *y, transB=1, **CONTRIB),
    )
    model = graph.save(tmp_path / "model.onnx")
    for got, wanted in zip(run_model(model, inputs), outputs_of(model, inputs), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        assert np.abs(got.astype(int) - wanted).max() <= 1  # The two sides round at other places.


def test_random_operators_follow_their_distributions_and_their_seeds(tmp_path):
    graph, count = Graph(), 40000
    x = graph.input("x", ["n"])
    graph.outputs(
        graph.RandomNormalLike(x, mean=1.0, scale=2.0),
        graph.RandomNormalLike(x),
        graph.RandomUniformLike(x, low=-1.0, high=3.0, seed=5.0),
        graph.Bernoulli(x),
        graph.Multinomial(np.log(np.float32([[1, 3, 6]])), sample_size=count),
    )
    model, inputs = graph.save(tmp_path / "model.onnx"), {"x": np.full(count, 0.3, np.float32)}
    normal, other, uniform, coins, classes = run_model(model, inputs)
    assert (normal.mean(), normal.std()) == pytest.approx((1, 2), abs=0.04)
    assert np.corrcoef([normal, other, np.roll(normal, 1)]) == pytest.approx(np.eye(3), abs=0.02)
    assert (uniform.min(), uniform.mean(), uniform.max()) == pytest.approx((-1, 1, 3), abs=0.03)
    assert coins.mean() == pytest.approx(0.3, abs=0.01)
    assert np.bincount(classes[0]) / count == pytest.approx([0.1, 0.3, 0.6], abs=0.01)

    again = run_model(model, inputs, "--random-seed", 1)
    assert abs(np.corrcoef(normal, again[0])[0, 1]) < 0.02
    np.testing.assert_array_equal(again[2], uniform)
