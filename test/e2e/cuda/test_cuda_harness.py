"""The stand-in that runs CUDA on the CPU gets known answers right, and notices the mistakes that it is meant to."""

import ctypes
import shutil
import signal
from pathlib import Path

import pytest

from driver import ROOT, execute, require
from gpu import NVCC, ORDERS
from ranks import LOCAL, MPIRUN

ONE_DEVICE = ROOT / "test/cuda/cases/one_device.cu"
RANKS = ROOT / "test/cuda/cases/ranks.cu"
OPTIONS = ["-O2", "-arch=sm_80", "-std=c++17", "-Werror", "all-warnings"]
CASES = ["barriers", "tiles", "memory", "streams", "graphs", "cublas"]


def build(output, *arguments, flags=""):
    flags = {"CUDA_STAND_IN_FLAGS": f"-O0 -Wall -Wextra -Werror {flags}"}
    execute(NVCC, *OPTIONS, *arguments, "-o", output, env=flags)
    return output


def run(program, *arguments, status=0, **settings):
    env = {f"CUDA_STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}
    return execute(program, *arguments, status=status, env=env).stderr


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("plain") / "cases", ONE_DEVICE, "-lcublas")


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    flags = "-fsanitize=address,undefined -fno-sanitize-recover=all"
    return build(tmp_path_factory.mktemp("sanitized") / "cases", ONE_DEVICE, "-lcublas", flags=flags)


@pytest.mark.parametrize("case", CASES)
def test_correct_code_gets_the_known_answers(program, sanitized, case):
    for order in ORDERS:
        assert run(program, case, order=order) == run(sanitized, case, order=order)


@pytest.mark.parametrize(
    ("case", "flaw", "order", "status", "message"),
    [
        ("barriers", "no_barrier", "forward", 1, "Fetch(sums)"),
        ("barriers", "lane_quits", "forward", -signal.SIGABRT, "or a matrix instruction, but thread 127 has ended"),
        ("barriers", "warp_quits", "reverse", -signal.SIGABRT, "has ended, but thread 64 waits at __syncthreads"),
        ("tiles", "no_barrier", "forward", 1, "Fetch(out"),
        ("tiles", "no_wait", "forward", 1, "Fetch(out"),
        ("tiles", "misaligned", "forward", -signal.SIGABRT, "ldmatrix is not aligned to 16 bytes"),
        ("memory", "host_touch", "forward", -signal.SIGSEGV, ""),
        ("memory", "past_end", "forward", -signal.SIGSEGV, ""),
        ("memory", "past_shared", "forward", -signal.SIGABRT, "wrote past its 12 bytes of shared memory"),
        ("streams", "no_join", "forward", 1, "Fetch(values"),
        ("streams", "late_write", "reverse", 1, "Fetch(values"),
        ("graphs", "late_write", "reverse", 1, "Fetch(values"),
        ("graphs", "no_join", "forward", 1, "904: cudaStreamEndCapture"),
        ("graphs", "null_stream", "forward", 1, "900: cudaStreamBeginCapture"),
        ("graphs", "synchronize", "forward", 1, "901: cudaStreamEndCapture"),
        ("graphs", "pageable", "forward", 1, "900: cudaMemcpyAsync"),
    ],
)
def test_a_flaw_is_noticed(program, case, flaw, order, status, message):
    assert message in run(program, case, flaw, order=order, status=status)


@pytest.mark.parametrize(
    ("flaw", "message"),
    [("just_past_end", "use-after-poison"), ("past_shared", "use-after-poison"), ("misaligned", "misaligned address")],
)
def test_the_sanitizers_see_a_stray_access(sanitized, flaw, message):
    assert message in run(sanitized, "memory", flaw, status=1)


def test_calls_are_logged_and_each_can_be_made_to_fail(program, tmp_path):
    run(program, "graphs", log=tmp_path / "log")
    lines = (tmp_path / "log").read_text().splitlines()
    assert "cudaLaunchKernel stream=2 captured blocks=1 threads=1 shared=0" in lines
    assert "cudaMemcpyAsync stream=1 bytes=4 kind=d2h host=pageable" in lines
    assert lines.count("cudaGraphLaunch stream=1 kernels=3") == lines.count("nvtxRangePushA a run") == 2
    calls = [line.split()[0] for line in lines if line.startswith("cuda")]
    for number, call in enumerate(calls, 1):
        assert "failed with 999" in run(program, "graphs", fail=number, status=1), call
    run(program, "graphs", fail=len(calls) + 1)
    assert "100: cudaMalloc" in run(program, "graphs", devices=0, status=1)


def test_libraries_share_a_process_and_link_with_c(tmp_path):
    source = tmp_path / "user.c"
    source.write_text(
        "#include <cuda_runtime_api.h>\n"
        "int devices(void) { int new = 0; return cudaGetDeviceCount(&new) == cudaSuccess ? new : -1; }\n"
    )
    build(tmp_path / "user.o", "-c", "-Xcompiler", "-fPIC,-std=c99,-pedantic", source)
    first = build(tmp_path / "first.so", "-shared", "-Xcompiler", "-fPIC", ONE_DEVICE, tmp_path / "user.o", flags="-O2")
    for path in (first, shutil.copy(first, tmp_path / "second.so")):
        library = ctypes.CDLL(path)
        assert library.devices() == 8
        assert [library.run_case(case) for case in (b"barriers", b"tiles", b"graphs")] == [0, 0, 0]


def test_optimised_code_fuses_a_multiply_with_an_add(program, tmp_path):
    if not {"fma", "asimd"} & {*Path("/proc/cpuinfo").read_text().split()}:
        pytest.skip("this processor has no fused multiply-add")
    assert "Fetch(out)" in run(program, "contraction", status=1)
    run(build(tmp_path / "optimised", ONE_DEVICE, "-lcublas", flags="-O2"), "contraction")


def test_nccl_runs_over_mpi(tmp_path):
    require("mpirun")
    job = build(tmp_path / "ranks", "-ccbin", "mpicxx", RANKS, "-lnccl")
    execute(*MPIRUN, "-n", 3, job, env=LOCAL)


@pytest.mark.full
def test_the_cases_are_real_cuda(tmp_path):
    require("nvcc")
    require("mpicxx")
    execute("nvcc", *OPTIONS, "-ccbin", "mpicxx", "-DOMPI_SKIP_MPICXX", "-c", ONE_DEVICE, RANKS, cwd=tmp_path)
