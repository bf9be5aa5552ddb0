"""The operators that ONNX Runtime's optimiser and onnxruntime-genai write."""

import numpy as np
import pytest

import airc
from driver import error_of, manifest
from graph import floats
from oracle import assert_close, session
from programs import assert_program_matches, built, cases, error_of_program, parsed


def int32(values):
    return np.array(values, np.int32)


def padding(lengths, total):
    return int32(np.arange(total) < np.array(lengths)[:, None])


ANGLES = np.arange(64)[:, None] * 0.7 ** np.arange(8)
WEIGHTS = {
    "w": floats(32, 96) / 6,
    "uneven": floats(32, 80) / 6,
    "bias": floats(96, seed=1),
    "short_bias": floats(80, seed=1),
    "cos": np.cos(ANGLES).astype("f4"),
    "sin": np.sin(ANGLES).astype("f4"),
    "half_cos": np.cos(ANGLES[:, :4]).astype("f4"),
    "half_sin": np.sin(ANGLES[:, :4]).astype("f4"),
    "words": floats(20, 32),
    "places": floats(16, 32, seed=1),
    "segments": floats(2, 32, seed=2),
    "gamma": floats(32, seed=3),
    "sinks": floats(4, seed=4),
    "bytes": (floats(32, 96) * 15).astype("i1"),
    "step": np.float32(0.01),
    "middle": np.uint8(120),
}
X = floats(2, 5, 32)
CASES = {
    "Attention with each kind of mask": (
        """(float[b,t,32] x, int32[b] ends, int32[b,t] flags, int32[b,t,t] square, float[1,2,t,t] extra)
        => (p, q, r, s) {
        p = com.microsoft.Attention<num_heads=2>(x, w, bias, ends)
        q = com.microsoft.Attention<num_heads=4, unidirectional=1, scale=0.5>(x, w, bias, flags)
        r = com.microsoft.Attention<num_heads=2, mask_filter_value=-3.0>(x, w, bias, square)
        s = com.microsoft.Attention<num_heads=2, qkv_hidden_sizes=[32,32,16]>(
            x, uneven, short_bias, flags, "", extra) }""",
        [
            [floats(2, t, 32), int32([t, 3]), padding([t, 3], t), int32(floats(2, t, t) > -1), floats(1, 2, t, t)]
            for t in (5, 37)
        ],
    ),
    "Attention with a past": (
        """(float[b,t,32] x, int32[b,k] flags, float[2,b,2,p,16] past) => (y, present) {
        y, present = com.microsoft.Attention<num_heads=2, unidirectional=1>(x, w, bias, flags, past) }""",
        [[floats(2, t, 32), padding([t + p, t + p - 1], t + p), floats(2, 2, 2, p, 16)] for t, p in [(1, 4), (3, 2)]],
    ),
    "QAttention": (
        """(uint8[b,t,32] x, int32[b] ends) => (y) {
        y = com.microsoft.QAttention<num_heads=2>(x, bytes, bias, step, step, ends, middle) }""",
        [[(X * 30 + 120).astype("u1"), int32([5, 2])]],
    ),
    "MultiHeadAttention": (
        """(float[b,t,32] q, float[b,k,32] kv, float[b,2,k,16] split, int32[b,k] flags, float[b,2,t,k] extra)
        => (r, s, u) {
        r = com.microsoft.MultiHeadAttention<num_heads=2>(q, kv, kv, bias, flags, extra)
        s = com.microsoft.MultiHeadAttention<num_heads=2, scale=0.1>(q, split, split)
        u = com.microsoft.MultiHeadAttention<num_heads=4, unidirectional=1>(q, q, q, bias) }""",
        [[X, floats(2, k, 32, seed=1), floats(2, 2, k, 16), padding([k, 2], k), floats(2, 2, 5, k)] for k in (3, 40)],
    ),
    "MultiHeadAttention with a past": (
        """(float[b,t,32] q, float[b,2,p,16] pk, float[b,2,p,16] pv) => (y, k, v) { n = Neg(q)
        y, k, v = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, n, q, bias, "", "", pk, pv) }""",
        [[floats(2, t, 32), floats(2, 2, p, 16), floats(2, 2, p, 16, seed=1)] for t, p in [(1, 6), (4, 3), (4, 0)]],
    ),
    "RotaryEmbedding": (
        """(float[b,t,32] x, float[b,2,t,16] split, int64[b,t] ids, int64[1] first) => (p, q, r) {
        p = com.microsoft.RotaryEmbedding(x, ids, cos, sin)
        q = com.microsoft.RotaryEmbedding<interleaved=1>(split, first, cos, sin)
        r = com.microsoft.RotaryEmbedding<rotary_embedding_dim=8, num_heads=2>(x, ids, half_cos, half_sin) }""",
        [[X, floats(2, 2, 5, 16), np.arange(10).reshape(2, 5) * 3, [7]]],
    ),
    "EmbedLayerNormalization": (
        """(int32[b,t] ids, int32[b,t] kinds, int32[b,t] flags) => (y, ends, sum, z) {
        y, ends, sum = com.microsoft.EmbedLayerNormalization(ids, kinds, words, places, segments, gamma, gamma, flags)
        z, unused = com.microsoft.EmbedLayerNormalization<epsilon=0.1>(
            ids, "", words, places, "", gamma, gamma, "", ids) }""",
        [[int32(np.arange(10).reshape(2, 5)), padding([1, 4], 5), padding([5, 3], 5)]],
    ),
}


def model_of(folder, text):
    words = set(text.replace(",", " ").replace(")", " ").replace("(", " ").split())
    return parsed(folder, text, **{name: value for name, value in WEIGHTS.items() if name in words})


@cases(CASES)
def test_the_program_matches_onnx_runtime(case, tmp_path):
    assert_program_matches(model_of(tmp_path, case[0]), case[1])


def grouped(attributes="", more="", is_packed=False):
    operands = 'x, "", ""' if is_packed else "q, k, v"
    return f"""(float[b,t,128] x, float[b,2,p,16] pk, float[b,2,p,16] pv, int32[b] lasts, int32 total) => (y, nk, nv) {{
    qq, kv = Split<axis=2, num_outputs=2>(x) q = Identity(qq) k, v = Split<axis=2, num_outputs=2>(kv)
    y, nk, nv = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2{attributes}>(
      {operands}, pk, pv, lasts, total{more}) }}"""


def step(new, before, room=None):
    """`before` has how many tokens each sequence had. Rows of the cache that are not in use are zeros."""
    used = np.arange(max(before) if room is None else room)[:, None] < np.reshape(before, (-1, 1, 1, 1))
    caches = [floats(len(before), 2, used.shape[2], 16, seed=seed) * used for seed in (1, 2)]
    return [floats(len(before), new, 128), *caches, int32(before) + new - 1, int32(max(before) + new)]


GROUPED = {
    "plain": grouped(),
    "packed, with rotation": grouped(", do_rotary=1", ", cos, sin", is_packed=True),
    "interleaved and capped": grouped(", do_rotary=1, rotary_interleaved=1, softcap=1.5, scale=0.3", ", cos, sin"),
    "in a window": grouped(", local_window_size=3"),
    "with sinks": grouped(", local_window_size=4", ', "", "", "", "", sinks'),
    "with a smooth softmax": grouped(", smooth_softmax=1"),
}


@cases(GROUPED)
def test_group_query_attention_matches_onnx_runtime(case, tmp_path):
    feeds = [step(7, [0, 0]), step(1, [9]), step(1, [4, 20]), step(5, [6]), step(33, [0]), step(1, [3, 5], room=12)]
    assert_program_matches(model_of(tmp_path, case), feeds)


def test_past_and_present_may_be_one_buffer(tmp_path):
    path = model_of(tmp_path, GROUPED["packed, with rotation"])
    model, reference = airc.compile(path, checked=True), session(path)
    assert [output.get("updates") for output in model.manifest["outputs"]] == [None, "pk", "pv"]
    keys, values = np.zeros((2, 1, 2, 12, 16), "f4")
    for new, before in [(4, 0), (1, 4), (1, 5)]:
        inputs = {"x": floats(1, new, 128, seed=before), "pk": keys, "pv": values}
        inputs |= {"lasts": int32([before + new - 1]), "total": int32(before + new)}
        expected = reference.run(None, inputs)
        assert_close([model.run(inputs, out={"nk": keys, "nv": values})["y"], keys, values], expected)
    with pytest.raises(airc.Error, match="'nk'"):
        model.run(inputs, out={"nk": values})
    with pytest.raises(airc.Error, match=r"pointer|argument"):
        model.run(inputs | {"lasts": int32([12]), "total": int32(13)}, out={"nk": keys, "nv": values})


def test_a_past_that_is_read_later_is_not_offered_as_the_present(tmp_path):
    text = grouped().replace("(y, nk, nv) {", "(z, nk, nv) {").removesuffix("}")
    text += "old = ReduceSum(pk) m = ReduceMax(y) late = Mul(pk, m) sum = ReduceSum(late) z = Add(old, sum) }"
    folder = assert_program_matches(model_of(tmp_path, text), [step(1, [3], room=8)])
    assert [output.get("updates") for output in manifest(folder)["outputs"]] == [None, None, "pv"]


def test_a_length_past_the_cache_fails_the_run(tmp_path):
    folder = built(model_of(tmp_path, grouped()))
    for lasts, total in [(9, 4), (-3, 4), (3, 40)]:
        assert error_of_program(folder, *step(1, [3])[:3], int32([lasts]), int32(total)).startswith("error: ")


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("Attention<num_heads=5>(x, w, bias)", "5 heads"),
        ("Attention<num_heads=0>(x, w, bias)", "num_heads"),
        ("Attention<num_heads=2>(x, w, short_bias)", "bias"),
        ("Attention<num_heads=2>(x, w, bias, x)", "mask"),
        ("Attention<num_heads=2, do_rotary=1>(x, w, bias)", "do_rotary"),
        ("MultiHeadAttention<num_heads=2>(x, x, x, short_bias)", "bias"),
        ("MultiHeadAttention<num_heads=3>(x, x, x)", "32"),
        ("RotaryEmbedding<num_heads=2>(x, ids, half_cos, half_sin)", "angles"),
        ("RotaryEmbedding(x, ids, cos, half_sin)", "sines"),
        ('EmbedLayerNormalization(ids, "", words, places, "", bias, gamma)', "gamma"),
        ('GroupQueryAttention<num_heads=4, kv_num_heads=3>(x, x, x, "", "", v4, i5)', "heads"),
        ('GroupQueryAttention<num_heads=4, kv_num_heads=2>(x, x, x, "", "", v4, i5)', "keys"),
    ],
)
def test_a_malformed_node_is_refused(node, words, tmp_path):
    text = f"(float[1,5,32] x, int64[1,5] ids) => (y) {{ y = com.microsoft.{node} }}"
    assert words in error_of("info", model_of(tmp_path, text))
