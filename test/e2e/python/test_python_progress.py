"""Progress on a terminal, in a notebook and in a pipe. The C compiler waits until the test has seen what it wants."""

import contextlib
import os
import pty
import select
import subprocess
import sys

import pytest

from driver import AIRC, DIGITS, HANG_SECONDS, ROOT, execute
from process_tree import script

STEP = "running the C compiler"
COMPILE = f"import airc; airc._progress.DELAY = 0; airc.compile({str(DIGITS)!r}, cpu='generic'); print('done')"


@pytest.fixture
def environment(tmp_path):
    waiting = f'until [ -e "{tmp_path}/seen" ]; do sleep 0.05; done\nexec cc "$@" -O0'
    return {
        "CC": script(tmp_path / "cc", waiting),
        "AIRC_CACHE": str(tmp_path / "cache"),
        "PYTHONPATH": str(ROOT / "tools/python"),
        "TERM": "xterm",
    }


def screen_of(written):
    """The lines that a terminal is left with."""
    lines = []
    for line in written.replace("\033[K", " " * 80 + "\r").split("\n"):
        shown = ""
        for part in line.split("\r"):
            shown = part + shown[len(part) :]
        lines.append(shown.rstrip())
    return [line for line in lines if line]


def on_a_terminal(command, environment, seen):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | environment)
    os.close(theirs)
    written = b""
    try:
        with contextlib.suppress(OSError):  # That is how a terminal ends.
            while select.select([ours], [], [], HANG_SECONDS)[0]:
                written += os.read(ours, 4096)
                if STEP.encode() in written:
                    seen.touch()
    finally:
        seen.touch()
        os.close(ours)
    assert process.wait() == 0, written
    return written.decode()


def test_python_shows_the_step_on_a_terminal_and_erases_it(environment, tmp_path):
    written = on_a_terminal([sys.executable, "-c", COMPILE], environment, tmp_path / "seen")
    assert f"] digits.onnx: {STEP}" in written
    assert screen_of(written) == ["done"]


def test_the_command_shows_the_step_on_a_terminal_and_erases_it(environment, tmp_path):
    command = [AIRC, "bench", DIGITS, "--cpu", "generic", "--iterations", "1"]
    written = on_a_terminal(command, environment, tmp_path / "seen")
    assert f"] {STEP}" in written
    assert [line.split()[0] for line in screen_of(written)] == ["note:", "median"]


def test_a_pipe_gets_nothing_however_long_it_takes(environment, tmp_path):
    slow = script(tmp_path / "slow-cc", 'sleep 2.5\nexec cc "$@" -O0')
    both = '"$0" bench "$1" --cpu generic --dim batch=1 --iterations 1 & "$2" -c "$3"; wait'
    result = execute("sh", "-c", both, AIRC, DIGITS, sys.executable, COMPILE, env=environment | {"CC": slow})
    assert sorted(line.split()[0] for line in result.stdout.splitlines()) == ["done", "median"]
    assert result.stderr == ""


@pytest.mark.full
def test_a_notebook_shows_the_step_in_its_cell(environment, tmp_path):
    from jupyter_client.manager import KernelManager

    written = []

    def take(message):
        written.append(message["content"].get("text", ""))
        if STEP in written[-1]:
            (tmp_path / "seen").touch()

    # Over files, so that it opens no port.
    manager = KernelManager(transport="ipc", ip=str(tmp_path / "kernel"))
    manager.start_kernel(env=os.environ | environment)
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(HANG_SECONDS)
        reply = client.execute_interactive(COMPILE, output_hook=take, timeout=HANG_SECONDS)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok"
    assert f"] digits.onnx: {STEP}" in "".join(written)
    assert screen_of("".join(written)) == ["done"]
