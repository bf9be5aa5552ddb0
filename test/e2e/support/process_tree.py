"""Compilers that misbehave, and ways to watch the processes that a test has started."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def stuck_compiler(folder, is_deaf=False):
    """The real compiler, which waits for ever for a header that is a pipe. A deaf one ignores SIGTERM."""
    os.mkfifo(folder / "pipe.h")
    trap = 'trap "" TERM\n' if is_deaf else ""
    return script(folder / "stuck-cc", f'{trap}cc -include "{folder}/pipe.h" "$@"\nexit $?')


def members(session):
    """The names of a session's live processes, by their ids."""
    found = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            head, _, tail = file.read_text(errors="replace").rpartition(")")
            if int(tail.split()[3]) == session and tail.split()[0] != "Z":
                found[int(file.parent.name)] = head.partition("(")[2]
    return found


@contextlib.contextmanager
def started(*command, env):
    """Runs the command in a session of its own, and kills what is left of that at the end."""

    def take_signals():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    with subprocess.Popen(
        [*map(str, command)],
        env=os.environ | env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=take_signals,
    ) as process:
        try:
            yield process
        finally:
            for member in members(process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(member, signal.SIGKILL)


def scratch_folders(folder):
    return [path for path in folder.rglob(".airc-*") if path.is_dir()]
