"""What signals do to airc's children and scratch folders, and what damage does to the cache."""

import os
import shutil
import signal
import sys
import time

import numpy as np
import pytest

from checkpoints import DECODERS, QUICK, generate
from driver import AIRC, DIGIT_SAMPLE, DIGITS, ROOT, airc, compile_model, error_of, execute, require, run_model
from graph import Graph, floats
from oracle import assert_equal
from process_tree import members, scratch_folders, script, started, stuck_compiler
from ranks import ENVIRONMENT, processes_of, wait_until

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
PATIENCE = 60
X = floats(4)
PYTHON = {"PYTHONPATH": str(ROOT / "tools/python")}


@pytest.fixture(scope="module")
def negation(tmp_path_factory):
    graph = Graph()
    graph.outputs(graph.Neg(graph.input("x", [4])))
    return graph.save(tmp_path_factory.mktemp("negation") / "model.onnx")


@pytest.fixture
def own(tmp_path):
    """An environment with a cache and a temporary folder of its own."""
    (tmp_path / "tmp").mkdir()
    return QUICK | PYTHON | {"AIRC_CACHE": str(tmp_path / "cache"), "TMPDIR": str(tmp_path / "tmp")}


def bench(model):
    return ["bench", model, "--iterations", 1]


def wait_for_compiler(process):
    assert wait_until(lambda: {"cc1", "clang"} & set(members(process.pid).values()), PATIENCE)


def assert_all_ends(process, number, folder):
    """Only after SIGKILL may the cleaning up take longer than the process itself."""
    assert process.wait(PATIENCE) == -number
    wait_until(lambda: not members(process.pid), 15 if number == signal.SIGKILL else 0)
    assert members(process.pid) == {}
    assert scratch_folders(folder) == []


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_a_signal_ends_the_compiler_and_leaves_no_folder(negation, own, tmp_path, number, send):
    with started(AIRC, *bench(negation), env=own | {"CC": stuck_compiler(tmp_path)}) as process:
        wait_for_compiler(process)
        send(process.pid, number)
        assert_all_ends(process, number, tmp_path)
        assert process.stderr.read() == ""


@pytest.mark.full
def test_a_compiler_that_ignores_signals_is_killed(negation, own, tmp_path):
    with started(AIRC, *bench(negation), env=own | {"CC": stuck_compiler(tmp_path, is_deaf=True)}) as process:
        wait_for_compiler(process)
        process.terminate()
        assert_all_ends(process, signal.SIGTERM, tmp_path)


def test_a_signal_that_is_ignored_stays_so(negation, own, tmp_path):
    with started("nohup", AIRC, *bench(negation), env=own | {"CC": stuck_compiler(tmp_path)}) as process:
        wait_for_compiler(process)
        os.killpg(process.pid, signal.SIGHUP)
        (tmp_path / "pipe.h").write_text("")
        assert process.wait(PATIENCE) == 0


@pytest.fixture(scope="module")
def job_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("job_cache")


@pytest.mark.full
@pytest.mark.parametrize(
    ("number", "send"),
    [(signal.SIGINT, os.killpg), (signal.SIGKILL, os.kill), (signal.SIGKILL, os.killpg)],
    ids=["ctrl_c", "kill", "kill_group"],
)
def test_a_signal_ends_mpirun_and_the_ranks(job_cache, tmp_path, number, send):
    require("mpirun")
    words = ["generate", DECODERS / "llama_biases_odd", "--tp", 2, "--max-context", 100_000, "--tokens", 1]
    words += ["--max-new-tokens", 99_999, "--ignore-eos", "--logits", job_cache / "logits.npy"]
    files = {"OMPI_MCA_orte_tmpdir_base": str(tmp_path), "OMPI_MCA_btl_vader_backing_directory": str(tmp_path)}
    with started(AIRC, *words, env=ENVIRONMENT | files | {"AIRC_CACHE": str(job_cache)}) as process:
        assert wait_until(lambda: any(len(processes_of(entry)) == 2 for entry in job_cache.iterdir()), 120)
        send(process.pid, number)
        assert_all_ends(process, number, job_cache)
    if (number, send) != (signal.SIGKILL, os.killpg):
        assert list(tmp_path.iterdir()) == []


def kill_everything(process):
    """As a power cut does. The compiler must be deaf, so that the others are still waiting for it."""
    process.kill()
    names = members(process.pid)
    for member in sorted(names, key=lambda pid: (names[pid] != AIRC.name, names[pid] != "air-guard")):
        os.kill(member, signal.SIGKILL)
    assert wait_until(lambda: not members(process.pid), PATIENCE)


def test_a_later_run_clears_the_folders_of_the_dead_and_not_of_the_living(negation, own, tmp_path):
    airc(*bench(negation), env=own)
    stuck = own | {"CC": stuck_compiler(tmp_path, is_deaf=True)}
    with started(AIRC, *bench(negation), env=stuck) as living:
        wait_for_compiler(living)
        in_use = set(scratch_folders(tmp_path))
        for path in [*in_use, *(file for folder in in_use for file in folder.iterdir())]:
            os.utime(path, (0, time.time() - 30 * 86400))
        with started(AIRC, *bench(negation), env=stuck) as dead:
            wait_for_compiler(dead)
            kill_everything(dead)
        assert set(scratch_folders(tmp_path)) > in_use
        airc(*bench(negation), env=own)
        assert set(scratch_folders(tmp_path)) == in_use
        (tmp_path / "pipe.h").write_text("")
        assert living.wait(PATIENCE) == 0


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_no_folder_stays_beside_an_output(negation, tmp_path, number):
    graph = Graph()
    weights = graph.Sin(graph.Cast(graph.Reshape(graph.Range(0, 1 << 27, 1), [1024, -1]), to=1))
    graph.outputs(graph.MatMul(graph.input("x", [1, 1024]), weights))
    with started(AIRC, "compile", graph.save(tmp_path / "heavy.onnx"), "-o", tmp_path / "out", env={}) as process:
        assert wait_until(lambda: any(tmp_path.glob(".airc-*/model.weights")), PATIENCE)
        process.send_signal(number)
        assert process.wait(PATIENCE) == -number
    if number == signal.SIGKILL:
        compile_model(negation, tmp_path / "out")
    assert scratch_folders(tmp_path) == []


def test_the_folders_of_users_and_of_other_hosts_stay(negation, tmp_path):
    for name, days in {".airc-backup": 30, ".airc-remote": 1, ".airc-lapsed": 30}.items():
        file = tmp_path / name / ("notes" if name == ".airc-backup" else ".airc-lock")
        file.parent.mkdir()
        file.write_text("another host")
        for path in (file, file.parent):
            os.utime(path, (0, time.time() - days * 86400))
    (tmp_path / ".airc-hollow").mkdir()
    os.utime(tmp_path / ".airc-hollow", (0, 0))
    compile_model(negation, tmp_path)
    assert sorted(path.name for path in scratch_folders(tmp_path)) == [".airc-backup", ".airc-remote"]


COMPILE_IN_PYTHON = """
import os, sys, threading, time, airc
def fork_on_request():
    if sys.stdin.readline():
        print(os.fork() or time.sleep(1000), flush=True)
threading.Thread(target=fork_on_request, daemon=True).start()
try:
    airc.compile(open(sys.argv[1], "rb").read())
except KeyboardInterrupt:
    print("interrupted", flush=True)
    time.sleep(1000)
"""


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_a_signal_to_python_ends_airc_and_its_compiler(negation, own, tmp_path, number):
    environment = own | {"CC": stuck_compiler(tmp_path)}
    with started(sys.executable, "-c", COMPILE_IN_PYTHON, negation, env=environment) as process:
        wait_for_compiler(process)
        # A forked child, such as a pool's worker, must not keep them alive.
        print(file=process.stdin, flush=True)
        survivors = {int(process.stdout.readline())}
        process.send_signal(number)
        if number == signal.SIGINT:
            assert process.stdout.readline() == "interrupted\n"
            survivors.add(process.pid)
        assert wait_until(lambda: members(process.pid).keys() == survivors, 15), members(process.pid)
        assert scratch_folders(tmp_path) == []
        assert list((tmp_path / "tmp").iterdir()) == []


def test_a_later_call_clears_the_folder_of_a_dead_python(negation, own, tmp_path):
    environment = own | {"CC": stuck_compiler(tmp_path, is_deaf=True)}
    with started(sys.executable, "-c", COMPILE_IN_PYTHON, negation, env=environment) as process:
        wait_for_compiler(process)
        kill_everything(process)
    assert scratch_folders(tmp_path / "tmp")
    execute(sys.executable, "-c", "import sys, airc; airc.compile(sys.argv[1])", negation, env=own)
    assert list(tmp_path.rglob("*airc-*")) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("kill -KILL $$", "was killed by signal 9 (Killed); the system may have run out of memory"),
        ("ulimit -c 0; kill -SEGV $$", "was killed by signal 11 (Segmentation fault)"),
        ("sh -c 'kill -KILL $$'; exit $?", "failed with status 137, which stands for signal 9"),
        ("exit 0", "wrote no output"),
    ],
)
def test_a_compilers_death_is_named(negation, tmp_path, text, cause):
    assert cause in error_of(*bench(negation), env={"CC": script(tmp_path / "cc", text)})


def test_the_children_of_a_killed_compiler_end(negation, own, tmp_path):
    with started(AIRC, *bench(negation), env=own | {"CC": stuck_compiler(tmp_path)}) as process:
        wait_for_compiler(process)
        os.kill(next(pid for pid, name in members(process.pid).items() if name == "stuck-cc"), signal.SIGKILL)
        assert process.wait(PATIENCE) == 1
        assert members(process.pid) == {}


def test_a_parent_may_ignore_its_children(negation):
    launcher = (
        "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN); os.execv(sys.argv[1], sys.argv[1:])"
    )
    assert "median" in execute(sys.executable, "-c", launcher, AIRC, *bench(negation), env={"CFLAGS": "-O0 -g0"}).stdout


def with_noexec(folder, *command, **options):
    """Runs the command in a mount namespace of its own, in which nothing in the folder can be executed."""
    require("unshare")
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs -o noexec none "$0" && exec "$@"']
    folder.mkdir(exist_ok=True)
    if execute(*prefix, folder, "true", status=None).returncode != 0:
        pytest.skip("this user cannot make a mount namespace")
    return execute(*prefix, folder, *command, **options)


def test_a_cache_on_a_noexec_mount_is_named(negation, own, tmp_path):
    ranks = ["generate", DECODERS / "llama_biases_odd", "--tp", 2, "--tokens", 1, "--max-new-tokens", 1]
    python = [sys.executable, "-c", "import sys, airc; airc.compile(sys.argv[1])", negation]
    for command in ([AIRC, *bench(negation)], [AIRC, *ranks], python):
        said = with_noexec(tmp_path / "cache", *command, env=own | ENVIRONMENT, status=1).stderr
        assert f"the cache {tmp_path / 'cache'} is on a file system mounted noexec" in said
        assert "set AIRC_CACHE" in said


def test_python_needs_no_temporary_folder_that_executes(own, tmp_path):
    text = "import sys, airc, numpy; print(airc.compile(sys.argv[1])(numpy.load(sys.argv[2])).shape)"
    assert (
        with_noexec(tmp_path / "tmp", sys.executable, "-c", text, DIGITS, DIGIT_SAMPLE, env=own).stdout == "(1, 10)\n"
    )


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 4] ^= 1
    file.write_bytes(content)


DAMAGE = {
    "truncated": lambda file: os.truncate(file, 5000),
    "one_byte_short": lambda file: os.truncate(file, file.stat().st_size - 1),
    "empty": lambda file: os.truncate(file, 0),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "one_bit": flip_a_bit,
    "folder": lambda file: (file.unlink(), file.mkdir()),
    "broken_link": lambda file: (file.unlink(), file.symlink_to("absent")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_library_is_built_again_once(negation, own, tmp_path, damage):
    environment = own | {"CC": script(tmp_path / "counting-cc", f'echo >>"{tmp_path}/builds"\nexec cc "$@"')}
    airc(*bench(negation), env=environment)
    (entry,) = (tmp_path / "cache").iterdir()
    DAMAGE[damage](entry)
    for _ in range(2):
        assert_equal(run_model(negation, {"x": X}, env=environment), [-X])
    assert (tmp_path / "builds").read_text() == "\n\n"


def test_another_models_library_is_not_taken_for_this_ones(negation, own, tmp_path):
    airc(*bench(negation), env=own)
    (entry,) = (tmp_path / "cache").iterdir()
    airc(*bench(DIGITS), env=own)
    (other,) = set((tmp_path / "cache").iterdir()) - {entry}
    shutil.copy(other, entry)
    assert_equal(run_model(negation, {"x": X}, env=own), [-X])


def test_python_survives_the_truncation_of_a_library_that_it_has_loaded(negation, own):
    text = """
import os, pathlib, sys, airc, numpy
first = airc.compile(sys.argv[1])
for entry in pathlib.Path(os.environ["AIRC_CACHE"]).iterdir():
    os.truncate(entry, 5000)
for model in (airc.compile(sys.argv[1]), first):
    print(model(numpy.ones(4, "f4")).sum())
"""
    assert execute(sys.executable, "-c", text, negation, env=own).stdout == "-4.0\n-4.0\n"


@pytest.mark.full
def test_a_damaged_program_of_a_job_is_built_again(own, tmp_path):
    require("mpirun")

    def logits():
        return generate(DECODERS / "llama_biases_odd", [[1, 2]], "--tp", 2, count=2, env=own | ENVIRONMENT)[1]

    first = logits()
    (entry,) = (tmp_path / "cache").iterdir()
    for damage in (DAMAGE["truncated"], lambda file: file.chmod(0o644)):
        damage(entry)
        assert np.array_equal(logits(), first)
