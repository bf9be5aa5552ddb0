"""Runs airc and what it generates, as a user would."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[3]
AIRC = Path(os.environ.get("AIRC") or ROOT / "build/airc").absolute()
DIGITS = ROOT / "tools/digits/digits.onnx"
DIGITS_INT8 = ROOT / "tools/digits/digits_int8.onnx"
DIGIT_SAMPLE = ROOT / "tools/digits/sample.npy"
STRICT_CFLAGS = "-O2 -Wall -Wextra -Werror -DAIRC_MIN_TASKS=0"
SANITIZED = f"CFLAGS={STRICT_CFLAGS} -O1 -fsanitize=address,undefined -fno-sanitize-recover=all"
# Runs any --cpu here. Instructions that this processor lacks get their portable form, and AMX always its model.
ANY_CPU = {"CFLAGS": "-O1 -Wall -Werror -DAIRC_MIN_TASKS=0 -DAIRC_ANY_CPU -DAIRC_TILE_MODEL"}
HANG_SECONDS = 900


def execute(*command, status=0, env=None, cwd=None, typed="", timeout=HANG_SECONDS):
    """Asserts the exit status, unless it is None. `env` adds to the environment."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | (env or {}),
        cwd=cwd,
        input=typed,
        timeout=timeout,
    )
    if status is not None and result.returncode != status:
        pytest.fail(f"{shlex.join(words)}\nexited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def airc(*arguments, **options):
    return execute(AIRC, *arguments, **options)


def json_of(*arguments, **options):
    return json.loads(airc(*arguments, **options).stdout)


def error_of(*arguments, **options):
    """Asserts that airc fails with exactly one error and no results, and returns the error."""
    result = airc(*arguments, status=1, **options)
    assert result.stdout == ""
    assert result.stderr.startswith("error: ")
    assert all(line.startswith(" ") for line in result.stderr.splitlines()[1:]), result.stderr
    return result.stderr


def require(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def has_feature(name):
    """Whether Linux lists it for this processor."""
    return Path("/proc/cpuinfo").exists() and name in Path("/proc/cpuinfo").read_text().split()


def build_folder():
    if not (AIRC.parent / "cmake_install.cmake").exists():
        pytest.skip("$AIRC is not in a build folder, so there is nothing to install")
    return AIRC.parent


def compile_model(model, folder, *options, name="net"):
    airc("compile", model, "-o", folder, "--name", name, *options)
    return folder


def make(folder, *arguments):
    execute("make", "-C", folder, *arguments)
    return folder


def manifest(folder):
    return json.loads((folder / "net.json").read_text(encoding="utf-8"))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def save_inputs(inputs, folder):
    files = {name: Path(folder, f"input_{index}.npy") for index, name in enumerate(inputs)}
    for name, file in files.items():
        np.save(file, inputs[name])
    return files


def input_options(files):
    return [word for name, file in files.items() for word in ("--input", f"{name}={file}")]


def load_outputs(folder):
    count = len(list(Path(folder).glob("output_*.npy")))
    return [np.load(Path(folder, f"output_{index}.npy")) for index in range(count)]


def run_model(model, inputs, *options, env=None):
    """Returns the outputs of `airc run`."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch, "outputs")
        airc("run", model, *input_options(save_inputs(inputs, scratch)), "--output-dir", outputs, *options, env=env)
        return load_outputs(outputs)


def run_program(folder, inputs, threads=1):
    """Returns the outputs of the program in a built folder. The inputs must be in the model's order."""
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--weights", folder / "net.weights", "--threads", threads, "--output-dir", scratch]
        execute(folder / "net", *options, *save_inputs(inputs, scratch).values())
        return load_outputs(scratch)
