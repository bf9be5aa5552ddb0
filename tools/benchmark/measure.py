"""Compiles the models, times their programs, and measures the machine's limits."""

import json
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmark import models
from benchmark.rows import Row

AIRC = Path(os.environ.get("AIRC") or models.ROOT / "build/airc")
ROUND_MS = 250
MIN_ITERATIONS = 3

Command = Sequence[str | Path]


class BenchmarkError(Exception):
    pass


@dataclass(frozen=True)
class Limits:
    flops_per_s: float
    bytes_per_s: float


@dataclass(frozen=True)
class Build:
    folder: Path
    airc_seconds: float
    cc_seconds: float

    def command(self, inputs: Command) -> Command:
        return [self.folder / "net", "--weights", self.folder / "net.weights", "--json", *inputs]

    def manifest(self) -> Any:
        return json.loads((self.folder / "net.json").read_text(encoding="utf-8"))


def run(command: Command) -> str:
    # Linux counts a parent's resident memory in its child's peak, so a small shell stands between the two.
    result = subprocess.run(["sh", "-c", '"$@"; exit', "sh", *command], capture_output=True, text=True)
    if result.returncode != 0:
        raise BenchmarkError(f"{shlex.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def seconds(command: Command) -> float:
    start = time.perf_counter()
    run(command)
    return time.perf_counter() - start


def c_compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or "cc")


def measure_limits(thread_counts: Sequence[int]) -> dict[int, Limits]:
    """Every profile measures the machine, for its roofline."""
    profile: Command = [AIRC, "profile", models.location(models.DIGITS), "--iterations", "1", "--json"]
    machines = {count: json.loads(run([*profile, "--threads", str(count)]))["machine"] for count in thread_counts}
    return {count: Limits(at["gflops_per_s"] * 1e9, at["gb_per_s"] * 1e9) for count, at in machines.items()}


def best_limits(samples: Sequence[dict[int, Limits]]) -> dict[int, Limits]:
    """A shared machine drifts, and a limit is the best that it ever did."""
    seen = {count: [sample[count] for sample in samples if count in sample] for count in samples[0]}
    return {
        count: Limits(max(at.flops_per_s for at in limits), max(at.bytes_per_s for at in limits))
        for count, limits in seen.items()
    }


def build(model: Path, folder: Path, *options: str) -> Build:
    """Compiles with every dimension left symbolic."""
    files = model.glob("*.safetensors") if model.is_dir() else model.parent.glob(f"{model.name}*")
    for path in files:  # Time the compiler, not the disk.
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass
    airc_seconds = seconds([AIRC, "compile", model, "-o", folder, "--name", "net", *options])
    return Build(folder, airc_seconds, seconds(["env", "CCACHE_DISABLE=1", "make", "-C", folder, "net"]))


def rebuild(compiled: Build, compiler: str) -> Build:
    """The same source and weights, through another C compiler."""
    usual, wanted = (shutil.which(name) for name in (c_compiler()[0], compiler))
    if usual and wanted and Path(usual).samefile(wanted):
        return compiled
    folder = compiled.folder.with_name(f"{compiled.folder.name}_{compiler}")
    shutil.copytree(compiled.folder, folder, copy_function=os.link, ignore=shutil.ignore_patterns("net", "*.o"))
    return Build(folder, compiled.airc_seconds, seconds(["make", "-C", folder, f"CC={compiler}", "net"]))


def time_side(command: Command, threads: int, iterations: int, outputs: Path) -> dict[str, float]:
    shutil.rmtree(outputs, ignore_errors=True)
    outputs.mkdir()
    options: Command = ["--threads", str(threads), "--iterations", str(iterations), "--output-dir", outputs]
    report: dict[str, float] = json.loads(run([*command, *options]))
    return report


def iterations_for(run_ms: float) -> int:
    return max(MIN_ITERATIONS, round(ROUND_MS / run_ms))


def save_inputs(row: Row, folder: Path) -> list[Path]:
    files = []
    for name, value in row.inputs().items():
        files.append(folder / f"{name}.npy")
        np.save(files[-1], value)
    return files


def relative_error(actual: Any, expected: Any) -> float:
    if actual.shape != expected.shape or not np.isfinite(actual).all() or not np.isfinite(expected).all():
        return float("inf")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def compare_outputs(ours: Path, theirs: Path) -> float:
    return max(relative_error(np.load(ours / file.name), np.load(file)) for file in theirs.glob("output_*.npy"))


def distance(outputs: Path, exact: Path) -> float:
    return float(np.linalg.norm(np.load(outputs / "output_0.npy") - np.load(exact / "output_0.npy")))
