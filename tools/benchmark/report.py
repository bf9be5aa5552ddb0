"""The results as Markdown."""

import importlib.metadata
import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmark.measure import Build, Limits, Result, c_compiler, run

MB = 1e6


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["| " + " | ".join(map(str, cells)) + " |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return name[1] if name else platform.machine()


def machine() -> str:
    return f"{processor()}; {run([*c_compiler(), '--version']).splitlines()[0]}"


def speed(ratios: Sequence[float]) -> str:
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def introduction(rounds: int) -> str:
    return (
        f"{machine()}; ONNX Runtime {importlib.metadata.version('onnxruntime')}, called from Python.\n"
        "Batch 1, float32; airc compiles each model once, with symbolic dimensions.\n"
        f"Speed is ONNX Runtime's time over airc's: the median of {rounds} interleaved rounds, and their range.\n"
        "Error is the largest difference between the two, over the largest output."
    )


def speed_table(results: Sequence[Result], limits: dict[int, Limits]) -> str:
    def cells(result: Result) -> list[object]:
        ours, theirs = ([report["median_ms"] for report in side] for side in (result.ours, result.theirs))
        ratios = [their / our for our, their in zip(ours, theirs, strict=True)]
        medians = [statistics.median(ours), statistics.median(theirs)]
        peak_ms = 1e3 * result.flops / limits[result.threads].flops_per_s
        return [
            result.row.title,
            f"{result.flops / 1e9:.3g}",
            result.threads,
            *(f"{median:.4g}" for median in medians),
            speed(ratios),
            " / ".join(f"{peak_ms / median:.0%}" for median in medians),
            f"{result.error:.1e}",
            result.peer_settings,
        ]

    header = ["Model", "GFLOP", "Threads", "airc, ms", "ORT, ms", "Speed", "Share of FMA peak, airc / ORT", "Error"]
    return table([*header, "ORT's fastest settings"], map(cells, results))


def memory_table(results: Sequence[Result]) -> str:
    def cells(result: Result) -> list[object]:
        weights, workspace = result.ours[0]["weights_bytes"], result.ours[0]["workspace_bytes"]
        ours, theirs = (max(report["peak_rss_bytes"] for report in side) for side in (result.ours, result.theirs))
        sizes = (weights, workspace, ours, ours - weights - workspace, theirs)
        return [result.row.title, result.threads, *(f"{size / MB:.1f}" for size in sizes)]

    sizes = ["Weights", "Workspace", "Peak RSS", "RSS less weights and workspace", "ORT and Python, peak RSS"]
    return table(["Model", "Threads", *(f"{size}, MB" for size in sizes)], map(cells, results))


def build_table(builds: dict[str, Build]) -> str:
    rows = ([model, f"{build.airc_seconds:.2f}", f"{build.cc_seconds:.1f}"] for model, build in builds.items())
    return table(["Model", "airc compile, s", "C compiler, s"], rows)


def limits_table(limits: dict[int, Limits]) -> str:
    rows = ([threads, f"{at.flops_per_s / 1e9:.0f}", f"{at.bytes_per_s / 1e9:.1f}"] for threads, at in limits.items())
    return table(["Threads", "FMA peak, GFLOP/s", "Read bandwidth, GB/s"], rows)
