"""AIR as a library, from the installed package."""

import shutil

import numpy as np

from driver import ROOT, execute, make, manifest, run_program
from graph import floats
from oracle import assert_close


def test_an_outside_project_builds_a_graph_adds_a_pass_and_emits_c(installed, tmp_path):
    project = shutil.copytree(ROOT / "doc/example", tmp_path / "project")
    # Every public header must stand without the source tree.
    headers = sorted((installed / "include").rglob("*.h"))
    with (project / "example.cpp").open("a") as source:
        source.writelines(f"#include <{header.relative_to(installed / 'include')}>\n" for header in headers)
    execute("cmake", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={installed}")
    execute("cmake", "--build", project / "build")
    execute(project / "build/example", tmp_path / "out")
    execute(installed / "bin/airc", "--help")

    x = floats(7, 8)
    assert_close(run_program(make(tmp_path / "out", "net"), {"x": x}), [np.sqrt(np.maximum(x @ x.T, 0))])
    launch = manifest(tmp_path / "out")["launches"][-1]
    assert (launch["modules"], launch["attributes"]) == (["/similarity", "/output"], {"owner": "example"})
