"""Models in ONNX's text syntax, taken through `compile`, `make` and the program as a deployed one is."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from driver import compile_model, execute, make, run_program, save_inputs
from oracle import assert_close, session

CFLAGS = "CFLAGS=-O1 -Wall -Wextra -Werror -DAIRC_MIN_TASKS=0"
# What the text of a model may use without defining it.
CONSTANTS = {"yes": np.True_, "no": np.False_}
CONSTANTS |= {f"i{n}": np.int64(n) for n in range(9)} | {f"v{n}": np.array([n]) for n in range(9)}
CONSTANTS |= {"last": np.array([-1]), "f0": np.float32(0), "f1": np.float32(1)}


def parsed(folder, text, opset=21, ml=3, **weights):
    """Saves the graph, whose text starts at its signature. A weight is an array or a TensorProto."""
    imports = f'"": {opset}, "com.microsoft": 1, "ai.onnx.ml": {ml}'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> graph {text}")
    words = set("".join(letter if letter.isalnum() else " " for letter in text).split())
    for name, value in ({name: CONSTANTS[name] for name in CONSTANTS if name in words} | weights).items():
        tensor = value if isinstance(value, onnx.TensorProto) else numpy_helper.from_array(np.asarray(value))
        tensor.name = name
        model.graph.initializer.append(tensor)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def built(model, *options):
    return make(compile_model(model, model.parent / "out", *options), "net", CFLAGS)


def assert_program_matches(model, feeds, *options):
    """Each feed lists the inputs in order. Returns the program's folder."""
    folder, reference = built(model, *options), session(model)
    for index, arrays in enumerate(feeds):
        inputs = {value.name: np.asarray(array) for value, array in zip(reference.get_inputs(), arrays, strict=True)}
        assert_close(run_program(folder, inputs, 1 + index % 2), reference.run(None, inputs))
    return folder


def error_of_program(folder, *arrays):
    files = save_inputs({index: np.asarray(array) for index, array in enumerate(arrays)}, folder.parent)
    return execute(folder / "net", *files.values(), status=1).stderr


def cases(table):
    """Runs a test for each entry of a dict, named by its key."""
    return pytest.mark.parametrize("case", table.values(), ids=table.keys())
