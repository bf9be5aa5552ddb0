"""Tensors of 4 bits and 8-bit floats, with a scale for each block. The node suite has their arithmetic."""

import ml_dtypes
import numpy as np
import pytest

import airc
from driver import error_of, manifest
from graph import floats
from programs import assert_program_matches, cases, parsed

DEPTH, COLUMNS = 256, 160
FEEDS = [[floats(rows, DEPTH)] for rows in (1, 19)]


def levels(dtype, *shape, seed=0):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(seed).integers(int(limits.min), int(limits.max) + 1, shape).astype(dtype)


def scales(*shape):
    return np.abs(floats(*shape, seed=5)) / 16 + 0.01


def product(attributes, **weights):
    text = f"""(float[n,{DEPTH}] x) => (y) {{
    m = DequantizeLinear{attributes}({", ".join(weights)}) y = MatMul(x, m) }}"""
    return text, weights


# The graph, its weights, and the most bytes that it may store for each element of its matrix.
PRODUCTS = {
    "int4 in blocks": (
        *product("<axis=0, block_size=32>", w=levels(ml_dtypes.int4, DEPTH, COLUMNS), s=scales(8, COLUMNS)),
        0.7,
    ),
    "uint4 with zero points, and a last block that is short": (
        *product(
            "<axis=0, block_size=96>",
            w=levels(ml_dtypes.uint4, DEPTH, COLUMNS),
            s=scales(3, COLUMNS),
            z=levels(ml_dtypes.uint4, 3, COLUMNS, seed=1),
        ),
        0.75,
    ),
    "int4 by columns": (*product("<axis=1>", w=levels(ml_dtypes.int4, DEPTH, COLUMNS), s=scales(COLUMNS)), 0.7),
    "int4 in blocks across the columns": (
        *product("<axis=1, block_size=32>", w=levels(ml_dtypes.int4, DEPTH, COLUMNS), s=scales(DEPTH, 5)),
        0.7,
    ),
    "int8 in blocks": (
        *product("<axis=0, block_size=64>", w=levels(np.int8, DEPTH, COLUMNS), s=scales(4, COLUMNS)),
        1.2,
    ),
    "8-bit floats": (*product("", w=floats(DEPTH, COLUMNS).astype(ml_dtypes.float8_e4m3fn), s=np.float32(0.1)), 1.1),
    **{
        f"bitsandbytes' type {kind}": (
            f"""(float[n,{DEPTH}] x) => (y) {{
            y = com.microsoft.MatMulBnb4<K={DEPTH}, N={COLUMNS}, block_size=64, quant_type={kind}>(x, w, s) }}""",
            {"w": levels(np.uint8, DEPTH * COLUMNS // 2), "s": scales(DEPTH * COLUMNS // 64)},
            0.7,
        )
        for kind in (0, 1)
    },
}


@cases(PRODUCTS)
def test_a_product_matches_onnx_runtime_and_its_weights_stay_packed(case, tmp_path):
    text, weights, most = case
    folder = assert_program_matches(parsed(tmp_path, text, **weights), FEEDS)
    assert manifest(folder)["weights"]["bytes"] <= most * DEPTH * COLUMNS


LOOK_UPS = {
    "int4": ("", {"w": levels(ml_dtypes.int4, 400, 64), "s": scales(400, 2)}),
    "uint4": ("", {"w": levels(ml_dtypes.uint4, 400, 64), "s": scales(400, 2), "z": levels(ml_dtypes.uint4, 400, 2)}),
    "bytes of 4 bits": ("", {"w": levels(np.uint8, 400, 48), "s": scales(400, 3), "z": levels(np.uint8, 400, 2)}),
    "bytes of 4 bits, without zero points": ("", {"w": levels(np.uint8, 400, 32), "s": scales(400, 2)}),
    "bytes of 8 bits": (", bits=8", {"w": levels(np.uint8, 400, 64), "s": scales(400, 2)}),
}


@cases(LOOK_UPS)
def test_a_look_up_matches_onnx_runtime_and_its_table_stays_packed(case, tmp_path):
    attributes, weights = case
    operands = ", ".join(["w", "ids", *list(weights)[1:]])
    text = (
        f"(int64[b,t] ids) => (y) {{ y = com.microsoft.GatherBlockQuantized<block_size=32{attributes}>({operands}) }}"
    )
    model = parsed(tmp_path, text, **weights)
    folder = assert_program_matches(model, [[[[0, 399, -1], [7, 7, 100]]]])
    assert manifest(folder)["weights"]["bytes"] <= 1.05 * model.stat().st_size


def test_activations_are_quantised_in_blocks(tmp_path):
    text = """(float[n,10] x, float[n,3] s) => (y, z) {
    q = QuantizeLinear<block_size=4, output_dtype=22>(x, s) y = DequantizeLinear<block_size=4>(q, s)
    f = Cast<to=19>(x) z = Cast<to=1>(f) }"""
    assert_program_matches(parsed(tmp_path, text), [[floats(3, 10), scales(3, 3) * 5]])


def test_a_session_takes_and_gives_the_types_of_ml_dtypes(tmp_path):
    text = "(float8e4m3fn[n] a, int4[n] b) => (int4[n] y, float8e5m2[n] z) { y = Cast<to=22>(a) z = Cast<to=19>(b) }"
    session = airc.InferenceSession(parsed(tmp_path, text))
    assert [arg.type for arg in session.get_inputs()] == ["tensor(float8e4m3fn)", "tensor(int4)"]
    values = np.array([-7, 0, 3])
    y, z = session.run(None, {"a": values.astype(ml_dtypes.float8_e4m3fn), "b": values.astype(ml_dtypes.int4)})
    assert (y.dtype, z.dtype) == (ml_dtypes.int4, ml_dtypes.float8_e5m2)
    assert y.astype(int).tolist() == z.astype(int).tolist() == values.tolist()


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("DequantizeLinear<axis=0, block_size=16>(w, s)", "scale"),
        ("DequantizeLinear<axis=0, block_size=-2>(w, s)", "block_size"),
        ("com.microsoft.GatherBlockQuantized<block_size=16>(w, ids, s)", "scales"),
        ("com.microsoft.GatherBlockQuantized<block_size=32, bits=3>(c, ids, s)", "bits"),
        ("com.microsoft.MatMulBnb4<K=64, N=2, block_size=16, quant_type=1>(x, b, s)", "absmax"),
        ("com.microsoft.MatMulBnb4<K=64, N=4, block_size=16, quant_type=1>(x, b, s)", "weights"),
        ("com.microsoft.MatMulBnb4<K=64, N=2, block_size=1, quant_type=2>(x, b, s)", "quant_type"),
        ("Relu(w)", "int4"),
    ],
)
def test_a_malformed_node_is_refused(node, words, tmp_path):
    weights = {"w": levels(ml_dtypes.int4, 64, 64), "b": levels(np.uint8, 64), "s": scales(2, 64)}
    weights["c"] = levels(np.uint8, 2, 64)
    text = f"(float[1,64] x, int64[3] ids) => (y) {{ y = {node} }}"
    assert words in error_of("info", parsed(tmp_path, text, **weights))
