"""Prefill and decode of SmolLM2: airc's program against llama.cpp."""

import json
import shlex
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmark import llama_cpp, measure, models, report
from benchmark.measure import Build, Command, Limits

PROMPT = 128
STEPS = 64
KV = "f16"
COMPILE_SECONDS = 30
TRIAL_REPETITIONS = 3
LLAMA_TESTS = {"prefill": f"-p {PROMPT} -n 0", "decode": f"-p 0 -n {STEPS} -d {PROMPT}"}

Reports = list[dict[str, float]]


@dataclass(frozen=True)
class Side:
    """Any command that prints the JSON of the generated program."""

    command: Command
    weights_bytes: int  # A decode step reads them all, since the embedding is also the head.


@dataclass(frozen=True)
class Pair:
    """A row of the tables. The speed is that of the first side over that of the second."""

    title: str
    threads: int
    sides: tuple[Side, Side]


@dataclass(frozen=True)
class Tuning:
    settings: dict[str, str]  # For each phase.
    weights_bytes: int


def airc_side(build: Build, threads: int, launcher: Command = ()) -> Side:
    # The first new token comes from the prefill.
    work = ["--prompt", str(PROMPT), "--max-new-tokens", str(STEPS + 1), "--ignore-eos", "--threads", str(threads)]
    return Side([*launcher, *build.command(work)], build.manifest()["weights"]["bytes"])


def llama_bench(weights: str, phase: str, threads: int, settings: str, repetitions: int) -> list[str]:
    # airc's program asks for huge pages. The tunable has malloc ask for them, which `-lm none` loads the weights into.
    start = ["env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1", str(llama_cpp.program("llama-bench"))]
    options = f"{LLAMA_TESTS[phase]} {settings} -ctk {KV} -ctv {KV} -t {threads} -r {repetitions} -o json"
    return [*start, "-m", str(llama_cpp.gguf(weights)), *options.split()]


def tune_llama(weights: str, threads: int) -> Tuning:
    """Tries the settings that help in some phases and formats and not in others, and keeps the fastest."""
    print(f"Trying llama.cpp's settings for {weights}", file=sys.stderr)
    choices = [f"-fa {flash} -lm {load}" for flash in ("on", "off") for load in ("none", "mmap")]
    best: dict[str, str] = {}
    for phase in LLAMA_TESTS:
        rates = {}
        for settings in choices:
            (trial,) = json.loads(measure.run(llama_bench(weights, phase, threads, settings, TRIAL_REPETITIONS)))
            rates[settings] = max(trial["samples_ts"])
        best[phase] = max(rates, key=rates.__getitem__)
    return Tuning(best, trial["model_size"])


def llama_side(weights: str, threads: int, tuning: Tuning) -> Side:
    phases = [
        f"--{phase}={shlex.join(llama_bench(weights, phase, threads, settings, 1))}"
        for phase, settings in tuning.settings.items()
    ]
    return Side([sys.executable, "-m", "benchmark.llama_peer", *phases], tuning.weights_bytes)


def take_turns(pair: Pair, rounds: int) -> tuple[Reports, Reports]:
    print(f"Timing {pair.title}, threads: {pair.threads}", file=sys.stderr)
    reports: tuple[Reports, Reports] = ([], [])
    turns = list(zip(pair.sides, reports, strict=True))
    for _ in range(rounds):
        for side, printed in turns:
            printed.append(json.loads(measure.run(side.command)))
        turns.reverse()  # Neither side always goes first.
    return reports


def speed_cells(pair: Pair, reports: tuple[Reports, Reports], limits: Limits) -> list[object]:
    cells: list[object] = [pair.title, pair.threads]
    medians = {}
    for phase in ("prefill", "decode"):
        first, second = ([printed[f"{phase}_tokens_per_s"] for printed in side] for side in reports)
        medians[phase] = [statistics.median(first), statistics.median(second)]
        cells.append(" / ".join(f"{rate:.1f}" for rate in medians[phase]))
        cells.append(report.speed([one / other for one, other in zip(first, second, strict=True)]))
    reads = (side.weights_bytes * rate for side, rate in zip(pair.sides, medians["decode"], strict=True))
    peaks = (max(printed["peak_rss_bytes"] for printed in side) for side in reports)
    cells.append(" / ".join(f"{read / limits.bytes_per_s:.0%}" for read in reads))
    cells.append(" / ".join(f"{peak / report.MB:.0f}" for peak in peaks))
    return cells


def compare(pairs: Sequence[Pair], rounds: int) -> str:
    """Times each pair, and returns the tables of speeds and of the machine's limits."""
    thread_counts = sorted({pair.threads for pair in pairs})
    samples = [measure.measure_limits(thread_counts)]
    results = []
    for pair in pairs:
        results.append((pair, take_turns(pair, rounds)))
        samples.append(measure.measure_limits([pair.threads]))
    limits = measure.best_limits(samples)
    header = ["Weights", "Threads", "Prefill, tokens/s", "Prefill speed", "Decode, tokens/s", "Decode speed"]
    header += ["Decode's share of bandwidth", "Peak resident memory, MB"]
    speeds = report.table(header, (speed_cells(pair, reports, limits[pair.threads]) for pair, reports in results))
    return f"{speeds}\n\n{report.limits_table(limits)}"


def build_table(builds: dict[str, Build], tunings: dict[str, Tuning]) -> str:
    def cells(weights: str) -> list[object]:
        build, tuning = builds[weights], tunings[weights]
        manifest = build.manifest()
        return [
            weights,
            f"{build.airc_seconds:.1f}",
            f"{build.cc_seconds:.1f}",
            "yes" if build.airc_seconds + build.cc_seconds <= COMPILE_SECONDS else "no",
            len({launch["kernel"] for launch in manifest["launches"] if "kernel" in launch}),
            " / ".join(f"{size / report.MB:.1f}" for size in (manifest["weights"]["bytes"], tuning.weights_bytes)),
            *(f"`{settings}`" for settings in tuning.settings.values()),
        ]

    header = ["Weights", "`airc compile`, s", "C compiler, s", f"Within {COMPILE_SECONDS} s", "Kernels", "Weights, MB"]
    return report.table([*header, *(f"llama.cpp's {phase}" for phase in LLAMA_TESTS)], map(cells, builds))


def benchmark(formats: Sequence[str], thread_counts: Sequence[int], rounds: int, scratch: Path) -> None:
    checkpoint = models.fetch(models.SMOLLM2)
    print("Compiling", models.SMOLLM2, "in", ", ".join(formats), file=sys.stderr)
    builds = {name: measure.build(checkpoint, scratch / name, "--weights", name, "--kv", KV) for name in formats}
    peer = llama_cpp.description(builds[formats[0]].manifest()["target"])
    tunings = {name: tune_llama(name, max(thread_counts)) for name in builds}
    pairs = [
        Pair(name, threads, (airc_side(build, threads), llama_side(name, threads, tunings[name])))
        for name, build in builds.items()
        for threads in thread_counts
    ]
    print(
        f"{report.machine()}; {peer}.\n"
        f"SmolLM2-135M with an {KV} cache: a prefill of {PROMPT} tokens, then {STEPS} decode steps. "
        "Two figures are airc's / llama.cpp's.\n"
        f"Speed is airc's rate over llama.cpp's: the median of {rounds} interleaved rounds, and their range.",
        compare(pairs, rounds),
        build_table(builds, tunings),
        sep="\n\n",
    )
