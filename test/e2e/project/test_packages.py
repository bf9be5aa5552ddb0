"""Each kind of package, installed outside the checkout."""

import json
import os
import re
import shutil
import sys

import numpy as np
import pytest

import checkpoints
from driver import DIGIT_SAMPLE, DIGITS, ROOT, airc, build_folder, execute, json_of, load_outputs, make, require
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
WITHOUT_CC = """
import airc, numpy, shutil, sys
assert not any(map(shutil.which, ["cc", "gcc", "clang", "zig", "python-zig"]))
image = numpy.load(sys.argv[1])
for cpu in ["native", "generic"]:
    numpy.save(cpu, airc.InferenceSession("digits.onnx", cpu=cpu).run(None, {"image": image})[0])
"""
# Every manylinux system has these.
SYSTEM_LIBRARIES = r"(libc|libm|libdl|libpthread|libgcc_s|libstdc\+\+|ld-linux[-\w]*)\.so\.\d+"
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


@pytest.mark.full
def test_the_debian_package(tmp_path):
    require("dpkg-shlibdeps")
    file = package("DEB", "airc_*.deb", tmp_path / "made")
    assert "libxxhash" in execute("dpkg-deb", "--field", file, "Depends").stdout
    execute("dpkg-deb", "--extract", file, tmp_path / "root")
    assert_it_does_the_job(tmp_path / "root/usr", tmp_path)


def new_environment(prefix, *packages):
    execute(sys.executable, "-m", "venv", prefix)
    execute(prefix / "bin/pip", "install", *packages, timeout=BUILD_SECONDS)
    return prefix


def assert_python_does_the_job(prefix, folder):
    assert_it_does_the_job(prefix, folder)
    said = execute(prefix / "bin/python", "-c", SCRIPT, DIGIT_SAMPLE, cwd=folder).stdout
    assert said.split() == [airc("--version").stdout.split()[1], "3"]
    assert "pip install" in execute(prefix / "bin/python", "-m", "airc.chat", ".", cwd=folder, status=1).stderr


@pytest.fixture
def as_a_user(monkeypatch):
    monkeypatch.delenv("AIRC")
    monkeypatch.delenv("CFLAGS")
    monkeypatch.delenv("CC", raising=False)


@pytest.mark.full
def test_pip_installs_from_git(tmp_path, as_a_user):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    # The wheel's optimised build is enough, and this one takes half the time.
    prefix = new_environment(tmp_path / "venv", f"git+file://{ROOT}", "--config-settings", "cmake.build-type=None")
    assert_python_does_the_job(prefix, tmp_path)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Made as doc/python.md says, from $AIRC_WHEEL if that names one that `pip wheel` has built."""
    folder = tmp_path_factory.mktemp("wheel")
    tools = new_environment(folder / "tools", "auditwheel", "patchelf") / "bin"
    if not (built := os.environ.get("AIRC_WHEEL")):
        execute(tools / "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT, timeout=BUILD_SECONDS)
        (built,) = folder.glob("airc-*.whl")
    env = {"PATH": f"{tools}:{os.environ['PATH']}"}
    execute(tools / "auditwheel", "repair", "--wheel-dir", folder / "dist", built, env=env)
    (repaired,) = folder.glob("dist/airc-*-py3-none-manylinux*.whl")
    return repaired


@pytest.fixture(scope="module")
def wheel_prefix(wheel, tmp_path_factory):
    return new_environment(tmp_path_factory.mktemp("user") / "venv", f"{wheel}[cc]")


@pytest.mark.full
def test_the_wheel_needs_none_of_aircs_libraries(wheel_prefix, tmp_path, as_a_user):
    needed = re.findall(r"NEEDED.*\[(.*)\]", execute("readelf", "--dynamic", wheel_prefix / "bin/airc").stdout)
    assert "libc.so.6" in needed
    assert [name for name in needed if not re.fullmatch(SYSTEM_LIBRARIES, name)] == []
    assert_python_does_the_job(wheel_prefix, tmp_path)


@pytest.mark.full
def test_the_extra_cc_runs_models_where_there_is_no_c_compiler(wheel_prefix, tmp_path, as_a_user):
    bare = {"PATH": str(tmp_path), "AIRC_CACHE": str(tmp_path / "a cache")}
    shutil.copy(DIGITS, tmp_path)
    expected = outputs_of(DIGITS, {"image": np.load(DIGIT_SAMPLE)})
    execute(wheel_prefix / "bin/python", "-c", WITHOUT_CC, DIGIT_SAMPLE, env=bare, cwd=tmp_path)
    assert_close([np.load(tmp_path / "native.npy"), np.load(tmp_path / "generic.npy")], 2 * expected)

    words = ["generate", checkpoints.DECODERS / "llama_tied", "--tokens", "1,2,3", "--max-new-tokens", 8, "--json"]
    with_zig = execute(wheel_prefix / "bin/airc", *words, "--threads", 2, env=bare)
    assert json.loads(with_zig.stdout)["tokens"] == json_of(*words)["tokens"]
