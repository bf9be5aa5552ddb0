"""The state of one run: its settings, the models that it has compiled, and its results so far."""

import shutil
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from benchmark import measure, models, report, results
from benchmark.results import Comparison

LIMITS_INTERVAL_SECONDS = 45

T = TypeVar("T")


def interleave(sides: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    answers: dict[str, list[T]] = {name: [] for name in sides}
    order = list(sides)
    for _ in range(rounds):
        for name in order:
            answers[name].append(sides[name]())
        order.append(order.pop(0))  # Each takes every place in turn.
    return answers


def verdict(row: Comparison) -> str:
    """For the progress line only. The tables go into the manual, which has no targets."""
    if not row.target:
        return ""
    return f", target {row.target:g}x{' or the limit' * (row.enough_bytes_per_s > 0)}, {'met' if row.met else 'missed'}"


class Session:
    def __init__(
        self,
        thread_counts: Sequence[int],
        rounds: int,
        scratch: Path,
        json_file: Path | None,
        resumed: results.Run | None = None,
    ) -> None:
        self.thread_counts = thread_counts
        self.rounds = rounds
        self.scratch = scratch
        self.json_file = json_file
        self.builds: dict[str, measure.Build] = {}
        self.run = resumed or results.Run(report.machine(), limits=measure.measure_limits(thread_counts))
        self.limits_time = time.monotonic()
        self.save()

    def build(self, model: str, variant: str = "", *options: str, file: Path | None = None) -> measure.Build:
        name = f"{model} {variant}".strip()
        if name not in self.builds:
            build = measure.build(file or models.fetch(model), self.scratch / name.replace(" ", "_"), *options)
            self.builds[name] = build
            self.run.builds[name] = [build.airc_seconds, build.cc_seconds]
        return self.builds[name]

    def name_peer(self, description: str) -> None:
        if description not in self.run.peers:
            self.run.peers.append(description)

    def record(self, row: Comparison) -> None:
        """Saves at once, so that an interrupted run keeps its finished rows."""
        times = ", ".join(f"{side.name} {statistics.median(side.ms):.4g} ms" for side in (row.ours, *row.peers))
        summary = f"{report.ratio_cell(row)}{verdict(row)}; {times}; error {row.error:.1e}"
        print(f"{row.title}, threads {row.threads}: {summary}", file=sys.stderr)
        self.run.comparisons.append(row)
        shutil.rmtree(self.scratch / "outputs", ignore_errors=True)  # So that no row is checked on another's.
        self.save()
        if time.monotonic() - self.limits_time > LIMITS_INTERVAL_SECONDS:
            self.sample_limits()

    def sample_limits(self) -> None:
        self.run.limits = measure.best_limits([self.run.limits, measure.measure_limits(self.thread_counts)])
        self.limits_time = time.monotonic()
        self.save()

    def save(self) -> None:
        if self.json_file:
            results.save(self.run, self.json_file)
