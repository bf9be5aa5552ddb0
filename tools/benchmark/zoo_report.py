"""The zoo's results: as Markdown, and their distribution as a chart."""

import statistics
from collections.abc import Sequence
from pathlib import Path

from benchmark import chart
from benchmark.report import MB, own_cells, table
from benchmark.results import Comparison, Run, merged
from benchmark.zoo_architectures import ARCHITECTURES
from benchmark.zoo_models import FORMS

DYNAMIC_MARGIN = 1.15
WORST_ROWS = 12
NAMED_IN_CHART = 3


def rows_of(runs: Sequence[Run], form: str | None = None, sizes: str | None = None) -> list[Comparison]:
    """The slowest first."""
    rows = [row for row, _ in merged(runs, "zoo")]
    chosen = [row for row in rows if form in (None, parts(row)[1]) and sizes in (None, parts(row)[2])]
    return sorted(chosen, key=lambda row: row.ratio)


def parts(row: Comparison) -> list[str]:
    return row.title.split(", ")


def dynamic_costs(rows: Sequence[Comparison]) -> list[float]:
    """airc's time with symbolic sizes over its time with fixed ones, for each model that has both."""
    times = {tuple(parts(row)): row.ours.ms for row in rows}
    return [
        statistics.median(own / fixed for own, fixed in zip(ms, times[name, form, "fixed"], strict=True))
        for (name, form, sizes), ms in times.items()
        if sizes == "dynamic" and (name, form, "fixed") in times
    ]


def summary(label: str, rows: Sequence[Comparison]) -> list[object]:
    mean, costs = statistics.geometric_mean(row.ratio for row in rows), dynamic_costs(rows)
    return [
        label,
        len(rows),
        f"{mean:.2f}x",
        f"{rows[0].ratio:.2f}x",
        sum(row.ratio < 1 for row in rows),
        f"{sum(cost > DYNAMIC_MARGIN for cost in costs)} of {len(costs)}",
        sum(row.ours.resident_bytes > row.peer.resident_bytes for row in rows),
        sum(not row.correct for row in rows),
    ]


def cells(row: Comparison) -> list[object]:
    memory = f"{row.ours.resident_bytes / MB:.0f} / {row.peer.resident_bytes / MB:.0f}"
    return [row.title, *own_cells(row), memory, row.note]


def render(runs: Sequence[Run]) -> str:
    groups = {
        form + ", held out" * held: [
            row for row in rows_of(runs, form) if ARCHITECTURES[parts(row)[0]].is_held_out == held
        ]
        for held in (False, True)
        for form in FORMS
    }
    counts = ["Rows below 1x", f"Dynamic sizes cost over {DYNAMIC_MARGIN - 1:.0%}", "Rows with more memory", "Wrong"]
    every = rows_of(runs)
    shown = every[:WORST_ROWS] + [row for row in every[WORST_ROWS:] if not row.correct]
    names = dict.fromkeys(name for run in runs for name in (run.machine, *run.peers))
    sections = [
        "; ".join(names) + ". A ratio is ONNX Runtime's time over airc's, on one thread.",
        table(
            ["Form", "Rows", "Geometric mean", "Worst", *counts],
            (summary(label, rows) for label, rows in groups.items() if rows),
        ),
        table(["Worst rows", "airc", "ONNX Runtime", "Ratio", "Resident MB", "Slowest kernel"], map(cells, shown)),
    ]
    if failures := runs[-1].failures:
        sections.append(table(["Not measured", "Why"], failures.items()))
    return "\n\n".join(sections)


def draw(runs: Sequence[Run], path: Path) -> None:
    """A panel for each form, with its rows in rising order."""
    with chart.figure_in(path, height=3.2) as drawing:
        for form, axes in zip(FORMS, drawing.subplots(1, len(FORMS), sharey=True), strict=True):
            rows = rows_of(runs, form)
            axes.axhline(1, color="#777777", linewidth=0.8)
            for rank, row in enumerate(rows):
                marker = chart.MARKERS[parts(row)[2] == "dynamic"]
                axes.plot(rank, row.ratio, marker, color=chart.colour_of(row), markersize=2.5)
            worst = [f"{parts(row)[0]}, {parts(row)[2]}: {row.ratio:.2f}x" for row in rows[:NAMED_IN_CHART]]
            axes.text(0.04, 0.97, "\n".join(["Worst:", *worst]), transform=axes.transAxes, va="top")
            axes.set(title=form, yscale="log", xticks=[], xlabel="Rows: fixed sizes round, dynamic square")
            axes.spines[["top", "right"]].set_visible(False)
        first = drawing.axes[0]
        first.set_yticks(*chart.ratio_ticks(*first.get_ylim()))
        first.minorticks_off()
        first.set_ylabel("ONNX Runtime's time over airc's")
