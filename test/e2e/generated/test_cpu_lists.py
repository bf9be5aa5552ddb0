"""One library for several processors, which picks its kernels when it runs."""

import ctypes
import json
import platform

import numpy as np
import pytest

import networks
from benchmark.rows import tokens
from checkpoints import DECODERS, expected, generate, listed, relative_error
from driver import (
    DIGIT_SAMPLE,
    DIGITS,
    STRICT_CFLAGS,
    airc,
    compile_model,
    error_of,
    execute,
    has_feature,
    load_outputs,
    make,
    manifest,
    require,
    run_model,
    run_program,
    save_inputs,
)
from graph import floats
from oracle import assert_close, assert_equal, outputs_of

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for x86-64 with the system's compiler")

# A preset, its compiler and its emulated processors.
MACHINES = {
    "x86 gcc": ("x86", "gcc", "qemu-x86_64", ["Nehalem", "Haswell"]),
    "x86 clang": ("x86", "clang", "qemu-x86_64", ["Nehalem", "Haswell"]),
    "arm gcc": ("arm", "aarch64-linux-gnu-gcc", "qemu-aarch64", ["cortex-a53", "neoverse-n1", "max"]),
}
each_machine = pytest.mark.parametrize("machine", MACHINES)


def chosen_cpu(folder):
    function = ctypes.CDLL(str(folder / "libnet.so")).net_cpu
    function.restype = ctypes.c_char_p
    return function().decode()


def emulators(model, folder, machine, *options):
    """Builds the program once, and returns the command that runs it on each processor."""
    preset, compiler, emulator, processors = MACHINES[machine]
    require(compiler)
    require(emulator)
    compile_model(model, folder, "--cpu", preset, *options)
    make(folder, "net", f"CC={compiler}", f"CFLAGS={STRICT_CFLAGS} -DAIRC_PTHREADS", "OPENMP=", "LDFLAGS=-static")
    program = [folder / "net", "--weights", folder / "net.weights", "--threads", 2]
    return [[emulator, "-cpu", processor, *program] for processor in processors]


def test_the_preset_builds_without_flags_and_gives_the_bits_of_the_processors_own_build(tmp_path):
    folder = make(compile_model(DIGITS, tmp_path, "--cpu", "x86"), f"CFLAGS={STRICT_CFLAGS}")
    assert airc("flags", "--cpu", "x86").stdout == airc("flags", "--cpu", "generic").stdout
    # The preset's other processors would get the same kernels as these.
    needs = {"sse2": "sse2", "avx2": "avx2", "avx512bw": "avx512bw", "amx": "amx_bf16"}
    assert [variant["target"] for variant in manifest(folder)["variants"]] == list(needs)
    cpu = chosen_cpu(folder)
    assert cpu == [name for name, feature in needs.items() if has_feature(feature)][-1]
    inputs = {"image": np.load(DIGIT_SAMPLE)}
    assert_equal(run_program(folder, inputs, threads=2), run_model(DIGITS, inputs, "--cpu", cpu))


def test_a_list_with_nothing_for_this_processor_gives_an_error(tmp_path):
    folder = make(compile_model(DIGITS, tmp_path, "--cpu", "arm"), "net", f"CFLAGS={STRICT_CFLAGS}")
    assert "lacks instructions" in execute(folder / "net", DIGIT_SAMPLE, status=1).stderr


def test_a_command_that_runs_takes_the_best_of_a_list():
    inputs = {"image": np.load(DIGIT_SAMPLE)}
    assert_equal(run_model(DIGITS, inputs, "--cpu", "arm,generic,sse2"), run_model(DIGITS, inputs, "--cpu", "sse2"))


def test_compile_names_the_processor_only_when_it_has_chosen(tmp_path):
    note = airc("compile", DIGITS, "-o", tmp_path, "--name", "net").stderr
    assert f"which is --cpu {manifest(tmp_path)['target']};" in note
    assert airc("compile", DIGITS, "-o", tmp_path, "--name", "net", "--cpu", "native").stderr == ""


def test_what_a_list_cannot_do_is_refused(tmp_path):
    command = ["compile", DIGITS, "-o", tmp_path, "--cpu"]
    assert "'sse3' is not one of" in airc(*command, "avx2,sse3", status=2).stderr
    assert "'' is not one of" in airc(*command, "avx2,", status=2).stderr
    assert "wasm cannot share a library" in airc(*command, "x86,wasm", status=2).stderr
    assert "--emit needs a single --cpu" in airc(*command, "x86", "--emit", "dag", status=2).stderr
    assert "need a single --cpu" in error_of(*command, "x86", "--profile")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.full
@each_machine
def test_networks_are_right_on_each_processor(tmp_path, machine):
    cases = [
        (networks.Bert(20), tokens(2, 19, networks.VOCABULARY)),
        (networks.ResNet(), {"x": floats(1, 3, 33, 29)}),
    ]
    for index, (graph, inputs) in enumerate(cases):
        model = graph.save(tmp_path / "model.onnx")
        folder = tmp_path / str(index)
        for command in emulators(model, folder, machine):
            execute(*command, "--output-dir", folder, *save_inputs(inputs, tmp_path).values())
            assert_close(load_outputs(folder), outputs_of(model, inputs))


@pytest.mark.full
@each_machine
def test_products_of_bytes_are_exact_on_each_processor(tmp_path, machine):
    graph, cases = networks.integer_products()
    for command in emulators(graph.save(tmp_path / "model.onnx"), tmp_path / "out", machine):
        for inputs, sums in cases:
            execute(*command, "--output-dir", tmp_path, *save_inputs(inputs, tmp_path).values())
            assert_equal(load_outputs(tmp_path), sums)


@pytest.mark.full
@each_machine
def test_a_quantised_decoder_gives_what_plain_c_gives_on_each_processor(tmp_path, machine):
    name, steps = "qwen2_layer_types_odd", 3
    prompt, options = expected(name)["prompt"], ["--weights", "q4", "--kv", "f16", "--max-context", 64]
    made, logits = generate(DECODERS / name, [prompt], "--ignore-eos", "--cpu", "generic", *options, count=steps)
    words = ["--tokens", listed(prompt), "--max-new-tokens", steps, "--ignore-eos", "--json"]
    for command in emulators(DECODERS / name, tmp_path / "out", machine, *options):
        assert json.loads(execute(*command, *words, "--logits", tmp_path / "logits.npy").stdout)["tokens"] == made
        # A difference in a float's last bit can move an activation to the next of its 8-bit levels.
        assert relative_error(np.load(tmp_path / "logits.npy"), logits) <= 5e-3
