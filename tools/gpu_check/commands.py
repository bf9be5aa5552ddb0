"""Runs other programs."""

import math
import shlex
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path


class CommandError(Exception):
    @property
    def last_line(self) -> str:
        return str(self).splitlines()[-1]


class OutOfTimeError(Exception):
    pass


@dataclass
class Limits:
    deadline: float = math.inf
    # Ends a kernel that hangs, so that the other cases still get their turn.
    hang_seconds: float = 1800

    def allow(self, seconds: float) -> None:
        self.deadline, self.hang_seconds = time.monotonic() + seconds, seconds / 3

    def seconds_left(self) -> float:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise OutOfTimeError("the time is up; --minutes allows more")
        return left


limits = Limits()


def output_of(*command: object, cwd: Path | None = None) -> str:
    words = [str(word) for word in command]
    timeout = min(limits.seconds_left(), limits.hang_seconds)
    try:
        result = subprocess.run(words, capture_output=True, text=True, errors="replace", cwd=cwd, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        limits.seconds_left()
        raise CommandError(error) from error
    if result.returncode:
        said = (result.stdout + result.stderr).strip()[:4000]
        raise CommandError(f"{shlex.join(words)[:400]} exited with {result.returncode}\n{said}".strip())
    return result.stdout
