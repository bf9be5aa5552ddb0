"""A small builder of ONNX models, which names nodes as PyTorch's TorchScript exporter does."""

import contextlib
from collections import Counter

import numpy as np
import onnx
from onnx import helper, numpy_helper


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def value_info(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


class Graph:
    """`graph.Add(x, y)` adds a node and returns the name of its output."""

    def __init__(self, opset=17, path=""):
        """A graph inside another needs a `path`, which keeps its names apart."""
        self.opset = opset
        self.functions = []
        self.proto = onnx.GraphProto(name="graph")
        self._path = path
        self._uses = Counter()

    @contextlib.contextmanager
    def module(self, name):
        outer, self._path = self._path, f"{self._path}/{name}"
        yield
        self._path = outer

    def input(self, name, shape, dtype=np.float32):
        self.proto.input.append(value_info(name, shape, dtype))
        return name

    def output(self, name, shape=None, dtype=np.float32):
        self.proto.output.append(value_info(name, shape, dtype))

    def outputs(self, *names):
        """Leaves their types to be inferred."""
        self.proto.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        return self

    def initializer(self, value, name=None):
        name = name or self._fresh("weight")
        self.proto.initializer.append(numpy_helper.from_array(value, name))
        return name

    def weight(self, *shape, scale=1.0, mean=0.0):
        return self.initializer(floats(*shape, seed=len(self.proto.initializer) + 1) * float(scale) + mean)

    def node(self, operator, *inputs, outputs=None, name=None, **attributes):
        """An input that is not a name becomes a Constant node: float32 if it is fractional, else int64."""
        inputs = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        fresh = self._fresh(operator)
        outputs = outputs or [f"{fresh}_output_0"]
        node = helper.make_node(operator, inputs, outputs, fresh if name is None else name, **attributes)
        self.proto.node.append(node)
        return outputs[0]

    def __getattr__(self, operator):
        if not operator[0].isupper():
            raise AttributeError(operator)
        return lambda *inputs, **options: self.node(operator, *inputs, **options)

    def model(self):
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(domain, 1) for domain in sorted({n.domain for n in self.proto.node} - {""})]
        return helper.make_model(self.proto, opset_imports=opsets, ir_version=9, functions=self.functions)

    def save(self, path, **options):
        onnx.save(self.model(), path, **options)
        return path

    def _constant(self, value):
        value = np.asarray(value)
        return self.Constant(value=numpy_helper.from_array(value.astype("f4") if value.dtype == "f8" else value))

    def _fresh(self, stem):
        name = f"{self._path}/{stem}"
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}_{self._uses[name] - 1}"
