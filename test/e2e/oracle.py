"""Expected numbers, from ONNX Runtime."""

import numpy as np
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


def assert_close(actual, expected):
    assert [(value.dtype, value.shape) for value in actual] == [(value.dtype, value.shape) for value in expected]
    for got, wanted in zip(actual, expected, strict=True):
        bound = TOLERANCE * np.abs(wanted).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=bound, equal_nan=False)


def assert_equal(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
