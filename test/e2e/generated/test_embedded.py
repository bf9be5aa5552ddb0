"""Embedded weights, strict C99, the RAM that a model takes, and a microcontroller."""

import json
import random
import re

import numpy as np
import pytest

import checkpoints
import networks
from driver import (
    DIGIT_SAMPLE,
    DIGITS,
    DIGITS_INT8,
    ROOT,
    airc,
    compile_model,
    error_of,
    execute,
    json_of,
    load_outputs,
    make,
    require,
    run_model,
    run_program,
)
from graph import Graph, floats
from node_suite import assert_cases_pass, cases_in_scope
from oracle import assert_close, assert_equal, outputs_of

EMBEDDED = ["--cpu", "generic", "--embed-weights"]
C99 = "-std=c99 -pedantic -Wall -Wextra -Werror"
ONE_IMAGE = ["--dim", "batch=1"]
CLASSIFIERS = {"float32": DIGITS, "int8": DIGITS_INT8}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("name", ["float32", "int8", "bert", "decoder"])
def test_the_source_is_strict_c99_that_needs_only_libm_and_has_no_variables(tmp_path, name, compiler):
    require(compiler)
    models = {"bert": networks.Bert(20).save(tmp_path / "bert.onnx"), "decoder": checkpoints.DECODERS / "llama_tied"}
    folder = compile_model((CLASSIFIERS | models)[name], tmp_path / "out", *EMBEDDED)
    execute(compiler, *C99.split(), "-O1", "-fno-pic", "-c", folder / "net.c", "-o", tmp_path / "net.o")
    tree = execute(compiler, "-std=c99", "-H", "-fsyntax-only", folder / "net.c").stderr.splitlines()
    direct = {line.rsplit("/", 1)[1] for line in tree if line.startswith(". ")}
    assert direct <= {"net.h", "math.h", "string.h", "stddef.h", "stdint.h"}
    flash, data, bss = map(int, execute("size", tmp_path / "net.o").stdout.splitlines()[1].split()[:3])
    assert (data, bss) == (0, 0)
    assert flash > json_of("info", (CLASSIFIERS | models)[name], *EMBEDDED, "--json")["weights_bytes"]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("count", [24, pytest.param(300, marks=pytest.mark.full)])
def test_a_sample_of_the_node_cases_passes_as_strict_c99(compiler, count):
    require(compiler)
    cases = random.Random(f"{compiler} {count}").sample(cases_in_scope(), count)
    assert_cases_pass(cases, *EMBEDDED, env={"CC": compiler, "CFLAGS": C99})


def test_the_program_needs_no_weights_file(tmp_path):
    compile_model(DIGITS, tmp_path)
    folder = make(compile_model(DIGITS, tmp_path, "--embed-weights"), "net")
    assert not list(folder.glob("*.weights"))
    execute(folder / "net", "--verify", "--output-dir", tmp_path, DIGIT_SAMPLE)
    assert_close(load_outputs(tmp_path), outputs_of(DIGITS, {"image": np.load(DIGIT_SAMPLE)}))


def test_a_decoders_program_needs_none_either(tmp_path):
    expected = checkpoints.expected("llama_tied")
    folder = make(compile_model(checkpoints.DECODERS / "llama_tied", tmp_path, *EMBEDDED), "net", "CFLAGS=-O0")
    words = ["--tokens", checkpoints.listed(expected["prompt"]), "--max-new-tokens", 4, "--verify"]
    assert execute(folder / "net", *words).stdout.splitlines()[0] == checkpoints.listed(expected["tokens"][:4])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_large_weights_go_through_the_assembler(tmp_path, compiler):
    require(compiler)
    graph, inputs = Graph(), {"x": floats(1, 2100)}
    graph.outputs(graph.MatMul(graph.input("x", [1, 2100]), graph.weight(2100, 2100)))
    model = graph.save(tmp_path / "model.onnx")
    folder = compile_model(model, tmp_path / "out é", *EMBEDDED)
    assert (folder / "net.c").stat().st_size < 100_000
    execute(compiler, *C99.split(), "-c", folder / "net.c", cwd=tmp_path)
    execute(compiler, folder / "main.c", "net.o", "-lm", "-o", "net", cwd=tmp_path)
    (folder / "net.c.weights").unlink()
    np.save(tmp_path / "x.npy", inputs["x"])
    execute(tmp_path / "net", "--verify", "--output-dir", tmp_path, tmp_path / "x.npy")
    assert_close(load_outputs(tmp_path), outputs_of(model, inputs))
    assert_close(run_model(model, inputs, *EMBEDDED, env={"CC": compiler}), outputs_of(model, inputs))


def test_the_option_survives_an_air_file(tmp_path):
    emitted = compile_model(DIGITS, tmp_path / "emitted", "--embed-weights", "--emit", "tensor")
    assert "NET_EMBEDS_WEIGHTS 1" in (compile_model(emitted / "net.air", tmp_path / "out") / "net.h").read_text()


def test_embedding_is_refused_where_the_weights_must_be_elsewhere(tmp_path):
    assert "CUDA" in error_of("compile", DIGITS, "-o", tmp_path, "--embed-weights", "--target", "cuda")
    assert "ranks" in error_of("compile", checkpoints.DECODERS / "llama_tied", "-o", tmp_path, *EMBEDDED, "--tp", 2)


def test_info_gives_the_sizes_of_the_header_and_the_limit_is_exact(tmp_path):
    options = ["--cpu", "generic", "--dim", "batch=1:3"]
    info = json_of("info", DIGITS, *options, "--json")
    folder = make(compile_model(DIGITS, tmp_path / "out", *options, "--max-ram", info["ram_bytes"]), "net")
    np.save(tmp_path / "images.npy", floats(3, 1, 8, 8))
    used = json.loads(execute(folder / "net", "--json", tmp_path / "images.npy").stdout)
    assert info["weights_bytes"] == used["weights_bytes"]
    assert info["ram_bytes"] == used["workspace_bytes"] + 3 * (64 + 10) * 4
    assert f"RAM         {info['ram_bytes']} bytes" in airc("info", DIGITS, *options).stdout

    error = error_of("compile", DIGITS, "-o", tmp_path / "none", *options, "--max-ram", "1K")
    least = int(re.findall(r"it needs (\d+) bytes of RAM", error)[0])
    assert least < info["ram_bytes"] * 0.75
    assert "fullest in /features/conv" in error
    assert error_of("compile", DIGITS, "-o", tmp_path / "none", *options, "--max-ram", least - 1).count(str(least)) == 1
    assert not (tmp_path / "none").exists()

    # Between the two, it runs layers in strips.
    small = make(compile_model(DIGITS, tmp_path / "small", *options, "--max-ram", least), "net")
    used = json.loads(execute(small / "net", "--json", tmp_path / "images.npy").stdout)
    assert least == used["workspace_bytes"] + 3 * (64 + 10) * 4
    images = {"image": floats(3, 1, 8, 8)}
    np.testing.assert_array_equal(run_program(small, images), run_program(folder, images))


def test_info_counts_quantised_parameters():
    floating, quantised = (json_of("info", model, "--json")["parameters"] for model in CLASSIFIERS.values())
    assert quantised == pytest.approx(floating, rel=0.02)


def test_a_limit_needs_bounds_and_a_size(tmp_path):
    assert "'batch'" in error_of("compile", DIGITS, "-o", tmp_path, "--max-ram", "1M")
    assert "--max-ram is 2048" in error_of("compile", DIGITS, "-o", tmp_path, *ONE_IMAGE, "--max-ram", "2K")
    for size in ("lots", "-1", "1.5K"):
        airc("compile", DIGITS, "-o", tmp_path, *ONE_IMAGE, f"--max-ram={size}", status=2)


@pytest.mark.full
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_the_classifier_gives_the_hosts_answers_on_a_cortex_m4(installed, tmp_path, name):
    require("arm-none-eabi-gcc")
    require("qemu-system-arm")
    model, project = CLASSIFIERS[name], ROOT / "doc/firmware"
    options = [f"-DMODEL={model}", f"-DCMAKE_PREFIX_PATH={installed}", "--toolchain", project / "cortex-m4.cmake"]
    execute("cmake", "-S", project, "-B", tmp_path, *options)
    execute("cmake", "--build", tmp_path)
    images = np.concatenate([np.load(DIGIT_SAMPLE), np.random.default_rng(0).random((63, 1, 8, 8), np.float32) ** 3])
    images.tofile(tmp_path / "images.bin")
    board = ["qemu-system-arm", "-machine", "mps2-an386", "-display", "none", "-semihosting", "-kernel", "firmware"]
    said = execute(*board, cwd=tmp_path).stderr

    answers = np.fromfile(tmp_path / "probabilities.bin", np.float32).reshape(-1, 10)
    (expected,) = run_model(model, {"image": images}, "--cpu", "generic")
    assert_close([answers], [expected])
    assert_equal([np.array(re.findall(r"digit (\d)", said), np.int64)], [expected.argmax(1)])
    assert said.startswith("digit 3\n")

    info = json_of("info", model, "--cpu", "cortex-m4", *ONE_IMAGE, "--json")
    listing = execute("arm-none-eabi-nm", "--print-size", tmp_path / "firmware").stdout.splitlines()
    symbols = {words[3]: (int(words[0], 16), int(words[1], 16)) for words in map(str.split, listing) if len(words) == 4}
    assert symbols["ram"][1] == info["ram_bytes"]
    assert symbols["embedded_weights"][1] == info["weights_bytes"]
    assert symbols["embedded_weights"][0] < 256 * 1024
    assert f"| {info['weights_bytes']:,} |" in (ROOT / "doc/embedded.md").read_text()
    assert f"| {info['ram_bytes']:,} |" in (ROOT / "doc/embedded.md").read_text()
