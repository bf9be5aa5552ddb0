"""Each function adds several operations of one family to a LiteGraph, in the graph's type."""

import numpy as np

from tflite_graph import NONE, RELU, RELU6, RELU_N1_TO_1, SAME, TANH, VALID, LiteGraph

PROBABILITIES = (1 / 256, -128)


def convolutions(g):
    x = g.input(2, 9, 10, 3)
    g.conv(x, (8, 3, 3, 3), activation=RELU)
    g.conv(x, (5, 4, 2, 3), stride=(2, 3), activation=RELU6)
    g.conv(x, (7, 3, 2, 3), dilation=(2, 3), padding=VALID, by_channel=False)
    g.conv(g.input(1, 12, 7, 1), (16, 10, 4, 1), stride=(2, 2), activation=RELU_N1_TO_1)
    g.conv(g.input(1, 5, 5, 40), (70, 3, 3, 40), dead=0.4)
    g.conv(g.input(1, 6, 5, 12), (6, 3, 3, 4))


def pointwise_convolutions(g):
    x = g.conv(g.input(1, 5, 7, 16), (32, 1, 1, 16), activation=RELU, levels=(0.02, -128))
    g.conv(g.conv(x, (32, 1, 1, 32), dead=0.5), (9, 1, 1, 32), stride=(2, 2))
    g.conv(g.input(1, 1, 3, 450), (300, 1, 1, 450), dead=0.1)
    g.conv(g.input(1, 2, 2, 8), (4, 1, 1, 8), dead=1)


def depthwise_convolutions(g):
    x = g.conv(g.input(1, 9, 8, 8), (1, 3, 3, 8), multiplier=1, activation=RELU)
    g.conv(g.conv(x, (1, 3, 3, 8), multiplier=1, dead=0.3), (1, 3, 3, 8), multiplier=1, stride=(2, 2))
    x = g.input(2, 8, 11, 5)
    g.conv(x, (1, 5, 5, 5), multiplier=1, padding=VALID, by_channel=False)
    g.conv(x, (1, 3, 2, 15), multiplier=3, stride=(1, 2), activation=RELU6)
    g.conv(x, (1, 3, 3, 5), multiplier=1, dilation=(2, 2))
    g.conv(x, (1, 2, 1, 5), multiplier=1, stride=(3, 3))
    g.conv(g.input(1, 12, 1, 20), (1, 9, 1, 20), multiplier=1, padding=VALID)
    g.conv(g.input(1, 13, 10, 1), (1, 10, 8, 8), multiplier=8, stride=(2, 2))


def transposed_convolutions(g):
    x = g.input(1, 4, 5, 6)
    for size, stride, padding, activation in [
        ((3, 3), (2, 2), SAME, RELU),
        ((2, 2), (2, 2), VALID, NONE),
        ((4, 5), (2, 3), SAME, NONE),
        ((3, 2), (1, 3), VALID, NONE),
    ]:
        extra = [0 if padding == SAME else max(k - s, 0) for k, s in zip(size, stride, strict=True)]
        shape = [1, 4 * stride[0] + extra[0], 5 * stride[1] + extra[1], 5]
        kernel, bias = g.weights(x, (5, *size, 6))
        options = {"strideH": stride[0], "strideW": stride[1], "fusedActivationFunction": activation}
        g.op("TRANSPOSE_CONV", shape, kernel, x, bias, padding=padding, **options)


def products(g):
    x = g.dense(g.input(1, 300), (70, 300), RELU)
    g.dense(g.dense(x, (70, 70)), (3, 70), by_channel=True)
    x = g.input(2, 5, 13)
    g.dense(x, (6, 13), keeps_rank=True, dead=0.3)
    g.dense(x, (4, 65))
    g.op("FULLY_CONNECTED", x, g.weights(x, (3, 13), by_channel=False)[0], None, keepNumDims=False)
    wide = {"levels": g.levels(0.6)}
    g.op("BATCH_MATMUL", x, g.input(2, 13, 4), adjX=False, **wide)
    g.op("BATCH_MATMUL", x, g.input(3, 1, 7, 13), adjY=True, **wide)
    g.op("BATCH_MATMUL", x, g.constant(g.values((5, 9), g.dtype)), adjX=True, **wide)


def pools(g):
    x = g.input(2, 9, 7, 6)
    for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        g.pool(kind, x, (2, 2), (2, 2), VALID)
        g.pool(kind, x, (3, 4), (2, 1), activation=RELU6)
        g.pool(kind, x, (9, 7), (9, 7), VALID)
        g.pool(kind, x, (20, 1), (1, 3))
    if not g.is_quantised:
        g.pool("L2_POOL_2D", x, (3, 2), (2, 2))


def reductions(g):
    x = g.input(2, 5, 7, 6)
    for axes, keeps in [([1, 2], True), ([1, 2], False), ([-1], False), ([0, 2, 2], True)]:
        g.op("MEAN", x, axes, keepDims=keeps, levels=g.levels(0.02))
        g.op("SUM", x, axes, keepDims=keeps, levels=g.levels(0.3))
        for kind in ("REDUCE_MAX", "REDUCE_MIN"):
            g.moved(kind, x, axes, keepDims=keeps)
    g.moved("MEAN", x, [1, 2], keepDims=False)
    for kind in ("ARG_MAX", "ARG_MIN"):
        g.op(kind, g.input(3, 40, 2, between=(-5, 5)), np.int32(1), dtype=np.int32, outputType=2)
    g.op("L2_NORMALIZATION", x, levels=(1 / 128, 0), fusedActivationFunction=NONE)


def softmaxes(g):
    for shape, scale, beta in [((1, 12), 0.15, 1.0), ((3, 2, 100), 0.02, 1.0), ((9, 2), 0.9, 0.7), ((2, 1), 0.1, 1.0)]:
        g.op("SOFTMAX", g.input(*shape, levels=g.levels(scale)), beta=beta, levels=PROBABILITIES)
    if g.is_quantised:
        g.op("SOFTMAX", g.input(8, 10), beta=1.0, dtype=np.int16, levels=(1 / 65536, -32768))
    for scale in (0.003, 0.05, 0.4):
        g.op("LOG_SOFTMAX", g.input(300, 10, levels=g.levels(scale)), levels=(1 / 16, 127))


def arithmetic(g):
    x = g.input(2, 9, 7, 8)
    for other in (g.input(2, 9, 7, 8), g.input(9, 1, 1, levels=g.levels(0.01)), g.constant(g.values(8, g.dtype))):
        for kind, activation in [("ADD", NONE), ("ADD", RELU), ("SUB", NONE), ("SUB", RELU6), ("MUL", NONE)]:
            g.op(kind, x, other, fusedActivationFunction=activation, levels=g.levels(0.07))
        g.op("SQUARED_DIFFERENCE", x, other, levels=g.levels(0.3))
    g.op("PRELU", x, g.constant(g.values((1, 1, 8), g.dtype), g.levels(0.005)))
    for divisor in [(1, 128), (-128, -1)] if g.is_quantised else [(0.5, 3)]:
        other = g.input(2, 9, 7, 8, levels=g.levels(zero=0), between=divisor)
        # With a larger scale, TFLite Micro shifts a small quotient by more than 31 bits, which is undefined.
        g.op("DIV", x, other, fusedActivationFunction=NONE, levels=g.levels(0.004))
    g.op("ADD_N", x, *(g.input(2, 9, 7, 8, levels=x.levels) for _ in range(2)), levels=g.levels(0.1))
    for kind in () if g.is_quantised else ("FLOOR_DIV", "FLOOR_MOD"):
        g.op(kind, x, g.input(7, 8))
    for kind in ("MAXIMUM", "MINIMUM"):
        g.moved(kind, x, g.input(7, 8, levels=x.levels))


def logic(g):
    x = g.input(30, 9, levels=g.levels(zero=1), between=(-6, 6))
    same = g.moved("REVERSE_V2", x, [1])
    for other in (same, g.input(9, levels=g.levels(zero=0), between=(-6, 6))):
        kinds = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]
        flags = [g.op(kind, x, other, dtype=bool) for kind in kinds]
    for kind in ("LOGICAL_AND", "LOGICAL_OR"):
        g.moved(kind, g.moved("LOGICAL_NOT", flags[2]), g.input(9, dtype=bool))
    g.op("SELECT_V2", g.input(30, 9, dtype=bool), x, same, levels=x.levels)
    g.moved("REDUCE_ALL", g.input(30, 2, dtype=bool), [1], keepDims=False)


def activations(g):
    for scale in (0.01, 0.04, 0.2):
        x = g.input(3000, levels=g.levels(scale))
        for kind in ("ABS", "ELU", "HARD_SWISH", "RELU"):
            g.op(kind, x, levels=g.levels(scale))
        g.moved("RELU6", x)
        g.op("LEAKY_RELU", x, alpha=0.2, levels=g.levels(scale))
        g.op("LOGISTIC", x, levels=PROBABILITIES)
        g.op("TANH", x, levels=(1 / 128, 0))
        positive = g.input(3000, levels=g.levels(scale, -128), between=None if g.is_quantised else (0.1, 9))
        g.op("RSQRT", positive, levels=g.levels(0.02, -128))
    if not g.is_quantised:
        for kind in ("CEIL", "COS", "EXP", "FLOOR", "NEG", "ROUND", "SIN", "SQUARE"):
            g.op(kind, x)
        for kind in ("LOG", "SQRT"):
            g.op(kind, positive)


def conversions(g):
    x = g.input(2000)
    if g.is_quantised:
        g.op("DEQUANTIZE", x, dtype=np.float32)
        g.op("QUANTIZE", x)
        g.op("QUANTIZE", g.op("QUANTIZE", x, dtype=np.int16, levels=(0.001, 0)))
        g.op("QUANTIZE", g.op("QUANTIZE", x, dtype=np.uint8, levels=(x.levels[0], x.levels[1] + 128)), levels=x.levels)
    else:
        g.op("QUANTIZE", x, dtype=np.int8)
        g.op("QUANTIZE", g.op("ROUND", x), dtype=np.int8, levels=(2, 3))
        g.op("CAST", g.op("CAST", x, dtype=np.int32))


def shapes(g):
    x = g.input(2, 4, 6, 8)
    g.moved("SQUEEZE", g.moved("EXPAND_DIMS", g.moved("RESHAPE", x, [8, -1, 1]), np.int32(-2)), squeezeDims=[3])
    g.moved("TRANSPOSE", x, [3, 0, 2, 1])
    g.moved("CONCATENATION", x, g.input(2, 4, 1, 8, levels=x.levels), x, axis=-2)
    g.moved(
        "UNPACK",
        g.moved("PACK", x, g.input(2, 4, 6, 8, levels=x.levels), valuesCount=2, axis=1),
        count=4,
        num=4,
        axis=2,
    )
    g.op("SPLIT", np.int32(3), x, count=2, numSplits=2, levels=x.levels)
    g.moved("SPLIT_V", x, [1, -1, 2], np.int32(2), count=3, numSplits=3)
    g.moved("SLICE", x, [1, 0, 2, 3], [1, -1, 3, 4])
    g.moved("STRIDED_SLICE", x, [0, -1, 1, 7], [1, 0, 9, 0], [1, -1, 2, -3], endMask=8, shrinkAxisMask=1)
    g.moved("STRIDED_SLICE", x, [1, -3, 0, 0], [0, 0, -1, 0], [1, 1, 1, 1], beginMask=5, endMask=11)
    g.moved("GATHER", x, g.input(2, 3, dtype=np.int32, between=(0, 6)), axis=2, batchDims=1)
    g.moved("GATHER", x, [3, 0, 0], axis=-1)
    g.moved("GATHER_ND", x, g.input(5, 1, 2, dtype=np.int32, between=(0, 2)))
    g.moved("DEPTH_TO_SPACE", x, blockSize=2)
    g.moved("SPACE_TO_DEPTH", x, blockSize=2)
    g.moved("REVERSE_V2", x, [1])
    g.moved("BROADCAST_TO", g.input(4, 1), [2, 4, 3])
    g.moved("ZEROS_LIKE", g.input(3, dtype=np.float32))
    g.op("SHAPE", x, dtype=np.int32, outType=2)
    value = g.input(levels=x.levels)
    g.op("FILL", [2, 3], value, levels=x.levels)


def paddings(g):
    x = g.input(1, 5, 6, 4)
    amounts = [[0, 0], [1, 2], [3, 0], [0, 1]]
    g.moved("PAD", x, amounts)
    g.moved("PADV2", x, amounts, g.constant(g.values(1, g.dtype), x.levels))
    for mode in (0, 1):
        g.moved("MIRROR_PAD", x, amounts, mode=mode)
    padded = g.moved("PAD", x, [[0, 0], [0, 1], [1, 1], [0, 0]])
    g.conv(padded, (1, 3, 3, 4), multiplier=1, stride=(2, 2), padding=VALID)
    g.conv(padded, (3, 3, 3, 4))


def resizes(g):
    x = g.input(1, 5, 6, 3)
    for size in ([10, 12], [7, 17], [3, 4], [1, 6]):
        for corners, halves in [(False, False), (True, False), (False, True)]:
            for kind in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
                g.moved(kind, x, size, alignCorners=corners, halfPixelCenters=halves)


def lstms(g):
    for shape, cells, is_time_major, clip in [((2, 6, 9), 20, False, 0.0), ((5, 1, 4), 3, True, 0.8)]:
        x, batch = g.input(*shape), shape[is_time_major]
        hidden = g.variable(f"hidden{cells}", batch, cells, levels=g.levels(0.006, 3))
        cell_type = np.int16 if g.is_quantised else np.float32
        cell = g.variable(f"cell{cells}", batch, cells, dtype=cell_type, levels=(2.0 ** (-11 - 3 * is_time_major), 0))
        weights, biases = zip(*(g.weights(x, (cells, shape[2]), by_channel=False) for _ in range(4)), strict=True)
        recurrent = [g.weights(hidden, (cells, cells), by_channel=False)[0] for _ in range(4)]
        inputs = [x, *weights, *recurrent, *[None] * 3, *biases, None, None, hidden, cell, *[None] * 4]
        options = {"fusedActivationFunction": TANH, "cellClip": clip, "timeMajor": is_time_major}
        g.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *inputs, levels=hidden.levels, **options)
        if g.is_quantised:  # LiteRT wants them.
            levels = [(2.0**-12, 0)] * 4 + [hidden.levels]
            own = [g.tensor(f"inner{cells}_{i}", np.int16, levels[i], (0,)) for i in range(5)]
            g.graph.operators[-1].intermediates = [tensor.index for tensor in own]


def streaming(g):
    """Two layers that keep their latest frames in variables, as keyword spotters do."""
    x = g.input(1, 1, 1, 8)
    levels = [x.levels, g.levels()]
    main, g.graph = g.graph, g.new_graph()
    for layer, own in enumerate(levels):
        start = g.values((1, 3, 1, 8), g.dtype) * g.dtype.type(layer)
        handle = g.op("VAR_HANDLE", dtype=object, sharedName=f"frames{layer}", container="")
        g.op("ASSIGN_VARIABLE", handle, g.constant(start, own), count=0)
    g.graph = main
    g.op("CALL_ONCE", count=0, initSubgraphIndex=1)
    for layer in range(2):
        handle = g.op("VAR_HANDLE", dtype=object, sharedName=f"frames{layer}", container="")
        frames = g.moved("CONCATENATION", g.op("READ_VARIABLE", handle, levels=x.levels), x, axis=1)
        latest = g.moved("STRIDED_SLICE", frames, [0, 1, 0, 0], [0] * 4, [1] * 4, endMask=15)
        g.op("ASSIGN_VARIABLE", handle, latest, count=0)
        x = g.conv(frames, (1 if layer else 8, 4, 1, 8), padding=VALID, multiplier=layer, levels=levels[1])


def only_in_litert(g):
    x = g.input(50, 40)
    for kind in ("RELU_0_TO_1", "RELU_N1_TO_1", "EXP"):
        g.op(kind, x)
    for approximate in (False, True):
        g.op("GELU", x, approximate=approximate)
    g.moved("TILE", x, [2, 3])
    g.moved("REDUCE_ANY", g.input(30, 2, dtype=bool), [1], keepDims=False)
    g.moved("STRIDED_SLICE", x, [0, 0, 3], [0, 0, 9], [1, 1, 2], newAxisMask=1, ellipsisMask=2)
    # What converters once made of a dilated convolution. TFLite Micro pads it with whatever its arena holds.
    blocks = g.moved("SPACE_TO_BATCH_ND", g.input(1, 5, 6, 4), [2, 3], [[2, 3], [3, 3]])
    g.moved("BATCH_TO_SPACE_ND", g.conv(blocks, (5, 3, 3, 4), padding=VALID), [2, 3], [[0, 1], [0, 0]])
    g.op("SOFTMAX", g.input(2, 8, levels=g.levels(1e-7)), beta=1.0, levels=PROBABILITIES)
    integers = g.input(20, 3, dtype=np.int32, between=(-9, 9))
    g.moved("REDUCE_PROD", integers, [1], keepDims=False)
    for kind in ("FLOOR_DIV", "FLOOR_MOD"):
        g.moved(kind, integers, [-4, 3, 1])
    if not g.is_quantised:
        g.op("POW", x, np.float32(3))
        g.op("ADD", x, g.op("DEQUANTIZE", g.values(40, np.dtype(np.float16))), fusedActivationFunction=NONE)


def residual_network(g):
    """Its names are as converters write them."""
    x = g.conv(g.input(1, 24, 24, 3), (8, 3, 3, 3), activation=RELU, name="net/stem/Relu;net/stem/Conv2D")
    for block in range(2):
        y = g.conv(x, (16, 1, 1, 8), activation=RELU6, name=f"net/block{block}/expand/Relu6;net/block{block}/norm/add")
        y = g.conv(y, (1, 3, 3, 16), multiplier=1, activation=RELU6, name=f"net/block{block}/depthwise/Relu6")
        y = g.conv(y, (8, 3, 3, 16), name=f"net/block{block}/project/Conv2D")
        x = g.op("ADD", x, y, fusedActivationFunction=NONE, name=f"net/block{block}/add")
    x = g.conv(g.pool("MAX_POOL_2D", x, (2, 2), (2, 2)), (12, 3, 3, 8), stride=(2, 2), name="net/down/Conv2D")
    x = g.dense(g.op("MEAN", x, [1, 2], keepDims=False, name="net/pool/Mean"), (10, 12), name="net/head/MatMul")
    g.op("SOFTMAX", x, beta=1.0, levels=PROBABILITIES, name="scores")


def random_network(g):
    """Layers of any size, with branches that meet again: what works in place or in strips must not be overwritten."""
    pick = lambda *choices: choices[g.draw.integers(len(choices))]  # noqa: E731
    height, width, depth = pick(1, 9, 16, 23), pick(1, 7, 12), pick(1, 3, 8)
    x = g.input(pick(1, 1, 2), height, width, depth)
    alike = [x]  # The tensors of x's shape.
    for _ in range(pick(4, 8, 12)):
        size, stride, channels = (pick(1, 2, 3, 5), pick(1, 3)), (pick(1, 1, 1, 2), pick(1, 1, 1, 2)), depth
        options = {"activation": pick(NONE, RELU, RELU6), "dead": pick(0, 0, 0.4), "dilation": (pick(1, 1, 1, 2), 1)}
        match pick("conv", "conv", "pointwise", "depthwise", "depthwise", "pool", "sum", "sum", "concat", "pad"):
            case "conv":
                channels = pick(depth, 5, 8, 16)
                x = g.conv(x, (channels, *size, depth), stride, **options)
            case "pointwise":
                channels, stride = pick(depth, depth, 4, 24, 70), (1, 1)
                x = g.conv(x, (channels, 1, 1, depth), **options)
            case "depthwise":
                x = g.conv(x, (1, *size, depth), stride, multiplier=1, **options)
            case "pool":
                x = g.pool(pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), x, size, stride)
            case "sum":
                x, stride = g.op(pick("ADD", "ADD", "MUL"), x, pick(*alike), fusedActivationFunction=NONE), (1, 1)
            case "concat":
                channels, stride = depth + 3, (1, 1)
                x = g.moved("CONCATENATION", x, g.conv(x, (3, *size, depth), levels=x.levels), axis=3)
            case _:
                x, stride = g.moved("PAD", x, [[0, 0], [1, 0], [0, 1], [0, 0]]), (1, 1)
                alike = []
        alike = [*alike, x] if (channels, stride) == (depth, (1, 1)) else [x]
        depth = channels
    g.op("MEAN", x, [1, 2], keepDims=False, levels=g.levels(0.01))
    g.moved("STRIDED_SLICE", x, [0] * 4, [0] * 4, [1, 1, 5, 3], endMask=15)


CASES = [
    convolutions,
    pointwise_convolutions,
    depthwise_convolutions,
    transposed_convolutions,
    products,
    pools,
    reductions,
    softmaxes,
    arithmetic,
    logic,
    activations,
    conversions,
    shapes,
    paddings,
    resizes,
    lstms,
    streaming,
    only_in_litert,
    residual_network,
]


def built(case, dtype=np.int8, seed=0):
    graph = LiteGraph(dtype, seed)
    case(graph)
    return graph.finish()
