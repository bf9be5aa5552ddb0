"""A step of Adam on all weights, beside eager PyTorch. Each side is called from Python, in its own process."""

import json
import pickle
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import airc
from benchmark import measure, report

# The least that PyTorch's time over airc's should be.
MODELS = ("mlp", "resnet18", "minilm", "unet", "lstm", "mobilenetv2")
LEARNING_RATE = 1e-5
WARM_UP_STEPS = 3
SECONDS = 1.0


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def torch_stepper(folder: Path, threads: int) -> Callable[[], Callable[[], float]]:
    import torch

    from benchmark import training_cases

    torch.set_num_threads(threads)
    # What PyTorch loads on first use is no part of a step's memory.
    small = training_cases.mlp()
    small.stepper(torch.optim.Adam(small.module.parameters()))()
    torch.load(folder / "case.pt", weights_only=False, map_location="meta")

    def load() -> Callable[[], float]:
        case = torch.load(folder / "case.pt", weights_only=False)
        step: Callable[[], float] = case.stepper(torch.optim.Adam(case.module.parameters(), LEARNING_RATE))
        return step

    return load


def airc_stepper(folder: Path, threads: int) -> Callable[[], Callable[[], float]]:
    def load() -> Callable[[], float]:
        loss, inputs, labels = pickle.loads((folder / "batch.pickle").read_bytes())
        model = airc.compile(folder / "model.onnx", threads=threads, train="/", loss=loss, dims={"batch": len(labels)})
        return lambda: model.train_step(inputs, labels, LEARNING_RATE)

    return load


def run_side(side: str, folder: Path, threads: int) -> None:
    load = (torch_stepper if side == "torch" else airc_stepper)(folder, threads)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_bytes("VmRSS")
    step = load()
    losses = [step() for _ in range(WARM_UP_STEPS)]
    times: list[float] = []
    while len(times) < measure.MIN_ITERATIONS or sum(times) < SECONDS:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    print(
        json.dumps({"ms": 1000 * statistics.median(times), "bytes": resident_bytes("VmHWM") - before, "losses": losses})
    )


def prepare(name: str, folder: Path) -> None:
    import torch

    from benchmark import training_cases

    case = getattr(training_cases, name)()
    case.export(folder / "model.onnx")
    torch.save(case, folder / "case.pt")
    inputs = {key: tensor.numpy() for key, tensor in case.inputs.items()}
    (folder / "batch.pickle").write_bytes(pickle.dumps((case.loss, inputs, case.labels.numpy())))


def row(name: str, threads: int, rounds: int, folder: Path) -> list[object]:
    def side(which: str) -> dict[str, float]:
        result: dict[str, float] = json.loads(
            measure.run([sys.executable, "-m", __name__, which, folder, str(threads)])
        )
        return result

    theirs, ours = zip(*((side("torch"), side("airc")) for _ in range(rounds)), strict=True)
    if not np.allclose(ours[0]["losses"], theirs[0]["losses"], rtol=1e-3):
        raise measure.BenchmarkError(
            f"{name} has the losses {ours[0]['losses']}, but PyTorch's are {theirs[0]['losses']}"
        )
    ms, megabytes = (
        [statistics.median(run[key] for run in runs) / unit for runs in (ours, theirs)]
        for key, unit in [("ms", 1), ("bytes", 1e6)]
    )
    return [
        name,
        threads,
        *(f"{value:.4g}" for value in ms),
        f"{ms[1] / ms[0]:.2f}x",
        *(f"{value:.1f}" for value in megabytes),
    ]


def benchmark(names: Sequence[str], thread_counts: Sequence[int], rounds: int, scratch: Path) -> None:
    rows = []
    for name in names:
        prepare(name, scratch)
        rows += [row(name, threads, rounds, scratch) for threads in thread_counts]
    print(report.table(["Model", "Threads", "airc ms", "PyTorch ms", "Ratio", "airc MB", "PyTorch MB"], rows))


if __name__ == "__main__":
    run_side(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
