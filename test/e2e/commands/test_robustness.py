"""Files as people save them, and what interruptions and neighbours do to outputs and the cache."""

import io
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from driver import AIRC, airc, compile_model, contents, error_of, execute, load_outputs, make, run_model
from graph import Graph, floats
from oracle import assert_equal

X, IDS = floats(2, 3, 4), np.array([[3, -1], [0, 2], [1, 1]])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A model and its program, under a name that a shell would mangle."""
    folder = tmp_path_factory.mktemp('it\'s a $(größe) "x"')
    graph = Graph()
    graph.outputs(graph.Gather(graph.input("x", ["n", 3, 4]), graph.input("ids", [3, 2], np.int64), axis=2))
    model = graph.save(folder / "m;odel `1`.onnx")
    return model, make(compile_model(model, folder / "o ut"), "net") / "net"


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


FORMS = {
    "fortran": lambda array: npy(np.asfortranarray(array)),
    "big_endian": lambda array: npy(array.astype(array.dtype.newbyteorder(">"))),
    "version_2": lambda array: npy(array, (2, 0)),
    "version_3": lambda array: npy(array, (3, 0)),
    "other_width": lambda array: npy(np.asfortranarray(array.astype(">f8" if array is X else "i4"))),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_array_as_people_save_it_gives_the_clean_result(built, form, tmp_path):
    model, program = built
    x, ids = tmp_path / "x 'é'.npy", tmp_path / "ids.npy"
    x.write_bytes(FORMS[form](X))
    ids.write_bytes(FORMS[form](IDS))
    commands = {"airc": [AIRC, "run", model, "--input", f"x={x}", "--input", f"ids={ids}"], "net": [program, x, ids]}
    for name, command in commands.items():
        said = execute(*command, "--output-dir", tmp_path / name).stderr
        assert said.count("note: ") == (2 if form == "other_width" else 0)
        assert_equal(load_outputs(tmp_path / name), [np.take(X, IDS, axis=2)])


def test_a_value_that_the_models_type_cannot_hold_is_refused(tmp_path):
    graph = Graph()
    graph.outputs(graph.Neg(graph.input("x", [1], np.int32)))
    np.save(tmp_path / "x.npy", [2**40])
    options = ["--input", f"x={tmp_path / 'x.npy'}", "--output-dir", tmp_path]
    assert "is i64[1], but the model takes i32[1]" in error_of("run", graph.save(tmp_path / "model.onnx"), *options)


def test_a_shape_of_another_width_is_bound_all_the_same(tmp_path):
    graph = Graph()
    graph.outputs(graph.Reshape(graph.input("x", [2, 3, 4]), graph.input("shape", [2], np.int64)))
    outputs = run_model(graph.save(tmp_path / "model.onnx"), {"x": X, "shape": np.int32([4, -1])})
    assert_equal(outputs, [X.reshape(4, 6)])


def heavy_model(path, columns):
    """A small file whose weights are large."""
    graph = Graph()
    weights = graph.Sin(graph.Cast(graph.Reshape(graph.Range(0, 1024 * columns, 1), [1024, -1]), to=1))
    graph.outputs(graph.MatMul(graph.input("x", [1, 1024]), weights))
    return graph.save(path)


def test_a_full_disk_leaves_the_earlier_output_as_it_was(built, tmp_path):
    before = contents(compile_model(built[0], tmp_path / "out"))
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1000; exec "$@"', "sh", AIRC]
    model = heavy_model(tmp_path / "heavy.onnx", 1024)
    result = execute(*limited, "compile", model, "-o", tmp_path / "out", "--name", "net", status=1)
    assert "cannot write" in result.stderr
    assert contents(tmp_path / "out") == before


def test_ctrl_c_leaves_the_earlier_output_as_it_was(built, tmp_path):
    folder = compile_model(built[0], tmp_path / "out")
    before = contents(folder)
    command = [AIRC, "compile", heavy_model(tmp_path / "heavy.onnx", 1 << 17), "-o", folder, "--name", "net"]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while process.poll() is None and not any(folder.glob(".airc-*/*")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert {path: data for path, data in contents(folder).items() if len(path.parts) == 1} == before


def test_runs_that_share_a_cache_all_succeed_and_leave_one_entry(built, tmp_path):
    environment = {"AIRC_CACHE": str(tmp_path / "cache")}
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(run_model, built[0], {"x": X, "ids": IDS}, env=environment) for _ in range(4)]
    for run in runs:
        assert_equal(run.result(), [np.take(X, IDS, axis=2)])
    assert [path.suffix for path in (tmp_path / "cache").iterdir()] == [".so"]


def test_the_cache_drops_its_oldest_entries_and_nothing_of_the_users(built, tmp_path):
    cache = tmp_path / "cache"
    (cache / ".airc-left").mkdir(parents=True)
    old = [f"{'a' * 32}.so", f"{'b' * 32}.so", "notes.so"]
    for days, name in enumerate([*old, ".airc-left"], 10):
        if name in old:
            (cache / name).write_bytes(bytes(700_000))
        os.utime(cache / name, (0, time.time() - days * 86400))
    airc("bench", built[0], "--iterations", 1, env={"AIRC_CACHE": str(cache), "AIRC_CACHE_MB": "1"})
    assert [(cache / name).exists() for name in [*old, ".airc-left"]] == [True, False, True, False]
