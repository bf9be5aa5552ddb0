"""What a run has measured, and its JSON file."""

import dataclasses
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmark.measure import BenchmarkError, Limits

FORMAT = "airc-benchmark"
VERSION = 1


@dataclass(frozen=True)
class Timing:
    name: str
    ms: list[float]  # For each round.
    resident_bytes: int = 0
    error: float = 0  # Against float32, where sides differ in precision.


@dataclass(frozen=True)
class Comparison:
    table: str  # "main", "precision", "quantised", "compilers", "threads", "options" or "zoo".
    title: str
    threads: int
    ours: Timing
    peers: list[Timing]
    error: float  # Of our outputs, against the peer that is furthest from them.
    tolerance: float
    target: float | None = None
    tokens: int = 0  # If set, the figures are shown as tokens a second.
    flops: float = 0  # One of these two is set if the work has a limit to be held against.
    bytes_read: float = 0
    enough_bytes_per_s: float = 0  # If set, reading this fast meets the target too.
    note: str = ""

    @property
    def peer(self) -> Timing:
        return min(self.peers, key=lambda peer: statistics.median(peer.ms))

    @property
    def ratios(self) -> list[float]:
        return [theirs / ours for ours, theirs in zip(self.ours.ms, self.peer.ms, strict=True)]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)

    @property
    def correct(self) -> bool:
        return self.error <= self.tolerance

    @property
    def met(self) -> bool:
        is_at_limit = 0 < self.enough_bytes_per_s <= 1e3 * self.bytes_read / statistics.median(self.ours.ms)
        return self.correct and (self.ratio >= (self.target or 0) or is_at_limit)

    def share(self, limits: Limits) -> float:
        least_seconds = max(self.flops / limits.flops_per_s, self.bytes_read / limits.bytes_per_s)
        return 1e3 * least_seconds / statistics.median(self.ours.ms)


@dataclass
class Run:
    machine: str
    peers: list[str] = field(default_factory=list)  # Their versions.
    limits: dict[int, Limits] = field(default_factory=dict)
    builds: dict[str, list[float]] = field(default_factory=dict)  # The seconds of airc, and of the C compiler.
    comparisons: list[Comparison] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # What could not be measured, and why.


def save(run: Run, path: Path) -> None:
    document = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(run)}
    path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def load(path: Path) -> Run:
    try:
        saved = json.loads(path.read_text(encoding="utf-8"))
        if (saved["format"], saved["version"]) != (FORMAT, VERSION):
            raise BenchmarkError(f"{path} is {saved['format']} version {saved['version']}, not {FORMAT} {VERSION}")
        limits = {int(threads): Limits(**at) for threads, at in saved["limits"].items()}
        comparisons = [
            Comparison(**each | {"ours": Timing(**each["ours"]), "peers": [Timing(**peer) for peer in each["peers"]]})
            for each in saved["comparisons"]
        ]
        return Run(saved["machine"], saved["peers"], limits, saved["builds"], comparisons, saved.get("failures", {}))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BenchmarkError(f"{path} is not a file of results: {error!r}") from None


def merged(runs: Sequence[Run], table: str | None = None) -> list[tuple[Comparison, Run]]:
    """A row that was measured again keeps its place and takes the later run's figures, whether better or worse."""
    rows = {(row.table, row.title, row.threads): (row, run) for run in runs for row in run.comparisons}
    places = [key[:2] for key in rows]
    ordered = sorted(rows, key=lambda key: (places.index(key[:2]), key[2]))
    return [rows[key] for key in ordered if table in (None, key[0])]
