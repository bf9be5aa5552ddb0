"""The official ONNX node cases for the supported operators, through generated C."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from driver import airc
from node_suite import SUITE, cases_in_scope

BATCHES = 16


@pytest.fixture(scope="module")
def operators():
    return set(airc("operators").stdout.splitlines())


def test_the_scope_rule_keeps_the_known_number_of_cases():
    assert len(cases_in_scope()) == 1496


def test_the_list_of_operators_holds_onnx_names(operators):
    assert {"Add", "Conv", "Gather", "MatMul", "Softmax"} <= operators
    assert operators <= {schema.name for schema in onnx.defs.get_all_schemas()}


@pytest.mark.parametrize("batch", range(BATCHES))
def test_cases_pass(operators, batch):
    cases = [folder for folder, used in cases_in_scope().items() if used <= operators][batch::BATCHES]
    result = airc("test", *cases, status=None)
    failures = [line for line in result.stdout.splitlines() if not line.startswith("PASS ")]
    assert failures == [f"{len(cases)} passed, 0 failed"], "\n".join([*failures, result.stderr])
    assert result.returncode == 0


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
