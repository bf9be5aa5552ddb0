"""How files/, cases.json and vocabulary.json were made. It is a record: they are never made again.

Usage: AIRC=RELEASED_BINARY PYTHONPATH=test/e2e python make_files.py RELEASED_SOURCE SCRATCH
"""

import json
import os
import re
import shutil
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from onnx import TensorProto
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from driver import airc, json_of
from graph import Graph, floats

HERE = Path(__file__).parent
SOURCE, SCRATCH = map(Path, sys.argv[1:3])
RANDOM = np.random.default_rng(1)
TARGETS = {"cuda": ["--target", "cuda"], "cublas": ["--target", "cuda", "--blas", "cublas"]}
TARGETS |= {cpu: ["--cpu", cpu] for cpu in ("generic", "avx2", "avx512bw", "avx512", "neon")}
CASES = {}
TYPED = """air 1
dim n
entry {
  $x = local "x" : f32[n, 20]
  $y = local "y" : f32[n, 20]
  %x = param sym=$x : f32[n, 20]
  %normal = layer_norm %x axes=[1] epsilon=0.001 : f32[n, 20]
  %shares = softmax %normal axes=[1] : f32[n, 20]
  result %shares sym=$y : f32[n, 20]
}
"""


def coarse(*shape, scale=1.0):
    """Few distinct values, which compress well."""
    return (RANDOM.integers(-3, 4, shape) * (scale / 2)).astype(np.float32)


def transformer(g):
    x = g.input("x", ["batch", "seq", 32])

    def linear(value, depth, columns):
        return g.Add(g.MatMul(value, g.initializer(coarse(depth, columns, scale=0.17))), g.weight(columns))

    with g.module("attention"):
        orders = ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        q, k, v = (g.Transpose(g.Reshape(linear(x, 32, 32), [0, 0, 2, 16]), perm=order) for order in orders)
        mixed = g.MatMul(g.Softmax(g.Mul(g.MatMul(q, k), 0.25)), v)
        x = g.Add(x, g.Reshape(g.Transpose(mixed, perm=[0, 2, 1, 3]), [0, 0, 32]))
    with g.module("mlp"):
        x = linear(g.Gelu(g.LayerNormalization(x, g.weight(32), g.weight(32))), 32, 19)
    g.outputs(x, g.Softmax(x))
    return {"x": coarse(2, 13, 32)}


def convolutions(g):
    x = g.input("x", [1, 32, 12, 12])
    x = g.Relu(g.Conv(x, g.initializer(coarse(32, 32, 3, 3, scale=0.06)), g.weight(32), pads=[1] * 4))
    x = g.Conv(x, g.weight(32, 1, 3, 3), group=32, pads=[1] * 4)
    x = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    x = g.Conv(x, g.initializer(coarse(10, 32, 2, 2, scale=0.1)), strides=[2, 1])
    g.outputs(x, g.GlobalAveragePool(x))
    return {"x": coarse(1, 32, 12, 12)}


def integers(g):
    def signed(*shape):
        return g.initializer(RANDOM.integers(-128, 128, shape).astype(np.int8))

    def byte(value, dtype=np.uint8):
        return g.initializer(np.array(value, dtype))

    a, image = g.input("a", ["rows", 38], np.uint8), g.input("image", [1, 8, 7, 7], np.uint8)
    # Powers of two, so that no tie depends on the order of the scalings.
    weights = [signed(16, 8, 3, 3), 1 / 64, byte(0, np.int8)]
    g.outputs(
        g.MatMulInteger(a, signed(38, 35), byte(3)),
        g.ConvInteger(image, signed(12, 8, 3, 3), byte(5), pads=[1] * 4),
        g.QLinearConv(image, 1 / 32, byte(128), *weights, 1.0, byte(120), strides=[2, 2]),
    )
    shapes = {"a": (9, 38), "image": (1, 8, 7, 7)}
    return {name: RANDOM.integers(0, 256, shape).astype(np.uint8) for name, shape in shapes.items()}


def products(g):
    a, h, t = g.input("a", [256, 256]), g.input("h", [40, 48], np.float16), g.input("t", [2, 48])
    half = g.MatMul(h, g.initializer(coarse(48, 40).astype(np.float16)))
    thin = g.MatMul(t, g.initializer(coarse(48, 40)))
    deep = g.MatMul(g.Reshape(a, [16, 4096]), g.Reshape(a, [4096, 16]))
    split = g.MatMul(g.Reshape(a, [32, 2048]), g.initializer(np.resize(coarse(509), (2048, 16))))
    g.outputs(g.ReduceMax(g.MatMul(a, a), [1]), half, thin, deep, split)
    square = np.resize(coarse(1031), (256, 256))
    return {"a": square, "h": coarse(40, 48).astype(np.float16), "t": floats(2, 48)}


def arithmetic(g):
    x, n = g.input("x", [20, 37]), g.input("n", [37], np.int32)
    row = g.Gather(x, 3)
    names = "Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Atanh Tanh Erf Exp Floor Ceil Round Abs Neg Softplus Sign"
    values = [g.node(name, row) for name in names.split()]
    above = g.Add(row, 2.0)
    values += [g.Acosh(above), g.Log(above), g.Sqrt(above), g.Pow(above, row), g.Mod(above, 0.7, fmod=1)]
    test = g.Or(g.And(g.Less(row, 0.1), g.Not(g.IsNaN(row))), g.Equal(row, above))
    values += [g.Where(test, row, above), g.Cast(g.Cast(row, to=TensorProto.BFLOAT16), to=TensorProto.FLOAT)]
    g.outputs(*values, g.ReduceMin(x, [1]), g.ReduceMax(x, [1]), g.ReduceSum(x, [0]), g.Transpose(x), g.CumSum(x, 1))
    g.outputs(g.TopK(x, [30], outputs=["top", "places"]), "places", g.ArgMax(x, axis=1), g.Gather(row, n))
    g.outputs(g.Div(g.Mul(n, n), np.int32(7)), g.BitwiseXor(n, np.int32(5)), g.Cast(row, to=TensorProto.DOUBLE))
    g.outputs(g.ScatterElements(row, n, above, reduction="add"))
    return {"x": np.tanh(floats(20, 37)) * np.float32(0.9), "n": RANDOM.integers(-37, 37, 37).astype(np.int32)}


def control(g):
    x, count, flag = g.input("x", ["n", 6]), g.input("count", [], np.int64), g.input("flag", [], np.bool_)
    body = Graph(20, "/body")
    body.input("i", [], np.int64)
    body.output(body.Identity(body.input("go", [], np.bool_)), [], np.bool_)
    body.output(body.Tanh(body.MatMul(body.input("state", ["n", 6]), body.weight(6, 6, scale=0.4))), ["n", 6])
    yes, no = Graph(20, "/yes"), Graph(20, "/no")
    yes.output(yes.Exp(x), ["n", 6])
    no.output(no.Neg(x), ["n", 6])
    g.outputs(g.Loop(count, "", x, body=body.proto), g.If(flag, then_branch=yes.proto, else_branch=no.proto))
    g.outputs(g.NonZero(g.Relu(x)), g.Compress(x, g.Greater(g.Gather(x, 0, axis=1), 0.0), axis=0))
    return {"x": floats(5, 6), "count": np.array(3), "flag": np.array(True)}


def lookup(g):
    with g.module("table"):
        rows = g.Gather(g.initializer(np.arange(8, dtype="f4").reshape(4, 2)), g.input("ids", ["rows"], np.int64))
    with g.module("head"):
        g.output(g.MatMul(rows, g.initializer(np.array([[1, 1], [1, -1]], "f4")), outputs=["y"]), ["rows", 2])
    return {"ids": np.array([3, 0])}


def network(name, describe):
    graph = Graph(20)
    (SCRATCH / name).mkdir(parents=True)
    np.savez(SCRATCH / name / "inputs.npz", **describe(graph))
    return graph.save(SCRATCH / name / "model.onnx")


def decoder(name, experts):
    folder = SCRATCH / name
    folder.mkdir(parents=True)
    config = {"model_type": "mixtral" if experts else "llama", "vocab_size": 67, "hidden_size": 64}
    config |= {"intermediate_size": 40, "num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 2}
    shapes = {f"self_attn.{part}_proj": (rows, 64) for part, rows in zip("qkvo", (64, 32, 32, 64), strict=True)}
    mlp = [(40, 64), (40, 64), (64, 40)]
    if experts:
        config |= {"num_local_experts": experts, "sliding_window": 24}
        shapes["block_sparse_moe.gate"] = (experts, 64)
        for e in range(experts):
            shapes |= {f"block_sparse_moe.experts.{e}.w{w}": shape for w, shape in zip("132", mlp, strict=True)}
    else:
        shapes |= {f"mlp.{part}_proj": shape for part, shape in zip(("gate", "up", "down"), mlp, strict=True)}
    shapes = {f"model.layers.0.{key}": shape for key, shape in shapes.items()}
    shapes |= {"model.embed_tokens": (67, 64), "lm_head": (67, 64)}
    tensors = {f"{key}.weight": coarse(*shape, scale=0.13) for key, shape in shapes.items()}
    for norm in ("layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"):
        tensors[f"model.{norm}.weight"] = 1 + coarse(64, scale=0.1)
    save_file(tensors, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer(models.WordLevel({f"t{i}": i for i in range(67)}, "t0"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def emit(model, label, levels, *options, ranks=1):
    """The label starts with the target."""
    folder, target = model if model.is_dir() else model.parent, label.split("-")[0]
    options += ("--max-batch", 2, "--max-context", 512) * model.is_dir()
    for level in levels.split():
        stem = f"{label}.{level}"
        out = SCRATCH / "emitted" / folder.name / stem
        airc("compile", model, *TARGETS[target], *options, "--emit", level, "--name", "net", "-o", out)
        airc("opt", out / "net.air", "-o", folder / f"{stem}.air")
        CASES[f"{folder.name}/{stem}"] = {
            "target": target.replace("cublas", "cuda+cublas"),
            "options": TARGETS[target] * (level == "tensor"),
            "is_decoder": model.is_dir(),
            "is_profiled": "--profile" in options,
            "ranks": ranks,
        }


def write_stages():
    """A program as `airc opt` leaves it part of the way through a level."""
    folder = SCRATCH / "stages"
    folder.mkdir()
    np.savez(folder / "inputs.npz", x=floats(5, 20))
    (folder / "typed.air").write_text(TYPED)
    stages = {"imported.tensor": "infer", "unscheduled.dag": "decompose,fuse,dag"}
    stages["unplanned.dag"] = "decompose,fuse,dag,schedule"
    for stem, passes in stages.items():
        airc("opt", folder / "typed.air", "--cpu", "avx2", "--passes", passes, "-o", folder / f"{stem}.air")
        case = {"target": "avx2", "options": TARGETS["avx2"], "is_decoder": False, "is_profiled": False, "ranks": 1}
        CASES[f"stages/{stem}"] = case


def write_programs():
    for name, describe, targets in [
        ("transformer", transformer, "generic avx2 avx512 neon cuda"),
        ("convolutions", convolutions, "generic avx2 avx512 neon cuda"),
        ("bytes", integers, "generic avx2 avx512bw avx512 neon cuda"),
        ("products", products, "avx2 cuda cublas"),
        ("arithmetic", arithmetic, "generic avx2 cuda"),
        ("control", control, "avx2"),
    ]:
        model = network(name, describe)
        for target in targets.split():
            emit(model, target, "tensor dag loop" if target in ("avx2", "cuda") else "dag loop")
    model = SCRATCH / "transformer/model.onnx"
    for target in ("avx2", "cuda"):
        emit(model, f"{target}-checked-profiled", "dag loop", "--checked", "--profile")
        emit(model, f"{target}-naive", "dag loop", "--naive")
    emit(model, "avx2-strided", "dag loop", "--dim", "batch=2", "--dim", "seq=13", "--attr", "x:strides=416,1,13")
    emit(model, "avx2-kept", "tensor dag loop", "--attr", "x:requires_grad=true")
    emit(model, "cuda-transferred", "tensor dag loop", "--attr", "x:device=cpu")
    emit(model, "generic-embedded", "dag loop", "--embed-weights")
    network("lookup", lookup)
    write_stages()

    llama, experts = decoder("llama", 0), decoder("experts", 3)
    for weights in ("f32", "f16", "bf16", "q8", "q4"):
        for target in ("avx2", "cuda"):
            cache = ["--kv", "f16"] * (weights == "f16")
            emit(llama, f"{target}-{weights}", "tensor dag loop", "--weights", weights, *cache)
    emit(llama, "generic-f32", "loop")
    emit(llama, "generic-q4", "tensor dag loop", "--weights", "q4")
    for label in ("avx512-q4", "avx512-bf16", "neon-q8", "neon-q4", "neon-f16"):
        emit(llama, label, "dag loop", "--weights", label.split("-")[1])
    for label in ("avx2-q4", "avx2-bf16", "cuda-q4"):
        emit(experts, label, "tensor dag loop", "--weights", label.split("-")[1])
    emit(llama, "avx2-tp2", "tensor dag loop", "--tp", 2, ranks=2)
    emit(llama, "cuda-tp2", "dag loop", "--tp", 2, ranks=2)
    emit(experts, "avx2-ep2", "dag loop", "--ep", 2, ranks=2)
    (HERE / "cases.json").write_text(lines_of(CASES))


def lines_of(table):
    return "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in table.items()) + "\n}\n"


def write_json():
    llama, folder = SCRATCH / "llama", SCRATCH / "transformer"
    model = folder / "model.onnx"
    (llama / "dag.json").write_text(airc("dag", llama).stdout)
    two_layers = SOURCE / "test/decoders/mixtral_defaults"
    (llama / "tp2-pp2.dag.json").write_text(airc("dag", two_layers, "--tp", 2, "--pp", 2).stdout)
    (folder / "dag.json").write_text(airc("dag", model, "--target", "cuda").stdout)
    tags = airc("tags", model).stdout
    (folder / "tags.json").write_text(tags)
    (folder / "renamed.json").write_text(tags.replace('"/mlp"', '"/block/dense"'))
    (folder / "renamed.out.json").write_text(airc("tags", model, "--tags", folder / "renamed.json").stdout)
    shipped = shutil.copy(SOURCE / "tools/machines/8xh100.json", llama / "shipped.machine.json")
    machine = json_of("plan", llama, "--devices", 2, "--machine", shipped, "--json")["machine"]
    (llama / "written.machine.json").write_text(json.dumps(machine))


def write_vocabulary():
    commands = {}
    for command in re.findall(r"^  ([a-z]+) ", airc("--help").stdout, re.M):
        options = re.findall(r"^  (?:(-\w),)?(--[\w-]+)(?: TEXT:\{(.*?)\})?", airc(command, "--help").stdout, re.M)
        commands[command] = {long: choices.split(",") if choices else [] for _, long, choices in options}
        commands[command] |= {short: [] for short, _, _ in options if short}
    loop_domain = (SOURCE / "include/air/ir/opcode.def").read_text().split("DEF_DOMAIN(LOOP)")[1]
    shared = ["attention", "gemm", "pointwise", "row", "naive", "exchange"]
    vocabulary = {
        "loop_opcodes": re.findall(r"DEF_OPCODE\(\w+,\s*(\w+)", loop_domain),
        "cpu_families": [*shared, "panel", "window"],
        "gpu_families": [*shared, "blas", "gemv", "transpose"],
        "encodings": ["f32", "f16", "bf16", "q8", "q4"],
        "commands": commands,
    }
    (HERE / "vocabulary.json").write_text(lines_of(vocabulary))


def write_results():
    import test_released  # It reads the tables that were written above.

    def run(name):
        results = test_released.results_of(CASES[name], SCRATCH / f"{name}.air", SCRATCH / "built" / name)
        np.savez(SCRATCH / f"{name}.npz", *results)

    os.environ["OMP_WAIT_POLICY"] = "passive"
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, CASES))


def write_archives():
    def anonymous(member):
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return member

    for folder in SCRATCH.iterdir():
        if folder.name not in ("emitted", "built"):
            with tarfile.open(HERE / f"files/{folder.name}.tar.xz", "w:xz") as archive:
                for file in sorted(folder.iterdir(), key=lambda file: (file.suffix, file.name)):
                    archive.add(file, f"{folder.name}/{file.name}", filter=anonymous)


if __name__ == "__main__":
    write_programs()
    write_json()
    write_vocabulary()
    write_results()
    write_archives()
