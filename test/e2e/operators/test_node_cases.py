"""The official ONNX test cases, through generated C."""

import random
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from driver import ROOT, airc, run_model
from node_suite import DISPUTED, INEXACT, SUITE, assert_cases_pass, cases_in_scope
from oracle import assert_close, outputs_of

SUITES = {"node": 1698, "pytorch-converted": 82, "pytorch-operator": 35, "simple": 15}
BATCHES = 8
SAMPLE = 160


def all_cases():
    return [case for suite in SUITES for case in cases_in_scope(suite)]


def test_the_scope_rule_keeps_the_known_number_of_cases():
    assert {suite: len(cases_in_scope(suite)) for suite in SUITES} == SUITES


def test_the_list_of_operators_holds_onnx_names():
    standard = {name for name in airc("operators").stdout.splitlines() if not name.startswith("com.microsoft.")}
    standard = {name.removeprefix("ai.onnx.ml.") for name in standard}
    assert {"Add", "Conv", "Gather", "Loop", "Softmax"} <= standard
    # ONNX Runtime has this one in the default domain.
    assert standard - {schema.name for schema in onnx.defs.get_all_schemas()} == {"SimplifiedLayerNormalization"}


def test_the_manual_has_the_importers_own_table():
    assert airc("operators", "--table").stdout in (ROOT / "doc/operators.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("batch", range(BATCHES))
def test_a_sample_of_the_cases_passes(batch):
    assert_cases_pass(random.Random(0).sample(all_cases(), SAMPLE)[batch::BATCHES])


@pytest.mark.full
@pytest.mark.parametrize("batch", range(BATCHES))
def test_all_cases_pass(batch):
    assert_cases_pass(all_cases()[batch::BATCHES])


@pytest.mark.full
def test_the_manual_counts_the_cases_that_need_an_input_as_a_constant():
    refused = [case for case in cases_in_scope() if airc("info", case / "model.onnx", status=None).returncode != 0]
    assert f"{len(refused)} of them" in (ROOT / "doc/operators.md").read_text(encoding="utf-8")


def stored_case(name):
    """The model, its inputs and its first output."""

    def stored(file):
        return numpy_helper.to_array(onnx.load_tensor(SUITE / name / "test_data_set_0" / file))

    model = SUITE / name / "model.onnx"
    inputs = {value.name: stored(f"input_{i}.pb") for i, value in enumerate(onnx.load(model).graph.input)}
    return model, inputs, stored("output_0.pb")


@pytest.mark.parametrize("name", sorted(DISPUTED))
def test_a_case_whose_stored_output_is_disputed_matches_onnx_runtime(name):
    model, inputs, stored = stored_case(name)
    expected = outputs_of(model, inputs)
    assert not np.allclose(expected[0], stored, rtol=1e-3)
    assert_close(run_model(model, inputs), expected)
    assert f"`{name}`" in (ROOT / "doc/operators.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", sorted(INEXACT))
def test_a_case_whose_stored_output_is_inexact_matches_float64(name):
    model, inputs, stored = stored_case(name)
    exact = np.fft.ifft(inputs["x"].astype("f8") @ [1, 1j], axis=1)
    exact = np.stack([exact.real, exact.imag], axis=-1)
    assert not np.allclose(exact, stored, rtol=1e-3, atol=1e-7)
    np.testing.assert_allclose(run_model(model, inputs)[0], exact, rtol=1e-6, atol=1e-12)


def test_a_wrong_answer_fails_and_later_cases_still_run(tmp_path):
    wrong = shutil.copytree(SUITE / "test_relu", tmp_path / "wrong")
    expected = wrong / "test_data_set_0/output_0.pb"
    values = numpy_helper.to_array(onnx.load_tensor(expected)).copy()
    values.flat[np.argmax(values)] *= 1.002  # Twice the suite's tolerance.
    onnx.save_tensor(numpy_helper.from_array(values), expected)

    lines = airc("test", wrong, tmp_path / "absent", SUITE / "test_add", status=1).stdout.splitlines()
    assert any(line.startswith(f"FAIL {wrong}: ") for line in lines)
    assert any(line.startswith(f"FAIL {tmp_path / 'absent'}: ") for line in lines)
    assert f"PASS {SUITE / 'test_add'}" in lines
    assert lines[-1] == "1 passed, 2 failed"
