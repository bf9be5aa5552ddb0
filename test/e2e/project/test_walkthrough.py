"""Follows doc/walkthrough.md, and compares what each command prints with the page, where `...` stands for any text."""

import os
import re
import sys
from pathlib import Path

import pytest

from driver import AIRC, ROOT, execute

PAGE = (ROOT / "doc/walkthrough.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def is_excerpt(shown, printed):
    """A line of `...` stands for any lines. Within a line, it stands for a part of that line."""
    lines = (
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), printed) is not None


def test_the_walkthrough_shows_what_its_commands_print(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/airc").symlink_to(AIRC)
    env = {"PATH": f"{tmp_path / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
    (script,) = blocks("python")
    execute(sys.executable, "-c", script, cwd=tmp_path)
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks("console")), re.MULTILINE)
    assert len(steps) == PAGE.count("\n$ ") > 0
    for command, shown in steps:
        printed = execute("bash", "-c", command, env=env, cwd=tmp_path).stdout
        assert is_excerpt(shown, printed), f"{command} now prints:\n{printed}"


@pytest.mark.parametrize("shown", ["a\nb\n", "a\nc\n...\n", "...\nc\n...\nb\n...\n", "a...c\n"])
def test_an_excerpt_must_mark_what_it_omits_and_keep_the_order(shown):
    assert is_excerpt("a\n...\nc\n", "a\nb\nc\n")
    assert not is_excerpt(shown, "a\nb\nc\n")
