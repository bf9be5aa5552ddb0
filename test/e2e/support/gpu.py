"""Runs what airc generates for a GPU on the stand-in of test/cuda."""

import os
import tempfile
from pathlib import Path
from unittest import mock

from driver import ROOT, compile_model, execute, run_program

NVCC = ROOT / "test/cuda/nvcc"
CUDA = ["--target", "cuda"]
# One order alone hides some missing barriers and waits.
ORDERS = ["forward", "reverse"]
STRICT = "-O0 -Wall -Wextra -Werror"
SANITIZED = "-fsanitize=address,undefined -fno-sanitize-recover=all"


def stand_in(order="forward", flags="", **settings):
    """The environment for airc, make and the programs that they build."""
    named = {f"CUDA_STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}
    return {"NVCC": str(NVCC), "CUDA_STAND_IN_FLAGS": f"{STRICT} {flags}", "CUDA_STAND_IN_ORDER": order} | named


def make_program(folder, flags=""):
    execute("make", "-C", folder, "net", env=stand_in(flags=flags))
    return folder


def build(model, folder, *options, flags=""):
    return make_program(compile_model(model, folder, *CUDA, *options), flags)


def outputs(folder, inputs, order="forward", **settings):
    with mock.patch.dict(os.environ, stand_in(order, **settings)):
        return run_program(folder, inputs)


def calls_of(*command, **settings):
    """The lines that the stand-in logs while the command runs."""
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        execute(*command, env=stand_in(log=log, **settings))
        return log.read_text().splitlines()
