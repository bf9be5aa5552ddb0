"""The library on a caller's threads: here, for Windows under Wine, and cross-compiled for macOS."""

import platform
import sys
from pathlib import Path

import numpy as np
import pytest

import networks
from checkpoints import DECODERS
from driver import STRICT_CFLAGS, compile_model, execute, make, require
from graph import Graph
from oracle import assert_close, outputs_of

USER = Path(__file__).with_name("team_user.c")
MINGW = "x86_64-w64-mingw32-"
ZIG = f"{sys.executable} -m ziglang"
PRESET = "x86" if platform.machine() == "x86_64" else "arm"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = Graph()
    hidden = graph.Relu(networks.linear(graph, "hidden", graph.input("x", [96, 256]), 256, 300))
    graph.output(graph.Softmax(networks.linear(graph, "head", hidden, 300, 8)))
    return graph.save(tmp_path_factory.mktemp("team") / "model.onnx")


def assert_one_team_gave_the_result(model, printed):
    head, *lines = printed.splitlines()
    together, alone = np.loadtxt(lines, np.float32).T.reshape(2, 96, 8)
    assert head.split()[1] == "1"
    assert np.array_equal(together, alone)
    assert_close([together], outputs_of(model, {"x": (np.arange(96 * 256, dtype="f") % 7 - 3).reshape(96, 256)}))


@pytest.mark.parametrize("flags", [[], ["-fopenmp"], ["-DAIRC_PTHREADS"]], ids=["alone", "OpenMP", "POSIX"])
def test_a_callers_threads_give_the_bits_that_the_librarys_own_give(model, tmp_path, flags):
    compile_model(model, tmp_path, "--cpu", PRESET, "--embed-weights")
    sources = [USER, tmp_path / "net.c", f"-I{tmp_path}"]
    execute("cc", *STRICT_CFLAGS.split(), *flags, *sources, "-pthread", "-lm", "-o", tmp_path / "user")
    assert_one_team_gave_the_result(model, execute(tmp_path / "user").stdout)


@pytest.mark.full
@pytest.mark.parametrize("library", ["libnet.a", "net.dll"])
def test_the_library_runs_under_wine(model, tmp_path, tmp_path_factory, library):
    require(f"{MINGW}gcc")
    require("wine")
    compile_model(model, tmp_path, "--cpu", "x86", "--embed-weights")
    make(tmp_path, library, f"CC={MINGW}gcc", f"AR={MINGW}ar", f"CFLAGS={STRICT_CFLAGS}", "OPENMP=")
    execute(f"{MINGW}gcc", USER, tmp_path / library, f"-I{tmp_path}", "-o", tmp_path / "user.exe")
    wine = {"WINEPREFIX": str(tmp_path_factory.getbasetemp() / "wine"), "WINEDEBUG": "-all"}
    assert_one_team_gave_the_result(model, execute("wine", tmp_path / "user.exe", env=wine).stdout)


@pytest.mark.full
def test_a_decoder_builds_for_windows(tmp_path):
    require(f"{MINGW}gcc")
    compile_model(DECODERS / "llama_tied", tmp_path, "--cpu", "sse2,avx2", "--weights", "q4")
    make(tmp_path, "net.dll", f"CC={MINGW}gcc", f"CFLAGS={STRICT_CFLAGS}", "OPENMP=")
    assert "net_prefill" in execute(f"{MINGW}objdump", "-p", tmp_path / "net.dll").stdout


@pytest.mark.full
@pytest.mark.skipif(PRESET != "x86", reason="builds for x86-64")
@pytest.mark.parametrize("flags", [[], ["-DAIRC_REMEMBER_CPU"]], ids=["asking", "remembering"])
def test_zigs_build_picks_the_kernels_that_gccs_picks(model, tmp_path, flags):
    pytest.importorskip("ziglang")
    require("qemu-x86_64")
    compile_model(model, tmp_path, "--cpu", "x86", "--embed-weights")
    sources = ["-O2", USER, tmp_path / "net.c", f"-I{tmp_path}", "-pthread", "-lm"]
    execute(*ZIG.split(), "cc", "-mcpu=baseline", *flags, *sources, "-o", tmp_path / "zig")
    execute("cc", *sources, "-o", tmp_path / "cc")
    for emulator in ([], ["qemu-x86_64", "-cpu", "Nehalem"], ["qemu-x86_64", "-cpu", "Haswell"]):
        printed = execute(*emulator, tmp_path / "zig").stdout
        assert printed.split()[0] == execute(*emulator, tmp_path / "cc").stdout.split()[0]
        assert_one_team_gave_the_result(model, printed)


@pytest.mark.full
def test_a_program_and_a_decoder_cross_compile_for_macos_on_arm(model, tmp_path):
    pytest.importorskip("ziglang")
    compiler = f"{ZIG} cc -target aarch64-macos"
    tools = [f"CC={compiler}", f"AR={ZIG} ar", f"CFLAGS={STRICT_CFLAGS}", "OPENMP="]
    plain = make(compile_model(model, tmp_path / "plain", "--cpu", "arm", "--embed-weights"), "libnet.a", *tools)
    execute(*compiler.split(), USER, plain / "libnet.a", f"-I{plain}", "-o", plain / "net")
    decoder = compile_model(DECODERS / "llama_tied", tmp_path / "decoder", "--cpu", "arm", "--weights", "q8")
    make(decoder, "net", *tools)
    for folder in (plain, decoder):
        assert "Mach-O 64-bit arm64 executable" in execute("file", folder / "net").stdout
