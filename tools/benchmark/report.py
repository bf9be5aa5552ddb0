"""The results as Markdown."""

import platform
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmark.measure import c_compiler, run
from benchmark.results import Comparison, Run, Timing, merged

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


def ratio_cell(row: Comparison) -> str:
    return speed(row.ratios) + ", **wrong outputs**" * (not row.correct)


def figure(row: Comparison, side: Timing) -> str:
    milliseconds = statistics.median(side.ms)
    return f"{1e3 * row.tokens / milliseconds:.1f} tokens/s" if row.tokens else f"{milliseconds:.4g} ms"


def introduction(runs: Sequence[Run]) -> str:
    names = dict.fromkeys(name for each in runs for name in (each.machine, *each.peers))
    rows = [row for row, _ in merged(runs)]
    rounds = " or ".join(map(str, sorted({len(row.ours.ms) for row in rows})))
    lines = [
        "; ".join(names) + ".",
        f"A ratio is the fastest peer's time over airc's: the median of {rounds} interleaved rounds, and their range.",
        "The limit is the FMA peak in float32 or, for decode, the read bandwidth.",
        "Memory is airc's peak, and what the peer holds after loading and running, less Python's own.",
    ]
    if any("decode at" in row.title and row.table == "main" for row in rows):
        lines.append("For the 1B shape, each side fills its cache once, and every round decodes from that depth again.")
    return "\n".join(lines)


def main_table(rows: Sequence[tuple[Comparison, Run]]) -> str:
    def cells(row: Comparison, source: Run) -> list[object]:
        share = row.share(source.limits[row.threads])
        ours, theirs = row.ours.resident_bytes, row.peer.resident_bytes
        return [
            row.title,
            row.threads,
            figure(row, row.ours),
            row.peer.name,
            figure(row, row.peer),
            ratio_cell(row),
            f"{share:.0%}" if share else "",
            f"{ours / MB:.0f} / {theirs / MB:.0f}",
        ]

    header = ["Workload", "Threads", "airc", "Fastest peer", "Peer", "Ratio", "airc's share of the limit"]
    return table([*header, "Resident MB, airc / peer"], (cells(*pair) for pair in rows))


def tally(rows: Sequence[Comparison]) -> str:
    smaller = sum(row.ours.resident_bytes < row.peer.resident_bytes for row in rows)
    faster = sum(row.correct and row.ratio >= 1 for row in rows)
    text = f"Of {len(rows)} rows, {faster} are faster and {smaller} use less memory."
    if errors := [row.error for row in rows if not row.tokens]:
        text += f" The outputs of ONNX models differ from the peers' by at most {max(errors):.1e} of the largest."
    return text


def own_cells(row: Comparison) -> list[object]:
    return [figure(row, row.ours), figure(row, row.peer), ratio_cell(row)]


def precision_table(rows: Sequence[Comparison]) -> str:
    def cells(row: Comparison) -> list[object]:
        ours, theirs, ratio = own_cells(row)
        errors = [f"{side.error:.1e}" for side in (row.ours, row.peer)]
        return [row.title, row.threads, ours, errors[0], row.peer.name, theirs, errors[1], ratio]

    header = ["Workload", "Threads", "airc", "Its error", "Fastest peer", "Peer", "Its error", "Ratio"]
    return table(header, map(cells, rows))


def quantised_table(rows: Sequence[Comparison]) -> str:
    def cells(row: Comparison) -> list[object]:
        ours, theirs, ratio = own_cells(row)
        return [row.title, row.threads, ours, row.peer.name, theirs, ratio, f"{row.error:.2f}"]

    header = ["Workload", "Threads", "airc", "Fastest peer", "Peer", "Ratio"]
    return table([*header, "Distance from float, over ONNX Runtime's"], map(cells, rows))


def compilers_table(rows: Sequence[Comparison]) -> str:
    header = ["Workload", "Threads", "gcc", "clang", "clang's time over gcc's"]
    return table(header, ([row.title, row.threads, *own_cells(row)] for row in rows))


def threads_table(rows: Sequence[Comparison]) -> str:
    cores, many = rows[0].ours.name, rows[0].peer.name
    header = ["Workload", f"{cores}, one a core", many, f"Time of {many} over {cores}"]
    return table(header, ([row.title, *own_cells(row)] for row in rows))


def options_table(rows: Sequence[Comparison]) -> str:
    header = ["Option and workload", "Threads", "With it", "Without", "Speed"]
    return table(header, ([row.title, row.threads, *own_cells(row)] for row in rows))


def builds_table(runs: Sequence[Run]) -> str:
    builds = {name: seconds for each in runs for name, seconds in each.builds.items()}
    rows = ([name, f"{airc:.2f}", f"{cc:.1f}"] for name, (airc, cc) in builds.items())
    return table(["Model", "`airc compile`, s", "C compiler, s"], rows)


def limits_table(runs: Sequence[Run]) -> str:
    rows = (
        [number, threads, f"{at.flops_per_s / 1e9:.0f}", f"{at.bytes_per_s / 1e9:.1f}"]
        for number, each in enumerate(runs, 1)
        for threads, at in each.limits.items()
    )
    return table(["Run", "Threads", "FMA peak, GFLOP/s", "Read bandwidth, GB/s"], rows)


def render(runs: Sequence[Run]) -> str:
    parts = [introduction(runs)]
    if main := merged(runs, "main"):
        parts += [main_table(main), tally([row for row, _ in main])]
    for name, side_table in (
        ("precision", precision_table),
        ("quantised", quantised_table),
        ("compilers", compilers_table),
        ("threads", threads_table),
        ("options", options_table),
    ):
        if rows := [row for row, _ in merged(runs, name)]:
            parts.append(side_table(rows))
    return "\n\n".join([*parts, limits_table(runs), builds_table(runs)])
