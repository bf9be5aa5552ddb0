"""Builds a model into a bare-metal firmware, and runs that under qemu."""

import json
import re
import statistics
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark import measure, models

Arrays = list[NDArray[Any]]
Inputs = Mapping[str, NDArray[Any]]

BOARD = models.ROOT / "doc/firmware"
CFLAGS = "-O2 -Wall -Wextra -Werror -mthumb -ffunction-sections -fdata-sections -fno-math-errno"
# The compiler's routines for floats, and so any of libm's, which call them.
FLOAT_ROUTINE = re.compile(r"__aeabi_([fd]\w+|\w+2[fd])")


@dataclass(frozen=True)
class Core:
    machine: str
    flags: str
    memory: int  # The board has this much of both flash and RAM.


CORES = {
    "M0": Core("mps2-an385", "-mcpu=cortex-m0", 4 << 20),
    "M4": Core("mps2-an386", "-mcpu=cortex-m4 -mfloat-abi=soft", 4 << 20),
    "M7": Core("mps2-an500", "-mcpu=cortex-m7 -mfloat-abi=hard", 4 << 20),
    "M55": Core("mps3-an547", "-mcpu=cortex-m55 -mfloat-abi=hard", 512 << 10),
}


@dataclass(frozen=True)
class Result:
    outputs: list[Arrays]  # Of each run.
    instructions: float  # The mean of the runs.
    flash: int  # The model's code and weights.
    stack: int  # The whole firmware's.
    float_routines: list[str]


def empty_tensors(entries: Sequence[Any]) -> Arrays:
    def dtype(name: str) -> str:
        return name if name == "bool" else f"{name[0]}{int(name[1:]) // 8}"

    return [np.empty(entry["shape"], dtype(entry["dtype"])) for entry in entries]


def build(folder: Path, core: Core, sizes: Sequence[int]) -> None:
    compiler = ["arm-none-eabi-gcc", *CFLAGS.split(), *core.flags.split()]
    measure.run([*compiler, "-c", folder / "net.c", "-o", folder / "net.o"])
    defines = [f"-DTENSOR_BYTES={','.join(map(str, sizes))}", f"-DTENSORS_SIZE={sum(-(-n // 8) * 8 for n in sizes)}"]
    sources = [Path(__file__).with_name("tiny_main.c"), BOARD / "board.c", folder / "net.o"]
    memory = f"-Wl,--defsym=flash_size={core.memory},--defsym=ram_size={core.memory},--gc-sections"
    link: measure.Command = [memory, "-T", BOARD / "board.ld", "-nostartfiles", "--specs=nano.specs", "-lm"]
    measure.run([*compiler, *defines, "-I", folder, "-I", BOARD, *sources, *link, "-o", folder / "firmware"])


def run(model: Path, folder: Path, core: Core, runs: Sequence[Inputs], *options: str) -> Result:
    """Any state lasts from run to run. With `-icount`, qemu's clock counts instructions."""
    measure.run([measure.AIRC, "compile", model, "-o", folder, "--name", "net", "--embed-weights", *options])
    manifest = json.loads((folder / "net.json").read_text(encoding="utf-8"))
    inputs, outputs = empty_tensors(manifest["inputs"]), empty_tensors(manifest["outputs"])
    build(folder, core, [array.nbytes for array in inputs + outputs])

    (folder / "inputs.bin").write_bytes(b"".join(array.tobytes() for given in runs for array in given.values()))
    qemu = f"qemu-system-arm -machine {core.machine} -display none -semihosting -icount shift=0 -kernel firmware"
    ran = subprocess.run(qemu.split(), cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if ran.returncode != 0:
        raise measure.BenchmarkError(f"{model} failed on {core.machine}:\n{ran.stderr}")

    def said(name: str) -> list[int]:
        return [int(number) for number in re.findall(rf"^{name} (\d+)$", ran.stderr, re.MULTILINE)]

    with (folder / "outputs.bin").open("rb") as file:
        results = [[np.fromfile(file, own.dtype, own.size).reshape(own.shape) for own in outputs] for _ in runs]
    symbols = measure.run(["arm-none-eabi-nm", "--just-symbols", folder / "firmware"]).split()
    return Result(
        outputs=results,
        instructions=statistics.mean(said("run")) / said("million")[0] * 1e6,
        flash=int(measure.run(["arm-none-eabi-size", folder / "net.o"]).splitlines()[1].split()[0]),
        stack=said("stack")[0],
        float_routines=[symbol for symbol in symbols if FLOAT_ROUTINE.fullmatch(symbol)],
    )
