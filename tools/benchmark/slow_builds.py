"""Models with seeded weights that are small to run, but that a compiler can easily take long to build."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from onnx import numpy_helper

Weights = dict[str, NDArray[Any]]
Arguments = list[str | Path]


def seeded(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).normal(0, 1 / 8, shape).astype(np.float32)


def save(folder: Path, inputs: str, nodes: list[str], weights: Weights) -> Arguments:
    """The nodes are in ONNX's text form, and the last gives the result."""
    result = nodes[-1].split()[0]
    text = f'<ir_version: 9, opset_import: ["" : 19]> g ({inputs}) => (float[] {result}) {{ {" ".join(nodes)} }}'
    model = onnx.parser.parse_model(text)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, folder / "model.onnx")
    return [folder / "model.onnx"]


def launches(folder: Path, count: int) -> Arguments:
    nodes = [node for i in range(count) for node in (f"m{i} = MatMul(v{i}, w{i})", f"v{i + 1} = Tanh(m{i})")]
    return save(folder, "float[n,16] v0", nodes, {f"w{i}": seeded(16, 16, seed=i) for i in range(count)})


def recurrence(folder: Path, steps: int = 500) -> Arguments:
    step = "x{0} = Gather(x, i{0}); m{0} = MatMul(h{0}, w); a{0} = Add(m{0}, x{0}); h{1} = Tanh(a{0})"
    nodes = [node for i in range(steps) for node in step.format(i, i + 1).split("; ")]
    weights: Weights = {f"i{i}": np.array(i, np.int64) for i in range(steps)}
    return save(folder, f"float[{steps},4,32] x, float[4,32] h0", nodes, weights | {"w": seeded(32, 32)})


def constant_product(folder: Path) -> Arguments:
    nodes = ["w = MatMul(a, b)", "y = MatMul(x, w)"]
    return save(folder, "float[1,2048] x", nodes, {"a": seeded(2048, 64), "b": seeded(64, 2048)})


def dynamic_image(folder: Path) -> Arguments:
    nodes = [
        "p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)",
        "c = Conv<pads=[1,1,1,1]>(p, k)",
        "r = Reshape(c, groups)",
        "i = InstanceNormalization(r, one, one)",
        "s = Shape(c)",
        "g = Reshape(i, s)",
        "a = Relu(g)",
        "y = Conv<pads=[1,1,1,1]>(a, k)",
    ]
    weights: Weights = {"k": seeded(64, 64, 3, 3), "groups": np.array([0, 8, -1]), "one": np.ones(8, np.float32)}
    return save(folder, "float[n,64,h,w] x", nodes, weights)


def unet(folder: Path, widths: tuple[int, ...] = (16, 32, 64, 128)) -> Arguments:
    nodes: list[str] = []
    weights: Weights = {}

    def add(text: str, *filter_shape: int) -> str:
        name = f"t{len(nodes)}"
        if filter_shape:
            weights[f"w{name}"] = seeded(*filter_shape, seed=len(nodes))
        nodes.append(f"{name} = {text.replace('@', f'w{name}')}")
        return name

    def block(x: str, before: int, after: int) -> str:
        for features in (before, after):
            x = add(f"Relu({add(f'Conv<pads=[1,1,1,1]>({x}, @)', after, features, 3, 3)})")
        return x

    skips = [block("x", 3, widths[0])]
    for before, after in itertools.pairwise(widths):
        skips.append(block(add(f"MaxPool<kernel_shape=[2,2], strides=[2,2]>({skips[-1]})"), before, after))
    x = skips.pop()
    for width in reversed(widths[:-1]):
        x = add(f"ConvTranspose<strides=[2,2]>({x}, @)", 2 * width, width, 2, 2)
        x = block(add(f"Concat<axis=1>({skips.pop()}, {x})"), 2 * width, width)
    add(f"Conv({x}, @)", 2, widths[0], 1, 1)
    return save(folder, "float[n,3,h,w] x", nodes, weights)


def concat(folder: Path, count: int = 400) -> Arguments:
    inputs = ", ".join(f"float[n{i},8] x{i}" for i in range(count))
    return save(folder, inputs, [f"y = Concat<axis=0>({', '.join(f'x{i}' for i in range(count))})"], {})


def sharded_decoder(folder: Path, layers: int = 32, width: int = 256, hidden: int = 512) -> Arguments:
    config = {"model_type": "llama", "num_hidden_layers": layers, "hidden_size": width, "intermediate_size": hidden}
    config |= {"num_attention_heads": 8, "vocab_size": 512, "max_position_embeddings": 128, "tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    layer: dict[str, tuple[int, ...]] = {f"self_attn.{part}_proj": (width, width) for part in "qkvo"}
    layer |= {"mlp.gate_proj": (hidden, width), "mlp.up_proj": (hidden, width), "mlp.down_proj": (width, hidden)}
    layer |= {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
    shapes = {f"layers.{i}.{name}": shape for i in range(layers) for name, shape in layer.items()}
    shapes |= {"embed_tokens": (512, width), "norm": (width,)}
    tensors = {f"model.{name}.weight": seeded(*shape, seed=i) for i, (name, shape) in enumerate(shapes.items())}
    header: dict[str, object] = {}
    end = 0
    for name, tensor in tensors.items():
        header[name] = {"dtype": "F32", "shape": tensor.shape, "data_offsets": [end, end + tensor.nbytes]}
        end += tensor.nbytes
    text = json.dumps(header).encode()
    data = b"".join(tensor.tobytes() for tensor in tensors.values())
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return [folder, "--tp", "8"]


FEW_LAUNCHES, MANY_LAUNCHES = "2,000 launches of one kernel", "20,000 launches of one kernel"
# What writes each into a folder and gives airc's arguments.
MODELS: dict[str, Callable[[Path], Arguments]] = {
    FEW_LAUNCHES: lambda folder: launches(folder, 2_000),
    MANY_LAUNCHES: lambda folder: launches(folder, 20_000),
    "A recurrence, unrolled for 500 steps": recurrence,
    "A constant 2048 x 64 x 2048 product": constant_product,
    "Two convolutions and a norm, of any height and width": dynamic_image,
    "A U-Net of any height and width": unet,
    "A Concat of 400 inputs of distinct symbolic sizes": concat,
    "A small decoder of 32 layers with `--tp 8`": sharded_decoder,
}
