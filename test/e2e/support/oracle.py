"""Expected numbers, from ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime

TOLERANCE = 1e-4  # Of the largest output.


def session(model):
    options = onnxruntime.SessionOptions()
    # The graph as written: a fusion of ONNX Runtime's may approximate.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def outputs_of(model, inputs):
    return session(model).run(None, inputs)


def values_in(model, inputs, names):
    """The values that these tensors, which need not be outputs, take in a run of the whole model."""
    proto = onnx.load(model)
    wanted = [name for name in dict.fromkeys(names) if name not in inputs]
    known = {output.name for output in proto.graph.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in wanted if name not in known)
    return inputs | dict(zip(wanted, session(proto.SerializeToString()).run(wanted, inputs), strict=True))


def border_of(part, model, inputs):
    """Checks an extracted part against the whole model, and returns its inputs and outputs there, by name."""
    onnx.checker.check_model(part, full_check=True)
    graph = onnx.load(part, load_external_data=False).graph
    values = values_in(model, inputs, [value.name for value in [*graph.input, *graph.output]])
    given, made = ({value.name: values[value.name] for value in side} for side in (graph.input, graph.output))
    assert_equal(outputs_of(part, given), made.values())
    return given, made


def assert_close(actual, expected):
    assert [(value.dtype, value.shape) for value in actual] == [(value.dtype, value.shape) for value in expected]
    for got, wanted in zip(actual, expected, strict=True):
        bound = TOLERANCE * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=bound, equal_nan=False)


def assert_equal(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
