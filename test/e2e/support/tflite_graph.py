"""Writes small seeded .tflite models, and runs them on TFLite Micro and on LiteRT."""

import contextlib
import dataclasses

import flatbuffers
import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
# The other operators' options are named after them.
OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D",
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "BATCH_MATMUL": "BatchMatMul",
    "L2_NORMALIZATION": "L2Norm",
    "L2_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
} | dict.fromkeys(["MEAN", "SUM", *(f"REDUCE_{own}" for own in ["ALL", "ANY", "MAX", "MIN", "PROD"])], "Reducer")


@dataclasses.dataclass
class Tensor:
    index: int
    dtype: np.dtype
    levels: tuple | None
    shape: tuple | None = None


def serialised(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def litert_interpreter(content, **options):
    reference = litert.OpResolverType.BUILTIN_REF
    interpreter = litert.Interpreter(model_content=content, experimental_op_resolver_type=reference, **options)
    interpreter.allocate_tensors()
    return interpreter


def litert_outputs(content, runs):
    """For each run's inputs, its outputs. Any state lasts from run to run."""
    interpreter, results = litert_interpreter(content), []
    for inputs in runs:
        for detail, array in zip(interpreter.get_input_details(), inputs.values(), strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        results.append([interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()])
    return results


class LiteGraph:
    """`dtype` is that of the activations. Without `levels`, an int8 tensor gets a random scale and zero point."""

    def __init__(self, dtype=np.int8, seed=0):
        self.dtype, self.draw = np.dtype(dtype), np.random.default_rng(seed)
        self.is_quantised = self.dtype == np.int8
        self.model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[schema.BufferT()])
        self.ranges = {}
        self.graph = self.new_graph()

    def new_graph(self):
        self.model.subgraphs.append(schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[]))
        return self.model.subgraphs[-1]

    def levels(self, scale=0.04, zero=None):
        zero = int(self.draw.integers(-60, 60)) if zero is None else zero
        # The quotients of round numbers make ties, which the last bit of a multiplier decides.
        return np.float32(scale * self.draw.choice([0.6, 0.75, 0.8, 1, 1.2, 1.25, 1.5, 1.6])), zero

    def tensor(self, name, dtype=None, levels=None, shape=None, axis=0):
        dtype = np.dtype(dtype or self.dtype)
        levels = (levels or self.levels()) if dtype == np.int8 else None if dtype.kind in "fb" else levels
        kind = getattr(schema.TensorType, "RESOURCE" if dtype.kind == "O" else dtype.name.upper())
        record = schema.TensorT(shape=list(shape or []), type=kind, name=name)
        if levels:
            scales, zeros = map(np.atleast_1d, np.broadcast_arrays(*levels))
            record.quantization = schema.QuantizationParametersT(
                scale=scales.astype(np.float32), zeroPoint=zeros.astype(np.int64), quantizedDimension=axis
            )
        self.graph.tensors.append(record)
        return Tensor(len(self.graph.tensors) - 1, dtype, levels, shape)

    def input(self, *shape, dtype=None, levels=None, between=None):
        """Its random values lie `between` two, of which the second is left out."""
        tensor = self.tensor(f"x{len(self.graph.inputs)}", dtype, levels, shape)
        self.graph.inputs.append(tensor.index)
        self.ranges[f"x{len(self.ranges)}"] = tensor, between
        return tensor

    def values(self, shape, dtype, between=None):
        if dtype.kind == "f":
            return self.draw.uniform(*between or (-4, 4), shape).astype(dtype)
        whole = (0, 2) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
        return self.draw.integers(*between or whole, shape).astype(dtype)

    def inputs(self):
        return {name: self.values(own.shape, own.dtype, between) for name, (own, between) in self.ranges.items()}

    def constant(self, values, levels=None, axis=0):
        values = values if isinstance(values, np.ndarray | np.generic) else np.array(values, np.int32)
        tensor = self.tensor(f"c{len(self.model.buffers)}", values.dtype, levels, values.shape, axis)
        self.graph.tensors[-1].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return tensor

    def variable(self, name, *shape, dtype=None, levels=None):
        tensor = self.tensor(name, dtype, levels, shape)
        self.graph.tensors[-1].isVariable = True
        return tensor

    def weights(self, x, shape, axis=0, by_channel=True, dead=0.0):
        """A filter and a bias that keep the result near the usual range. A share of its channels is all zeros."""
        channels = shape[axis]
        size = 1 / np.sqrt(np.prod(shape) / channels)
        levels = self.draw.integers(-127, 128, shape)
        np.moveaxis(levels, axis, 0)[self.draw.random(channels) < dead] = 0
        if not self.is_quantised:
            bias = self.values(channels, self.dtype, (-1, 1))
            return self.constant((levels * size / 127).astype(np.float32)), self.constant(bias)
        scales = np.float32(float(f"{size / 127:.0e}") * self.draw.choice([0.5, 1, 1.5], channels if by_channel else 1))
        bias = (self.draw.uniform(-1, 1, channels) / (scales * x.levels[0])).astype(np.int32)
        return self.constant(levels.astype(np.int8), (scales, 0), axis), self.constant(bias, (scales * x.levels[0], 0))

    def op(self, kind, *inputs, dtype=None, levels=None, count=1, name=None, **options):
        """An input that is no tensor becomes a constant. The options have the names of the schema's object API."""
        tensors = [own if own is None or isinstance(own, Tensor) else self.constant(own) for own in inputs]
        name = name or f"{kind}_{len(self.graph.operators)}"
        outputs = [self.tensor(name + f":{i}" * (i > 0), dtype, levels) for i in range(count)]
        code = getattr(schema.BuiltinOperator, kind)
        version = 2 if kind == "BROADCAST_TO" else 1
        self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), version=version, builtinCode=code))
        operator = schema.OperatorT(
            opcodeIndex=len(self.model.operatorCodes) - 1,
            inputs=[own.index if own else -1 for own in tensors],
            outputs=[own.index for own in outputs],
        )
        if options:
            table = OPTIONS.get(kind, kind.title().replace("_", "")) + "Options"
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, table + "T")(**options)
        self.graph.operators.append(operator)
        return outputs[0] if count == 1 else outputs

    def moved(self, kind, x, *others, **options):
        """For an operator whose output has its first input's type and levels."""
        return self.op(kind, x, *others, dtype=x.dtype, levels=x.levels, **options)

    def conv(self, x, shape, stride=(1, 1), dilation=(1, 1), padding=SAME, activation=NONE, multiplier=0, **options):
        """It is depthwise if it has a `multiplier`. The other options are those of `weights`, `name` and `levels`."""
        own = {key: options.pop(key) for key in ("name", "levels") if key in options}
        own |= {"depthMultiplier": multiplier} if multiplier else {}
        return self.op(
            "DEPTHWISE_CONV_2D" if multiplier else "CONV_2D",
            x,
            *self.weights(x, shape, 3 if multiplier else 0, **options),
            padding=padding,
            strideH=stride[0],
            strideW=stride[1],
            dilationHFactor=dilation[0],
            dilationWFactor=dilation[1],
            fusedActivationFunction=activation,
            **own,
        )

    def dense(self, x, shape, activation=NONE, keeps_rank=False, name=None, **options):
        weights = self.weights(x, shape, **{"by_channel": False} | options)
        own = {"fusedActivationFunction": activation, "keepNumDims": keeps_rank}
        return self.op("FULLY_CONNECTED", x, *weights, name=name, **own)

    def pool(self, kind, x, size, stride, padding=SAME, activation=NONE):
        window = {"filterHeight": size[0], "filterWidth": size[1], "strideH": stride[0], "strideW": stride[1]}
        return self.moved(kind, x, padding=padding, fusedActivationFunction=activation, **window)

    def finish(self, *outputs):
        """Without `outputs`, they are what nothing reads. A run on LiteRT tells the shapes, which a file must have."""
        operators = self.graph.operators
        read = {index for operator in operators for index in operator.inputs}
        made = [index for operator in operators for index in operator.outputs]
        self.graph.outputs = [own.index for own in outputs] or [index for index in made if index not in read]
        interpreter = litert_interpreter(serialised(self.model), experimental_preserve_all_tensors=True)
        for index, array in zip(self.graph.inputs, self.inputs().values(), strict=True):
            interpreter.set_tensor(index, array)
        with contextlib.suppress(RuntimeError):  # It lacks a few of TFLite Micro's types, but has their shapes by now.
            interpreter.invoke()
        for detail in interpreter.get_tensor_details():
            if detail["index"] in made:
                self.graph.tensors[detail["index"]].shape = detail["shape"].tolist()
        return self

    def output_names(self):
        return [self.graph.tensors[index].name for index in self.graph.outputs]

    def save(self, path):
        path.write_bytes(serialised(self.model))
        return path
