"""Small networks in the forms that real exporters write. Sizes are no multiples of a vector or a tile."""

import numpy as np
from onnx import TensorProto, helper

from benchmark.models import TOKEN_INPUTS
from graph import Graph, floats, value_info

VOCABULARY, POSITIONS, HEADS, HEAD_SIZE, INTERMEDIATE, LAYERS = 50, 80, 3, 12, 70, 2
HIDDEN = HEADS * HEAD_SIZE


def linear(graph, name, x, inputs, outputs):
    with graph.module(name):
        return graph.Add(graph.weight(outputs), graph.MatMul(x, graph.weight(inputs, outputs, scale=inputs**-0.5)))


def lookup(width=24):
    """An embedding of 10 rows and two linear layers: it has weights, a workspace, a dimension and an index."""
    graph = Graph()
    with graph.module("embed"):
        x = graph.Gather(graph.weight(10, 16), graph.input("ids", ["rows"], np.int64))
    x = linear(graph, "head", graph.Relu(linear(graph, "hidden", x, 16, width)), width, 5)
    graph.output(graph.Softmax(x, outputs=["scores"]), ["rows", 5])
    return graph


LOOKUP_INPUTS = {"ids": np.array([3, 0, 9], np.int64)}


def control_flow():
    """airc cannot compile its strings. The bodies of its If and Loop read tensors and a weight from outside them."""

    def body(nodes, inputs, outputs):
        return helper.make_graph([helper.make_node(*node) for node in nodes], "body", inputs, outputs)

    graph = Graph(20)
    x, flag, bias = graph.input("x", ["n", 4]), graph.input("flag", [], bool), graph.weight(4)
    with graph.module("scale"):
        x = graph.Mul(x, graph.weight(4), outputs=["scaled"])
    with graph.module("choose"):
        yes = body([("Add", [x, bias], ["yes"])], [], [value_info("yes", ["n", 4])])
        no = body([("StringConcat", ["text", "text"], ["twice"])], [], [value_info("no", ["n", 4])])
        no.node.insert(0, helper.make_node("Cast", [x], ["text"], to=TensorProto.STRING))
        no.node.append(helper.make_node("Cast", ["twice"], ["no"], to=TensorProto.FLOAT))
        chosen = graph.If(flag, then_branch=yes, else_branch=no, outputs=["chosen"])
    with graph.module("repeat"):
        step = body(
            [("Identity", ["go"], ["again"]), ("Add", ["old", x], ["new"])],
            [value_info("i", [], np.int64), value_info("go", [], bool), value_info("old", ["n", 4])],
            [value_info("again", [], bool), value_info("new", ["n", 4])],
        )
        x = graph.Loop(3, "", chosen, body=step, outputs=["repeated"])
    with graph.module("head"):
        graph.output(graph.Tanh(x), ["n", 4])
    graph.proto.value_info.extend(value_info(name, ["n", 4]) for name in (chosen, x))
    return graph


def awkward_names():
    """A chain of modules, a launch each, whose names would end a string, a comment or a script. Also their paths."""
    names = ["say \"a\" and 'b' [0]", "end */ of", "</script><script>alert(1)", "two\nlines", "&lt; \\N %s ??/ \\"]
    graph = Graph()
    x = graph.input("x", [4, 4])
    for index, name in enumerate(names):
        with graph.module(name):
            x = graph.Softmax(x, axis=index % 2)
    graph.output(x)
    return graph, [f"/{name}" for name in names]


class Bert(Graph):
    """At opset 11, all decomposed. At opset 20, with LayerNormalization, Gelu and a guard after the softmax."""

    def __init__(self, opset):
        super().__init__(opset)
        self.modern = opset >= 20
        ids, mask, types = (self.input(name, ["batch", "seq"], np.int64) for name in TOKEN_INPUTS)
        mask = self.expand_mask(mask)
        with self.module("embeddings"):
            x = self.embed(ids, types)
        for index in range(LAYERS):
            with self.module(f"encoder/layer.{index}"):
                x = self.layer(x, mask)
        self.output(x, ["batch", "seq", HIDDEN])
        with self.module("pooler"):
            weight = self.weight(HIDDEN, HIDDEN, scale=HIDDEN**-0.5)
            pooled = self.Tanh(self.Gemm(self.Gather(x, 0, axis=1), weight, self.weight(HIDDEN), transB=1))
        self.output(pooled, ["batch", HIDDEN])

    def unsqueeze(self, x, axis):
        return self.Unsqueeze(x, [axis]) if self.modern else self.Unsqueeze(x, axes=[axis])

    def size(self, x, axis):
        return self.unsqueeze(self.Gather(self.Shape(x), axis, axis=0), 0)

    def expand_mask(self, mask):
        keys = self.unsqueeze(self.unsqueeze(mask, 1), 2)
        if not self.modern:
            return self.Mul(self.Sub(1.0, self.Cast(keys, to=TensorProto.FLOAT)), np.finfo(np.float32).min)
        shape = self.Concat(self.size(mask, 0), [1], self.size(mask, 1), self.size(mask, 1), axis=0)
        return self.Expand(self.Cast(keys, to=TensorProto.BOOL), shape)

    def embed(self, ids, types):
        positions = self.Slice(self.initializer(np.arange(POSITIONS)[None]), [0], self.size(ids, 1), [1], [1])
        x = self.Add(self.Gather(self.weight(VOCABULARY, HIDDEN), ids), self.Gather(self.weight(2, HIDDEN), types))
        return self.norm(self.Add(x, self.Gather(self.weight(POSITIONS, HIDDEN), positions)))

    def norm(self, x):
        with self.module("LayerNorm"):
            scale, bias = self.weight(HIDDEN, scale=0.1, mean=1.0), self.weight(HIDDEN, scale=0.1)
            if self.modern:
                return self.LayerNormalization(x, scale, bias, axis=-1, epsilon=1e-12)
            centred = self.Sub(x, self.ReduceMean(x, axes=[-1]))
            deviation = self.Sqrt(self.Add(self.ReduceMean(self.Pow(centred, 2.0), axes=[-1]), 1e-12))
            return self.Add(self.Mul(self.Div(centred, deviation), scale), bias)

    def gelu(self, x):
        if self.modern:
            return self.Gelu(x)
        return self.Mul(self.Mul(x, self.Add(self.Erf(self.Div(x, 2**0.5)), 1.0)), 0.5)

    def heads(self, name, x, order):
        x = linear(self, name, x, HIDDEN, HIDDEN)
        shape = self.Concat(self.size(x, 0), self.size(x, 1), [-1 if self.modern else HEADS], [HEAD_SIZE], axis=0)
        return self.Transpose(self.Reshape(x, shape), perm=order)

    def attend(self, x, mask):
        query = self.heads("query", x, [0, 2, 1, 3])
        key = self.heads("key", x, [0, 2, 3, 1])
        value = self.heads("value", x, [0, 2, 1, 3])
        if self.modern:
            scores = self.MatMul(self.Mul(query, HEAD_SIZE**-0.25), self.Mul(key, HEAD_SIZE**-0.25))
            weights = self.Softmax(self.Add(scores, self.Where(mask, 0.0, -np.inf)), axis=-1)
            weights = self.Where(self.IsNaN(weights), 0.0, weights)
        else:
            weights = self.Softmax(self.Add(self.Div(self.MatMul(query, key), HEAD_SIZE**0.5), mask), axis=3)
        y = self.Transpose(self.MatMul(weights, value), perm=[0, 2, 1, 3])
        return self.Reshape(y, self.Concat(self.size(y, 0), self.size(y, 1), [HIDDEN], axis=0))

    def layer(self, x, mask):
        with self.module("attention/self"):
            y = self.attend(x, mask)
        with self.module("attention/output"):
            x = self.norm(self.Add(linear(self, "dense", y, HIDDEN, HIDDEN), x))
        with self.module("intermediate"):
            y = self.gelu(linear(self, "dense", x, HIDDEN, INTERMEDIATE))
        with self.module("output"):
            return self.norm(self.Add(linear(self, "dense", y, INTERMEDIATE, HIDDEN), x))


class ResNet(Graph):
    """A stem, a block with a projected shortcut, a plain block and a classifier; the batch norms are not folded."""

    def __init__(self):
        super().__init__()
        with self.module("stem"):
            x = self.Relu(self.conv("conv", self.input("x", ["batch", 3, 33, 29]), 3, 10, size=7, stride=2))
            x = self.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        x = self.block("block.0", x, 10, 35, stride=2)
        x = self.block("block.1", x, 35, 35, stride=1)
        with self.module("head"):
            x = self.Gemm(self.Flatten(self.GlobalAveragePool(x)), self.weight(7, 35), self.weight(7), transB=1)
        self.output(x, ["batch", 7])

    def conv(self, name, x, inputs, outputs, size=1, stride=1):
        with self.module(name):
            weight = self.weight(outputs, inputs, size, size, scale=(inputs * size * size) ** -0.5)
            x = self.Conv(x, weight, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[size // 2] * 4)
            scale, bias, mean = (self.weight(outputs) for _ in range(3))
            variance = self.initializer(np.linspace(0.5, 2, outputs, dtype=np.float32))
            return self.BatchNormalization(x, scale, bias, mean, variance)

    def block(self, name, x, inputs, outputs, stride):
        with self.module(name):
            y = self.Relu(self.conv("reduce", x, inputs, 9))
            y = self.Relu(self.conv("mix", y, 9, 9, size=3, stride=stride))
            y = self.conv("expand", y, 9, outputs)
            shortcut = x if inputs == outputs else self.conv("shortcut", x, inputs, outputs, stride=stride)
            return self.Relu(self.Add(y, shortcut))


def extreme_levels(dtype, *shape, seed=0):
    ends = np.iinfo(dtype)
    return np.random.default_rng(seed).choice([ends.min, ends.max, ends.max, 1, 77], shape).astype(dtype)


def integer_products():
    """A model, and inputs with NumPy's results. ONNX Runtime's own would saturate on some processors."""
    graph = Graph()
    x, y, image = (
        graph.input("x", ["m", 68], "u1"),
        graph.input("y", ["m", "k"], "i1"),
        graph.input("z", [1, 3, "m", 7], "u1"),
    )
    signed, unsigned, kernel = (
        extreme_levels("i1", 68, 75),
        extreme_levels("u1", 68, 19),
        extreme_levels("i1", 21, 3, 3, 3),
    )
    zeros = np.arange(19, dtype="u1") * 13
    graph.outputs(
        graph.MatMulInteger(x, graph.initializer(signed)),
        graph.MatMulInteger(x, graph.initializer(unsigned), np.uint8(200), zeros),
        graph.MatMulInteger(y, graph.Transpose(y), np.int8(-7)),
        graph.ConvInteger(image, graph.initializer(kernel), np.uint8(9), pads=[1] * 4),
    )

    def case(rows, depth):
        inputs = {"x": ("u1", rows, 68), "y": ("i1", rows, depth), "z": ("u1", 1, 3, rows, 7)}
        inputs = {name: extreme_levels(*form, seed=1) for name, form in inputs.items()}
        a, b, c = (value.astype("i4") for value in inputs.values())
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(c - 9, [(0, 0)] * 2 + [(1, 1)] * 2), (3, 3), (2, 3))
        conv = np.einsum("nchwij,fcij->nfhw", windows, kernel.astype("i4"))
        return inputs, [a @ signed, (a - 200) @ (unsigned.astype("i4") - zeros), (b + 7) @ b.T, conv]

    return graph, [case(*sizes) for sizes in [(1, 1), (2, 0), (5, 6), (8, 8), (19, 131), (210, 3)]]


def mixed_products():
    """A model with products of floats and of bytes that are large enough for a matrix unit, and inputs for it."""
    graph = Graph()
    hidden = graph.Relu(linear(graph, "up", graph.input("x", ["rows", 96]), 96, 160))
    levels = graph.initializer(extreme_levels(np.int8, 250, 200))
    graph.outputs(
        linear(graph, "down", hidden, 160, 70), graph.MatMulInteger(graph.input("q", ["rows", 250], "u1"), levels)
    )
    return graph, {"x": floats(37, 96), "q": extreme_levels(np.uint8, 37, 250, seed=1)}


TENSOR_CORE_INPUTS = {
    "floats": floats(40, 64),
    "halves": floats(40, 64).astype(np.float16),
    "bytes": np.arange(40 * 64).astype(np.uint8).reshape(40, 64),
}


def tensor_core_products():
    """Products of f32, f16 and bytes, and attention in f16."""
    graph = Graph()
    single, half, byte = (graph.input(name, x.shape, x.dtype.type) for name, x in TENSOR_CORE_INPUTS.items())
    graph.output(graph.MatMul(single, floats(64, 48)))
    projected = graph.MatMul(half, floats(64, 64).astype(np.float16) / 64)
    graph.output(graph.MatMulInteger(byte, (floats(64, 48) * 30).astype(np.int8)), dtype=np.int32)
    weights = graph.Softmax(graph.MatMul(projected, graph.Transpose(half)))
    graph.output(graph.MatMul(weights, half), dtype=np.float16)
    return graph
