"""Benchmarks airc against ONNX Runtime, OpenVINO and llama.cpp, and prints Markdown. Run it on an idle machine."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from benchmark import (
    chart,
    decoder,
    decoder_options,
    gguf_perplexity,
    llama_cpp,
    models,
    networks,
    parallel,
    perplexity,
    portable,
    report,
    results,
    scaling,
    serving,
    tags,
    tiny,
    training,
    zoo,
    zoo_models,
    zoo_report,
)
from benchmark.measure import BenchmarkError
from benchmark.session import Session
from benchmark.zoo_architectures import ARCHITECTURES

DEFAULT_WEIGHTS = ["f32", "f16", "bf16", "q8", "q4"]
LARGE_DECODERS = {
    "1b": ("q4", decoder.PROMPT),
    "1b_long": ("q4", decoder.LONG_CONTEXT),
    "1b_q8": ("q8", decoder.PROMPT),
}
FILE_DECODERS = {
    "1b_gguf": decoder.same_file(models.LLAMA_1B, "Q4_K_M"),
    "qwen_gguf": decoder.same_file(models.QWEN_08B, "Q4_K_M"),
    "360m_batched": decoder.batched(models.SMOLLM2_360M, "Q8_0"),
    "1b_batched": decoder.batched(models.LLAMA_1B, "Q4_K_M"),
}
DECODERS = ["135m", *LARGE_DECODERS, *FILE_DECODERS, *decoder_options.JOBS]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def counts(text: str) -> list[int]:
    return [positive(word) for word in text.split(",")]


def names_from(choices: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        for name in text.split(","):
            if name not in choices:
                raise argparse.ArgumentTypeError(f"no '{name}'; choose from {', '.join(choices)}")
        return list(dict.fromkeys(text.split(",")))

    return names


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text)


def new_file(text: str) -> Path:
    if Path(text).is_dir() or not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"cannot write a file at {text}")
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
    subject.add_argument(
        "--rows", type=names_from(networks.JOBS), default=[], help=f"only time these: {', '.join(networks.JOBS)}"
    )
    subject.add_argument(
        "--decoder",
        type=names_from(DECODERS),
        nargs="?",
        const=DECODERS,
        default=[],
        help=f"only time decoders, against llama.cpp or without an option (default: {','.join(DECODERS)})",
    )
    subject.add_argument(
        "--zoo",
        type=names_from(ARCHITECTURES),
        nargs="?",
        const=list(ARCHITECTURES),
        default=[],
        help="time many architectures beside ONNX Runtime instead, or only these; it resumes from --json's file",
    )
    subject.add_argument(
        "--render",
        type=existing_file,
        nargs="+",
        metavar="FILE",
        help="measure nothing, and show what --json saved; a later file's rows replace an earlier one's",
    )
    subject.add_argument("--perplexity", action="store_true", help="compare SmolLM2's perplexity instead")
    subject.add_argument("--parallel", action="store_true", help="time SmolLM2 on two ranks, and the planner, instead")
    subject.add_argument("--portable", action="store_true", help="time --cpu lists and WebAssembly instead")
    subject.add_argument("--serving", action="store_true", help="time the server with 1 and 8 clients instead")
    subject.add_argument("--tags", action="store_true", help="time the profile's timers and `airc tags` instead")
    subject.add_argument("--scaling", action="store_true", help="time compiling and building awkward models instead")
    subject.add_argument(
        "--tiny", type=Path, metavar="FOLDER", help="count its .tflite models' instructions under qemu instead"
    )
    subject.add_argument(
        "--training",
        type=names_from(training.MODELS),
        nargs="?",
        const=list(training.MODELS),
        help="time training steps beside PyTorch instead, or only these",
    )
    parser.add_argument("--gguf", action="store_true", help="with --perplexity: of GGUF files and of K-quants instead")
    parser.add_argument("--rounds", type=positive, default=5, help="turns for each side (default: %(default)s)")
    parser.add_argument("--threads", type=counts, default="1,2", help="thread counts (default: %(default)s)")
    parser.add_argument(
        "--weights", type=names_from(llama_cpp.FORMATS), help=f"135m's formats (default: {','.join(DEFAULT_WEIGHTS)})"
    )
    parser.add_argument("--forms", type=names_from(zoo_models.FORMS), help="for --zoo (default: f32,f16,int8)")
    parser.add_argument("--sample", type=positive, metavar="N", help="for --zoo: only N of its models, always the same")
    parser.add_argument("--json", type=new_file, metavar="FILE", help="save the results, after each row")
    parser.add_argument("--chart", type=new_file, metavar="FILE", help="draw the ratios as SVG")
    parser.add_argument(
        "--text", type=existing_file, metavar="FILE", help="for --perplexity (default: from Tom Sawyer)"
    )
    parser.add_argument("--list-missing", action="store_true", help="only name the models that have yet to be made")
    args = parser.parse_args()
    other = args.perplexity or args.tags or args.parallel or args.scaling or args.tiny or args.training
    other = other or args.serving or args.portable
    if not (args.rows or args.decoder or args.zoo or args.render or other):
        args.rows, args.decoder = list(networks.JOBS), DECODERS
    if args.weights and "135m" not in args.decoder:
        parser.error("--weights is for --decoder 135m")
    if (args.json and (other or args.render)) or (args.chart and other):
        parser.error("--json is for --rows, --decoder and --zoo, and --chart for those and --render")
    if (args.text or args.gguf) and not args.perplexity:
        parser.error("--text and --gguf are for --perplexity")
    if (args.forms or args.sample) and not args.zoo:
        parser.error("--forms and --sample are for --zoo")
    args.zoo = zoo.cases(args.zoo, args.forms or zoo_models.FORMS, args.sample)
    args.weights = args.weights or DEFAULT_WEIGHTS
    return args


def decoder_cases(args: argparse.Namespace) -> list[decoder.Case]:
    cases = [decoder.small(weights) for weights in args.weights if "135m" in args.decoder]
    cases += [case for name, case in FILE_DECODERS.items() if name in args.decoder]
    return cases + [decoder.large(*case) for name, case in LARGE_DECODERS.items() if name in args.decoder]


def needed_files(args: argparse.Namespace) -> set[str]:
    if args.tags:
        return set(models.ONNX_MAKERS)
    if args.zoo:
        return {zoo_models.file_name(name, form) for name, own in args.zoo for form in (own, "f32")}
    if args.parallel:
        return {models.SMOLLM2}
    if args.portable:
        return {row.model for row in portable.TIMED_ROWS + portable.WASM_ROWS}
    if args.serving:
        return {serving.MODEL}
    if args.scaling:
        return {scaling.BASELINE}
    needed = {
        file for name in args.rows for row in networks.JOBS[name][1] for file in (row.model, row.original) if file
    }
    for case in decoder_cases(args):
        needed |= {case.model, llama_cpp.gguf_name(case.weights, case.model)}
    if decoder_options.JOBS.keys() & args.decoder:
        needed |= {decoder_options.MODEL, llama_cpp.gguf_name(decoder_options.FILE_TYPE, decoder_options.MODEL)}
    if args.gguf:
        needed |= {llama_cpp.gguf_name("f32", model) for model in gguf_perplexity.MODELS}
    elif args.perplexity:
        needed |= {models.SMOLLM2, *map(llama_cpp.gguf_name, perplexity.FORMATS)}
    if args.perplexity and not args.text:
        needed.add(perplexity.TEXT)
    return needed


def show(runs: Sequence[results.Run], chart_file: Path | None) -> None:
    is_zoo = any(run.failures for run in runs) or bool(results.merged(runs, "zoo"))
    print((zoo_report if is_zoo else report).render(runs), flush=True)
    if chart_file and is_zoo:
        zoo_report.draw(runs, chart_file)
    elif chart_file:
        rows = [row for row, _ in results.merged(runs, "main")]
        if not rows:
            raise BenchmarkError("no row has a peer, so there is nothing to draw")
        chart.draw(rows, chart_file)
    if wrong := dict.fromkeys(row.title for row, _ in results.merged(runs) if not row.correct):
        raise BenchmarkError(f"the outputs differ from the peer's: {'; '.join(wrong)}")


def benchmark(args: argparse.Namespace, scratch: Path) -> None:
    """A row that fails does not stop the others."""
    jobs = {name: networks.JOBS[name][0] for name in args.rows}
    jobs |= {case.titles["decode"].format("several"): partial(decoder.time_case, case) for case in decoder_cases(args)}
    jobs |= {name: job for name, job in decoder_options.JOBS.items() if name in args.decoder}
    session = Session(args.threads, args.rounds, scratch, args.json)
    failed = []
    for name, job in jobs.items():
        try:
            job(session)
        except BenchmarkError as error:
            print(f"error: {name}: {error}", file=sys.stderr)
            failed.append(name)
    if session.run.comparisons:
        session.sample_limits()
        show([session.run], args.chart)
    if failed:
        raise BenchmarkError(f"could not measure {'; '.join(failed)}")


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
            if args.scaling:
                scaling.benchmark(args.rounds, Path(scratch))
            if args.portable:
                portable.benchmark(args.threads, args.rounds, Path(scratch))
            if args.serving:
                serving.benchmark(args.threads, args.rounds)
            if args.tiny:
                tiny.benchmark(args.tiny, Path(scratch))
            if args.training:
                training.benchmark(args.training, args.threads, args.rounds, Path(scratch))
            if args.parallel:
                parallel.benchmark(args.rounds, Path(scratch))
            if args.perplexity:
                (gguf_perplexity if args.gguf else perplexity).benchmark(args.text, max(args.threads), Path(scratch))
            if args.rows or args.decoder:
                benchmark(args, Path(scratch))
            if args.zoo:
                run = zoo.benchmark(args.zoo, args.rounds, Path(scratch), args.json)
                show([run], args.chart)
                if run.failures:
                    raise BenchmarkError(f"could not measure {'; '.join(run.failures)}")
            if args.render:
                show([results.load(path) for path in args.render], args.chart)
    except BenchmarkError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
