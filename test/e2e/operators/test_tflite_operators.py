"""Each TFLite operator, against TFLite Micro or else LiteRT. Integers must be equal."""

import numpy as np
import pytest

import tflite_cases
from benchmark import firmware, tiny
from driver import ANY_CPU, ROOT, airc, require, run_model
from oracle import assert_close
from tflite_cases import CASES, built
from tflite_graph import litert_outputs, schema

pytest.importorskip("tflite_micro", reason="TFLite Micro has a wheel only for Linux on x86-64")

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)


def expected_outputs(case, graph, model, runs):
    if case is tflite_cases.only_in_litert:
        return litert_outputs(model.read_bytes(), runs)
    return tiny.micro_outputs(model, runs, len(graph.output_names()))


def assert_same(graph, actual, expected):
    wrong = []
    for name, ours, theirs in zip(graph.output_names(), actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        if ours.dtype.kind == "f" and not graph.is_quantised:
            assert_close([ours], [theirs])
        elif not np.array_equal(ours, theirs):
            wrong.append(f"{name}: {ours[ours != theirs][:5]} for {theirs[ours != theirs][:5]}")
    assert not wrong


def check_on_host(case, dtype, folder, cpus):
    graph = built(case, dtype)
    model, inputs = graph.save(folder / "model.tflite"), graph.inputs()
    (expected,) = expected_outputs(case, graph, model, [inputs])
    for cpu in cpus:
        assert_same(graph, run_model(model, inputs, "--cpu", cpu, env=ANY_CPU), expected)


@each_case
def test_int8_is_exact(case, tmp_path):
    check_on_host(case, np.int8, tmp_path, ["native", "generic", "cortex-m4", "cortex-m55"])


@each_case
def test_float32_is_close(case, tmp_path):
    check_on_host(case, np.float32, tmp_path, ["native", "cortex-m55"])


@pytest.mark.full
@each_case
@pytest.mark.parametrize(("core", "cpu"), [*tiny.BUILDS[:2], ("M0", "generic"), ("M7", "cortex-m7")])
def test_int8_is_exact_on_a_microcontroller_and_needs_no_floats(case, core, cpu, tmp_path):
    require("arm-none-eabi-gcc")
    require("qemu-system-arm")
    graph = built(case, seed=1)
    model, runs = graph.save(tmp_path / "model.tflite"), [graph.inputs() for _ in range(5)]
    result = firmware.run(model, tmp_path / "out", firmware.CORES[core], runs, "--cpu", cpu)
    for actual, expected in zip(result.outputs, expected_outputs(case, graph, model, runs), strict=True):
        assert_same(graph, actual, expected)
    assert not result.float_routines or case is tflite_cases.conversions


def test_every_supported_operator_has_a_case():
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    models = [built(case, dtype).model for case in CASES for dtype in (np.int8, np.float32)]
    used = {names[code.builtinCode] for model in models for code in model.operatorCodes}
    assert used == set(airc("operators", "--tflite").stdout.split())
    assert ", ".join(sorted(used)) in (ROOT / "doc/tflite.md").read_text().replace("\n", " ")
