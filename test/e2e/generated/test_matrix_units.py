"""The instructions of matrix units: their software model, and how generated code gets to the real ones."""

import platform
import re
import signal
from pathlib import Path

import pytest

import networks
from driver import ROOT, STRICT_CFLAGS, compile_model, error_of, execute, has_feature, make, require, save_inputs

FAULTS = ["unwritten", "palette", "reserved", "tall", "ninth", "absent", "rows", "depth", "columns", "released"]

only_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for x86-64 with the system's compiler")


@pytest.fixture(scope="module", params=["model", "processor"])
def tile_program(request, tmp_path_factory):
    if request.param == "processor" and not has_feature("amx_int8"):
        pytest.skip("needs AMX")
    program = tmp_path_factory.mktemp("tiles") / "faults"
    flags = ["-mamx-tile"] if request.param == "processor" else []
    source = Path(__file__).with_name("tile_faults.c")
    execute("cc", *STRICT_CFLAGS.split(), *flags, "-I", ROOT / "codegen/prelude/isa", source, "-o", program)
    return program


def test_tiles_multiply_unsigned_rows_by_signed_columns(tile_program):
    assert execute(tile_program).stdout == f"{64 * 255 * -128} {64 * 240 * -113}\n"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_configuration_faults(tile_program, fault):
    assert -execute(tile_program, fault, status=None).returncode in (signal.SIGILL, signal.SIGSEGV, signal.SIGTRAP)


@only_x86
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("cpu", "feature", "instructions"),
    [
        ("amx", "amx_bf16", {"ldtilecfg", "tdpbf16ps", "tdpbusd", "tilerelease", "vcvtneps2bf16"}),
        ("avx512bf16", "avx512_bf16", {"vdpbf16ps", "vpdpbusd"}),
        ("avxvnni", "avx_vnni", {"{vex}", "vpdpbusd"}),
    ],
)
def test_each_preset_builds_with_its_instructions_and_runs_only_where_they_are(
    tmp_path, compiler, cpu, feature, instructions
):
    require(compiler)
    graph, inputs = networks.mixed_products()
    folder = compile_model(graph.save(tmp_path / "model.onnx"), tmp_path / "out", "--cpu", cpu, "--precision", "bf16")
    make(folder, "net", f"CC={compiler}", f"CFLAGS={STRICT_CFLAGS} -O1", "OPENMP=")
    assert instructions <= set(re.findall(r"[{}\w]+", execute("objdump", "-d", folder / "net.o").stdout))
    result = execute(folder / "net", *save_inputs(inputs, tmp_path).values(), status=None, cwd=tmp_path)
    assert result.returncode == (0 if has_feature(feature) else 1), result.stderr
    assert ("this processor lacks instructions" in result.stderr) != has_feature(feature)


def test_running_code_for_another_processor_needs_asking_for(tmp_path):
    other = "i8mm" if platform.machine() == "x86_64" else "amx"
    model = networks.mixed_products()[0].save(tmp_path / "model.onnx")
    assert "-DAIRC_ANY_CPU" in error_of("bench", model, "--cpu", other, "--dim", "rows=2")
