"""Seeded random ONNX graphs.

A graph grows by steps of a few nodes. ONNX Runtime runs each step as it is proposed, which gives the shapes of its
results, and runs it again on operands with simulated rounding errors. A step that is invalid, or that magnifies those
errors, is dropped: so the steps need not know their own preconditions, and the usual tolerance holds for every output.
"""

import math
import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from forests import forest
from graph import Graph, value_info
from oracle import TOLERANCE, session

SMALL_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6]
EDGE_SIZES = [7, 8, 9, 12, 13, 15, 16, 17, 24, 31, 32, 33, 48, 49, 63, 64, 65, 97, 130, 257]
MAX_ELEMENTS = 40_000
MAX_RANK = 5
MAX_MAGNITUDE = 1000
BINDINGS = 2  # Of the named dimensions to sizes.
TRIALS = 4  # For each binding. The first is exact.
ROUNDING = 5e-7
END = np.iinfo(np.int64).max
REFUSALS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)


class Unsuitable(Exception):
    """The step cannot be taken."""


def need(condition):
    if not condition:
        raise Unsuitable


def is_fixed(size):
    return isinstance(size, int)


def largest(size):
    return size if is_fixed(size) else max(size)


@dataclass
class Value:
    """A size in `shape` is an int, or, if it is symbolic, a tuple with an int for each binding."""

    shape: list
    arrays: list  # TRIALS for each binding.

    @property
    def dtype(self):
        return self.arrays[0].dtype


class RandomGraph:
    """`graph` is the model, and `feeds` holds its inputs for each binding that differs."""

    def __init__(self, seed, steps=None, length=None):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.graph = Graph(opset=self.pick(17, 18, 20, 21))
        self.values = {}
        self.pool = []
        self.has_empties = self.chance(0.12)
        firsts = self.random.sample([5, 7, 11, 17, 19], self.pick(0, 1, 2, 3))
        seconds = [0, 1] if self.has_empties else [1, 1, 2, 3, 8, 16, 33]
        self.symbols = {(first, self.pick(*seconds)): f"n{first}" for first in firsts}

        # Each graph favours a few steps, which makes long chains of them likely.
        favourites = self.random.sample(list(STEPS), self.pick(0, 2, 3, 5))
        steps = steps or list(STEPS)
        weights = [40 if step in favourites else STEPS[step] for step in steps]
        length = length or self.random.randint(5, 20)
        while len(self.operations()) < length or not self.pool:
            self.attempt(self.random.choices(steps, weights)[0])
        used = {name for node in self.graph.proto.node if node.op_type != "Shape" for name in node.input}
        for name in self.pool:
            if name not in used or self.chance(0.05):
                self.graph.output(name, dtype=self.values[name].dtype)
        self.feeds = [
            {given.name: self.values[given.name].arrays[binding * TRIALS] for given in self.graph.proto.input}
            for binding in range(BINDINGS if self.symbols else 1)
        ]

    def operations(self):
        return [node for node in self.graph.proto.node if node.op_type != "Constant"]

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def fixed_size(self):
        if self.has_empties and self.chance(0.1):
            return 0
        return self.pick(*self.pick(SMALL_SIZES, EDGE_SIZES))

    def size(self):
        return self.pick(*self.symbols) if self.symbols and self.chance(0.35) else self.fixed_size()

    def shape(self, name):
        return list(self.values[name].shape)

    def axis(self, name):
        rank = len(self.shape(name))
        return self.random.randrange(-rank, rank)

    def axes(self, name):
        rank = len(self.shape(name))
        return [a - self.pick(0, rank) for a in self.random.sample(range(rank), self.random.randint(1, rank))]

    def fresh(self, shape, dtype="f4", scale=1.0, bounds=(-9, 9), constant=0.5):
        """A new input or initializer."""
        need(all(is_fixed(size) or size in self.symbols for size in shape))
        need(math.prod(max(largest(size), 1) for size in shape) <= MAX_ELEMENTS)

        def draw(binding):
            sizes = [size if is_fixed(size) else size[binding] for size in shape]
            if dtype == "f4":
                return np.asarray(self.numbers.standard_normal(sizes) * scale, dtype)
            return np.asarray(self.numbers.integers(*((0, 2) if dtype == "?" else bounds), sizes), dtype)

        if all(map(is_fixed, shape)) and self.chance(constant):
            arrays = [draw(0)] * BINDINGS
            name = self.graph.initializer(arrays[0])
        else:
            arrays = [draw(binding) for binding in range(BINDINGS)]
            name = self.graph.input(f"x{len(self.graph.proto.input)}", [self.symbols.get(s, s) for s in shape], dtype)
        self.values[name] = Value(shape, [trial for array in arrays for trial in self.rounded([array] * TRIALS)])
        return name

    def operand(self, ranks=range(1, MAX_RANK + 1), dtype="f4"):
        """Mostly the latest result, so that there are chains to fuse. A `dtype` of None stands for any."""
        fits = [n for n in self.pool if len(self.shape(n)) in ranks and (not dtype or self.values[n].dtype == dtype)]
        if fits:
            return fits[-1] if self.chance(0.75) else self.pick(*fits)
        shape = [self.size() for _ in range(self.pick(*ranks))]
        return self.fresh(shape, dtype or self.pick("f4", "f4", "f4", "f4", "i8", "i4", "?"), constant=0.1)

    def broadcastable(self, shape):
        shape = shape[self.pick(0, self.random.randint(0, len(shape))) :]
        return [1 if self.chance(0.25) or not (is_fixed(s) or s in self.symbols) else s for s in shape]

    def partner(self, name, dtype=None):
        """An operand, old or new, that broadcasts with this one."""
        shape, dtype = self.shape(name), dtype or self.values[name].dtype

        def fits(other):
            pairs = zip(self.shape(other)[::-1], shape[::-1], strict=False)
            return self.values[other].dtype == dtype and all(a == b or 1 in (a, b) for a, b in pairs)

        old = [other for other in self.values if fits(other)]
        if old and self.chance(0.5):
            return self.pick(*old)
        return self.fresh(self.broadcastable([self.size() if s == 1 and self.chance(0.3) else s for s in shape]), dtype)

    def size_of(self, name, axis):
        return self.graph.Gather(self.graph.Shape(name), [axis])

    def reduce(self, operator, x, axes, keepdims=1):
        if operator == "ReduceSum" or self.graph.opset >= 18:
            return self.graph.node(operator, x, axes, keepdims=keepdims)
        return self.graph.node(operator, x, axes=axes, keepdims=keepdims)

    def rounded(self, trials):
        exact, *others = trials
        if exact.dtype != "f4":
            return trials
        return [exact] + [np.asarray(a * (1 + self.numbers.normal(0, ROUNDING, a.shape)), "f4") for a in others]

    def attempt(self, step):
        proto = self.graph.proto
        marks = [(field, len(field)) for field in (proto.node, proto.input, proto.initializer)]
        known = dict(self.values)
        try:
            results = step(self, self.graph)
            results = [results] if isinstance(results, str) else results
            self.evaluate(proto.node[marks[0][1] :], results)
            self.pool += results
        except (Unsuitable, *REFUSALS):
            self.values = known
            for field, length in marks:
                del field[length:]

    def model_of(self, nodes, operands, results, size_for):
        inputs = [value_info(name, list(map(size_for, value.shape)), value.dtype) for name, value in operands.items()]
        graph = helper.make_graph(nodes, "step", inputs, [onnx.ValueInfoProto(name=name) for name in results])
        versions = {"": self.graph.opset, "ai.onnx.ml": 1, "com.microsoft": 1}
        return helper.make_model(graph, opset_imports=[helper.make_opsetid(*v) for v in versions.items()], ir_version=9)

    def evaluate(self, nodes, results):
        operands = {name: self.values[name] for node in nodes for name in node.input if name in self.values}
        # Small operands can give gigabytes, which has to be seen before the step is run.
        inferred = onnx.shape_inference.infer_shapes(self.model_of(nodes, operands, results, largest)).graph
        for info in (*inferred.value_info, *inferred.output):
            need(math.prod(size.dim_value or 1 for size in info.type.tensor_type.shape.dim) <= 10 * MAX_ELEMENTS)

        model = self.model_of(nodes, operands, results, lambda _: None)
        step, quiet = session(model.SerializeToString()), onnxruntime.RunOptions()
        quiet.log_severity_level = 4
        runs = []
        for run in range(BINDINGS * TRIALS):
            runs.append(step.run(None, {name: value.arrays[run] for name, value in operands.items()}, quiet))
            need(all(array.size <= MAX_ELEMENTS and array.ndim <= MAX_RANK for array in runs[-1]))
        for name, arrays in zip(results, zip(*runs, strict=True), strict=True):
            kept = []
            for binding in range(BINDINGS):
                trials = arrays[binding * TRIALS : (binding + 1) * TRIALS]
                magnitude = np.abs(trials[0]).max(initial=0)
                need(magnitude <= MAX_MAGNITUDE and (self.has_empties or trials[0].size))
                need(all(np.allclose(trial, trials[0], rtol=0, atol=magnitude * TOLERANCE / 8) for trial in trials))
                # An approximation such as that of tanh errs by the same amount however small its result is.
                need(not 0 < magnitude < 0.02)
                kept += self.rounded(list(trials))
            sizes = zip(*(array.shape for array in arrays[::TRIALS]), strict=True)
            self.values[name] = Value([size[0] if len(set(size)) == 1 else size for size in sizes], kept)


STEPS = {}
ANY_RANK = range(MAX_RANK + 1)


def step(weight):
    return lambda function: STEPS.setdefault(function, weight) and function


@step(6)
def unary(r, g):
    x = r.operand(ANY_RANK)
    operator = r.pick(
        *("Abs", "Ceil", "Clip", "Cos", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid", "HardSwish", "Identity"),
        *("LeakyRelu", "Log", "Neg", "Pow", "Reciprocal", "Relu", "Relu", "Sigmoid", "Sin", "Sqrt", "Tanh"),
    )
    if operator in ("Log", "Reciprocal", "Sqrt"):
        x = g.Add(g.Abs(x), 0.5)
    return g.node(operator, x, *{"Clip": [r.pick(-0.5, ""), 1.5], "Pow": [r.pick(1.0, 2.0, 3.0)]}.get(operator, []))


@step(8)
def binary(r, g):
    x = r.operand(ANY_RANK, None)
    operands = r.random.sample([x, r.partner(x)], 2)
    dtype = r.values[x].dtype
    if dtype == "?":
        return g.node(r.pick("And", "Or", "Xor"), g.Not(operands[0]), operands[1])
    operator = r.pick("Add", "Add", "Sub", "Mul", "Mul", "Div", "Max", "Min", "Sum" if dtype == "f4" else "Mod")
    if operator in ("Div", "Mod"):
        operands[1] = g.Add(g.Abs(operands[1]), np.ones((), dtype))
    return g.node(operator, *operands)


@step(2)
def compare(r, g):
    x = r.operand(ANY_RANK, None)
    y = r.partner(x)
    test = g.node(r.pick("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"), x, y)
    return r.pick(lambda: test, lambda: g.Where(test, y, x))()


@step(1)
def where(r, g):
    x = r.operand(ANY_RANK, None)
    return g.Where(r.partner(x, "?"), *r.random.sample([x, r.partner(x)], 2))


@step(2)
def cast(r, g):
    to = r.pick(TensorProto.FLOAT, TensorProto.FLOAT, TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL)
    return g.Cast(r.operand(ANY_RANK, None), to=to)


@step(5)
def transpose(r, g):
    x = r.operand(range(2, MAX_RANK + 1), None)
    rank = len(r.shape(x))
    return g.Transpose(x, perm=r.random.sample(range(rank), rank))


@step(6)
def reshape(r, g):
    """Merges a run of axes, and splits the fixed part of it anew."""
    x = r.operand(dtype=None)
    shape = r.shape(x)
    first = r.random.randrange(len(shape))
    last = r.random.randint(first + 1, len(shape))
    rest, middle = math.prod(filter(is_fixed, shape[first:last])), []
    need(rest)
    for _ in range(r.pick(0, 1, 1, 2)):
        middle.append(r.pick(*(factor for factor in range(1, rest + 1) if rest % factor == 0)))
        rest //= middle[-1]
    middle.insert(r.random.randint(0, len(middle)), -1)
    need(all(size != 0 and (is_fixed(size) or 0 not in size) for size in shape[:first] + shape[last:]))
    head = [size if is_fixed(size) else 0 for size in shape[:first]]
    if all(map(is_fixed, shape[last:])):
        return g.Reshape(x, head + middle + shape[last:])
    return g.Reshape(x, g.Concat(head + middle, g.Shape(x, start=last), axis=0))


@step(2)
def change_rank(r, g):
    x = r.operand(ANY_RANK, None)
    shape = r.shape(x)
    if 1 in shape and r.chance(0.6):
        return g.Squeeze(x, [shape.index(1)])
    axis = r.random.randint(0, len(shape))
    return g.Flatten(x, axis=axis) if shape and r.chance(0.4) else g.Unsqueeze(x, [axis])


@step(2)
def expand(r, g):
    x = r.operand(dtype=None)
    if r.chance(0.3):
        return g.Expand(r.fresh(r.broadcastable(r.shape(x)), r.values[x].dtype), g.Shape(x))
    sizes = [r.fixed_size() if size == 1 else 1 for size in r.shape(x)]
    return g.Expand(x, r.pick([], [2], [3]) + sizes)


@step(5)
def slice_(r, g):
    x = r.operand(dtype=None)
    axes, ranges = r.axes(x)[:2], []
    for axis in axes:
        reach = largest(r.shape(x)[axis]) + 1
        start, end = (r.pick(edge, r.random.randint(-reach, reach)) for edge in (r.pick(0, 1), r.pick(END, -1)))
        stride = r.pick(1, 1, 1, 2, 3, -1, -2)
        # ONNX Runtime departs from the specification for a backward slice that ends at END, so none does.
        ranges.append((start, end, stride) if stride > 0 else (end, start or -END, stride))
    starts, ends, strides = zip(*ranges, strict=True)
    return g.Slice(x, starts, ends, axes, strides)


@step(4)
def concat(r, g):
    x = r.operand(dtype=None)
    axis, dtype, parts = r.axis(x), r.values[x].dtype, [x]

    def resized(name, size):
        shape = r.shape(name)
        shape[axis] = size
        return shape

    peers = [name for name, value in r.values.items() if (value.dtype, len(value.shape)) == (dtype, len(r.shape(x)))]
    peers = [name for name in peers if resized(name, 0) == resized(x, 0)]
    for _ in range(r.pick(1, 1, 2, 3)):
        parts.append(r.pick(*peers) if r.chance(0.6) else r.fresh(resized(x, r.size()), dtype))
    return g.Concat(*r.random.sample(parts, len(parts)), axis=axis)


@step(2)
def split(r, g):
    x = r.operand(dtype=None)
    axis = r.axis(x)
    size = r.shape(x)[axis]
    need(is_fixed(size))
    cuts = sorted(r.random.randint(0, size) for _ in range(r.pick(1, 2)))
    parts = [f"part{len(r.values)}_{index}" for index in range(len(cuts) + 1)]
    g.Split(x, np.diff([0, *cuts, size]), axis=axis, outputs=parts)
    return parts


@step(3)
def gather(r, g):
    x = r.operand(dtype=None)
    is_nd = r.chance(0.25)
    axis = 0 if is_nd else r.axis(x)
    depth = r.random.randint(1, len(r.shape(x))) if is_nd else 1
    limit = int(min(np.min(size) for size in r.shape(x)[axis:][:depth]))
    need(limit)
    shape = [r.size() for _ in range(r.pick(0, 1, 1, 2))]
    if is_nd:
        return g.GatherND(x, r.fresh([*shape, depth], "i8", bounds=(-limit, limit)))
    return g.Gather(x, r.fresh(shape, r.pick("i8", "i4"), bounds=(-limit, limit)), axis=axis)


@step(1)
def positions(r, g):
    x = r.operand()
    size = g.Squeeze(r.size_of(x, -1), [0])
    ramp = g.Range(*r.pick((0, size, 1), (g.Sub(size, 1), -1, -1)))
    return g.Gather(x, ramp, axis=-1) if r.chance(0.5) else g.Add(x, g.Mul(g.Cast(ramp, to=TensorProto.FLOAT), 0.05))


def need_terms(*sizes):
    """ONNX Runtime leaves some results of no terms unwritten."""
    need(all(np.min(size) > 0 for size in sizes))


@step(6)
def matmul(r, g):
    x = r.operand()
    shape = r.shape(x)
    need_terms(*shape)
    if len(shape) > 1 and r.chance(0.2):
        order = list(range(len(shape)))
        return g.MatMul(*r.random.sample([x, g.Transpose(x, perm=order[:-2] + order[:-3:-1])], 2))
    is_left = len(shape) == 1 or r.chance(0.75)
    depth = shape[-1 if is_left else -2]
    other = [*r.pick([], r.broadcastable(shape[:-2])), *[depth, r.size()][:: 1 if is_left else -1]]
    y = r.fresh([depth] if r.chance(0.1) else other, scale=largest(depth) ** -0.5)
    return g.MatMul(x, y) if is_left else g.MatMul(y, x)


@step(2)
def gemm(r, g):
    x, flip_x, flip_y, columns = r.operand([2]), r.pick(0, 1), r.pick(0, 1), r.size()
    rows, depth = r.shape(x)[:: -1 if flip_x else 1]
    need_terms(depth)
    y = r.fresh([columns, depth] if flip_y else [depth, columns], scale=largest(depth) ** -0.5)
    bias = [r.fresh(r.broadcastable([rows, columns]))] if r.chance(0.7) else []
    return g.Gemm(x, y, *bias, transA=flip_x, transB=flip_y, alpha=r.pick(1.0, 0.5), beta=r.pick(1.0, -2.0))


def window(r, x, dilates):
    sizes = r.shape(x)[2:]
    need_terms(*r.shape(x)[1:])
    kernel = [r.pick(1, 2, 3, 3, 5) for _ in sizes]
    dilations = [r.pick(1, 1, 2) if dilates else 1 for _ in sizes]
    pads = [r.pick(0, size // 2, size - 1) for size in kernel * 2]
    for axis, size in enumerate(sizes):
        need(np.min(size) + pads[axis] + pads[axis + len(sizes)] > (kernel[axis] - 1) * dilations[axis])
    attributes = {"kernel_shape": kernel, "strides": [r.pick(1, 1, 2, 3) for _ in sizes]}
    if max(dilations) > 1:
        return attributes | {"pads": pads, "dilations": dilations}
    # Where a stride exceeds the kernel, ONNX Runtime pads by a negative amount.
    if r.chance(0.2) and all(np.less_equal(attributes["strides"], kernel)):
        return attributes | {"auto_pad": r.pick("SAME_UPPER", "SAME_LOWER")}
    return attributes | {"pads": pads}


@step(7)
def conv(r, g):
    x = r.operand([3, 4, 4, 4, 5])
    channels = r.shape(x)[1]
    need(is_fixed(channels))
    attributes = window(r, x, dilates=True)
    group = r.pick(1, 1, channels, r.pick(*(n for n in range(1, channels + 1) if channels % n == 0)))
    filters = r.fixed_size() if group == 1 else group * r.pick(1, 1, 2, 3)
    need(filters)
    shape = [filters, channels // group, *attributes["kernel_shape"]]
    weight = r.fresh(shape, scale=math.prod(shape[1:]) ** -0.5, constant=0.85)
    return g.Conv(x, weight, *([r.fresh([filters])] if r.chance(0.6) else []), group=group, **attributes)


@step(4)
def pool(r, g):
    x = r.operand([3, 4, 4, 4, 5])
    need_terms(*r.shape(x))
    if r.chance(0.2):
        return g.node(r.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    is_max = r.chance(0.5)
    attributes = window(r, x, dilates=is_max)
    # ONNX Runtime's shape inference and its kernel disagree on a window that starts in the padding.
    ends = attributes.get("pads", [])[len(attributes["strides"]) :]
    if ends and r.chance(0.5) and all(np.add(ends, attributes["strides"]) <= attributes["kernel_shape"]):
        attributes["ceil_mode"] = 1
    if is_max:
        return g.MaxPool(x, **attributes)
    return g.AveragePool(x, count_include_pad=0 if "ceil_mode" in attributes else r.pick(0, 1), **attributes)


@step(5)
def reduction(r, g):
    x = r.operand(dtype=r.pick("f4", None))
    operator, axes = r.pick("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"), r.axes(x)
    if any(np.min(size) == 0 for size in r.shape(x)):
        # ONNX Runtime ignores a negative axis of an empty tensor.
        operator, axes = "ReduceSum", [axis % len(r.shape(x)) for axis in axes]
    need(r.values[x].dtype != "?")
    if r.chance(0.3):
        return g.node(r.pick("Sub", "Add", "Mul"), x, r.reduce(operator, x, axes))
    return r.reduce(operator, x, axes, r.pick(0, 1))


@step(3)
def softmax(r, g):
    x = r.operand()
    if r.chance(0.6):
        return g.Softmax(x, axis=r.axis(x))
    need_terms(*r.shape(x))
    axes = r.axes(x)
    powers = g.Exp(g.Sub(x, r.reduce("ReduceMax", x, axes)))
    return g.Div(powers, r.reduce("ReduceSum", powers, axes if r.chance(0.8) else r.axes(x)))


@step(3)
def layer_norm(r, g):
    x = r.operand()
    need_terms(*r.shape(x))
    if r.chance(0.5):
        axis = r.axis(x)
        affine = [r.fresh(r.shape(x)[axis:]) for _ in range(r.pick(1, 2))]
        return g.LayerNormalization(x, *affine, axis=axis, epsilon=0.01)
    axes = r.axes(x)
    centred = g.Sub(x, r.reduce("ReduceMean", x, axes)) if r.chance(0.8) else x
    squares = g.Pow(centred, 2.0) if r.chance(0.5) else g.Mul(centred, centred)
    variance = r.reduce("ReduceMean", squares, axes if r.chance(0.8) else r.axes(x))
    return g.Div(centred, g.Sqrt(g.Add(variance, 0.01)))


@step(2)
def batch_norm(r, g):
    x = r.operand([2, 3, 4])
    need_terms(*r.shape(x))
    scale, bias, mean, spread = (r.fresh(r.shape(x)[1:2], constant=0.9) for _ in range(4))
    return g.BatchNormalization(x, scale, bias, mean, g.Exp(spread))


@step(5)
def attention(r, g):
    queries = r.operand([2, 3, 4])
    *heads, rows, depth = r.shape(queries)
    order = [*range(len(heads)), len(heads) + 1, len(heads)]
    is_self = r.chance(0.35)
    count = rows if is_self else r.size()
    need_terms(*heads, rows, depth, count)
    keys = queries if is_self else r.fresh([*r.pick(heads, r.broadcastable(heads)), count, depth], constant=0.2)
    rank = len(r.shape(keys))
    scores = g.MatMul(queries, g.Transpose(keys, perm=[*range(rank - 2), rank - 1, rank - 2]))
    scores = g.Mul(scores, largest(depth) ** -0.5) if r.chance(0.6) else g.Div(scores, largest(depth) ** 0.5)
    mask = r.broadcastable([*heads, rows, count])
    variant = r.pick("plain", "bias", "mask", "guarded", "capped", "flipped")
    if variant == "bias":
        scores = g.Add(scores, r.fresh(mask))
    elif variant in ("mask", "guarded"):
        scores = g.Where(r.fresh(mask, "?"), scores, -np.inf if variant == "guarded" else -30.0)
    elif variant == "capped":
        scores = g.Tanh(scores)
    elif variant == "flipped":
        scores, count, is_self = g.Transpose(scores, perm=order), rows, True
    weights = g.Softmax(scores, axis=-1 if r.chance(0.85) else r.axis(queries))
    if variant == "guarded":
        weights = g.Where(g.IsNaN(weights), 0.0, weights)
    if is_self and r.chance(0.6):
        return g.MatMul(weights, queries)
    batch = r.pick(heads, r.broadcastable(heads), [r.pick(2, 3) if size == 1 else size for size in heads])
    return g.MatMul(weights, r.fresh([count] if r.chance(0.1) else [*batch, count, r.size()], constant=0.2))


@step(2)
def pad(r, g):
    x = r.operand(dtype=r.pick("f4", "i4"))
    need_terms(*r.shape(x))
    return g.Pad(x, [r.pick(0, 0, 1, 2) for _ in r.shape(x) * 2], mode=r.pick("constant", "edge"))


@step(2)
def rearrange(r, g):
    x = r.operand(dtype=r.pick("f4", "i4", "i8"))
    need_terms(*r.shape(x))
    return r.pick(
        lambda: g.Tile(x, [r.pick(1, 1, 2) for _ in r.shape(x)]),
        lambda: g.Trilu(x, r.pick(-1, 0, 2), upper=r.pick(0, 1)),
        lambda: g.CumSum(x, r.axis(x), reverse=r.pick(0, 1), exclusive=r.pick(0, 1)),
        lambda: g.TopK(x, [1], axis=r.axis(x), outputs=[f"top{len(r.values)}", f"where{len(r.values)}"]),
    )()


def levels(r, shape, dtype, bits, constant):
    """A tensor and its zero point."""
    low = -(1 << bits - 1) if dtype == "i1" else 0
    tensor = r.fresh(shape, dtype, bounds=(low, low + (1 << bits)), constant=constant)
    return tensor, np.dtype(dtype).type(r.pick(0, 0, 3, 60))


def requantised(r, g, real):
    if r.chance(0.5):
        return real
    parameters = (1 / 16, r.pick(np.uint8(0), np.uint8(131), np.int8(-5)))
    return g.DequantizeLinear(g.QuantizeLinear(real, *parameters), *parameters)


@step(2)
def integer_product(r, g):
    """Its scales are powers of two, so that no result depends on where it is rounded."""
    is_conv = r.chance(0.5)
    shape = [r.size(), r.fixed_size(), r.size(), r.size()] if is_conv else [r.size() for _ in range(r.pick(2, 3))]
    need_terms(*shape)
    x, x_zero = levels(r, shape, r.pick("u1", "u1", "i1"), 8, 0.1)
    attributes, features = {}, r.fixed_size()
    need(features)
    if is_conv:
        group = r.pick(1, 1, shape[1], 2 if shape[1] % 2 == 0 else 1)
        attributes = window(r, x, dilates=True) | {"group": group}
        shape = [features if group == 1 else group * r.pick(1, 3), shape[1] // group, *attributes["kernel_shape"]]
    else:
        shape = [shape[-1], features]
    # Seven bits keep ONNX Runtime's sums from saturating on processors without VNNI.
    w, w_zero = levels(r, shape, r.pick("i1", "i1", "u1"), 7, 0.8)
    if r.chance(0.5):
        sums = g.node("ConvInteger" if is_conv else "MatMulInteger", x, w, x_zero, w_zero, **attributes)
        return requantised(r, g, g.Mul(g.Cast(sums, to=TensorProto.FLOAT), 2.0**-14))
    axis = 0 if is_conv else 1
    scales = [r.pick(2.0**-8, 2.0**-9) for _ in range(shape[axis])]
    w = g.DequantizeLinear(w, scales, np.full(shape[axis], w_zero), axis=axis)
    return requantised(
        r, g, g.node("Conv" if is_conv else "MatMul", g.DequantizeLinear(x, 2.0**-6, x_zero), w, **attributes)
    )


@step(2)
def broadcast_at_run_time(r, g):
    """The partner's size has a name of its own, and is the operand's in one binding and 1 in the other."""
    x = r.operand()
    shape = r.shape(x)
    axis = r.random.randrange(len(shape))
    need(np.min(shape[axis]) > 0)
    size = (shape[axis] if is_fixed(shape[axis]) else shape[axis][0], 1)
    need(size[0] > 1 and (is_fixed(shape[axis]) or shape[axis] in r.symbols))
    r.symbols.setdefault(size, f"or_one{size[0]}")
    partner = r.fresh([*r.broadcastable(shape[:axis]), size, *[1] * (len(shape) - axis - 1)])
    return g.node(r.pick("Add", "Mul", "Max"), *r.random.sample([x, partner], 2))


@step(1)
def pad_to_multiple(r, g):
    x = r.operand()
    rank, multiple = len(r.shape(x)), r.pick(2, 4, 7)
    need_terms(*r.shape(x))
    rest = g.Mod(r.size_of(x, rank - 1), [multiple])
    amount = rest if multiple == 2 else g.Mod(g.Sub([multiple], rest), [multiple])
    return g.Pad(x, g.Concat([0] * (2 * rank - 1), amount, axis=0))


@step(1)
def sequence(r, g):
    x = r.operand()
    need_terms(*r.shape(x))
    axis = r.axis(x)
    items = g.SplitToSequence(x, r.pick(1, 2, 5), axis=axis)
    if r.chance(0.5):
        items = g.SequenceInsert(items, g.Neg(g.SequenceAt(items, 0)), *r.pick([], [0]))
    return g.SequenceAt(items, -1) if r.chance(0.3) else g.ConcatFromSequence(items, axis=axis)


@step(1)
def growing_loop(r, g):
    x = r.operand()
    need_terms(*r.shape(x))
    path, axis = f"loop{len(g.proto.node)}", r.axis(x)
    body = Graph(path=path)
    body.input(f"{path}/round", [], np.int64)
    going, value = body.input(f"{path}/going", [], bool), body.input(f"{path}/value", None)
    doubles = r.chance(0.3)
    more = body.Neg(value) if doubles else body.Tanh(body.ReduceSum(value, [axis]))
    body.outputs(body.Identity(going), body.Concat(*r.random.sample([value, more], 2), axis=axis))
    rounds = r.pick(0, 2, 3, 6)
    grown = g.Loop(rounds, True, x, body=body.proto)
    # The size after many rounds is measured, which the other steps do not allow for.
    return r.reduce("ReduceMax", grown, [axis]) if rounds > 4 else grown


def feature_rows(r):
    x = r.operand([2])
    need_terms(*r.shape(x))
    need(is_fixed(r.shape(x)[1]))
    return x, r.shape(x)[1]


@step(1)
def classical(r, g):
    x, features = feature_rows(r)
    targets = r.pick(1, 2, 3)

    def numbers(count):
        return (r.numbers.standard_normal(count) / features**0.5).tolist()

    depths = [r.random.randint(0, 5) for _ in range(r.pick(1, 3, 9))]
    machine = {"kernel_type": r.pick("RBF", "POLY"), "kernel_params": [1 / features, 0.5, 2.0], "n_supports": 3}
    operator, attributes = r.pick(
        ("TreeEnsembleRegressor", forest(r.random, depths, features, targets) | {"n_targets": targets}),
        ("LinearRegressor", {"coefficients": numbers(targets * features), "targets": targets}),
        (
            "SVMRegressor",
            machine | {"support_vectors": numbers(3 * features), "coefficients": numbers(3), "rho": [0.5]},
        ),
        ("Scaler", {"offset": numbers(features), "scale": numbers(features)}),
        ("Normalizer", {"norm": r.pick("L1", "L2")}),
    )
    return g.node(operator, x, domain="ai.onnx.ml", **attributes)


@step(2)
def fused_attention(r, g):
    batch, length, heads, width = r.size(), r.size(), r.pick(1, 2, 4), r.pick(8, 16)
    need_terms(batch, length)
    x = r.fresh([batch, length, heads * width], constant=0)
    options = {"domain": "com.microsoft", "num_heads": heads}
    kind = r.pick("Attention", "MultiHeadAttention", "GroupQueryAttention", "RotaryEmbedding")
    if kind == "Attention":
        weights = r.fresh([heads * width, 3 * heads * width], scale=(heads * width) ** -0.5, constant=1)
        return g.Attention(x, weights, r.fresh([3 * heads * width]), unidirectional=r.pick(0, 1), **options)
    if kind == "RotaryEmbedding":
        tables = [r.fresh([largest(length) + 3, width // 2]) for _ in range(2)]
        return g.RotaryEmbedding(x, [r.pick(0, 3)], *tables, interleaved=r.pick(0, 1), **options)
    if kind == "MultiHeadAttention":
        keys = r.fresh([batch, r.size(), heads * width])
        need_terms(*r.shape(keys))
        return g.MultiHeadAttention(x, keys, g.Neg(keys), **options)
    keys, total = r.fresh([batch, length, width], constant=0), g.Cast(r.size_of(x, 1), to=TensorProto.INT32)
    lasts = g.Expand(g.Sub(total, np.int32(1)), r.size_of(x, 0))
    outputs = [f"{name}{len(g.proto.node)}" for name in ("grouped", "keys", "values")]
    options |= {"kv_num_heads": 1, "local_window_size": r.pick(-1, 2), "outputs": outputs}
    return g.GroupQueryAttention(x, keys, g.Neg(keys), "", "", lasts, total, **options)


@step(2)
def small_weights(r, g):
    x, depth = feature_rows(r)
    columns, block = r.pick(*SMALL_SIZES, *EDGE_SIZES), r.pick(16, 32)

    def constant(dtype, *shape):
        return g.node("Constant", value=onnx.numpy_helper.from_array(r.numbers.integers(0, 8, shape).astype(dtype)))

    def scales(*shape):
        return r.fresh(shape, scale=0.25 / depth**0.5, constant=1)

    kind, options = r.pick("blocks", "bnb4", "rows"), {"domain": "com.microsoft", "block_size": block}
    if kind == "bnb4":
        weights, count = constant("u1", -(-depth * columns // 2)), -(-depth * columns // block)
        return g.MatMulBnb4(x, weights, scales(count), K=depth, N=columns, quant_type=r.pick(0, 1), **options)
    need(g.opset >= 21)
    weights = constant(r.pick(ml_dtypes.int4, ml_dtypes.uint4), depth, columns)
    if kind == "rows":
        rows = r.fresh([r.size()], "i8", bounds=(0, depth))
        return g.GatherBlockQuantized(weights, rows, scales(depth, -(-columns // block)), **options)
    return g.MatMul(x, g.DequantizeLinear(weights, scales(-(-depth // block), columns), axis=0, block_size=block))


DOWNLOADED_STEPS = [pad_to_multiple, sequence, growing_loop, classical, fused_attention, small_weights]
