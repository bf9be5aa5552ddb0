"""Shapes that exporters leave open, through the generated program with no options."""

import numpy as np
import pytest

from driver import airc, error_of, json_of, manifest, run_model
from graph import floats
from oracle import assert_close, outputs_of
from programs import assert_program_matches, built, cases, error_of_program, parsed

SQUEEZE = """s = Shape<start=1, end=2>(x) c = Equal(s, v1)
  q = If(c) <then_branch = a () => (r) { r = Squeeze(x, v1) }, else_branch = b () => (t) { t = Identity(x) }>"""
# The graph, its feeds, and its weights.
CASES = {
    "a placeholder on two axes": (
        "(float[1,3,None,None] x) => (y) { y = Conv<pads=[1,1,1,1]>(x, w) }",
        [[floats(1, 3, 6, 10)], [floats(1, 3, 7, 7)]],
        {"w": floats(2, 3, 3, 3)},
    ),
    "a placeholder on axes that must agree": (
        '(float["-1","-1"] a, float["-1","-1"] b) => (y) { y = MatMul(a, b) }',
        [[floats(2, 5), floats(5, 9)], [floats(4, 4), floats(4, 4)]],
        {},
    ),
    "either of two names is 1": (
        "(float[n,t,40] x, float[m,u,1] mask) => (y, z) { s = Add(x, mask) y = Softmax(s) z = ReduceSum(s, v0) }",
        [[floats(*a, 40), floats(*b, 1, seed=1)] for a, b in [((3, 5), (3, 5)), ((3, 5), (1, 5)), ((1, 5), (4, 1))]],
        {},
    ),
    "a name is 1 against a number": (
        "(float[n,t] x, bool[m,1] c) => (y, z) { y = Mul(x, w) z = Where(c, y, x) }",
        [[floats(n, t), floats(m, 1) > 0] for n, t, m in [(2, 6, 2), (2, 1, 1), (1, 6, 5)]],
        {"w": floats(6)},
    ),
    "batches of products": (
        "(float[n,3,4] a, float[m,4,5] b, float[k] c) => (y, z) { y = MatMul(a, b) s = Shape(y) z = Expand(c, s) }",
        [[floats(n, 3, 4), floats(m, 4, 5), floats(k)] for n, m, k in [(2, 2, 5), (1, 3, 1), (3, 1, 5)]],
        {},
    ),
    "padding to a multiple": (
        """(float[t] x) => (y) { s = Shape(x) a = Mod(s, v4) b = Sub(v4, a) c = Mod(b, v4) p = Concat<axis=0>(v0, c)
        z = Pad(x, p) r = Concat<axis=0>(last, v4) y = Reshape(z, r) }""",
        [[floats(t)] for t in (1, 7, 8, 13)],
        {},
    ),
    "padding to a multiple by floats and fmod": (
        """(float[t] x) => (y, u) { s = Shape(x) f = Cast<to=1>(s) d = Div(f, seven) e = Ceil(d) m = Mul(e, seven)
        n = Cast<to=7>(m) c = Sub(n, s) p = Concat<axis=0>(v0, c) y = Pad(x, p)
        a = Mod<fmod=1>(s, v3) b = Sub(v3, a) g = Mod<fmod=1>(b, v3) q = Concat<axis=0>(g, v0) u = Pad(x, q) }""",
        [[floats(t)] for t in (1, 7, 8, 21)],
        {"seven": np.float32(7)},
    ),
    "a squeeze that the rest needs": (
        f"(float[n,h,4] x) => (y) {{ {SQUEEZE} y = Gemm(q, w) }}",
        [[floats(3, 1, 4)]],
        {"w": floats(4, 2)},
    ),
    "a squeeze that the rest forbids": (
        f"(float[n,h,4] x) => (y) {{ {SQUEEZE} y = Transpose<perm=[2,0,1]>(q) }}",
        [[floats(3, 2, 4)]],
        {},
    ),
    "a requirement of the other branch": (
        """(float[t,4] x, bool c) => (y) { y = If(c) <then_branch = a () => (r) { r = Reshape(x, row) },
        else_branch = b () => (s) { s = Neg(x) }> }""",
        [[floats(3, 4), False], [floats(1, 4), True]],
        {"row": [1, 4]},
    ),
    "a value that grows in each of a number of rounds": (
        """(float[n] x) => (y) { y = Loop(i7, yes, x) <body = b (int64 i, bool c, float[k] s) => (d, t) {
        u = ReduceSum(s) t = Concat<axis=0>(s, u) d = Identity(c) }> }""",
        [[floats(2)], [floats(0)], [floats(70)]],
        {},
    ),
    "greedy decoding": (
        """(int64[1,n] x) => (y) { y = Loop(limit, yes, x) <body = b (int64 i, bool c, int64[1,k] s) => (d, t) {
        e = Gather(table, s) m = ReduceMean<keepdims=0>(e, v1) l = MatMul(m, w) next = ArgMax<axis=1>(l)
        t = Concat<axis=1>(s, next) end = Equal(next, i3) going = Not(end) d = Squeeze(going) }> }""",
        [[[[1, 2]]], [[[5]]], [[[0, 4, 4, 7]]], [[[6, 6, 3]]]],
        {"limit": np.int64(40), "table": floats(8, 6), "w": floats(6, 8, seed=3)},
    ),
    "a value that grows for each detection": (
        """(float[n,3] x) => (y) { top = ReduceMax<keepdims=0>(x, v1) good = Greater(top, f1)
        kept = Compress<axis=0>(x, good) count = Shape<end=1>(kept)
        y = Loop(count, yes, none) <body = b (int64 i, bool c, float[k,3] s) => (d, t) {
        row = Gather(kept, i) r = Unsqueeze(row, v0) t = Concat<axis=0>(s, r) d = Identity(c) }> }""",
        [[floats(9, 3)], [floats(2, 3) - 9], [floats(50, 3)]],
        {"none": floats(0, 3)},
    ),
    "a range up to the longest length": (
        """(float[b,t] x, int64[b] n) => (y) { top = ReduceMax<keepdims=0>(n) r = Range(i0, top, i1)
        c = Unsqueeze(n, v1) m = Less(r, c) f = Cast<to=1>(m) y = Mul(x, f) }""",
        [[floats(3, 7), [2, 7, 4]], [floats(1, 2), [2]]],
        {},
    ),
    "a resize to given sizes": (
        """(float[1,2,h,w] x, int64[4] sizes, float[1,2,p,q] skip) => (y) {
        r = Resize<mode="linear">(x, "", "", sizes) y = Add(r, skip) }""",
        [[floats(1, 2, 3, 4), [1, 2, *size], floats(1, 2, *size)] for size in [(6, 8), (5, 3)]],
        {},
    ),
}


@cases(CASES)
def test_the_program_matches_onnx_runtime(case, tmp_path):
    text, feeds, weights = case
    assert_program_matches(parsed(tmp_path, text, **weights), feeds)


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("either of two names is 1", [floats(3, 5, 40), floats(2, 5, 1)]),
        ("a placeholder on axes that must agree", [floats(2, 5), floats(4, 9)]),
        ("a squeeze that the rest needs", [floats(3, 2, 4)]),
        ("a requirement of the other branch", [floats(3, 4), True]),
        ("a range up to the longest length", [floats(3, 7), [2, 9, 4]]),
        ("a range up to the longest length", [floats(3, 7), [2, 5, 4]]),
    ],
)
def test_the_program_refuses_what_onnx_runtime_refuses(name, arrays, tmp_path):
    text, _, weights = CASES[name]
    assert error_of_program(built(parsed(tmp_path, text, **weights)), *arrays).startswith("error: ")


def test_a_reused_name_is_one_size_unless_it_is_renamed(tmp_path):
    model = parsed(tmp_path, "(float[side,side] x) => (y) { y = Transpose(x) }")
    inputs = {"x": floats(2, 3)}
    assert "--shape" in error_of_program(built(model), inputs["x"])
    assert_close(run_model(model, inputs), outputs_of(model, inputs))
    for shape in ("x=HxW", "x=max_rows,3"):
        folder = assert_program_matches(model, [[inputs["x"]], [floats(4, 3)]], "--shape", shape)
    assert [dim["name"] for dim in manifest(folder)["dims"]] == ["max_rows"]


def test_sizes_that_may_broadcast_keep_one_place_in_dims(tmp_path):
    model = parsed(tmp_path, "(float[n,4] x, float[m,4] z) => (y) { y = Add(x, z) }")
    info = json_of("info", model, "--json")
    assert [dim["name"] for dim in info["dims"]] == ["n"]
    assert [(dim["name"], dim["usual"]) for dim in info["unlisted_dims"]] == [("m", "n")]


def test_a_size_without_a_bound_names_its_option_and_info_needs_none(tmp_path):
    model = parsed(
        tmp_path, "(int64[b] lengths) => (y) { top = ReduceMax<keepdims=0>(lengths) y = Range(i0, top, i1) }"
    )
    error = error_of("compile", model, "-o", tmp_path / "out")
    assert "--dim 'y=0:N'" in error
    assert "'lengths'" in error
    assert "--dim 'y=0:N'" in airc("info", model).stderr
    folder = assert_program_matches(model, [[[3, 9]], [[0]]], "--dim", "y=0:9")
    assert "bound" in error_of_program(folder, [10])
