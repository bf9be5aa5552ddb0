"""The cases. Each comes small, with sizes that fill no tile, and at a size that is worth timing."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpu_check.case import Case, Measure
from gpu_check.seeded import Seeded

ELEMENT_BYTES = {"f32": 4, "f16": 2, "q8": 34 / 32, "q4": 18 / 32}


class Network(Case):
    """Each method returns the name of a tensor. That of a step's result is the step's number."""

    def input(self, name: str, *shape: int) -> str:
        self.inputs[name] = Seeded(name, shape, self.dtype)
        return name

    def weight(self, *shape: int, scale: float = 0.1, mean: float = 0.0) -> str:
        name = f"weight{len(self.weights)}"
        self.weights[name] = Seeded(name, shape, self.dtype, scale, mean)
        return name

    def step(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.steps.append((operator, [*inputs], attributes))
        return str(len(self.steps) - 1)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.step("Linear", x, self.weight(outputs, inputs, scale=inputs**-0.5), self.weight(outputs))

    def norm(self, x: str, width: int) -> str:
        return self.step("LayerNormalization", x, self.weight(width, mean=1), self.weight(width))

    def conv(self, x: str, inputs: int, outputs: int, size: int = 1, stride: int = 1) -> str:
        weight = self.weight(outputs, inputs, size, size, scale=(inputs * size * size) ** -0.5)
        return self.step("Conv", x, weight, self.weight(outputs), strides=[stride] * 2, pads=[size // 2] * 4)


def streaming(family: str, operator: str, rows: int, columns: int) -> Case:
    net = Network()
    x = net.input("x", rows, columns)
    if operator == "LayerNormalization":
        net.norm(x, columns)
    elif operator == "Gelu":
        net.step(operator, net.step("Add", x, net.input("y", rows, columns)))
    else:
        net.step(operator, x)
    net.measures = [Measure(family, bytes=4 * rows * columns * (len(net.inputs) + 1))]
    return net


def product(dtype: str, rows: int, columns: int, depth: int) -> Case:
    net = Network(dtype=dtype, measures=[Measure("gemm", flops=2 * rows * columns * depth)], has_cublas_build=True)
    net.step("MatMul", net.input("x", rows, depth), net.weight(depth, columns, scale=depth**-0.5))
    return net


def rounded_product(precision: str, *sizes: int) -> Case:
    return replace(product("f32", *sizes), options=["--precision", precision], has_cublas_build=False)


def byte_product(rows: int, columns: int, depth: int) -> Case:
    net = Network(measures=[Measure("gemm", flops=2 * rows * columns * depth)])
    net.step("ByteProduct", net.input("x", rows, depth), net.weight(depth, columns, scale=1))
    return net


def depthwise(batch: int, channels: int, side: int) -> Case:
    net = Network(measures=[Measure("window", bytes=2 * 4 * batch * channels * side**2)])
    x, weight = net.input("x", batch, channels, side, side), net.weight(channels, 1, 3, 3)
    net.step("Conv", x, weight, net.weight(channels), strides=[1, 1], pads=[1] * 4, group=channels)
    return net


def along_rows(family: str, operator: str, rows: int, columns: int) -> Case:
    net = Network(measures=[Measure(family)])
    inputs = [net.input("x", rows, columns)]
    if operator == "ScatterElements":
        net.inputs["at"] = Seeded("at", (rows, columns), "i64", columns)
        net.step(operator, *inputs, "at", net.input("updates", rows, columns), axis=1, reduction="add")
    else:
        net.step(operator, *inputs)
    return net


def half_attention(dtype: str, batch: int, tokens: int, heads: int, size: int) -> Case:
    net = Network(dtype=dtype, measures=[Measure("matrix_attention", flops=4 * batch * heads * size * tokens**2)])
    net.step("Attention", *(net.input(name, batch, tokens, heads * size) for name in "qkv"), heads=heads, size=size)
    return net


def convolution(batch: int, channels: int, side: int) -> Case:
    net = Network(measures=[Measure("gemm", flops=2 * batch * (3 * channels * side) ** 2)])
    net.conv(net.input("x", batch, channels, side, side), channels, channels, size=3)
    return net


def bert(batch: int, tokens: int, vocabulary: int, hidden: int, heads: int, layers: int) -> Case:
    """With no padding, and so no mask."""
    net = Network(inputs={"ids": Seeded("ids", (batch, tokens), "i64", vocabulary)}, measures=[Measure()])
    x = net.step("Gather", net.weight(vocabulary, hidden), "ids")
    x = net.norm(net.step("Add", x, net.weight(tokens, hidden)), hidden)
    for _ in range(layers):
        y = net.step("Attention", *(net.linear(x, hidden, hidden) for _ in "qkv"), heads=heads, size=hidden // heads)
        x = net.norm(net.step("Add", net.linear(y, hidden, hidden), x), hidden)
        y = net.step("Gelu", net.linear(x, hidden, 4 * hidden))
        x = net.norm(net.step("Add", net.linear(y, 4 * hidden, hidden), x), hidden)
    return net


def resnet(batch: int, side: int, width: int, stages: Sequence[int], classes: int) -> Case:
    """With the batch norms already folded into the convolutions, for PyTorch too."""
    net, channels = Network(measures=[Measure()]), width
    x = net.step("Relu", net.conv(net.input("x", batch, 3, side, side), 3, width, size=7, stride=2))
    x = net.step("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate(stages):
        inner = width << stage
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            y = net.step("Relu", net.conv(x, channels, inner))
            y = net.conv(net.step("Relu", net.conv(y, inner, inner, size=3, stride=stride)), inner, 4 * inner)
            x = net.step("Relu", net.step("Add", y, x if block else net.conv(x, channels, 4 * inner, stride=stride)))
            channels = 4 * inner
    net.linear(net.step("Flatten", net.step("GlobalAveragePool", x)), channels, classes)
    return net


def decoder(
    dtype: str,
    prompt: int,
    vocabulary: int,
    hidden: int,
    inner: int,
    heads: Sequence[int],
    layers: int,
    experts: int = 0,
) -> Case:
    """A Llama with a tied head, or with experts a Mixtral. `heads` are the queries', the keys' and their size."""
    queries, keys, size = heads
    config: dict[str, Any] = {"model_type": "mixtral" if experts else "llama"}
    config |= {"vocab_size": vocabulary, "hidden_size": hidden}
    config |= {"intermediate_size": inner, "num_hidden_layers": layers, "num_attention_heads": queries}
    config |= {"num_key_value_heads": keys, "head_dim": size, "rms_norm_eps": 1e-5, "rope_theta": 1e5}
    config |= {"tie_word_embeddings": True} | ({"num_local_experts": experts} if experts else {})
    layer = {"input_layernorm": [hidden], "post_attention_layernorm": [hidden]}
    layer |= {"self_attn.q_proj": [queries * size, hidden], "self_attn.o_proj": [hidden, queries * size]}
    layer |= {f"self_attn.{name}_proj": [keys * size, hidden] for name in "kv"}
    mlp = [inner, hidden], [hidden, inner], [inner, hidden]
    if experts:
        layer["block_sparse_moe.gate"] = [experts, hidden]
        layer |= {f"block_sparse_moe.experts.{i}.w{j + 1}": mlp[j] for i in range(experts) for j in range(3)}
    else:
        layer |= {f"mlp.{name}_proj": mlp[j] for j, name in enumerate(["gate", "down", "up"])}
    shapes = {"embed_tokens": [vocabulary, hidden], "norm": [hidden]}
    shapes |= {f"layers.{index}.{name}": shape for index in range(layers) for name, shape in layer.items()}

    case = Case(config=config, prompt=prompt, dtype=dtype, options=["--weights", dtype])
    case.measures = [Measure(phase="prefill"), Measure(phase="decode")]
    for path, shape in shapes.items():
        # q4 keeps the embedding at q8.
        stored = "q8" if (dtype, path) == ("q4", "embed_tokens") else "f16" if dtype == "f32" else dtype
        name, is_norm = f"model.{path}.weight", len(shape) == 1
        case.weights[name] = Seeded(name, shape, *(("f16", 0.1, 1) if is_norm else (stored, shape[1] ** -0.5, 0)))
    return case


def gemv(dtype: str, prompt: int, hidden: int, inner: int, heads: Sequence[int]) -> Case:
    """One layer. A step reads each matrix once."""
    case = decoder(dtype, prompt, 67, hidden, inner, heads, layers=1)
    matrices = [tensor for tensor in case.weights.values() if len(tensor.shape) == 2]
    size = sum(
        math.prod(matrix.shape) * ELEMENT_BYTES["f32" if dtype == "f32" else matrix.dtype] for matrix in matrices
    )
    return replace(case, measures=[Measure("gemv", "decode", bytes=round(size))])


def attention(prompt: int, heads: Sequence[int]) -> Case:
    """The causal half of the prompt's products counts, and for a step the prompt's f16 keys and values."""
    queries, keys, size = heads
    prefill = Measure("matrix_attention", "prefill", flops=2 * queries * size * prompt**2)
    decode = Measure("attention", "decode", bytes=4 * keys * size * prompt)
    return replace(decoder("f16", prompt, 67, 128, 128, heads, layers=1), measures=[prefill, decode])


def all_cases() -> dict[str, Case]:
    """Those that a GPU is likeliest to show wrong or slow come first: tensor cores and asynchronous copies.

    The full sizes of what memory limits are larger than a GPU's cache.
    """
    pairs: dict[str, list[Case]] = {}
    for dtype in ("f16", "f32", "bf16"):
        # The small one is just large enough for airc to hand it to cuBLAS.
        pairs[f"gemm-{dtype}"] = [product(dtype, 261, 250, 264), product(dtype, 4096, 4096, 4096)]
    for dtype in ("f16", "bf16"):
        pairs[f"attention-{dtype}"] = [half_attention(dtype, *sizes) for sizes in [(2, 77, 3, 40), (4, 1024, 16, 64)]]
    pairs["attention"] = [attention(150, (4, 2, 32)), attention(4000, (32, 32, 128))]
    for name, precision in [("tf32", "tf32"), ("bf16x3", "bf16x3"), ("f32-as-bf16", "bf16")]:
        pairs[f"gemm-{name}"] = [rounded_product(precision, *sizes) for sizes in [(67, 130, 100), (4096,) * 3]]
    pairs["gemm-int8"] = [byte_product(67, 130, 144), byte_product(8192, 2048, 2048)]
    pairs["gemm-deep"] = [
        replace(product("f16", 40, *sizes), has_cublas_build=False) for sizes in [(72, 1600), (512, 8192)]
    ]
    pairs["gemm-conv"] = [convolution(2, 19, 13), convolution(32, 128, 28)]
    for dtype in ELEMENT_BYTES:
        pairs[f"gemv-{dtype}"] = [gemv(dtype, 7, 96, 1056, (3, 1, 32)), gemv(dtype, 5, 4096, 14336, (32, 8, 128))]
    pairs["minilm"] = [bert(2, 19, 50, 48, 3, 2), replace(bert(8, 128, 30522, 384, 12, 6), has_cublas_build=True)]
    pairs["resnet50"] = [resnet(2, 33, 6, [2, 1], 7), resnet(8, 224, 64, [3, 4, 6, 3], 1000)]
    pairs["resnet50"][1].has_cublas_build = True
    tiny = 21, 67, 64, 128, (4, 2, 16), 2
    for dtype in ("f16", "q4"):
        pairs[f"llama-{dtype}"] = [decoder(dtype, *tiny), decoder(dtype, 128, 49152, 576, 1536, (9, 3, 64), 30)]
    for name, family, operator in [
        ("pointwise", "pointwise", "Gelu"),
        ("transpose", "transpose", "Transpose"),
        ("row-softmax", "row", "Softmax"),
        ("row-layer-norm", "row", "LayerNormalization"),
    ]:
        pairs[name] = [streaming(family, operator, *shape) for shape in [(67, 301), (8192, 4096)]]
    pairs["window"] = [depthwise(2, 12, 13), depthwise(32, 144, 56)]
    for name, family, operator, small, full in [
        ("row-long", "row", "ReduceMax", (1, 30011), (1, 1 << 25)),
        ("sort", "sort", "TopK", (3, 2500), (256, 32000)),
        ("scan", "scan", "CumSum", (3, 1100), (1024, 4096)),
        ("scatter", "scatter", "ScatterElements", (3, 300), (1024, 4096)),
    ]:
        pairs[name] = [along_rows(family, operator, *shape) for shape in (small, full)]

    cases = {f"{name}.small": small for name, (small, _) in pairs.items()}
    cases["experts.small"] = replace(decoder("f16", *tiny, experts=4), measures=[Measure("experts", "prefill")])
    cases["paged.small"] = replace(decoder("f16", 45, *tiny[1:]), options=["--weights", "f16", "--kv-pool", "256"])
    for strategy in ("tp", "pp", "ep"):
        case = decoder("f16", *tiny, experts=4 if strategy == "ep" else 0)
        cases[f"ranks-{strategy}.small"] = replace(case, ranks=2, options=[*case.options, f"--{strategy}", "2"])
    return cases | {f"{name}.full": replace(full, is_timed=True) for name, (_, full) in pairs.items()}
