"""What release 0.1 wrote still opens, and what was written against it still works. test/released is never remade."""

import json
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest

import gpu
import ranks
from driver import ROOT, airc, compile_model, execute, json_of, load_outputs, make, require, save_inputs

RELEASE = ROOT / "test/released/0.1"
PROGRAMS = RELEASE / "programs"
CPU_FEATURES = {"generic": "", "avx2": "avx2", "avx512bw": "avx512bw", "avx512": "avx512_vnni", "neon": "asimddp"}
# The prompts are long enough for the tiled products, and for a GPU's attention to split its keys among blocks.
PROMPTS = [",".join(str((7 * i + 3) % 67) for i in range(count)) for count in (37, 3)]
# As shares of the largest magnitude. They leave room for another order of the sums, and for nothing else.
TOLERANCES = {"float64": 1e-12, "float32": 1e-4, "float16": 2e-3}


def stored(name):
    return json.loads((RELEASE / name).read_text(encoding="utf-8"))


def has_cpu(name):
    return CPU_FEATURES[name] in ["", *Path("/proc/cpuinfo").read_text().split()]


def build(case, folder):
    if case["target"].startswith("cuda"):
        execute("make", "-C", folder, "net", env=gpu.stand_in())
    elif has_cpu(case["target"]):
        make(folder, "net", "CFLAGS=-O0 -DAIRC_MIN_TASKS=0")
    else:
        flags = ["-O0", "-fopenmp", "-w", "-DAIRC_ANY_CPU", "-DAIRC_MIN_TASKS=0"]
        execute("cc", *flags, "net.c", "main.c", "-lm", "-o", "net", cwd=folder)


def results_of(case, file, folder):
    """Compiles, builds and runs a stored file. A decoder gives its first sequence's logits, and all new tokens."""
    if case["ranks"] > 1:
        require("mpirun")
    build(case, compile_model(file, folder, *case["options"]))
    command = [*ranks.MPIRUN, "-np", case["ranks"]] if case["ranks"] > 1 else []
    command += [folder / "net", "--threads", 1 if case["target"].startswith("cuda") else 2]
    env = gpu.stand_in() | ranks.LOCAL
    if case["is_decoder"]:
        options = ["--max-new-tokens", 3, "--ignore-eos", "--json", "--logits", folder / "logits.npy"]
        printed = execute(*command, *options, "--tokens", PROMPTS[0], "--tokens", PROMPTS[1], env=env).stdout
        return [np.load(folder / "logits.npy"), np.array(json.loads(printed)["tokens"])]
    with tempfile.TemporaryDirectory() as scratch:
        inputs = save_inputs(dict(np.load(file.parent / "inputs.npz")), scratch)
        execute(*command, "--output-dir", scratch, *inputs.values(), env=env)
        return load_outputs(scratch)


def assert_same(actual, expected):
    assert [(value.dtype, value.shape) for value in actual] == [(value.dtype, value.shape) for value in expected]
    for position, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if wanted.dtype.kind == "f":
            bound = TOLERANCES[wanted.dtype.name] * float(np.abs(wanted).max(initial=0))
            np.testing.assert_allclose(got, wanted, rtol=0, atol=bound, equal_nan=False, err_msg=f"output {position}")
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=f"output {position}")


CASES = stored("cases.json")
# By default these are run, and the rest are only compiled to source.
QUICK = {
    "bytes/avx2.loop",
    "bytes/avx512.dag",
    "control/avx2.loop",
    "convolutions/avx2.dag",
    "experts/avx2-q4.loop",
    "llama/avx2-q8.dag",
    "llama/cuda-q4.loop",
    "llama/generic-q4.tensor",
    "products/cublas.loop",
    "transformer/avx2.loop",
    "transformer/cuda.dag",
}


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for path in (RELEASE / "files").glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.full) for name in CASES]
)
def test_a_released_file_gives_the_results_that_the_release_gave(name, files, tmp_path):
    actual = results_of(CASES[name], files / f"{name}.air", tmp_path / "out")
    assert_same(actual, list(np.load(files / f"{name}.npz").values()))


@pytest.mark.parametrize("name", CASES)
def test_a_released_file_compiles_for_the_target_that_it_was_written_for(name, files, tmp_path):
    case = CASES[name]
    compile_model(files / f"{name}.air", tmp_path, *case["options"])
    manifest = json.loads((tmp_path / "net.json").read_text(encoding="utf-8"))
    assert manifest["target"] == case["target"]
    header = (tmp_path / "net.h").read_text()
    assert ("#define NET_LAUNCH_COUNT" in header) == case["is_profiled"]


@pytest.mark.parametrize("name", ["llama/avx2-q4.loop", "bytes/avx512.dag", "experts/cuda-q4.loop"])
def test_a_released_file_can_be_saved_again(name, files, tmp_path):
    airc("opt", files / f"{name}.air", "-o", tmp_path / "again.air")
    first = compile_model(files / f"{name}.air", tmp_path / "first")
    second = compile_model(tmp_path / "again.air", tmp_path / "second")
    assert (first / "net.weights").read_bytes() == (second / "net.weights").read_bytes()


def test_the_files_cover_the_release(files):
    release = stored("vocabulary.json")
    assert set(CASES) >= QUICK

    def found(pattern, level, is_cuda):
        names = [n for n, case in CASES.items() if n.endswith(level) and case["target"].startswith("cuda") == is_cuda]
        return {word for name in names for word in re.findall(pattern, (files / f"{name}.air").read_text(), re.M)}

    opcode = r"^\s*(?:%\S+ = )?(\w+)"
    assert set(release["loop_opcodes"]) - found(opcode, "loop", False) - found(opcode, "loop", True) == set()
    assert {"softmax", "layer_norm", "transfer", "keep", "exchange", "measure", "repeat", "sort", "scatter"} <= (
        found(opcode, "tensor", False) | found(opcode, "tensor", True)
    )
    for is_cuda, families in ((False, release["cpu_families"]), (True, release["gpu_families"])):
        for level in ("dag", "loop"):
            assert set(families) - found(r'schedule="?(\w+)', level, is_cuda) == set()
        for level in ("tensor", "dag", "loop"):
            assert set(release["encodings"]) - found(r"encoding=(\w+)", level, is_cuda) == set()


@pytest.mark.parametrize("name", ["llama/dag.json", "llama/tp2-pp2.dag.json", "transformer/dag.json"])
def test_a_released_dag_is_valid_and_its_edges_are_read(name, files, tmp_path):
    airc("dag", "--check", files / name)
    graph = json.loads((files / name).read_text())
    graph["edges"] = []
    (tmp_path / "broken.json").write_text(json.dumps(graph))
    airc("dag", "--check", tmp_path / "broken.json", status=1)


def test_a_released_tag_file_gives_its_tags(files):
    tags = files / "transformer/tags.json"
    expected = json.loads(tags.read_text())
    # The model has no module of this name, so it can come only from the file.
    actual = json_of("tags", files / "transformer/model.onnx", "--tags", files / "transformer/renamed.json")
    assert actual["subgraph_info"] == json.loads((files / "transformer/renamed.out.json").read_text())["subgraph_info"]
    again = json_of("tags", files / "transformer/model.onnx", "--tags", tags)
    assert again["subgraph_info"] == expected["subgraph_info"]


@pytest.mark.parametrize("name", ["shipped", "written"])
def test_a_released_machine_file_is_read_as_it_was(name, files):
    plan = json_of("plan", files / "llama", "--devices", 2, "--machine", files / f"llama/{name}.machine.json", "--json")
    expected = json.loads((files / "llama/written.machine.json").read_text())
    assert {key: plan["machine"][key] for key in expected} == expected
    assert plan["strategies"]


@pytest.mark.parametrize("command", stored("vocabulary.json")["commands"])
def test_every_released_option_and_choice_is_still_there(command):
    usage = airc(command, "--help").stdout
    for option, choices in stored("vocabulary.json")["commands"][command].items():
        assert re.search(rf"^  (-\w,)?{option}[ ,\n]", usage, re.M), option
        for choice in choices:
            # With nothing else given, the parser checks the value and then misses what is required.
            assert f"{option}:" not in airc(command, option, choice, status=None).stderr, choice
        if choices:
            assert f"{option}:" in airc(command, option, "no-such-choice", status=2).stderr


def test_the_released_passes_run_by_name_in_their_released_order(files, tmp_path):
    passes = ",".join(stored("vocabulary.json")["commands"]["opt"]["--passes"])
    name = "stages/imported.tensor"
    passes = passes.replace("shard,", "")  # It takes only a decoder.
    airc("opt", files / f"{name}.air", "--cpu", "avx2", "--passes", passes, "-o", tmp_path / "net.air")
    shutil.copy(files / "stages/inputs.npz", tmp_path)
    actual = results_of(CASES[name], tmp_path / "net.air", tmp_path / "out")
    assert_same(actual, list(np.load(files / f"{name}.npz").values()))


def test_a_cpp_program_of_the_release_builds_and_runs(installed, tmp_path):
    settings = [f"-DCMAKE_PREFIX_PATH={installed}", "-DCMAKE_UNITY_BUILD=ON"]
    execute("cmake", "-S", PROGRAMS / "library", "-B", tmp_path, *settings)
    execute("cmake", "--build", tmp_path)
    assert execute(tmp_path / "user", tmp_path / "out").stdout == "ok\n"
    np.save(tmp_path / "x.npy", np.array([[1, 2], [-3, 1]], np.float32))
    execute(make(tmp_path / "out", "net", "CFLAGS=-O0") / "net", "--output-dir", tmp_path, tmp_path / "x.npy")
    assert load_outputs(tmp_path)[0].tolist() == [[6, 1], [1, 11]]


def run_c_program(name, folder, *flags, compiler=("cc", "-Wall", "-Wextra", "-Werror"), launcher=(), env=None):
    execute(*compiler, "-I", folder, PROGRAMS / name, *flags, "-lm", "-o", folder / "user", env=env)
    assert set(execute(*launcher, folder / "user", cwd=folder, env=env).stdout.split()) == {"ok"}


def test_a_c_program_of_the_release_runs_a_model_and_the_makefile_has_its_targets(files, tmp_path):
    out = compile_model(files / "lookup/model.onnx", tmp_path, "--dim", "rows=1:8", "--profile")
    make(out, "all", "CFLAGS=-O0", "OPENMP=")
    run_c_program("model.c", out, out / "libnet.a")
    run_c_program("model.c", out, out / "libnet.so")
    make(out, "clean")
    assert not any((out / name).exists() for name in ("net.o", "libnet.a", "libnet.so", "net"))
    make(out, "net.o", "CFLAGS=-O0")
    run_c_program("model.c", out, out / "net.o", "-fopenmp")


def test_a_c_program_of_the_release_runs_embedded_weights(files, tmp_path):
    options = ["--dim", "rows=2", "--embed-weights", "--cpu", "generic"]
    out = compile_model(files / "lookup/model.onnx", tmp_path, *options)
    run_c_program("embedded.c", out, out / "net.c")


def test_a_c_program_of_the_release_runs_a_model_on_a_gpu(files, tmp_path):
    out = compile_model(files / "lookup/model.onnx", tmp_path, "--dim", "rows=2", *gpu.CUDA)
    execute("make", "-C", out, "libnet.a", env=gpu.stand_in())
    run_c_program("gpu.cu", out, out / "libnet.a", compiler=[gpu.NVCC], env=gpu.stand_in())


@pytest.mark.parametrize("cpu", ["generic", "native"])
def test_one_command_builds_the_program_without_make(cpu, files, tmp_path):
    out = compile_model(files / "lookup/model.onnx", tmp_path, "--cpu", cpu)
    execute("cc", *airc("flags", "--cpu", cpu).stdout.split() * (cpu != "generic"), "net.c", "main.c", "-lm", cwd=out)
    np.save(out / "rows.npy", np.array([3, 0], np.int64))
    options = ["--weights", "net.weights", "--threads", 1, "--iterations", 1, "--verify", "--json"]
    assert json.loads(execute(out / "a.out", *options, "--output-dir", ".", "rows.npy", cwd=out).stdout)["format"]
    assert load_outputs(out)[0].tolist() == [[13, -1], [1, -1]]


@pytest.mark.parametrize("kind", ["cpu", *(pytest.param(kind, marks=pytest.mark.full) for kind in ("gpu", "ranks"))])
def test_a_c_program_of_the_release_runs_a_decoder(kind, files, tmp_path):
    options = {"cpu": ["--cpu", "generic"], "gpu": gpu.CUDA, "ranks": ["--cpu", "generic", "--tp", 2]}[kind]
    out = compile_model(files / "llama", tmp_path, "--max-batch", 2, "--max-context", 64, *options)
    np.load(files / "llama/generic-f32.loop.npz")["arr_0"].tofile(out / "expected.bin")
    if kind == "cpu":
        run_c_program("decoder.c", out, out / "net.c")
    elif kind == "gpu":
        run_c_program("decoder.c", out, out / "net.cu", compiler=[gpu.NVCC], env=gpu.stand_in())
    else:
        require("mpirun")
        launcher = [*ranks.MPIRUN, "-np", 2]
        run_c_program("decoder.c", out, out / "net.c", compiler=["mpicc"], launcher=launcher, env=ranks.LOCAL)


def test_a_python_program_of_the_release_runs(files, tmp_path):
    env = {"PYTHONPATH": str(ROOT / "tools/python"), "CFLAGS": "-O0"}
    assert execute(sys.executable, PROGRAMS / "package_user.py", files, env=env, cwd=tmp_path).stdout == "ok\n"
