"""Sequences and optionals, inside a model and at its border."""

import numpy as np
import pytest

import airc
from driver import error_of, manifest, run_program
from graph import floats
from oracle import assert_close, session
from programs import assert_program_matches, built, cases, error_of_program, parsed

CASES = {
    "a known length": (
        """(float[n,4,3] x) => (y, z, k) { s = SplitToSequence<axis=-1, keepdims=0>(x) a = SequenceAt(s, i0)
        t = SequenceErase(s, i1) u = SequenceInsert(t, a) y = ConcatFromSequence<axis=1, new_axis=1>(u)
        b = SequenceAt(t, i1) z = Mul(a, b) k = SequenceLength(t) }""",
        [[floats(3, 4, 3)], [floats(1, 4, 3)]],
    ),
    "a position from an input": (
        """(float[n,2] a, float[m,2] b, int64 at) => (y) {
        c = Neg(a) s = SequenceConstruct(a, b, c) y = SequenceAt(s, at) }""",
        [[floats(3, 2), floats(5, 2), at] for at in (0, 1, -1)],
    ),
    "a length from a dimension": (
        """(float[n,3] x) => (y, z, k) { s = SplitToSequence(x, i2) k = SequenceLength(s) m = Neg(i1)
        y = SequenceAt(s, m) z = ConcatFromSequence<axis=0>(s) }""",
        [[floats(n, 3)] for n in (1, 4, 7)],
    ),
    "a list that a loop appends to": (
        """(float[n,3] x) => (y, z) { e = SequenceEmpty() count = Shape<end=1>(x)
        s = Loop(count, yes, e) <body = b (int64 i, bool c, seq(float[]) l) => (d, t) {
        row = Gather(x, i) r = Tanh(row) t = SequenceInsert(l, r) d = Identity(c) }>
        y = ConcatFromSequence<axis=1, new_axis=1>(s) z = ConcatFromSequence<axis=0>(s) }""",
        [[floats(n, 3)] for n in (1, 6)],
    ),
    "items that differ in size": (
        """(float[n] x) => (y) { e = SequenceEmpty() count = Shape(x)
        s = Loop(count, yes, e) <body = b (int64 i, bool c, seq(float[]) l) => (d, t) {
        end = Add(i, v1) r = Slice(x, v0, end) t = SequenceInsert(l, r) d = Identity(c) }>
        y = ConcatFromSequence<axis=0>(s) }""",
        [[floats(n)] for n in (1, 5)],
    ),
    "a map": (
        """(float[n,3] x, float[3] w) => (y) { s = SplitToSequence(x)
        t = SequenceMap(s, w) <body = b (float[1,3] a, float[3] v) => (float[1,3] r) { r = Mul(a, v) }>
        y = ConcatFromSequence<axis=0>(t) }""",
        [[floats(n, 3), floats(3)] for n in (1, 4)],
    ),
    "an optional from a branch": (
        """(float[n] x, bool c) => (y, has) {
        o = If(c) <then_branch = a () => (optional(float[n]) r) { r = Optional(x) },
          else_branch = b () => (optional(float[n]) s) { s = Optional<type: type_proto = float[n]>() }>
        has = OptionalHasElement(o)
        y = If(has) <then_branch = d () => (float[n] t) { t = OptionalGetElement(o) },
          else_branch = e () => (float[n] u) { u = Neg(x) }> }""",
        [[floats(3), flag] for flag in (True, False)],
    ),
}


@cases(CASES)
def test_the_program_matches_onnx_runtime(case, tmp_path):
    assert_program_matches(parsed(tmp_path, case[0]), case[1])


def test_a_position_past_the_end_fails_the_run(tmp_path):
    folder = built(parsed(tmp_path, CASES["a position from an input"][0]))
    assert error_of_program(folder, floats(3, 2), floats(5, 2), 3).startswith("error: ")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("s = SequenceConstruct(x, x) y = SequenceAt(s, i2)", "position"),
        ("s = SequenceConstruct(x, i0) y = SequenceAt(s, i0)", "i64"),
        ("y = SequenceAt(x, i0)", "sequence"),
        ("s = SequenceConstruct(x) y = Relu(s)", "sequence"),
        ("s = SplitToSequence(x, i0) y = SequenceAt(s, i0)", "empty"),
        ("o = Optional<type: type_proto = float[2]>() y = OptionalGetElement(o)", "no value"),
    ],
)
def test_a_malformed_use_is_refused(body, words, tmp_path):
    assert words in error_of("info", parsed(tmp_path, f"(float[4] x) => (y) {{ {body} }}"))


def test_a_programs_sequence_is_rows_or_as_many_inputs_as_the_options_name(tmp_path):
    model = parsed(tmp_path, "(seq(float[k,2]) s) => (y) { y = ConcatFromSequence<axis=0>(s) }")
    rows = floats(3, 4, 2)
    assert_close(run_program(built(model), {"s": rows}), [rows.reshape(12, 2)])
    folder = built(model, "--shape", "s.0=Nx2", "--shape", "s.1=Mx2")
    assert [tensor["name"] for tensor in manifest(folder)["inputs"]] == ["s.0", "s.1"]
    assert_close(run_program(folder, {"s.0": rows[0], "s.1": rows[1, :1]}), [rows.reshape(12, 2)[:5]])


def assert_same_values(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert type(got) is type(wanted)
        if wanted is not None:
            assert_close(*([got, wanted] if isinstance(wanted, list) else [[got], [wanted]]))


def test_a_session_takes_and_gives_lists_and_none(tmp_path):
    text = """(seq(float[k]) s, optional(float[2]) o, float[n] x)
    => (seq(float[k]) t, optional(float[2]) p, seq(float[k]) parts, bool has) {
    t = SequenceInsert(s, x) p = Identity(o) has = OptionalHasElement(o) parts = SplitToSequence(x, i2) }"""
    model = parsed(tmp_path, text)
    ours, theirs = airc.InferenceSession(model), session(model)
    for side in ("get_inputs", "get_outputs"):
        assert [arg.type for arg in getattr(ours, side)()] == [arg.type for arg in getattr(theirs, side)()]
    for feed in [{"s": [floats(2), floats(3)], "o": floats(2), "x": floats(5)}, {"s": [floats(1)], "x": floats(2)}]:
        assert_same_values(ours.run(None, feed), theirs.run(None, feed))
    assert len(ours.run(["t"], {"s": [], "o": None, "x": np.ones(3, "f4")})[0]) == 1
