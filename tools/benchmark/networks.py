"""ONNX models: airc's program against ONNX Runtime and OpenVINO, and against itself built or run another way."""

import dataclasses
import importlib.metadata
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmark import measure, models
from benchmark.measure import Command
from benchmark.results import Comparison, Timing
from benchmark.rows import ROWS, TOLERANCE, Row
from benchmark.session import Session, interleave
from benchmark.steps import STEPS
from benchmark.worker import HUGE_PAGES, Worker

PEERS = {"ONNX Runtime": "onnxruntime", "OpenVINO": "openvino"}
START_ROW, START_TARGET = ROWS["minilm16"], 5.0
CLANG_ROWS = [ROWS["minilm128"], ROWS["mobilenetv2"], ROWS["resnet18"]]
OVERSUBSCRIBED_ROWS = [ROWS["minilm16"], ROWS["mobilenetv2"]]
THREADS_PER_CORE = 4
QUANTISED_TOLERANCE = 1.1  # Our distance from the float model, over ONNX Runtime's.
ROUNDED_TOLERANCES = {"bf16": 5e-2, "bf16x3": 1e-4}  # Where no peer rounds.

Answer = Mapping[str, float]  # "ms" and "resident_bytes".
Turn = Callable[[], Answer]


def outputs(session: Session, side: str) -> Path:
    folder = session.scratch / "outputs" / side
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def program_turn(session: Session, side: str, command: Command, threads: int, iterations: int) -> Answer:
    printed = measure.time_side(command, threads, iterations, outputs(session, side))
    return {"ms": printed["median_ms"], "resident_bytes": printed["peak_rss_bytes"]}


def calibrated_turn(session: Session, side: str, command: Command, threads: int) -> Turn:
    turn = partial(program_turn, session, side, command, threads)
    return partial(turn, measure.iterations_for(turn(1)["ms"]))


def peer_version(peer: str) -> str:
    return f"{peer} {importlib.metadata.version(PEERS[peer])}"


def peer_command(session: Session, peer: str, row: Row, inputs: Command, threads: int, fixed: bool = True) -> Command:
    session.name_peer(peer_version(peer))
    options: Command = ["--threads", str(threads), "--fixed-dims", json.dumps(row.dims if fixed else {})]
    start: Command = [sys.executable, "-m", "benchmark.peer", PEERS[peer], models.location(row.model), *inputs]
    # NumPy's own thread pool spins for a while after it starts.
    return [*HUGE_PAGES, "OPENBLAS_NUM_THREADS=1", *start, *options, "--output-dir", outputs(session, peer)]


def timings(session: Session, sides: Mapping[str, Turn]) -> list[Timing]:
    """Each side writes its outputs to the folder of its name."""
    return [
        Timing(name, [answer["ms"] for answer in answers], int(max(answer["resident_bytes"] for answer in answers)))
        for name, answers in interleave(sides, session.rounds).items()
    ]


def compare(session: Session, table: str, title: str, threads: int, sides: Mapping[str, Turn]) -> Comparison:
    """The first side is ours."""
    ours, *peers = timings(session, sides)
    own, *others = (outputs(session, side) for side in sides)
    error = max(measure.compare_outputs(own, other) for other in others)
    return Comparison(table, title, threads, ours, peers, error, TOLERANCE)


def compare_quantised(session: Session, row: Row, threads: int, sides: Mapping[str, Turn], exact: Path) -> Comparison:
    """One level that rounds the other way changes all after it, so outputs are held against the `exact` ones."""
    ours, *peers = timings(session, sides)
    own, theirs = (measure.distance(outputs(session, side), exact) for side in ("airc", "ONNX Runtime"))
    return Comparison("quantised", row.title, threads, ours, peers, own / theirs, QUANTISED_TOLERANCE)


def compare_rounded(
    session: Session, row: Row, threads: int, sides: Mapping[str, Turn], precisions: Mapping[str, str]
) -> Comparison:
    """Errors are against ONNX Runtime's float32. Ours may be no larger than that of a peer that rounds too."""
    ours, *peers = (
        dataclasses.replace(
            side,
            name=f"{side.name}, {precisions.get(side.name, row.precision)}",
            error=measure.compare_outputs(outputs(session, side.name), outputs(session, "ONNX Runtime")),
        )
        for side in timings(session, sides)
    )
    rounding = [peer.error for peer in peers if not peer.name.endswith("f32")]
    tolerance = min(rounding, default=ROUNDED_TOLERANCES[row.precision])
    return Comparison("precision", row.title, threads, ours, peers, ours.error, tolerance)


def float_outputs(session: Session, row: Row, inputs: Command) -> Path:
    folder = session.scratch / "exact"
    measure.time_side(session.build(row.original).command(inputs), 1, 1, folder)
    return folder


def time_row(row: Row, session: Session) -> None:
    inputs = measure.save_inputs(row, session.scratch)
    is_rounded = row.precision != "f32"
    build = session.build(row.model, row.precision * is_rounded, *["--precision", row.precision] * is_rounded)
    dims = [word for name, size in row.dims.items() for word in ("--dim", f"{name}={size}")]
    flops = json.loads(measure.run([measure.AIRC, "info", "--json", models.location(row.model), *dims]))["flops"]
    flops = 0 if isinstance(flops, str) else flops  # It depends on data.
    shapes = [True, False] if row.tries_symbolic_peer else [True]
    exact = float_outputs(session, row, inputs) if row.original else None
    options = ["--default-precision"] * bool(row.precision == "bf16" or exact)

    for threads in session.thread_counts:
        with ExitStack() as stack:
            workers, first = {}, {}
            for peer, fixed in [
                *(("ONNX Runtime", fixed) for fixed in shapes),
                *[("OpenVINO", True)] * row.has_openvino,
            ]:
                command = [*peer_command(session, peer, row, inputs, threads, fixed), *options]
                workers[peer, fixed] = stack.enter_context(Worker(command))
                first[peer] = workers[peer, fixed].ask(1)
            iterations = measure.iterations_for(min(answer["ms"] for answer in first.values()))
            if len(shapes) > 1:
                trials = {str(fixed): partial(workers["ONNX Runtime", fixed].ask, iterations) for fixed in shapes}
                times = interleave(trials, 2)
                shapes = [min(shapes, key=lambda fixed: min(answer["ms"] for answer in times[str(fixed)]))]
            sides: dict[str, Turn] = {
                "airc": partial(program_turn, session, "airc", build.command(inputs), threads, iterations),
                "ONNX Runtime": partial(workers["ONNX Runtime", shapes[0]].ask, iterations),
            }
            if row.has_openvino:
                sides["OpenVINO"] = partial(workers["OpenVINO", True].ask, iterations)
            if exact:
                result = compare_quantised(session, row, threads, sides, exact)
            elif is_rounded:
                precisions = {peer: answer["precision"] for peer, answer in first.items()}
                result = compare_rounded(session, row, threads, sides, precisions)
            else:
                result = dataclasses.replace(
                    compare(session, "main", row.title, threads, sides), tolerance=row.tolerance
                )
        target = row.target_on(build.manifest()["target"], threads)
        session.record(dataclasses.replace(result, target=target, flops=flops))


def steps_worker(session: Session, side: str, form: str, model: Path, threads: int) -> Worker:
    start: Command = [sys.executable, "-m", "benchmark.steps", "airc" if side == "airc" else "onnxruntime", form, model]
    options: Command = ["--threads", str(threads), "--output-dir", outputs(session, side)]
    return Worker([*HUGE_PAGES, "OPENBLAS_NUM_THREADS=1", f"AIRC={measure.AIRC}", *start, *options])


def time_steps(row: Row, form: str, file: str, session: Session) -> None:
    """The row's model is a folder. That of a quantised one also has exact.onnx."""
    folder = models.fetch(row.model)
    session.name_peer(peer_version("ONNX Runtime"))
    for threads in session.thread_counts:
        with ExitStack() as stack:
            sides: dict[str, Turn] = {}
            for side in ("airc", "ONNX Runtime"):
                worker = stack.enter_context(steps_worker(session, side, form, folder / file, threads))
                sides[side] = partial(worker.ask, 3)
                worker.ask(1)
            if (folder / "exact.onnx").exists():
                stack.enter_context(steps_worker(session, "exact", form, folder / "exact.onnx", threads)).ask(1)
                result = compare_quantised(session, row, threads, sides, outputs(session, "exact"))
            else:
                result = compare(session, "main", row.title, threads, sides)
        session.record(dataclasses.replace(result, target=row.target))


def steps_job(title: str, model: str, form: str, file: str) -> tuple[Callable[[Session], None], list[Row]]:
    row = Row(f"{title}, {STEPS} steps", model, {}, dict, 1.0)
    return partial(time_steps, row, form, file), [row]


def start_program(command: Command) -> Answer:
    start = time.perf_counter()
    printed = subprocess.run(command, capture_output=True, check=False)
    milliseconds = 1e3 * (time.perf_counter() - start)
    if printed.returncode != 0:
        raise measure.BenchmarkError(f"{command[0]} failed:\n{printed.stderr.decode()}")
    return {"ms": milliseconds, "resident_bytes": 0}


def start_peer(command: Command) -> Answer:
    with Worker(command) as worker:
        answer: Answer = worker.ask(0)
    return answer


def time_start(session: Session) -> None:
    """Files are in the page cache, and each peer starts from the optimised model that it saved earlier."""
    inputs = measure.save_inputs(START_ROW, session.scratch)
    program = session.build(START_ROW.model).command(inputs)
    for threads in session.thread_counts:
        # A child of this process would count this process's memory in its peak, so that is read in a run apart.
        peak = program_turn(session, "airc", program, threads, 1)["resident_bytes"]
        options: Command = ["--threads", str(threads), "--output-dir", outputs(session, "airc")]
        sides: dict[str, Turn] = {"airc": partial(start_program, [*program, *options])}
        cache = session.scratch / f"peer_cache_{threads}"
        cache.mkdir(exist_ok=True)
        for peer in PEERS:
            sides[peer] = partial(
                start_peer, [*peer_command(session, peer, START_ROW, inputs, threads), "--cache", cache]
            )
            sides[peer]()
        sides["OpenVINO"]()  # It saves the model in one start, and what it compiles from that in the next.
        result = compare(session, "main", "MiniLM-L6, start to first result", threads, sides)
        ours = dataclasses.replace(result.ours, resident_bytes=int(peak))
        session.record(dataclasses.replace(result, ours=ours, target=START_TARGET))


def time_clang(session: Session) -> None:
    for row in CLANG_ROWS:
        inputs = measure.save_inputs(row, session.scratch)
        programs = {name: measure.rebuild(session.build(row.model), name).command(inputs) for name in ("gcc", "clang")}
        for threads in session.thread_counts:
            sides = {name: calibrated_turn(session, name, program, threads) for name, program in programs.items()}
            session.record(compare(session, "compilers", row.title, threads, sides))
    session.name_peer(measure.run(["clang", "--version"]).splitlines()[0])


def time_oversubscribed(session: Session) -> None:
    cores = len(os.sched_getaffinity(0))
    for row in OVERSUBSCRIBED_ROWS:
        program = session.build(row.model).command(measure.save_inputs(row, session.scratch))
        counts = {f"{count} threads": count for count in (cores, THREADS_PER_CORE * cores)}
        sides = {name: calibrated_turn(session, name, program, count) for name, count in counts.items()}
        session.record(compare(session, "threads", row.title, cores, sides))


# What --rows chooses from: each job, and the rows whose models it needs.
JOBS: dict[str, tuple[Callable[[Session], None], list[Row]]] = {
    **{name: (partial(time_row, row), [row]) for name, row in ROWS.items()},
    "gqa": steps_job("SmolLM2-135M from onnxruntime-genai", "smollm2_genai", "growing", "model.onnx"),
    "gqa_in_place": steps_job(
        "SmolLM2-135M from onnxruntime-genai, in place", "smollm2_genai", "in_place", "model.onnx"
    ),
    "t5_merged": steps_job("T5-small's merged decoder", "t5_merged", "merged", "decoder_model_merged.onnx"),
    "start": (time_start, [START_ROW]),
    "clang": (time_clang, CLANG_ROWS),
    "oversubscribed": (time_oversubscribed, OVERSUBSCRIBED_ROWS),
}
