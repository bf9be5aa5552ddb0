"""AIR as a library: the installed package, and the manual's examples."""

import re
import shutil

import numpy as np
import pytest

from driver import AIRC, ROOT, compile_model, execute, make, manifest, run_program
from graph import floats
from oracle import assert_close


def test_an_outside_project_builds_a_graph_adds_a_pass_and_emits_c(tmp_path):
    if not (AIRC.parent / "cmake_install.cmake").exists():
        pytest.skip("$AIRC is not in a build folder, so there is nothing to install")
    execute("cmake", "--install", AIRC.parent, "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")
    project = shutil.copytree(ROOT / "doc/example", tmp_path / "project")
    # Every public header must stand without the source tree.
    headers = sorted((prefix / "include").rglob("*.h"))
    with (project / "example.cpp").open("a") as source:
        source.writelines(f"#include <{header.relative_to(prefix / 'include')}>\n" for header in headers)
    execute("cmake", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    execute("cmake", "--build", project / "build")
    execute(project / "build/example", tmp_path / "out")
    execute(prefix / "bin/airc", "--help")

    x = floats(7, 8)
    assert_close(run_program(make(tmp_path / "out", "net"), {"x": x}), [np.sqrt(np.maximum(x @ x.T, 0))])
    launch = manifest(tmp_path / "out")["launches"][-1]
    assert (launch["modules"], launch["attributes"]) == (["/similarity", "/output"], {"owner": "example"})


def test_the_programs_in_the_manual_compile(tmp_path):
    pages = "\n".join(page.read_text() for page in sorted((ROOT / "doc").glob("*.md")))
    programs = re.findall(r"```\n(air 1\n.*?)```", pages, re.DOTALL)
    assert programs
    for index, text in enumerate(programs):
        (tmp_path / f"{index}.air").write_text(text)
        assert manifest(compile_model(tmp_path / f"{index}.air", tmp_path / str(index)))["launches"]
