"""Whole .tflite models: every command, Python, CMake, little RAM, and files that are wrong."""

import json
import re

import numpy as np
import pytest

import airc as python_airc
import tflite_cases
from benchmark import firmware, tiny
from driver import (
    ANY_CPU,
    DIGITS_INT8,
    ROOT,
    SANITIZED,
    airc,
    compile_model,
    error_of,
    execute,
    json_of,
    make,
    manifest,
    require,
    run_model,
    run_program,
)
from oracle import assert_close, assert_equal
from tflite_cases import built
from tflite_graph import LiteGraph, schema, serialised

pytest.importorskip("tflite_micro", reason="TFLite Micro has a wheel only for Linux on x86-64")

SMALL_CPUS = ["generic", "cortex-m4", "cortex-m55"]


class Sample:
    def __init__(self, case, folder, seed=0, dtype=np.int8):
        self.graph = built(case, dtype, seed)
        self.path = self.graph.save(folder / "model.tflite")
        self.runs = [self.graph.inputs() for _ in range(6)]
        self.expected = tiny.micro_outputs(self.path, self.runs, len(self.graph.output_names()))


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return Sample(tflite_cases.residual_network, tmp_path_factory.mktemp("network"))


def test_the_program_gives_the_same_bytes_and_the_manifest_says_what_they_mean(network, tmp_path):
    folder = make(compile_model(network.path, tmp_path), "net")
    assert_equal(run_program(folder, network.runs[0], threads=2), network.expected[0])
    text = json.dumps(manifest(folder)["outputs"])
    assert '"scale": 0.00390625' in text
    assert '"zero_point": -128' in text


def test_modules_come_from_each_of_a_tensors_names(network):
    tags = airc("tags", network.path).stdout
    assert "/net/block0/expand" in tags
    assert "/net/block0/norm" in tags
    assert "block1" in airc("deps", network.path).stdout
    assert "/net/stem" in airc("lineage", network.path, "--module", "/net/block0").stdout
    assert "block1" in airc("profile", network.path, "--random-seed", 0).stdout
    airc("verify", network.path, "--random-seed", 0)
    assert "median" in airc("bench", network.path).stdout
    part = json_of("info", network.path, "--module", "/net/block1", "--json")
    assert [own["shape"] for own in part["inputs"] + part["outputs"]] == [[1, 24, 24, 8]] * 2


@pytest.mark.parametrize("level", ["tensor", "dag", "loop"])
def test_it_survives_an_air_file(network, tmp_path, level):
    limit = [] if level == "tensor" else ["--max-ram", "14K"]
    folder = compile_model(network.path, tmp_path, "--cpu", "cortex-m55", *limit, "--emit", level)
    assert_equal(
        run_model(folder / "net.air", network.runs[0], "--cpu", "cortex-m55", env=ANY_CPU), network.expected[0]
    )


def test_another_batch_is_compiled_for(network):
    inputs = {"x0": np.concatenate([run["x0"] for run in network.runs])}
    assert_equal(run_model(network.path, inputs), [np.concatenate([own[0] for own in network.expected])])


def test_a_size_that_varies_is_not_held_to_the_shape(tmp_path):
    g = LiteGraph()
    g.moved("SPACE_TO_BATCH_ND", g.input(1, 4, 4, 2), [2, 2], [[0, 0], [0, 0]])
    result = g.finish().graph.tensors[-1]
    result.shape, result.shapeSignature = [1, 2, 2, 2], [-1, 2, 2, 2]
    assert json_of("info", g.save(tmp_path / "model.tflite"), "--json")["outputs"][0]["shape"] == [4, 2, 2, 2]


def test_python_takes_a_path_or_bytes(network):
    assert_equal([python_airc.compile(network.path.read_bytes())(**network.runs[0])], network.expected[0])
    session = python_airc.InferenceSession(network.path)
    assert [(own.name, own.type) for own in session.get_outputs()] == [("scores", "tensor(int8)")]
    assert_equal(session.run(None, network.runs[1]), network.expected[1])


@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize("case", [tflite_cases.streaming, tflite_cases.lstms])
def test_state_lasts_from_run_to_run_until_it_is_reset(case, dtype, tmp_path):
    sample = Sample(case, tmp_path, dtype=dtype)
    model = python_airc.compile(sample.path, checked=True)
    for _ in range(2):
        for inputs, expected in zip(sample.runs, sample.expected, strict=True):
            (assert_equal if dtype == np.int8 else assert_close)(list(model.run(inputs).values()), expected)
        model.reset()
    assert "KVWrite" in airc("dag", sample.path).stdout


def test_cmake_builds_it(network, installed, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C)
find_package(air REQUIRED)
airc_add_model(net MODEL "{network.path}" CPU generic MAX_RAM 14K)
add_executable(user "${{PROJECT_BINARY_DIR}}/net.airc/main.c")
set_source_files_properties("${{PROJECT_BINARY_DIR}}/net.airc/main.c" PROPERTIES GENERATED ON)
target_link_libraries(user PRIVATE net)
set_target_properties(user PROPERTIES OUTPUT_NAME net RUNTIME_OUTPUT_DIRECTORY net.airc)""")
    execute("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={installed}")
    execute("cmake", "--build", tmp_path / "build")
    assert_equal(run_program(tmp_path / "build/net.airc", network.runs[0]), network.expected[0])


@pytest.mark.parametrize("cpu", [*SMALL_CPUS[:-1], pytest.param(SMALL_CPUS[-1], marks=pytest.mark.full)])
def test_a_limit_is_met_in_strips_at_a_stated_cost_or_the_least_ram_is_named(network, tmp_path, cpu):
    plain, least = tiny.info(network.path, "--cpu", cpu)["ram_bytes"], tiny.least_ram(network.path, cpu)
    assert least < 0.8 * plain
    assert f"it needs {least} bytes" in error_of("info", network.path, "--cpu", cpu, "--max-ram", least - 1)
    said = airc("compile", network.path, "-o", tmp_path, "--name", "net", "--cpu", cpu, "--max-ram", least).stderr
    assert re.search(rf"{least} bytes of RAM instead of {plain}, for 0% more arithmetic and \d+ launches", said)
    make(tmp_path, "net", SANITIZED + " -DAIRC_ANY_CPU", "KERNEL_FLAGS=")
    assert_equal(run_program(tmp_path, network.runs[0]), network.expected[0])


def test_depthwise_convolutions_and_residual_sums_work_in_place(tmp_path):
    def case(g):
        x = g.conv(g.input(1, 32, 32, 1), (16, 1, 1, 1))
        y = g.conv(g.conv(x, (4, 1, 1, 16)), (16, 3, 3, 4))
        x = g.conv(g.op("ADD", x, y, fusedActivationFunction=0), (1, 3, 3, 16), multiplier=1)
        g.conv(x, (1, 1, 1, 16))

    sample = Sample(case, tmp_path)
    assert json_of("info", sample.path, "--cpu", "cortex-m4", "--json")["workspace"]["bytes"] == 32 * 32 * (16 + 4)


def test_filters_of_zeros_take_no_flash(tmp_path):
    def weights_bytes(dead):
        sample = Sample(lambda g: g.conv(g.input(1, 4, 4, 64), (64, 3, 3, 64), dead=dead), tmp_path)
        return json_of("info", sample.path, "--cpu", "cortex-m4", "--json")["weights_bytes"]

    assert weights_bytes(0.75) < 0.4 * weights_bytes(0)


@pytest.mark.parametrize("seed", [*range(9), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(9, 300))])
def test_a_random_network_is_exact_as_it_is_and_in_its_least_ram(seed, tmp_path):
    sample = Sample(tflite_cases.random_network, tmp_path, seed)
    cpu = SMALL_CPUS[seed % 3]
    least = ["--max-ram", tiny.least_ram(sample.path, cpu), "--checked"]
    for options in (["--cpu", cpu], ["--cpu", cpu, *least], []):
        assert_equal(run_model(sample.path, sample.runs[0], *options, env=ANY_CPU), sample.expected[0])


@pytest.mark.full
@pytest.mark.parametrize(("core", "cpu"), tiny.BUILDS[:2])
def test_an_onnx_model_uses_the_cores_instructions_too(tmp_path, core, cpu):
    require("arm-none-eabi-gcc")
    require("qemu-system-arm")
    runs = [{"image": np.random.default_rng(0).random((1, 1, 8, 8), np.float32)}]
    result = firmware.run(DIGITS_INT8, tmp_path, firmware.CORES[core], runs, "--cpu", cpu, "--dim", "batch=1")
    assert_close(result.outputs[0], run_model(DIGITS_INT8, runs[0], "--cpu", "generic"))
    assert {"M4": "smlad_rows(v", "M55": "vmladava_rows(v"}[core] in (tmp_path / "net.c").read_text()


@pytest.mark.full
def test_the_benchmark_reports_each_build(network):
    require("arm-none-eabi-gcc")
    require("qemu-system-arm")
    table = execute(ROOT / "tools/bench", "--tiny", network.path.parent).stdout
    assert len(re.findall(r"^\| model \| M\d+ \|", table, re.MULTILINE)) == 5


def test_all_unsupported_operators_are_listed_at_once(tmp_path):
    g = LiteGraph(np.float32)
    x = g.op("UNIQUE", g.op("WHERE", g.op("WHERE", g.op("RELU", g.input(4)))))
    g.graph.outputs = [g.op("CUSTOM", x).index]
    g.model.operatorCodes[-1].customCode = "TFLite_Detection_PostProcess"
    error = error_of("info", g.save(tmp_path / "model.tflite"))
    assert "3 operators are not supported" in error
    assert all(name in error for name in ("UNIQUE: 1", "WHERE: 2", "TFLite_Detection_PostProcess"))


def test_a_truncated_file_is_refused(network, tmp_path):
    content = network.path.read_bytes()
    for length in (0, 3, 8, 100, len(content) // 2, len(content) - 9):
        (tmp_path / "cut.tflite").write_bytes(content[:length])
        assert re.search("truncated|not a TFLite model", error_of("info", tmp_path / "cut.tflite"))


def tensor(model, position):
    """An input of the first operation, or at -1 its output."""
    operator = model.subgraphs[0].operators[0]
    return model.subgraphs[0].tensors[[*operator.inputs, *operator.outputs][position]]


FAULTS = {
    "version 4": lambda m: (m, "version", 4),
    "no outputs": lambda m: (m, "subgraphs", []),
    "buffer 99": lambda m: (tensor(m, 1), "buffer", 99),
    "has 216 bytes": lambda m: (tensor(m, 1), "shape", [8, 3, 3, 4]),
    "does not fit its input": lambda m: (tensor(m, 0), "shape", [1, 24, 24, 2]),
    "but the file declares": lambda m: (tensor(m, -1), "shape", [1, 24, 23, 8]),
    "-3": lambda m: (tensor(m, 0), "shape", [1, -3, 24, 3]),
    "has 5 scales": lambda m: (
        tensor(m, 1),
        "quantization",
        schema.QuantizationParametersT(None, None, [1] * 5, [0] * 5),
    ),
    "zero points must be 0": lambda m: (tensor(m, 1).quantization, "zeroPoint", [1] * 8),
    "scale": lambda m: (tensor(m, -1).quantization, "scale", [0.0]),
    "needs one": lambda m: (tensor(m, 1), "quantization", None),
    "int16|i16": lambda m: (tensor(m, 0), "type", schema.TensorType.INT16),
    "sparse": lambda m: (tensor(m, 1), "sparsity", schema.SparsityParametersT()),
    "tensor 999": lambda m: (m.subgraphs[0].operators[0], "inputs", [999, 1, 2]),
    "nothing makes": lambda m: (m.subgraphs[0], "operators", m.subgraphs[0].operators[::-1]),
    "77": lambda m: (m.subgraphs[0].operators[0], "opcodeIndex", 77),
    "stride": lambda m: (m.subgraphs[0].operators[0].builtinOptions, "strideW", 0),
    "activation": lambda m: (m.subgraphs[0].operators[0].builtinOptions, "fusedActivationFunction", 5),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_an_inconsistent_file_is_refused_with_the_cause(network, tmp_path, cause):
    model = schema.ModelT.InitFromPackedBuf(network.path.read_bytes())
    setattr(*FAULTS[cause](model))
    (tmp_path / "bad.tflite").write_bytes(serialised(model))
    assert re.search(cause, error_of("info", "bad.tflite", cwd=tmp_path))


def test_names_stay_text_and_need_not_differ(tmp_path):
    g = LiteGraph()
    x = g.conv(g.input(1, 4, 4, 2), (3, 1, 1, 2), name='a/*/"\\\n#error é;;/')
    g.conv(x, (3, 1, 1, 3), name="same")
    g.conv(x, (2, 1, 1, 3), name="same")
    model, inputs = g.finish().save(tmp_path / "no suffix"), g.inputs()
    assert_equal(run_model(model, inputs), tiny.micro_outputs(model, [inputs], 2)[0])
