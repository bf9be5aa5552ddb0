"""airc_add_model, from the installed package."""

import os
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import networks
from driver import DIGITS, ROOT, execute, require
from networks import LOOKUP_INPUTS
from oracle import assert_close, outputs_of

TWO_MODELS = """
find_package(Threads REQUIRED)
airc_add_model(first MODEL "models é/first one.onnx" DIMS rows=1:8)
airc_add_model(second MODEL "models é/second.onnx" CPU generic EMBED_WEIGHTS NO_THREADS MAX_RAM 64K DIMS rows=1:8)
add_executable(both two_models.cpp)
target_compile_options(both PRIVATE -std=c++11 -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(both PRIVATE first second Threads::Threads)
"""


def configure(project, prefix, lines, *options, languages="C", status=0):
    head = f"cmake_minimum_required(VERSION 3.22)\nproject(user LANGUAGES {languages})\nfind_package(air REQUIRED)\n"
    (project / "CMakeLists.txt").write_text(head + lines, encoding="utf-8")
    words = ["-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={prefix}", *options]
    return execute("cmake", *words, status=status)


def build(project):
    """Returns the models that were compiled."""
    return sorted(re.findall(r"Compiling the model (\w+)", execute("cmake", "--build", project / "build").stdout))


@pytest.mark.parametrize("generator", ["Ninja", pytest.param("Unix Makefiles", marks=pytest.mark.full)])
def test_two_models_link_run_in_two_threads_and_follow_their_files(installed, tmp_path, generator):
    def check():
        scores = np.array(execute(tmp_path / "build/both").stdout.split(), np.float32).reshape(2, 3, 5)
        assert_close(list(scores), [outputs_of(model, LOOKUP_INPUTS)[0] for model in (first, second)])

    def touch(file):
        time.sleep(0.02)  # A file system's clock is coarse.
        os.utime(file)

    (tmp_path / "models é").mkdir()
    external = {"save_as_external_data": True, "location": "first one.data", "size_threshold": 0}
    first = networks.lookup().save(tmp_path / "models é/first one.onnx", **external)
    second = networks.lookup(40).save(tmp_path / "models é/second.onnx")
    shutil.copy(Path(__file__).with_name("two_models.cpp"), tmp_path)
    configure(tmp_path, installed, TWO_MODELS, "-G", generator, languages="C CXX")
    assert build(tmp_path) == ["first", "second"]
    check()
    assert build(tmp_path) == []

    touch(networks.lookup(12).save(second))
    assert build(tmp_path) == ["second"]
    data = first.with_name(external["location"])
    (np.fromfile(data, np.float32) * 2).tofile(data)
    touch(data)
    assert build(tmp_path) == ["first"]
    check()


@pytest.mark.full
def test_a_model_builds_as_cuda(installed, tmp_path):
    require("nvcc")
    (tmp_path / "main.c").write_text(
        '#include "net.h"\nint main(void) { return net_run(0, 0, 0) != NET_ERROR_ARGUMENT; }'
    )
    lines = f'airc_add_model(net MODEL "{DIGITS}" TARGET cuda)\nadd_executable(app main.c)\n'
    configure(tmp_path, installed, lines + "target_link_libraries(app PRIVATE net)", languages="C CUDA")
    assert build(tmp_path) == ["net"]
    execute(tmp_path / "build/app")
    assert b"sm_80" in (tmp_path / "build/libnet.a").read_bytes()


def test_the_manuals_project_classifies_a_digit(installed, tmp_path):
    page = (ROOT / "doc/cmake.md").read_text()
    for language, file in {"cmake": "CMakeLists.txt", "c": "main.c"}.items():
        (tmp_path / file).write_text(re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)[0])
    shutil.copy(DIGITS, tmp_path / "net.onnx")
    execute("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={installed}")
    build(tmp_path)
    printed = np.array(execute(tmp_path / "build/app").stdout.split(), np.float32)
    assert_close([printed[None]], outputs_of(DIGITS, {"image": np.zeros((1, 1, 8, 8), np.float32)}))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("net", "MODEL is missing"),
        ("my-net MODEL m.onnx", "letters, digits"),
        ("net FAST MODEL m.onnx", "unknown arguments: FAST"),
        ("net MODEL m.onnx CPU z80", "z80"),
        ("net MODEL m.onnx TARGET cuda", "add CUDA"),
        ("net MODEL m.onnx OPTIONS --cpu avx2", "an argument of its own"),
    ],
)
def test_a_wrong_call_fails_the_configuration(installed, tmp_path, arguments, cause):
    said = configure(tmp_path, installed, f"airc_add_model({arguments})", status=1).stderr
    assert cause in " ".join(said.split())
