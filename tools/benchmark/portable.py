"""What portability costs: a library for many processors beside each one's own, and WebAssembly beside SSE2."""

import json
import statistics
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmark import measure, models, report
from benchmark.rows import ROWS, Row
from benchmark.session import interleave
from benchmark.tags import summary

TIMED_ROWS = [ROWS["minilm128"], ROWS["minilm128_int8"], ROWS["mobilenetv2"]]
WASM_ROWS = [ROWS["minilm16"], ROWS["minilm128"]]
# Each list holds its last processor's kernels, and none that are faster.
LISTS = {"sse2": "generic,sse2", "avx2": "sse2,avx2", "native": "x86"}
TOLERANCE = 1e-4


def timer(build: measure.Build, row: Row, threads: int, scratch: Path) -> Callable[[], float]:
    def median_ms(iterations: int) -> float:
        command = build.command(measure.save_inputs(row, scratch))
        return measure.time_side(command, threads, iterations, scratch / "outputs")["median_ms"]

    return partial(median_ms, measure.iterations_for(median_ms(2)))


def ratio_cells(base: Callable[[], float], other: Callable[[], float], rounds: int) -> list[str]:
    """The base's time, and the other's speed over the base's."""
    times = interleave({"base": base, "other": other}, rounds)
    ratios = [first / second for first, second in zip(times["base"], times["other"], strict=True)]
    return [f"{statistics.median(times['base']):.4g}", summary(ratios)]


def list_cells(row: Row, cpu: str, thread_counts: Sequence[int], rounds: int, scratch: Path) -> list[list[object]]:
    print(f"Timing {row.title}, --cpu {LISTS[cpu]}", file=sys.stderr)
    builds = [measure.build(models.fetch(row.model), scratch / name, "--cpu", name) for name in (cpu, LISTS[cpu])]
    own, listed = ((build.folder / "net.weights").stat().st_size for build in builds)
    return [
        [
            *(row.title, f"`{LISTS[cpu]}`", f"`{builds[0].manifest()['target']}`", threads),
            *ratio_cells(timer(builds[0], row, threads, scratch), timer(builds[1], row, threads, scratch), rounds),
            f"{listed / own:.2f}",
        ]
        for threads in thread_counts
    ]


def wasm_cells(row: Row, native: measure.Build, web: Path, rounds: int, scratch: Path) -> list[object]:
    print(f"Timing {row.title} in Node", file=sys.stderr)
    inputs = {name: {"values": value.ravel().tolist(), "shape": value.shape} for name, value in row.inputs().items()}
    (web / "inputs.json").write_text(json.dumps(inputs), encoding="utf-8")
    command: measure.Command = ["node", Path(__file__).with_name("wasm_timer.mjs"), web]
    cells = ratio_cells(timer(native, row, 1, scratch), lambda: float(measure.run(command)), rounds)
    wanted = np.load(scratch / "outputs/output_0.npy")
    if measure.relative_error(np.fromfile(web / "output", np.float32).reshape(wanted.shape), wanted) > TOLERANCE:
        raise measure.BenchmarkError(f"{row.title}: the outputs of WebAssembly and SSE2 differ")
    return [row.title, *cells, f"{(web / 'net.wasm').stat().st_size:,}"]


def benchmark(thread_counts: Sequence[int], rounds: int, scratch: Path) -> None:
    lists = [
        line for row in TIMED_ROWS for cpu in LISTS for line in list_cells(row, cpu, thread_counts, rounds, scratch)
    ]
    model, web = models.fetch(WASM_ROWS[0].model), scratch / "web"
    native = measure.build(model, scratch / "sse2", "--cpu", "sse2")
    measure.run([measure.AIRC, "compile", model, "-o", web, "--name", "net", "--cpu", "wasm"])
    measure.run(["make", "-C", web])
    (web / "package.json").write_text('{"type": "module"}', encoding="utf-8")
    modules = [wasm_cells(row, native, web, rounds, scratch) for row in WASM_ROWS]
    print(
        f"{report.processor()}, Node {measure.run(['node', '--version']).strip()}. "
        f"Each figure is the median of {rounds} rounds, and their range.",
        report.table(["Model", "List", "Beside", "Threads", "Its ms", "The list's speed", "Its weights' size"], lists),
        report.table(["Model", "SSE2, ms", "WebAssembly's speed", "net.wasm, bytes"], modules),
        sep="\n\n",
    )
