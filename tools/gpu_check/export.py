"""Writes a case as a model that airc reads."""

import json
import math
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from gpu_check.case import TOP_COUNT, Case
from gpu_check.seeded import narrow

TYPES = {"f32": TensorProto.FLOAT, "f16": TensorProto.FLOAT16, "bf16": TensorProto.BFLOAT16, "i64": TensorProto.INT64}


def write_onnx(case: Case, dtype: str, file: Path) -> Path:
    graph = onnx.GraphProto(name="graph")

    def node(operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}{len(graph.node)}"
        graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(value: Any) -> str:
        return node("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def attend(inputs: list[str], heads: int, size: int) -> str:
        query, key, value = (node("Reshape", x, constant([0, 0, heads, size])) for x in inputs)
        query, value = (node("Transpose", x, perm=[0, 2, 1, 3]) for x in (query, value))
        scores = node("MatMul", query, node("Transpose", key, perm=[0, 2, 3, 1]))
        shares = node("Softmax", node("Mul", scores, node("Cast", constant(size**-0.5), to=TYPES[dtype])))
        return node(
            "Reshape", node("Transpose", node("MatMul", shares, value), perm=[0, 2, 1, 3]), constant([0, 0, -1])
        )

    def byte_product(inputs: list[str]) -> str:
        levels = [node("QuantizeLinear", x, constant(np.float32(1 / 64)), constant(np.int8(0))) for x in inputs]
        return node("Cast", node("MatMulInteger", *levels), to=TensorProto.FLOAT)

    def greatest(x: str) -> str:
        name = node("TopK", x, constant([TOP_COUNT]))
        graph.node[-1].output.append(f"{name}_positions")
        return name

    spelt_out: dict[str, Callable[..., str]] = {
        "Attention": attend,
        "ByteProduct": byte_product,
        "CumSum": lambda inputs: node("CumSum", *inputs, constant(1)),
        "Linear": lambda inputs: node("Add", node("MatMul", inputs[0], node("Transpose", inputs[1])), inputs[2]),
        "TopK": lambda inputs: greatest(*inputs),
    }
    for name, tensor in case.inputs.items():
        element = TYPES["i64" if tensor.dtype == "i64" else dtype]
        graph.input.append(helper.make_tensor_value_info(name, element, tensor.shape))
    for name, tensor in case.weights.items():
        data = narrow(tensor.values(), dtype).tobytes()
        graph.initializer.append(TensorProto(name=name, data_type=TYPES[dtype], dims=tensor.shape, raw_data=data))
    results: dict[str, str] = {}
    for index, (operator, names, attributes) in enumerate(case.steps):
        inputs = [results.get(name, name) for name in names]
        result = (
            spelt_out[operator](inputs, **attributes)
            if operator in spelt_out
            else node(operator, *inputs, **attributes)
        )
        results[str(index)] = result
    graph.output.append(helper.make_tensor_value_info(result, TYPES[dtype], None))
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), file)
    return file


def write_checkpoint(case: Case, folder: Path) -> Path:
    """In f16, which holds every seeded value of a decoder."""
    header, end = {}, 0
    for name, tensor in case.weights.items():
        start, end = end, end + 2 * math.prod(tensor.shape)
        header[name] = {"dtype": "F16", "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    (folder / "config.json").write_text(json.dumps(case.config))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.writelines(narrow(tensor.values(), "f16").tobytes() for tensor in case.weights.values())
    return folder
