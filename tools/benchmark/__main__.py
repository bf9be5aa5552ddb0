"""Benchmarks airc against ONNX Runtime and llama.cpp, and prints Markdown tables. Run it on an idle machine."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmark import decoder, llama_cpp, measure, models, parallel, perplexity, report, tags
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


def formats(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in llama_cpp.FORMATS:
            raise argparse.ArgumentTypeError(f"no format '{name}'; choose from {', '.join(llama_cpp.FORMATS)}")
    return names


def text_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/bench",
        description=__doc__,
        epilog="By default it runs every row, and then --decoder. Models are kept in $AIRC_MODELS (.cache/models), and "
        "llama.cpp in $AIRC_LLAMA_CPP (.cache/llama.cpp). $AIRC names the compiler (build/airc). "
        "`tools/bench --ir` benchmarks the IR instead.",
    )
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--rows", type=rows, default=[], help=f"only time these ONNX models: {','.join(ROWS)}")
    subject.add_argument("--decoder", action="store_true", help="only time SmolLM2, against llama.cpp")
    subject.add_argument("--perplexity", action="store_true", help="compare SmolLM2's perplexity instead")
    subject.add_argument("--parallel", action="store_true", help="time SmolLM2 on two ranks, and the planner, instead")
    subject.add_argument("--tags", action="store_true", help="time the profile's timers and `airc tags` instead")
    parser.add_argument("--rounds", type=positive, default=5, help="turns for each side (default: %(default)s)")
    parser.add_argument("--threads", type=counts, default="1,2", help="thread counts (default: %(default)s)")
    parser.add_argument("--weights", type=formats, help=f"formats to time (default: {','.join(llama_cpp.FORMATS)})")
    parser.add_argument("--text", type=text_file, metavar="FILE", help="for --perplexity (default: from Tom Sawyer)")
    parser.add_argument("--list-missing", action="store_true", help="only name the models that have yet to be made")
    args = parser.parse_args()
    if not (args.rows or args.decoder or args.perplexity or args.tags or args.parallel):
        args.rows, args.decoder = list(ROWS.values()), True
    if args.weights and not args.decoder:
        parser.error("--weights is for --decoder")
    if args.text and not args.perplexity:
        parser.error("--text is for --perplexity")
    args.weights = args.weights or list(llama_cpp.FORMATS)
    return args


def needed_files(args: argparse.Namespace) -> set[str]:
    if args.tags:
        return set(models.ONNX_MAKERS)
    if args.parallel:
        return {models.SMOLLM2}
    needed = {row.model for row in args.rows}
    if args.decoder or args.perplexity:
        needed |= {models.SMOLLM2, *map(llama_cpp.gguf_name, args.weights if args.decoder else perplexity.FORMATS)}
    if args.perplexity and not args.text:
        needed.add(perplexity.TEXT)
    return needed


def benchmark(chosen: list[Row], thread_counts: list[int], rounds: int, scratch: Path) -> None:
    paths = {row.model: models.fetch(row.model) for row in chosen}
    print("Compiling", ", ".join(paths), file=sys.stderr)
    builds = {name: measure.build(path, scratch / path.stem) for name, path in paths.items()}
    results: list[measure.Result] = []
    samples = [measure.measure_limits(thread_counts)]
    for row in chosen:
        results += measure.measure(row, builds[row.model], thread_counts, rounds, scratch)
        samples.append(measure.measure_limits(thread_counts))
    limits = measure.best_limits(samples)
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
        for name in sorted(name for name in needed_files(args) if not models.location(name).exists()):
            print(name)
        return
    try:
        with tempfile.TemporaryDirectory(prefix="airc-bench-") as scratch:
            if args.tags:
                tags.benchmark(args.threads, args.rounds, Path(scratch))
            if args.parallel:
                parallel.benchmark(args.rounds, Path(scratch))
            if args.perplexity:
                perplexity.benchmark(args.text, max(args.threads), Path(scratch))
            if args.rows:
                benchmark(args.rows, args.threads, args.rounds, Path(scratch))
            if args.rows and args.decoder:
                print(flush=True)
            if args.decoder:
                decoder.benchmark(args.weights, args.threads, args.rounds, Path(scratch))
    except measure.BenchmarkError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
