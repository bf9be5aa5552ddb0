"""Models with many launches, which become tables, and with many kernels, which are compiled in parts."""

import os
import re
import signal

import numpy as np
import pytest

import gpu
from driver import AIRC, STRICT_CFLAGS, compile_model, error_of, execute, make, manifest, run_model, run_program
from graph import Graph, floats
from oracle import assert_close, outputs_of
from process_tree import members, scratch_folders, script, started, stuck_compiler
from ranks import wait_until

QUICK = f"{STRICT_CFLAGS} -O0"
X = {"x": floats(3, 8)}
needs_two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")


def layers(graph, x, count):
    """Each has two branches, so a GPU has events between its launches."""
    for number in range(count):
        with graph.module(f"layer.{number}"):
            left, right = (graph.Tanh(graph.MatMul(x, graph.weight(8, 8, scale=0.2))) for _ in range(2))
            x = graph.Add(graph.Softmax(left), graph.Softmax(right))
    return x


def chain(path, count):
    graph = Graph()
    return graph.outputs(layers(graph, graph.input("x", ["n", 8]), count)).save(path)


def statements(source):
    return len(re.findall(r";$", source.read_text(), re.MULTILINE))


@pytest.mark.parametrize("options", [[], ["--checked", "--profile"]], ids=["plain", "checked"])
def test_more_launches_add_rows_but_no_code(tmp_path, options):
    model = chain(tmp_path / "long.onnx", 200)
    folder = compile_model(model, tmp_path / "long", *options)
    shorter = compile_model(chain(tmp_path / "short.onnx", 100), tmp_path / "short", *options)
    assert statements(folder / "net.c") == statements(shorter / "net.c")
    source = (folder / "net.c").read_text()
    assert len(re.findall(r"/\* Launch \d+:.*\n +\* modules: /layer", source)) == len(manifest(folder)["launches"])
    make(folder, "net", f"CFLAGS={QUICK} -std=gnu99 -pedantic")
    for inputs in (X, {"x": floats(700, 8)}):
        assert_close(run_program(folder, inputs, threads=2), outputs_of(model, inputs))


def test_a_gpu_takes_its_launches_and_events_from_a_table(tmp_path):
    model = chain(tmp_path / "model.onnx", 60)
    folder = gpu.build(model, tmp_path / "out", flags="-DAIRC_NVTX")
    assert re.search(r"airc_wait\(queues, .*row\[", (folder / "net.cu").read_text())
    for order in gpu.ORDERS:
        assert_close(gpu.outputs(folder, X, order), outputs_of(model, X))


def test_tables_stand_inside_control_flow(tmp_path):
    graph, yes, no = Graph(), Graph(path="yes"), Graph(path="no")
    x = graph.input("x", ["n", 8])
    yes.outputs(layers(yes, x, 60))
    no.outputs(no.Neg(x))
    flag = graph.Greater(graph.ReduceSum(x, keepdims=0), 0.0)
    model = graph.outputs(graph.If(flag, then_branch=yes.proto, else_branch=no.proto)).save(tmp_path / "model.onnx")
    folder = make(compile_model(model, tmp_path / "out"), "net", f"CFLAGS={QUICK}")
    assert "launch_all_table" in (folder / "net.c").read_text()
    for inputs in ({"x": X["x"] + 1}, {"x": X["x"] - 1}):
        assert_close(run_program(folder, inputs, threads=2), outputs_of(model, inputs))


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    """No two layers have the same width, so none share a kernel."""
    graph = Graph()
    x = graph.input("x", ["n", 8])
    for width in range(8, 148):
        x = graph.Tanh(graph.MatMul(x, graph.weight(width, width + 1, scale=width**-0.5)))
    return graph.outputs(x).save(tmp_path_factory.mktemp("varied") / "model.onnx")


def exported(library):
    lines = execute("nm", "--dynamic", "--defined-only", "--portability", library).stdout.splitlines()
    return sorted(line.split()[0] for line in lines)


def test_parts_give_the_same_library_as_the_whole_and_link_beside_another_model(varied, tmp_path):
    net, other = (compile_model(varied, tmp_path / name, "--naive", name=name) for name in ("net", "other"))
    said = execute("make", "-C", net, "-j2", "PARTS=2", f"CFLAGS={QUICK}").stdout
    assert re.findall(r"-DAIRC_PARTS=2 -DAIRC_PART=(\d)", said) == ["0", "1"]
    assert [path.name for path in net.glob("*.o")] == ["net.o"]
    assert_close(run_program(net, X), outputs_of(varied, X))
    execute("cc", "-shared", "-fPIC", "-march=native", net / "net.c", "-o", tmp_path / "whole.so")
    assert exported(net / "libnet.so") == exported(tmp_path / "whole.so")
    make(other, "other.o", "PARTS=2", f"CFLAGS={QUICK}")
    execute("cc", "-fopenmp", net / "main.c", net / "net.o", other / "other.o", "-lm", "-o", tmp_path / "both")


def test_cuda_is_compiled_in_parts_too(varied, tmp_path):
    folder = compile_model(varied, tmp_path / "out", *gpu.CUDA, "--naive")
    assert "-DAIRC_PART=1" in execute("make", "-C", folder, "net", "PARTS=2", env=gpu.stand_in()).stdout
    assert_close(gpu.outputs(folder, X), outputs_of(varied, X))


@needs_two_cores
def test_airc_builds_the_parts_and_reports_one_that_fails(varied, tmp_path):
    env = {"AIRC_CACHE": str(tmp_path / "cache"), "CFLAGS": QUICK}
    assert_close(run_model(varied, X, "--naive", env=env), outputs_of(varied, X))
    stuck = stuck_compiler(tmp_path)
    env["CC"] = script(tmp_path / "cc", f'case "$*" in *PART=1*) echo no room; exit 1;; esac\nexec {stuck} "$@"')
    assert "no room" in error_of("bench", varied, "--naive", "--dim", "n=1", env=env, timeout=120)


@needs_two_cores
def test_a_signal_ends_the_compiler_of_every_part(varied, tmp_path):
    env = {"AIRC_CACHE": str(tmp_path / "cache"), "CC": stuck_compiler(tmp_path)}
    with started(AIRC, "bench", varied, "--naive", "--dim", "n=1", env=env) as process:
        assert wait_until(lambda: np.isin(list(members(process.pid).values()), ["cc1", "clang"]).sum() >= 2, 60)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
        assert members(process.pid) == {}
        assert scratch_folders(tmp_path) == []
