"""Generated code refuses fast-math, and airc's own builds are right whatever the user's flags."""

import platform
import sys

import numpy as np
import pytest

import gpu
from checkpoints import DECODERS, generate
from driver import ROOT, airc, compile_model, execute, make, require, run_model, run_program
from graph import Graph, floats
from process_tree import script
from ranks import ENVIRONMENT

INPUTS = {"x": floats(3, 40) * 3, "y": np.float32([np.nan, np.inf, 1e-39, -0.0, 1, 5, 7, 1e-3] * 4)}
UNSAFE = "-funsafe-math-optimizations"
ASSOCIATIVE = "-fassociative-math -fno-signed-zeros -fno-trapping-math"
# The parts for which clang defines no macro.
UNSEEN_BY_CLANG = [UNSAFE, ASSOCIATIVE, "-freciprocal-math", "-fno-honor-nans", "-Ofast -fno-finite-math-only"]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="depends on what the compilers do for x86-64")


def sensitive_model(path):
    """Each output is spoilt by another part of fast-math."""
    graph = Graph()
    x, y = (graph.input(name, value.shape) for name, value in INPUTS.items())
    graph.outputs(
        graph.Softmax(x), graph.IsNaN(y), graph.Div(y, 3.0), graph.Sub(graph.Add(y, 1e6), 1e6), graph.Add(y, 0.5)
    )
    return graph.save(path)


def assert_right(outputs):
    x, y = INPUTS.values()
    powers = np.exp(x.astype("f8"))
    np.testing.assert_allclose(outputs[0], powers / powers.sum(1, keepdims=True), rtol=1e-5)
    million = np.float32(1e6)
    exact = [np.isnan(y), y / np.float32(3), y + million - million, y + np.float32(0.5)]
    for got, wanted in zip(outputs[1:], exact, strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return sensitive_model(tmp_path_factory.mktemp("fast_math") / "model.onnx")


@pytest.fixture(scope="module")
def folder(model):
    return compile_model(model, model.parent / "out")


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [(compiler, flags) for compiler in ("gcc", "clang") for flags in ("-Ofast", "-ffast-math", "-ffinite-math-only")]
    + [("gcc", flags) for flags in (UNSAFE, ASSOCIATIVE, "-freciprocal-math", "-fno-signed-zeros")]
    + [("gcc", "-fsingle-precision-constant"), ("gcc", "-Ofast -fno-finite-math-only"), ("clang", "-ffp-model=fast")],
)
def test_generated_code_stops_under_fast_math_and_its_parts(folder, compiler, flags):
    require(compiler)
    said = execute("make", "-BC", folder, "net.o", f"CC={compiler}", f"CFLAGS={flags}", "OPENMP=", status=2).stderr
    assert "this model's results wrong" in said


def test_the_header_and_harmless_flags_are_not_refused(folder):
    execute("cc", "-Ofast", "-fsyntax-only", folder / "main.c")
    flags = [*airc("flags").stdout.split(), "-fno-trapping-math", "-std=c99", "-Wall", "-Wundef", "-Werror"]
    assert execute("cc", "-O3", *flags, "-fsyntax-only", folder / "net.c").stderr == ""


@on_x86
@pytest.mark.parametrize("flags", UNSEEN_BY_CLANG)
def test_what_clang_does_not_announce_is_turned_off(folder, flags):
    require("clang")
    make(folder, "-B", "net", "libnet.so", "CC=clang", f"CFLAGS=-O2 -Wall -Werror {flags}", "OPENMP=")
    assert_right(run_program(folder, INPUTS))
    assert "set_fast_math" not in execute("nm", folder / "libnet.so").stdout


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", "-Ofast"),
        ("gcc", f"-ffinite-math-only {UNSAFE} -fsingle-precision-constant"),
        ("gcc -ffast-math", "-O3"),
        ("clang", "-Werror -Ofast -ffp-contract=fast"),
        ("clang", "-Werror -ffp-model=fast"),
        ("clang", f"-fno-honor-nans -fno-honor-infinities -fapprox-func {ASSOCIATIVE}"),
    ],
)
def test_aircs_own_build_is_right(model, compiler, flags):
    require(compiler.split()[0])
    assert_right(run_model(model, INPUTS, env={"CC": compiler, "CFLAGS": flags}))


@pytest.fixture
def hidden(tmp_path):
    """Flags that airc cannot see. They also link the code that turns on flush-to-zero."""
    (tmp_path / "flags").write_text("-Ofast")
    return {"CC": script(tmp_path / "fast-cc", f'exec cc {UNSAFE} "$@"'), "CFLAGS": f"@{tmp_path}/flags"}


def test_so_is_one_with_flags_in_a_wrapper_and_a_response_file(model, hidden):
    assert_right(run_model(model, INPUTS, "--threads", 2, env=hidden))


def test_python_and_numpy_keep_their_subnormal_numbers(model, hidden):
    text = """
import sys, airc, numpy as np
y = np.full(32, 1e-39, "f4")
print(airc.compile(sys.argv[1])(np.zeros((3, 40), "f4"), y)[2].view("i4")[0], (y / np.float32(3)).view("i4")[0])
"""
    printed = execute(sys.executable, "-c", text, model, env=hidden | {"PYTHONPATH": str(ROOT / "tools/python")}).stdout
    assert printed.split() == [str((np.float32(1e-39) / np.float32(3)).view("i4"))] * 2


@pytest.mark.full
def test_a_job_of_ranks_is_right():
    require("mpirun")
    plain, fast = (
        generate(DECODERS / "llama_biases_odd", [[1, 2, 3]], "--tp", 2, count=2, env=ENVIRONMENT | {"CFLAGS": flags})[1]
        for flags in ("-O1", "-O1 -ffast-math")
    )
    assert np.array_equal(plain, fast)


def test_a_cuda_build_is_right(model):
    flags = "-arch=sm_80 --use_fast_math -ftz true --prec-div=false -Xcompiler -Ofast,-ffast-math"
    assert_right(run_model(model, INPUTS, *gpu.CUDA, env=gpu.stand_in() | {"NVCCFLAGS": flags}))


@pytest.mark.parametrize("flags", ["--use_fast_math", "--ftz=true", "-Xcompiler -ffast-math"])
def test_generated_cuda_stops_under_fast_math(model, tmp_path, flags):
    require("nvcc")
    folder = compile_model(model, tmp_path, *gpu.CUDA)
    said = execute("make", "-C", folder, "net.o", f"NVCCFLAGS={flags}", status=2).stderr
    assert "without_use_fast_math" in said or "this model's results wrong" in said


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_cmake_project_may_use_fast_math_for_its_own_code(installed, model, tmp_path, compiler):
    require(compiler)
    (tmp_path / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C)
find_package(air REQUIRED)
add_compile_options(-ffp-contract=fast -fno-math-errno -ffast-math -Werror)
airc_add_model(net MODEL "{model}" NO_THREADS)
add_executable(app ${{CMAKE_BINARY_DIR}}/net.airc/main.c)
set_source_files_properties(${{CMAKE_BINARY_DIR}}/net.airc/main.c PROPERTIES GENERATED ON COMPILE_OPTIONS -w)
set_target_properties(app PROPERTIES OUTPUT_NAME net RUNTIME_OUTPUT_DIRECTORY net.airc)
target_link_libraries(app PRIVATE net)
""")
    options = [f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_C_FLAGS_RELEASE=-Ofast"]
    execute("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={installed}", *options)
    execute("cmake", "--build", tmp_path / "build")
    assert_right(run_program(tmp_path / "build/net.airc", INPUTS))
