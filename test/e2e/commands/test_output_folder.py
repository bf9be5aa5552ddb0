"""What `airc compile` writes, and what `make` builds from it."""

import ctypes
import json
import platform
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import networks
from benchmark.rows import tokens
from driver import (
    DIGIT_SAMPLE,
    DIGITS,
    STRICT_CFLAGS,
    airc,
    compile_model,
    contents,
    execute,
    make,
    manifest,
    require,
    run_program,
    save_inputs,
)
from graph import Graph, floats
from networks import LOOKUP_INPUTS
from oracle import assert_close, assert_equal, outputs_of

NETWORKS = {
    "bert": (lambda: networks.Bert(20), tokens(2, 19, networks.VOCABULARY)),
    "resnet": (networks.ResNet, {"x": floats(2, 3, 33, 29)}),
}
# The machines that can build for a --cpu value, and the feature that running it needs.
CPUS = {
    "native": (None, None),
    "generic": (None, None),
    "avx2": (("x86_64",), "avx2"),
    "avx512bw": (("x86_64",), "avx512bw"),
    "avx512": (("x86_64",), "avx512_vnni"),
    "armv8": (("aarch64", "arm64"), None),
    "neon": (("aarch64", "arm64"), "asimddp"),
}


@pytest.fixture(params=NETWORKS)
def network(request, tmp_path):
    build, inputs = NETWORKS[request.param]
    return build().save(tmp_path / "model.onnx"), inputs


def test_the_folder_holds_the_documented_files(lookup_model, tmp_path):
    airc("compile", lookup_model, "-o", tmp_path / "out")
    expected = {"model.h", "model.c", "model.weights", "model.json", "main.c", "Makefile"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == expected
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_the_manifest_describes_the_interface(lookup_folder):
    listed = manifest(lookup_folder)
    assert (listed["format"], listed["version"], listed["name"]) == ("airc-manifest", 1, "net")
    tensors = [(tensor["name"], tensor["dtype"], tensor["shape"]) for tensor in listed["inputs"] + listed["outputs"]]
    assert tensors == [("ids", "i64", ["rows"]), ("scores", "f32", ["rows", 5])]
    assert listed["dims"] == [{"name": "rows", "min": 1, "max": 8}]
    assert listed["weights"]["bytes"] == (lookup_folder / "net.weights").stat().st_size
    assert {"/embed", "/hidden", "/head"} <= {module for launch in listed["launches"] for module in launch["modules"]}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_moved_folder_builds_without_warnings(network, tmp_path, compiler):
    require(compiler)
    probe = tmp_path / "probe.c"
    probe.write_text("#include <omp.h>\n")
    if execute(compiler, "-fopenmp", "-fsyntax-only", probe, status=None).returncode:
        pytest.skip(f"{compiler} has no OpenMP here (Debian: libomp-dev)")
    model, inputs = network
    folder = compile_model(model, tmp_path / "out").rename(tmp_path / "moved here")
    make(folder, f"CC={compiler}", f"CFLAGS={STRICT_CFLAGS}")
    assert {"libnet.a", "libnet.so", "net"} <= {path.name for path in folder.iterdir()}
    assert_close(run_program(folder, inputs, threads=2), outputs_of(model, inputs))


def test_the_generated_code_stays_within_its_buffers(network, tmp_path):
    require("gcc")
    model, inputs = network
    folder = compile_model(model, tmp_path / "out")
    make(folder, "net", "CC=gcc", "CFLAGS=-O1 -fsanitize=address,undefined -fno-sanitize-recover=all")
    assert_close(run_program(folder, inputs, threads=3), outputs_of(model, inputs))


def test_the_library_exports_only_its_prefix_and_allocates_nothing(lookup_folder):
    lines = execute("nm", "--extern-only", "--portability", lookup_folder / "libnet.a").stdout.splitlines()
    symbols = [line.split()[:2] for line in lines if line and not line.endswith(":")]
    assert [name for name, kind in symbols if kind != "U" and not name.startswith("net_")] == []
    assert [name for name, _ in symbols if re.search("alloc|memalign|mmap|abort", name)] == []


@pytest.mark.parametrize("cpu", CPUS)
def test_each_cpu_compiles_and_matches(network, tmp_path, cpu):
    model, inputs = network
    folder = compile_model(model, tmp_path / "out", "--cpu", cpu)
    machines, feature = CPUS[cpu]
    if machines and platform.machine() not in machines:
        pytest.skip(f"generated, but {platform.machine()} cannot build for {cpu}")
    make(folder, "net", f"CFLAGS={STRICT_CFLAGS}")
    cpuinfo = Path("/proc/cpuinfo")
    if feature and not (cpuinfo.exists() and feature in cpuinfo.read_text().split()):
        pytest.skip(f"built, but this processor cannot run {cpu}")
    assert_close(run_program(folder, inputs, threads=2), outputs_of(model, inputs))


def test_the_output_does_not_depend_on_the_run_or_the_place(network, tmp_path):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    first = compile_model(network[0], tmp_path / "first")
    second = compile_model(shutil.copy(network[0], elsewhere), elsewhere / "second")
    assert contents(first) == contents(second)


@pytest.mark.parametrize("level", ["tensor", "dag", "loop"])
def test_each_level_compiles_further_to_the_same_output(network, tmp_path, level):
    model = network[0]
    direct = compile_model(model, tmp_path / "direct")
    emitted = compile_model(model, tmp_path / "emitted", "--emit", level).rename(tmp_path / "moved")
    model.unlink()
    further = compile_model(emitted / "net.air", tmp_path / "further")
    assert (further / "net.c").read_text().splitlines() == (direct / "net.c").read_text().splitlines()
    assert (further / "net.weights").read_bytes() == (direct / "net.weights").read_bytes()


def test_compiling_again_replaces_the_earlier_model(lookup_model, tmp_path):
    folder = make(compile_model(lookup_model, tmp_path / "out"), "net")
    make(compile_model(DIGITS, folder), "net")
    inputs = {"image": np.load(DIGIT_SAMPLE)}
    assert_close(run_program(folder, inputs), outputs_of(DIGITS, inputs))


def test_awkward_names_stay_text(tmp_path):
    names = ["a/b", "a:b", "a_b", "0", "int", "class", "context", "größe", "x*/y/*", 'say "hi"', "two\nlines", "end\\"]
    names += ["??/", "%s%n", "NULL"]
    graph = Graph()
    for index, name in enumerate(names):
        x = graph.input(name, ["n */ m", 3])
        graph.output(graph.Add(x, float(index), name=f"/{name}/{name}", outputs=[f"{name}'"]), ["n */ m", 3])
    folder = compile_model(graph.save(tmp_path / "model.onnx"), tmp_path / "out")

    listed = manifest(folder)
    assert [tensor["name"] for tensor in listed["inputs"]] == names
    assert [dim["name"] for dim in listed["dims"]] == ["n */ m"]
    make(folder, f"CFLAGS={STRICT_CFLAGS}")
    execute("c++", "-fsyntax-only", "-Wall", "-Werror", "-x", "c++", folder / "net.h")
    inputs = {name: floats(2, 3, seed=index) for index, name in enumerate(names)}
    assert_equal(run_program(folder, inputs), [value + index for index, value in enumerate(inputs.values())])

    library = ctypes.CDLL(str(folder / "libnet.so"))
    library.net_tensor.restype = ctypes.POINTER(ctypes.c_char_p)  # The name is the first member.
    assert [library.net_tensor(index)[0].decode() for index in range(len(names))] == names


def program(folder, *arguments, **options):
    return execute(folder / "net", "--weights", folder / "net.weights", *arguments, **options)


def test_the_program_prints_its_outputs(lookup_folder, tmp_path):
    files = save_inputs(LOOKUP_INPUTS, tmp_path).values()
    assert "scores" in program(lookup_folder, "--verify", *files, cwd=tmp_path).stdout


def test_the_program_reports_as_json(lookup_folder, tmp_path):
    files = save_inputs(LOOKUP_INPUTS, tmp_path).values()
    report = json.loads(program(lookup_folder, "--json", "--iterations", 7, *files, cwd=tmp_path).stdout)
    assert (report.pop("format"), report.pop("version")) == ("airc-bench", 1)
    assert set(report) == {"median_ms", "min_ms", "iterations", "weights_bytes", "workspace_bytes", "peak_rss_bytes"}
    assert report["iterations"] == 7
    assert report["weights_bytes"] == (lookup_folder / "net.weights").stat().st_size


@pytest.mark.parametrize(
    "ids",
    [np.zeros(3, np.float32), np.zeros((3, 1), np.int64), np.zeros(9, np.int64), np.array([10])],
    ids=["type", "rank", "dimension", "index"],
)
def test_the_program_refuses_a_wrong_input(lookup_folder, tmp_path, ids):
    files = save_inputs({"ids": ids}, tmp_path).values()
    assert program(lookup_folder, "--output-dir", tmp_path, *files, status=1).stderr
    assert not (tmp_path / "output_0.npy").exists()


def test_the_program_verifies_its_weights_when_asked(lookup_folder, tmp_path):
    weights = bytearray((lookup_folder / "net.weights").read_bytes())
    weights[len(weights) // 2] ^= 1
    (tmp_path / "damaged").write_bytes(weights)
    files = save_inputs(LOOKUP_INPUTS, tmp_path).values()
    assert execute(lookup_folder / "net", "--weights", "damaged", "--verify", *files, status=1, cwd=tmp_path).stderr


def test_another_target_leaves_no_stale_source(lookup_model, tmp_path):
    compile_model(lookup_model, tmp_path)
    assert [path.name for path in compile_model(lookup_model, tmp_path, "--target", "cuda").glob("net.c*")] == [
        "net.cu"
    ]
