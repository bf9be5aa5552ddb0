"""What module tags cost: the timers of a --profile build, and the time that `airc tags` takes."""

import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmark import measure, models, report
from benchmark.rows import ROWS, Row

TIMED_ROWS = [ROWS["minilm16"], ROWS["minilm128"]]


def summary(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def timer_cells(row: Row, builds: Sequence[measure.Build], threads: int, rounds: int, scratch: Path) -> list[object]:
    """The plain program runs twice in a round, so that the noise stands beside the cost."""
    print(f"Timing {row.title}, threads: {threads}", file=sys.stderr)
    inputs = measure.save_inputs(row, scratch)

    def median_ms(build: measure.Build, iterations: int) -> float:
        return measure.time_side(build.command(inputs), threads, iterations, scratch / "outputs")["median_ms"]

    iterations = measure.iterations_for(median_ms(builds[0], 2))
    plain: list[float] = []
    timed: list[float] = []
    again: list[float] = []
    sides = [(plain, builds[0]), (timed, builds[1]), (again, builds[0])]
    for _ in range(rounds):
        for times, build in sides:
            times.append(median_ms(build, iterations))
        sides.append(sides.pop(0))  # Each takes every place in turn.
    ratios = ([time / base for time, base in zip(side, plain, strict=True)] for side in (timed, again))
    return [row.title, threads, f"{statistics.median(plain):.4g}", *map(summary, ratios)]


def benchmark(thread_counts: Sequence[int], rounds: int, scratch: Path) -> None:
    paths = [models.fetch(name) for name in models.ONNX_MAKERS]
    model = models.location(TIMED_ROWS[0].model)
    builds = [measure.build(model, scratch / "plain"), measure.build(model, scratch / "timed", "--profile")]
    timers = [timer_cells(row, builds, threads, rounds, scratch) for row in TIMED_ROWS for threads in thread_counts]
    queries = [
        [path.name, summary([measure.seconds([measure.AIRC, "tags", path]) for _ in range(rounds)])] for path in paths
    ]
    print(
        f"{report.processor()}. Each figure is the median of {rounds} rounds, and their range.",
        report.table(["Model", "Threads", "Plain, ms", "With timers, over plain", "Plain again, over plain"], timers),
        report.table(["Model", "airc tags, s"], queries),
        sep="\n\n",
    )
