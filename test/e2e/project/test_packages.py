"""Each kind of package, installed outside the checkout."""

import os
import shutil
import sys

import numpy as np
import pytest

from driver import DIGIT_SAMPLE, DIGITS, ROOT, airc, build_folder, execute, load_outputs, make, require
from oracle import assert_close, outputs_of

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C)
find_package(air 0.1 REQUIRED)
airc_add_model(net MODEL digits.onnx CPU generic)
"""
SCRIPT = """
import airc, numpy, pathlib, sys
assert pathlib.Path(airc.__file__).with_name("py.typed").is_relative_to(sys.prefix)
assert pathlib.Path(airc.__file__).with_name("py.typed").exists()
print(airc.__version__, airc.compile("digits.onnx", threads=2)(numpy.load(sys.argv[1])).argmax())
"""
BUILD_SECONDS = 3600


def assert_it_does_the_job(prefix, folder):
    env = {"PATH": f"{prefix / 'bin'}:{os.environ['PATH']}"}
    shutil.copy(DIGITS, folder)
    assert execute(prefix / "bin/airc", "--version").stdout == airc("--version").stdout
    execute(prefix / "bin/airc", "compile", "digits.onnx", "-o", "out", "--name", "net", cwd=folder)
    execute(make(folder / "out", "net") / "net", "--output-dir", folder, DIGIT_SAMPLE)
    assert_close(load_outputs(folder), outputs_of(DIGITS, {"image": np.load(DIGIT_SAMPLE)}))
    assert (prefix / "share/airc/machines/8xh100.json").exists()

    (folder / "CMakeLists.txt").write_text(PROJECT)
    execute("cmake", "-S", folder, "-B", folder / "build", env=env)
    assert str(prefix) in execute("cmake", "--build", folder / "build", "--verbose").stdout
    assert (folder / "build/libnet.a").exists()


def package(generator, pattern, folder):
    execute("cpack", "--config", build_folder() / "CPackConfig.cmake", "-G", generator, "-B", folder)
    (file,) = folder.glob(pattern)
    return file


def test_the_tarball(tmp_path):
    execute("tar", "-xf", package("TGZ", "airc-*.tar.gz", tmp_path / "made"), cwd=tmp_path)
    (prefix,) = tmp_path.glob("airc-*")
    assert_it_does_the_job(prefix, tmp_path)


def test_the_debian_package(tmp_path):
    require("dpkg-shlibdeps")
    file = package("DEB", "airc_*.deb", tmp_path / "made")
    assert "libxxhash" in execute("dpkg-deb", "--field", file, "Depends").stdout
    execute("dpkg-deb", "--extract", file, tmp_path / "root")
    assert_it_does_the_job(tmp_path / "root/usr", tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("source", [".", f"git+file://{ROOT}"], ids=["folder", "git"])
def test_pip_installs_the_program_and_the_package(tmp_path, monkeypatch, source):
    if source != "." and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    monkeypatch.delenv("AIRC")
    monkeypatch.delenv("CFLAGS")
    prefix = tmp_path / "venv"
    execute(sys.executable, "-m", "venv", prefix)
    # One optimised build is enough, and this one takes half the time.
    build = [] if source == "." else ["--config-settings", "cmake.build-type=None"]
    execute(prefix / "bin/pip", "install", source, *build, cwd=ROOT, timeout=BUILD_SECONDS)
    assert_it_does_the_job(prefix, tmp_path)
    said = execute(prefix / "bin/python", "-c", SCRIPT, DIGIT_SAMPLE, cwd=tmp_path).stdout
    assert said.split() == [airc("--version").stdout.split()[1], "3"]
    assert "pip install" in execute(prefix / "bin/python", "-m", "airc.chat", ".", cwd=tmp_path, status=1).stderr
