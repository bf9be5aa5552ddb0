"""The folder that tools/gpu-check writes, run with the stand-in for nvcc. Its times mean nothing here."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from driver import AIRC, ROOT, execute, require
from gpu_check.cases import all_cases
from gpu_check.commands import CommandError
from gpu_check.write import write_folder
from ranks import LOCAL, MPIRUN

STAND_IN = {"NVCC": str(ROOT / "test/cuda/nvcc"), "CUDA_STAND_IN_FLAGS": "-O0", "PYTHONPATH": ""}
SMALL = {name: case for name, case in all_cases().items() if not case.is_timed}


def write(folder, *options, status=0):
    env = {"AIRC": str(AIRC), "PYTHONPATH": str(ROOT / "tools")}
    return execute(sys.executable, "-m", "gpu_check.write", folder, *options, env=env, status=status)


def run(folder, *options, status=0, **env):
    return execute(sys.executable, folder / "run", *options, env=STAND_IN | env, status=status, cwd="/")


def results(folder, *options, **settings):
    run(folder, "--minutes", 120, *options, **settings)
    report = json.loads((folder / "report.json").read_text())
    assert (report["format"], report["version"]) == ("airc-gpu-check", 1)
    return {(row["case"], row["side"], row["step"]): row for row in report["results"]}


def statuses(folder, *options, **settings):
    return {key: row["status"] for key, row in results(folder, *options, **settings).items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    written = tmp_path_factory.mktemp("written")
    write(written, "--small", "--only", "transpose*", "--only", "gemm-conv*", "--only", "gemv-q4*")
    return written.rename(tmp_path_factory.mktemp("elsewhere") / "a folder")


def test_a_moved_folder_passes_its_checks_and_says_what_it_skipped(folder):
    rows = results(folder)
    for name in ("transpose.small", "gemm-conv.small", "gemv-q4.small"):
        assert rows[name, "airc", "result"]["status"] == "ok"
        assert rows[name, "airc", "sanitizers"]["status"] == "skipped"
        assert "no compute-sanitizer" in rows[name, "airc", "sanitizers"]["text"]
        assert (folder / "cases" / name / "airc/model.rest").stat().st_size < 1000


def test_a_wrong_result_and_a_sanitizers_complaint_fail(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    sanitizer = tmp_path / "sanitizer"
    sanitizer.write_text(
        '#!/bin/sh\ncase $2 in racecheck) echo hazard; exit 1 ;; *check) shift 4; exec "$@" ;; esac\necho mock\n'
    )
    sanitizer.chmod(0o755)
    found = statuses(copy, "--only", "transpose*", status=1, COMPUTE_SANITIZER=str(sanitizer))
    steps = {step: status for (_, _, step), status in found.items()}
    assert steps == {"result": "ok", "memcheck": "ok", "racecheck": "FAILED", "synccheck": "ok"}

    sanitizer.write_text(
        '#!/bin/sh\ncase $2 in *check) echo "========= Error: Device not supported."; exit 1 ;; esac\n'
    )
    rows = results(copy, "--only", "transpose*", COMPUTE_SANITIZER=str(sanitizer))
    assert [(row["status"], row["text"]) for row in rows.values()][1:] == [
        ("skipped", "Error: Device not supported.")
    ] * 3

    file = copy / "cases/transpose.small/expected.npz"
    expected = dict(np.load(file))
    expected["values"][-1] += 0.01
    np.savez(file, **expected)
    assert statuses(copy, "--only", "transpose*", status=1)["transpose.small", "airc", "result"] == "FAILED"


@pytest.mark.full
def test_results_are_written_as_they_come_and_what_the_time_does_not_allow_is_skipped(folder, tmp_path):
    report, seen = tmp_path / "report.json", tmp_path / "seen.json"
    sanitizer = tmp_path / "sanitizer"
    sanitizer.write_text(f'#!/bin/sh\ncase $2 in *check) cp -n "{report}" "{seen}"; exec sleep 600 ;; esac\n')
    sanitizer.chmod(0o755)
    run(
        folder, "--only", "transpose*", "--minutes", 0.4, "--report", report, status=1, COMPUTE_SANITIZER=str(sanitizer)
    )
    assert [(row["step"], row["status"]) for row in json.loads(seen.read_text())["results"]] == [("result", "ok")]
    last = json.loads(report.read_text())["results"][-1]
    assert (last["status"], last["text"]) == ("skipped", "the time is up; --minutes allows more")


def test_what_stops_the_script_is_said(folder):
    assert "error: there is no GPU" in run(folder, status=1, CUDA_STAND_IN_DEVICES="0").stderr
    assert "error: there is no nvcc" in run(folder, status=1, NVCC=str(folder / "nvcc")).stderr
    assert "error: no case matches" in run(folder, "--only", "other", status=1).stderr
    assert "is not an empty folder" in write(folder, status=1).stderr


def test_a_case_that_misses_its_family_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRC", str(AIRC))
    with pytest.raises(CommandError, match=r"no launch has the schedule.*transpose"):
        write_folder(tmp_path, {"naive": replace(SMALL["transpose.small"], options=["--naive"])})


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    written = tmp_path_factory.mktemp("whole")
    write(written)
    return written


@pytest.mark.full
def test_the_whole_folder_is_under_50_mb_and_its_small_cases_pass(whole):
    require("mpirun")
    assert sum(file.stat().st_size for file in whole.rglob("*")) < 50e6
    found = statuses(whole, "--small", MPIRUN=" ".join(MPIRUN), **LOCAL)
    assert {name for (name, _, step), status in found.items() if (step, status) == ("result", "ok")} == {*SMALL}
    assert found["gemm-f16.small", "cublas", "result"] == found["llama-q4.small", "airc --no-graph", "result"] == "ok"
    alone = results(whole, "--only", "ranks-*", CUDA_STAND_IN_DEVICES="1")
    assert {(row["status"], row["text"]) for row in alone.values()} == {("skipped", "no second GPU")}


@pytest.mark.full
def test_a_full_size_case_is_made_on_the_spot_checked_and_timed(whole):
    rows = results(whole, "--only", "row-layer-norm.full", "--iterations", 1, CUDA_STAND_IN_FLAGS="-O2")
    assert rows["row-layer-norm.full", "airc", "result"]["status"] == "ok"
    timed = rows["row-layer-norm.full", "airc", "row"]
    assert timed["gb_per_s"] == pytest.approx(2 * 4 * 8192 * 4096 / timed["ms"] / 1e6)
    assert 0 < timed["share_of_copy"] < 1


@pytest.mark.full
def test_every_kind_of_case_is_timed_beside_a_pytorch_that_computes_the_same(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("AIRC", str(AIRC))
    left_out = ("ranks", "experts", "paged", "gemm-f16", "gemv-f", "gemv-q8", "llama-q4")
    cases = {name: replace(case, is_timed=True) for name, case in SMALL.items() if not name.startswith(left_out)}
    write_folder(tmp_path, cases)
    rows = results(tmp_path, "--iterations", 2, "--torch-device", "cpu")
    assert [row for row in rows.values() if row["status"] == "skipped"] == []
    for name, case in cases.items():
        sides = ["airc", "torch eager"] + ["cublas"] * case.has_cublas_build + ["torch compile"] * case.is_whole_model
        assert all(rows[name, side, measure.label]["ms"] > 0 for side in sides for measure in case.measures)
