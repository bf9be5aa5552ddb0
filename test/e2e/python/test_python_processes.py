"""The Python package with fork, process pools and pickle."""

import copy
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import airc
import airc.backend
import checkpoints
from driver import ROOT, execute, require
from graph import Graph, floats
from networks import LOOKUP_INPUTS
from oracle import assert_close, assert_equal, outputs_of
from process_tree import script, started

ENVIRONMENT = {
    "PYTHONPATH": str(ROOT / "tools/python"),
    "CFLAGS": "-O0 -DAIRC_MIN_TASKS=0",
    "OPENBLAS_NUM_THREADS": "1",
}
KINDS = ["session", "model", "decoder"]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return checkpoints.with_tokenizer(tmp_path_factory.mktemp("checkpoint"))


def run_user(*arguments, env=None):
    user = Path(__file__).with_name("forking_user.py")
    with started(sys.executable, user, *arguments, env=ENVIRONMENT | (env or {})) as process:
        said = process.communicate(timeout=180)[1]
    assert process.returncode == 0, said


def reshape_model(path):
    graph = Graph()
    graph.outputs(graph.Reshape(graph.input("x", [6]), graph.input("shape", [2], np.int64)))
    return graph.save(path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scenario", ["forked_pools", "generations", "while_others_run"])
def test_a_forked_child_gives_the_same_results_on_its_own_threads(lookup_model, checkpoint, scenario, kind):
    run_user(scenario, kind, checkpoint if kind == "decoder" else lookup_model)


def test_python_exits_while_daemons_generate(checkpoint):
    run_user("exits_beside_readers", checkpoint)


def test_the_same_holds_for_llvms_openmp(lookup_model):
    require("clang")
    if execute("clang", "-fopenmp", "-E", "-xc", "-", typed="#include <omp.h>", status=None).returncode:
        pytest.skip("clang has no OpenMP here (Debian: libomp-dev)")
    run_user("generations", "model", lookup_model, env={"CC": "clang"})


def test_every_kind_of_pool_takes_them_as_arguments(lookup_model, checkpoint):
    run_user("pickled_for_pools", lookup_model, checkpoint)


def test_a_child_compiles_while_its_parent_does(tmp_path):
    wait = f'while [ -e "{tmp_path}/second" ]; do sleep 0.01; done'
    compiler = script(tmp_path / "gated-cc", f'if rm "{tmp_path}/first"; then {wait}; fi\nexec cc "$@"')
    run_user("while_a_session_compiles", reshape_model(tmp_path / "model.onnx"), tmp_path, env={"CC": compiler})


@pytest.mark.parametrize("imports_first", [True, False])
def test_a_child_runs_after_another_package_has_used_openmp(lookup_model, tmp_path, imports_first):
    text = "int team_size(void) {\n int n = 0;\n#pragma omp parallel num_threads(2) reduction(+:n)\n ++n;\n return n; }"
    execute("cc", "-fopenmp", "-fPIC", "-shared", "-xc", "-", "-o", tmp_path / "other.so", typed=text)
    run_user("after_another_library", lookup_model, tmp_path / "other.so", imports_first)


def test_a_pickle_needs_no_cache_no_model_file_and_no_compiler(lookup_model, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRC_CACHE", str(tmp_path / "gone/cache"))
    monkeypatch.setenv("CFLAGS", "-O0")
    folder = shutil.copytree(checkpoint, tmp_path / "gone/checkpoint")
    path = shutil.copy(lookup_model, tmp_path / "gone")
    decoder = airc.load_decoder(folder, threads=1, max_context=64)
    reply = "".join(decoder.generate("Hi", max_new_tokens=5))
    things = [airc.compile(path), airc.InferenceSession(path), airc.backend.prepare(onnx.load(path)), decoder]
    (tmp_path / "in").write_bytes(pickle.dumps([*things, LOOKUP_INPUTS]))
    shutil.rmtree(tmp_path / "gone")
    text = """
import pickle
model, session, prepared, decoder, feeds = pickle.load(open("in", "rb"))
scores = [model(**feeds), session.run(None, feeds)[0], prepared.run(feeds)["scores"]]
pickle.dump((scores, "".join(decoder.generate("Hi", max_new_tokens=5))), open("out", "wb"))
"""
    execute(sys.executable, "-c", text, cwd=tmp_path, env=ENVIRONMENT | {"CC": "absent-cc", "AIRC": "absent-airc"})
    scores, said = pickle.loads((tmp_path / "out").read_bytes())
    assert_close(scores, outputs_of(lookup_model, LOOKUP_INPUTS) * 3)
    assert said == reply != ""


def test_an_unpickled_session_compiles_for_new_shapes_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    session, x = airc.InferenceSession(reshape_model(Path("model.onnx"))), floats(6)
    monkeypatch.chdir(tmp_path.parent)
    session = pickle.loads(pickle.dumps(session))
    assert_equal(session.run(None, {"x": x, "shape": np.array([3, 2])}), [x.reshape(3, 2)])


# Adds x to one of four totals, and gives them all.
TOTALS = """air 1
func @add {
  %totals = capture : f32[4]
  %at = capture : i64[]
  %x = capture : f32[]
  %p = load %at : i64
  %i = check %p : index<4>
  %old = load %totals at=[%i] : f32
  %more = load %x : f32
  %new = add %old, %more : f32
  %placed = place %old, %new : f32
  yield %placed
}
func @copy {
  %totals = capture : f32[4]
  %k = axis : index<4>
  %e = load %totals at=[%k] : f32
  yield %e, %k
}
entry {
  %i = param sym="i" : i64[]
  %x = param sym="x" : f32[]
  %totals = state name="totals" offset=0 : f32[4]
  %written = scatter %totals, %i, %x body=@add : f32[4]
  %y = map %written body=@copy : f32[4]
  result %y sym="y"
}
"""


def test_a_copy_of_a_model_with_state_goes_on_from_that_state_by_itself(tmp_path):
    (tmp_path / "totals.air").write_text(TOTALS)
    model, one = airc.compile(tmp_path / "totals.air"), np.float32(1)
    model(2, one)
    for other in (pickle.loads(pickle.dumps(model)), copy.copy(model), model):
        assert other(0, one).tolist() == [1, 0, 1, 0]


def test_unpickling_again_loads_no_more_code(lookup_model):
    def libraries():
        return Path("/proc/self/maps").read_text().count(" r-xp ")

    saved = pickle.dumps(airc.compile(lookup_model))
    before = libraries()
    assert len({pickle.loads(saved)(**LOOKUP_INPUTS).tobytes() for _ in range(20)}) == 1
    assert libraries() == before


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_decoder_has_its_own_cache_and_the_same_tokenizer(checkpoint, tmp_path, monkeypatch, duplicate):
    monkeypatch.setenv("CFLAGS", "-O0")
    folder = shutil.copytree(checkpoint, tmp_path / "checkpoint")
    checkpoints.edit_json(folder / "tokenizer_config.json", split_special_tokens=True)
    first = airc.load_decoder(folder, threads=1, max_context=64)
    second, prompts = duplicate(first), ([5, 6, 7], [9, 8, 7, 6])
    alone = [list(first.generate_tokens(prompt, max_new_tokens=6)) for prompt in prompts]
    turns = (
        own.generate_tokens(prompt, max_new_tokens=6) for own, prompt in zip((first, second), prompts, strict=True)
    )
    assert list(zip(*turns, strict=True)) == list(zip(*alone, strict=True))
    assert second._text.encode("a</s>") == first._text.encode("a</s>")
