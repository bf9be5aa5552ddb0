"""Writes small files for each parser, for tools/fuzz to start from: fuzz_seeds.py FOLDER"""

import contextlib
import copy
import io
import json
import random
import struct
import sys
from pathlib import Path

import numpy as np
import onnx

import gguf_files
import networks
import tflite_cases
import tokenizer_cases
from driver import DIGITS, ROOT, airc
from node_suite import cases_in_scope, is_tensor
from random_graph import DOWNLOADED_STEPS, RandomGraph
from tflite_graph import schema, serialised

MAX_BYTES = 6000
NUMBERS = [0, 0, 1, 1, -1, 2, 3, -2, 5, 17, -9, 2**31 - 1, 2**31, -(2**31), 2**63 - 1, -(2**63)]


def with_constant_integers(case):
    """An operator that waits for a shape would refuse before it did anything."""
    model = onnx.load(case / "model.onnx")
    for index, value in enumerate(model.graph.input):
        if not is_tensor(value):
            continue
        tensor = onnx.load_tensor(case / f"test_data_set_0/input_{index}.pb")
        if index > 0 and tensor.ByteSize() < 100:
            tensor.name = value.name
            model.graph.initializer.append(tensor)
    return model


def change(draw, model, donor):
    """One edit that keeps the file well formed, as changing its bytes seldom does."""
    graph = model.graph
    node, number = draw.choice(graph.node), draw.choice(NUMBERS)
    sizes = [value.type.tensor_type for value in graph.input]
    match draw.randrange(9):
        case 0 if node.attribute:
            attribute = draw.choice(node.attribute)
            attribute.i, attribute.f = number, draw.choice([number, np.nan, np.inf, 1e-30])
            if len(attribute.ints) > 4 and draw.random() < 0.7:
                attribute.ints[draw.randrange(len(attribute.ints))] = number
            else:
                attribute.ints[draw.randrange(len(attribute.ints) + 1) :] = [number] * draw.randrange(3)
            del attribute.floats[draw.choice([0, 1, 1000, 1000]) :]
        case 1 if node.attribute:
            del node.attribute[draw.randrange(len(node.attribute))]
        case 2 if sizes:
            dims = draw.choice(sizes).shape.dim
            del dims[draw.randrange(len(dims) + 1) :]
            dims.extend([onnx.TensorShapeProto.Dimension(dim_value=2)] * draw.randrange(2))
        case 3 if dims := [dim for size in sizes for dim in size.shape.dim]:
            setattr(draw.choice(dims), *draw.choice([("dim_param", "n"), ("dim_value", number)]))
        case 4 if sizes:
            draw.choice(sizes).elem_type = draw.choice([1, 2, 3, 6, 7, 9, 10, 11, 13, 16, 17, 21, 22])
        case 5 if node.input:
            node.input[draw.randrange(len(node.input))] = draw.choice(["", *node.input])
        case 6 if graph.initializer:
            tensor = draw.choice(graph.initializer)
            values = onnx.numpy_helper.to_array(tensor).copy()
            values.flat[: draw.randint(1, 2)] = np.array(number).astype(values.dtype)
            values = draw.choice([values, values, values.ravel()[1:], values[None], np.tile(values, 2)])
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
        case 7:
            node.op_type = donor.graph.node[0].op_type
            node.attribute.extend(donor.graph.node[0].attribute)
        case _:
            model.opset_import[0].version = draw.randint(1, 27)


def onnx_files(count):
    models = [*map(with_constant_integers, cases_in_scope())]
    # The node suite has no operators of ONNX Runtime's, and few of ai.onnx.ml.
    models += [RandomGraph(seed, [step], 1).graph.model() for step in DOWNLOADED_STEPS for seed in range(60)]
    models = [model for model in models if model.ByteSize() < MAX_BYTES]
    yield from (model.SerializeToString() for model in models)
    draw = random.Random(0)
    for _ in range(count):
        model = copy.deepcopy(draw.choice(models))
        with np.errstate(all="ignore"):
            for _ in range(draw.randint(1, 3)):
                change(draw, model, draw.choice(models))
        yield model.SerializeToString()


def lone_operations():
    """Each operation of the tests' models as a model of its own."""
    for case in tflite_cases.CASES:
        for dtype in (np.int8, np.float32):
            whole = tflite_cases.built(case, dtype).model
            yield whole
            for operator in whole.subgraphs[0].operators:
                own = copy.deepcopy(operator)
                used = [index for index in dict.fromkeys([*own.inputs, *own.outputs]) if index >= 0]
                tensors = [copy.deepcopy(whole.subgraphs[0].tensors[index]) for index in used]
                buffers = [schema.BufferT(), *(whole.buffers[tensor.buffer] for tensor in tensors)]
                for index, tensor in enumerate(tensors):
                    tensor.buffer = tensor.buffer and index + 1
                own.inputs = [used.index(index) if index >= 0 else -1 for index in own.inputs]
                own.outputs, own.intermediates, own.opcodeIndex = [*map(used.index, own.outputs)], None, 0
                inputs = {i for i in own.inputs if i >= 0 and not (tensors[i].buffer or tensors[i].isVariable)}
                graph = schema.SubGraphT(tensors, sorted(inputs), own.outputs, [own])
                yield schema.ModelT(3, [whole.operatorCodes[operator.opcodeIndex]], [graph], buffers=buffers)


def change_tflite(draw, model, donor):
    graph, number = model.subgraphs[0], draw.choice(NUMBERS[:-4] + NUMBERS[-3:-2])
    tensor, operator = draw.choice(graph.tensors), draw.choice(graph.operators)
    match draw.randrange(8):
        case 0 if operator.builtinOptions and vars(operator.builtinOptions):
            options = vars(operator.builtinOptions)
            key = draw.choice([*options])
            if isinstance(options[key], int | float):
                options[key] = number
        case 1 | 2 if len(tensor.shape):
            tensor.shape[draw.randrange(len(tensor.shape))] = number
        case 3:
            tensor.shape = draw.choice([tensor.shape[1:], [1, *tensor.shape], []])
        case 4 if tensor.quantization:
            scale = draw.choice([0, -1, 1e-38, 1e-9, 1e9, 1e38, np.inf, np.nan])
            tensor.quantization.scale = np.full_like(tensor.quantization.scale, scale)
        case 5 if tensor.buffer and tensor.type == schema.TensorType.INT32:
            values = model.buffers[tensor.buffer].data.view(np.int32).copy()
            values[draw.randrange(len(values))] = number
            model.buffers[tensor.buffer].data = values.view(np.uint8)
        case 6:
            model.operatorCodes[operator.opcodeIndex] = donor.operatorCodes[0]
            operator.builtinOptions = draw.choice([None, operator.builtinOptions])
        case _:
            tensor.type = draw.choice([0, 1, 2, 3, 4, 6, 7, 9])


def tflite_files(count):
    models = [model for model in lone_operations() if model.subgraphs[0].tensors and len(serialised(model)) < MAX_BYTES]
    yield from map(serialised, models)
    draw = random.Random(0)
    for _ in range(count):
        model = copy.deepcopy(draw.choice(models))
        for _ in range(draw.randint(1, 3)):
            change_tflite(draw, model, draw.choice(models))
        with contextlib.suppress(TypeError):  # The number does not fit its field.
            yield serialised(model)


def air_files(scratch):
    for file in sorted((ROOT / "test/files").glob("*.air")):
        yield b"".join(line for line in file.read_bytes().splitlines(True) if not line.startswith(b";"))
    model = networks.lookup(4).save(scratch / "lookup.onnx")
    for case in [model, *(case / "model.onnx" for case in cases_in_scope()[::12])]:
        for level in ("tensor", "dag", "loop"):
            if airc("compile", case, "--emit", level, "--name", "net", "-o", scratch, status=None).returncode == 0:
                yield (scratch / "net.air").read_bytes()


def safetensors_file():
    tensors = {"a": ("F32", [2, 1], [0, 8]), "b": ("BF16", [], [8, 10]), "c": ("I64", [0], [10, 10])}
    header = {name: dict(zip(["dtype", "shape", "data_offsets"], form, strict=True)) for name, form in tensors.items()}
    text = json.dumps(header | {"__metadata__": {"format": "pt"}}).encode()
    return struct.pack("<Q", len(text)) + text + bytes(10)


def npy_files():
    for version in [(1, 0), (2, 0), (3, 0)]:
        for array in [np.ones((2, 3), ">f4", order="F"), np.int64(3), np.zeros(0, bool), np.ones((1, 2, 2), "f2")]:
            file = io.BytesIO()
            np.lib.format.write_array(file, np.asarray(array), version)
            yield file.getvalue()


def dag_files(scratch):
    ranks = [ROOT / "test/decoders/llama_tied", "--tp", 2, "--steps", 0]
    for options in [[networks.lookup(4).save(scratch / "lookup.onnx")], [DIGITS], ranks]:
        yield json.dumps(json.loads(airc("dag", *options, "--format", "json").stdout), separators=",:").encode()


def sidecars():
    name = onnx.load(DIGITS).graph.node[0].name
    child = {"class_name": "Conv", "traced_tag": "/Net/Conv", "scope": "conv", "children": {}}
    modules = {"class_name": "Net", "traced_tag": "/Net", "scope": "", "children": {"conv": child}}
    yield json.dumps({"nodes": {name: "/Net/Conv"}, "modules": modules}).encode()
    yield json.dumps({"node_tags": {name: {"tags": ["/Net/Conv"]}}}).encode("utf-16")
    yield airc("tags", DIGITS).stdout.encode()


def tokenizers():
    for make in tokenizer_cases.PIPELINES.values():
        serialized = json.loads(make().to_str())
        vocabulary = {token: number for number, token in enumerate(["<unk>", "a", "b", "ab", "Ġ", "▁", "<0x0A>"])}
        serialized["model"] |= {"vocab": vocabulary, "merges": [["a", "b"]]}
        yield json.dumps(serialized, separators=",:").encode()


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    seeds = {
        "onnx": onnx_files(40_000),
        "tflite": tflite_files(30_000),
        "air": [file for file in air_files(folder) if len(file) < MAX_BYTES],
        "safetensors": [safetensors_file()],
        "gguf": gguf_files.seeds(folder),
        "npy": npy_files(),
        "dag": dag_files(folder),
        "sidecar": sidecars(),
        "tokenizer": tokenizers(),
    }
    for parser, files in seeds.items():
        (folder / parser).mkdir(exist_ok=True)
        for index, file in enumerate(files):
            (folder / parser / f"seed-{index}").write_bytes(file)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
