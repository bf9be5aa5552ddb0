"""Draws the main table's ratios. The same results give the same bytes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmark.results import Comparison

MARKERS = "osD^v"
FASTER, SLOWER = "#1f6fb4", "#d9730d"


@contextmanager
def figure_in(path: Path, height: float) -> Iterator[Any]:
    import matplotlib
    from matplotlib.figure import Figure

    style = {"svg.hashsalt": "airc", "svg.fonttype": "none", "font.size": 8, "ytick.major.size": 0}
    with matplotlib.rc_context(style):
        figure = Figure(figsize=(8, height), layout="constrained")
        yield figure
        figure.savefig(path, format="svg", metadata={"Date": None, "Creator": None})


def ratio_ticks(low: float, high: float) -> tuple[list[float], list[str]]:
    ticks = [tick for tick in (0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 10, 20, 50) if low <= tick <= high]
    return ticks, [f"{tick:g}x" for tick in ticks]


def colour_of(row: Comparison) -> str:
    return FASTER if row.correct and row.ratio >= 1 else SLOWER


def draw(rows: Sequence[Comparison], path: Path) -> None:
    titles = list(dict.fromkeys(row.title for row in rows))
    counts = sorted({row.threads for row in rows})
    markers = {count: MARKERS[index % len(MARKERS)] for index, count in enumerate(counts)}
    with figure_in(path, height=1.1 + 0.26 * len(titles)) as figure:
        axes = figure.subplots()
        axes.axvline(1, color="#777777", linewidth=0.8)
        for row in rows:
            line = titles.index(row.title)
            y = line + 0.6 * ((counts.index(row.threads) + 0.5) / len(counts) - 0.5)
            colour = colour_of(row)
            axes.plot([min(row.ratios), max(row.ratios)], [y, y], color=colour, linewidth=0.8)
            axes.plot(row.ratio, y, markers[row.threads], color=colour, markersize=3.5)

        for count, marker in markers.items():
            axes.plot([], [], marker, color="#777777", markersize=3.5, label=f"{count} thread{'s' * (count > 1)}")
        if any(colour_of(row) == SLOWER for row in rows):
            axes.plot([], [], color=SLOWER, label="slower, or wrong outputs")
        figure.legend(loc="outside upper right", ncols=len(counts) + 1, frameon=False)

        axes.set_xscale("log")
        axes.set_xticks(*ratio_ticks(*axes.get_xlim()))
        axes.minorticks_off()
        axes.set_xlabel("The fastest peer's time over airc's: median and range")
        axes.set_yticks(range(len(titles)), titles)
        axes.set_ylim(len(titles) - 0.5, -0.5)
        axes.grid(color="#e8e8e8")
        axes.spines[["top", "right", "left"]].set_visible(False)
