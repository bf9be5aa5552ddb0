"""What each .tflite model in a folder costs on emulated microcontrollers, with TFLite Micro as the oracle."""

import json
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmark import firmware, measure, report

RUNS = 100
ARENA_BYTES = 1 << 24
BUILDS = [("M4", "cortex-m4"), ("M55", "cortex-m55"), ("M4", "generic")]


@dataclass(frozen=True)
class Peer:
    instructions: dict[str, float]  # CMSIS-NN's, by core.
    activations: int  # TFLite Micro's bytes.


# MLPerf Tiny's models. doc/embedded.md says how these were measured.
PEERS = {
    "ad01_int8": Peer({"M4": 0.580e6, "M55": 0.147e6}, 768),
    "kws_ref_model": Peer({"M4": 7.84e6, "M55": 1.78e6}, 16_000),
    "pretrainedResnet_quant": Peer({"M4": 29.87e6, "M55": 4.80e6}, 49_152),
    "vww_96_int8": Peer({"M4": 24.71e6, "M55": 6.42e6}, 73_728),
}


def micro_outputs(model: Path, runs: Sequence[firmware.Inputs], count: int) -> list[firmware.Arrays]:
    from tflite_micro.python.tflite_micro import runtime  # Only Linux on x86-64 has it.

    interpreter = runtime.Interpreter.from_file(str(model), arena_size=ARENA_BYTES)
    results = []
    for inputs in runs:
        for index, array in enumerate(inputs.values()):
            interpreter.set_input(array, index)
        interpreter.invoke()
        results.append([np.array(interpreter.get_output(index)) for index in range(count)])
    return results


def random_runs(entries: Sequence[Any]) -> list[firmware.Inputs]:
    """Noise of full range saturates a model's outputs, so most runs have less."""
    draw = np.random.default_rng(0)

    def noise(like: Any) -> Any:
        values = draw.uniform(-1, 1) / 2 + draw.uniform(-1, 1, like.shape) * draw.random()
        return (values if like.dtype.kind == "f" else np.clip(values * 128, -128, 127)).astype(like.dtype)

    tensors = firmware.empty_tensors(entries)
    return [{entry["name"]: noise(own) for entry, own in zip(entries, tensors, strict=True)} for _ in range(RUNS)]


def agree(ours: Sequence[firmware.Arrays], theirs: Sequence[firmware.Arrays]) -> bool:
    pairs = [pair for run in zip(ours, theirs, strict=True) for pair in zip(*run, strict=True)]
    return all(measure.relative_error(a, b) < 1e-4 if a.dtype.kind == "f" else np.array_equal(a, b) for a, b in pairs)


def info(model: Path, *options: str) -> Any:
    return json.loads(measure.run([measure.AIRC, "info", model, "--json", *options]))


def least_ram(model: Path, cpu: str) -> int:
    command: measure.Command = [measure.AIRC, "info", model, "--cpu", cpu, "--max-ram", "1"]
    refusal = subprocess.run(command, capture_output=True, text=True).stderr
    return int(re.findall(r"it needs (\d+) bytes of RAM", refusal)[0])


def model_rows(model: Path, scratch: Path) -> list[list[object]]:
    """Each build as it is, and then in half of the peer's workspace, or else in the least that it can have."""
    measure.run([measure.AIRC, "compile", model, "-o", scratch, "--name", "net", "--cpu", "generic"])
    manifest = json.loads((scratch / "net.json").read_text(encoding="utf-8"))
    runs = random_runs(manifest["inputs"])
    expected = micro_outputs(model, runs, len(manifest["outputs"]))
    tensors = sum(own.nbytes for own in firmware.empty_tensors(manifest["inputs"] + manifest["outputs"]))
    peer = PEERS.get(model.stem)
    rows: list[list[object]] = []
    for core, cpu in BUILDS:
        plain, least = info(model, "--cpu", cpu)["ram_bytes"], least_ram(model, cpu)
        halved = max(least, tensors + peer.activations // 2 if peer else 0)
        for limit in [[], ["--max-ram", str(halved)]] if halved < plain and cpu != "generic" else [[]]:
            result = firmware.run(model, scratch, firmware.CORES[core], runs, "--cpu", cpu, *limit)
            if not agree(result.outputs, expected):
                raise measure.BenchmarkError(f"{model.name} differs from TFLite Micro on the {core}, as {cpu} {limit}")
            ram = info(model, "--cpu", cpu, *limit)["ram_bytes"]
            ratio = f"{peer.instructions[core] / result.instructions:.2f}x" if peer else ""
            sizes = [f"{size:,}" for size in (result.flash, ram, ram - tensors, result.stack)]
            options = f"`{' '.join([cpu, *limit])}`"
            rows.append([model.stem, core, options, f"{result.instructions / 1e6:.3f}", ratio, *sizes])
    return rows


def benchmark(folder: Path, scratch: Path) -> None:
    files = sorted(folder.glob("*.tflite"))
    if not files:
        raise measure.BenchmarkError(f"{folder} has no .tflite file")
    header = ["Model", "Core", "`--cpu`", "Million instructions", "CMSIS-NN's over airc's"]
    rows = [row for file in files for row in model_rows(file, scratch)]
    print(report.table([*header, "Flash", "RAM", "Of that, workspace", "Stack"], rows))
    print(f"\nEvery build gave TFLite Micro's outputs on {RUNS} random inputs. Instructions are not cycles.")
