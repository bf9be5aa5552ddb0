"""Benchmarks airc against ONNX Runtime and prints Markdown tables. Run it on an otherwise idle machine."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmark import measure, models, report, tags
from benchmark.rows import ROWS, Row


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def counts(text: str) -> list[int]:
    return [positive(word) for word in text.split(",")]


def rows(text: str) -> list[Row]:
    try:
        return [ROWS[name] for name in text.split(",")]
    except KeyError as name:
        raise argparse.ArgumentTypeError(f"no row {name}; choose from {', '.join(ROWS)}") from None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/bench",
        description=__doc__,
        epilog="Models are kept in $AIRC_MODELS (.cache/models). $AIRC names the compiler (build/airc). "
        "`tools/bench --ir` benchmarks the IR instead.",
    )
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--rows", type=rows, default=",".join(ROWS), help="what to run (default: %(default)s)")
    subject.add_argument("--tags", action="store_true", help="time the profile's timers and `airc tags` instead")
    parser.add_argument("--rounds", type=positive, default=5, help="turns for each side (default: %(default)s)")
    parser.add_argument("--threads", type=counts, default="1,2", help="thread counts (default: %(default)s)")
    parser.add_argument("--list-missing", action="store_true", help="only name the models that have yet to be made")
    return parser.parse_args()


def benchmark(chosen: list[Row], thread_counts: list[int], rounds: int, scratch: Path) -> None:
    paths = {row.model: models.fetch(row.model) for row in chosen}
    print("Compiling", ", ".join(paths), file=sys.stderr)
    builds = {name: measure.build(path, scratch / path.stem) for name, path in paths.items()}
    results: list[measure.Result] = []
    samples = [measure.measure_limits(thread_counts)]
    for row in chosen:
        results += measure.measure(row, builds[row.model], thread_counts, rounds, scratch)
        samples.append(measure.measure_limits(thread_counts))
    # A shared machine drifts, and a limit is the best that it ever did.
    limits = {
        count: measure.Limits(
            max(at[count].flops_per_s for at in samples), max(at[count].bytes_per_s for at in samples)
        )
        for count in thread_counts
    }
    print(
        report.introduction(rounds),
        report.speed_table(results, limits),
        report.limits_table(limits),
        report.memory_table(results),
        report.build_table(builds),
        sep="\n\n",
    )
    wrong = sorted({result.row.title for result in results if not result.error <= measure.TOLERANCE})
    if wrong:
        raise measure.BenchmarkError(f"the outputs differ from ONNX Runtime's: {'; '.join(wrong)}")


def main() -> None:
    args = parse_arguments()
    if args.list_missing:
        needed = models.MAKERS if args.tags else {row.model for row in args.rows}
        for name in sorted(name for name in needed if not models.location(name).exists()):
            print(name)
        return
    try:
        with tempfile.TemporaryDirectory(prefix="airc-bench-") as scratch:
            if args.tags:
                tags.benchmark(args.threads, args.rounds, Path(scratch))
            else:
                benchmark(args.rows, args.threads, args.rounds, Path(scratch))
    except measure.BenchmarkError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
