"""Code for processors other than this one, under qemu-user. That has no AVX-512, so such code is only built."""

import json
import platform
from pathlib import Path

import numpy as np
import pytest

import networks
from benchmark.rows import tokens
from checkpoints import DECODERS, expected, generate, listed, relative_error
from driver import (
    ANY_CPU,
    DIGIT_SAMPLE,
    DIGITS,
    ROOT,
    STRICT_CFLAGS,
    compile_model,
    execute,
    load_outputs,
    make,
    require,
    run_model,
    save_inputs,
)
from oracle import assert_close, assert_equal, outputs_of

COMPILER = "aarch64-linux-gnu-gcc"
EMULATOR = "qemu-aarch64"

pytestmark = pytest.mark.full


@pytest.fixture(autouse=True)
def cross_tools():
    require(COMPILER)
    require(EMULATOR)


# For each --cpu, a processor that has no more than it needs.
PROCESSORS = {"neon": "neoverse-n1", "armv8": "cortex-a53", "i8mm": "max"}
each_arm_cpu = pytest.mark.parametrize("cpu", PROCESSORS)


def build(model, folder, cpu, *options):
    compile_model(model, folder, "--cpu", cpu, *options)
    return make(folder, "net", f"CC={COMPILER}", f"CFLAGS={STRICT_CFLAGS}", "LDFLAGS=-static")


def emulate(folder, cpu, *arguments):
    words = [folder / "net", "--weights", folder / "net.weights", "--threads", 2, *arguments]
    return execute(EMULATOR, "-cpu", PROCESSORS[cpu], *words)


def instructions(folder):
    return execute("aarch64-linux-gnu-objdump", "-d", folder / "net.o").stdout


def test_native_is_what_the_processor_has(tmp_path):
    require("aarch64-linux-gnu-g++")
    (tmp_path / "fmt").symlink_to("/usr/include/fmt")
    sources = [
        Path(__file__).with_name("print_native.cpp"),
        *(ROOT / f"codegen/target/{name}.cpp" for name in ("target", "features")),
    ]
    flags = ["-std=c++20", "-DFMT_HEADER_ONLY", "-include", "fmt/format.h", "-static"]
    flags += [f"-I{folder}" for folder in (tmp_path, ROOT, ROOT / "include")]
    execute("aarch64-linux-gnu-g++", *flags, *sources, "-o", tmp_path / "native")
    for processor, found in {
        "cortex-a53": "armv8 0",
        "cortex-a72": "armv8 0",
        "neoverse-n1": "neon 1",
        "max": "i8mm 1",
    }.items():
        assert execute(EMULATOR, "-cpu", processor, tmp_path / "native").stdout == f"{found}\n"


@each_arm_cpu
def test_a_network_gives_what_onnx_runtime_gives(tmp_path, cpu):
    model = networks.Bert(20).save(tmp_path / "model.onnx")
    inputs = tokens(2, 19, networks.VOCABULARY)
    folder = build(model, tmp_path / "out", cpu)
    emulate(folder, cpu, "--output-dir", tmp_path, *save_inputs(inputs, tmp_path).values())
    assert_close(load_outputs(tmp_path), outputs_of(model, inputs))


@each_arm_cpu
def test_products_of_bytes_are_exact(tmp_path, cpu):
    graph, cases = networks.integer_products()
    folder = build(graph.save(tmp_path / "model.onnx"), tmp_path / "out", cpu)
    assert {"neon": "udot", "armv8": "saddlp", "i8mm": "usdot"}[cpu] in instructions(folder)
    for inputs, sums in cases:
        emulate(folder, cpu, "--output-dir", tmp_path, *save_inputs(inputs, tmp_path).values())
        assert_equal(load_outputs(tmp_path), sums)


def test_arms_matrix_instructions_give_what_their_portable_forms_give(tmp_path):
    graph, inputs = networks.mixed_products()
    model = graph.save(tmp_path / "model.onnx")
    folder = build(model, tmp_path / "out", "i8mm", "--precision", "bf16")
    assert {"bfmmla", "usmmla"} <= set(instructions(folder).split())
    emulate(folder, "i8mm", "--output-dir", tmp_path, *save_inputs(inputs, tmp_path).values())
    (floats, sums), portable = (
        load_outputs(tmp_path),
        run_model(model, inputs, "--cpu", "i8mm", "--precision", "bf16", env=ANY_CPU),
    )
    assert_equal([sums], portable[1:])
    assert relative_error(floats, portable[0]) < 2e-3  # A last bit may round an activation the other way.
    assert_refused(EMULATOR, "-cpu", "neoverse-n1", folder / "net", *save_inputs(inputs, tmp_path).values())


# A difference in a float's last bit can move an activation to the next of its 8-bit levels.
@pytest.mark.parametrize(("weights", "tolerance"), [("f16", 1e-4), ("q8", 5e-3), ("q4", 5e-3)])
@each_arm_cpu
def test_a_decoder_gives_what_plain_c_gives(tmp_path, cpu, weights, tolerance):
    name, steps = "qwen2_layer_types_odd", 3
    prompt, options = expected(name)["prompt"], ["--weights", weights, "--kv", "f16", "--max-context", 64]
    folder = build(DECODERS / name, tmp_path / "out", cpu, *options)
    assert ({"neon": "sdot", "armv8": "sadalp", "i8mm": "sdot"}[cpu] in instructions(folder)) == (weights != "f16")

    words = ["--tokens", listed(prompt), "--max-new-tokens", steps, "--ignore-eos", "--json"]
    printed = json.loads(emulate(folder, cpu, *words, "--logits", tmp_path / "logits.npy").stdout)
    made, logits = generate(DECODERS / name, [prompt], "--ignore-eos", "--cpu", "generic", *options, count=steps)
    assert relative_error(np.load(tmp_path / "logits.npy"), logits) <= tolerance
    assert printed["tokens"] == made


@pytest.mark.parametrize(
    ("cpu", "architecture"),
    [("neon", "armv8.2-a+dotprod"), ("i8mm", "armv8.2-a+dotprod+i8mm+bf16"), ("armv8", "armv8-a")],
)
def test_the_neon_forms_of_the_prelude_equal_the_plain_ones(tmp_path, cpu, architecture):
    files = ["-I", ROOT / "codegen/prelude/isa", ROOT / "test/e2e/support/prelude_forms.c", "-lm"]
    execute("cc", "-O1", "-DAIRC_PLAIN_BLOCKS", *files, "-o", tmp_path / "plain")
    execute(COMPILER, "-O1", f"-march={architecture}", "-static", *files, "-o", tmp_path / "neon")
    assert execute(EMULATOR, "-cpu", PROCESSORS[cpu], tmp_path / "neon").stdout == execute(tmp_path / "plain").stdout


def assert_refused(*command):
    assert "this processor lacks instructions" in execute(*command, status=1).stderr


def test_an_arm_processor_without_dot_products_gets_an_error(tmp_path):
    folder = build(DECODERS / "llama_tied", tmp_path / "out", "neon", "--weights", "q8")
    assert_refused(EMULATOR, "-cpu", "cortex-a53", folder / "net", "--weights", folder / "net.weights", "--tokens", 1)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for x86-64 with the system's compiler")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(("cpu", "processor"), [("avx2", "Nehalem"), ("avx512bw", "Haswell"), ("avx512", "Haswell")])
def test_an_x86_processor_without_the_instructions_gets_an_error(tmp_path, cpu, processor, compiler):
    require(compiler)
    cases = [(DIGITS, [], [DIGIT_SAMPLE]), (DECODERS / "llama_tied", ["--weights", "q4"], ["--tokens", 1])]
    for model, options, arguments in cases:
        folder = compile_model(model, tmp_path / model.name, "--cpu", cpu, *options)
        make(folder, "net", f"CC={compiler}", f"CFLAGS={STRICT_CFLAGS}", "OPENMP=")
        assert_refused(
            "qemu-x86_64", "-cpu", processor, folder / "net", "--weights", folder / "net.weights", *arguments
        )
