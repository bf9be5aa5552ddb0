"""Times many architectures beside ONNX Runtime on one thread, in three forms, with fixed and with symbolic sizes."""

import dataclasses
import json
import random
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from benchmark import measure, networks, results, zoo_models
from benchmark.measure import BenchmarkError, Command
from benchmark.results import Comparison
from benchmark.session import Session
from benchmark.worker import HUGE_PAGES, Worker
from benchmark.zoo_architectures import ARCHITECTURES

SIZES = ["fixed", "dynamic"]
TARGET = 1.0
F32_TOLERANCE = 1e-3  # Of the largest output. Seeded weights magnify roundings more than trained ones.
NARROW_TOLERANCE = 1.25  # Our distance from the f32 model, over ONNX Runtime's.

Case = tuple[str, str]  # An architecture and a form.


def title(name: str, form: str, sizes: str) -> str:
    return f"{name}, {form}, {sizes}"


def cases(names: Sequence[str], forms: Sequence[str], sample: int | None) -> list[Case]:
    every = [(name, form) for name in names for form in forms]
    return sorted(random.Random(0).sample(every, min(sample, len(every))), key=every.index) if sample else every


def dim_options(name: str) -> list[str]:
    return [word for letter, size in ARCHITECTURES[name].dims.items() for word in ("--dim", f"{letter}={size}")]


def peer(session: Session, model: Path, inputs: Path, side: str, dims: dict[str, int]) -> Worker:
    session.name_peer(networks.peer_version("ONNX Runtime"))
    start: Command = [*HUGE_PAGES, "OPENBLAS_NUM_THREADS=1", sys.executable, "-m", "benchmark.peer", "onnxruntime"]
    options: Command = ["--threads", "1", "--fixed-dims", json.dumps(dims)]
    return Worker([*start, model, inputs, *options, "--output-dir", networks.outputs(session, side)])


def slowest_kernel(name: str, model: Path, inputs: Path) -> str:
    profile: Command = [measure.AIRC, "profile", model, *dim_options(name), "--input", f"x={inputs}", "--json"]
    launches = json.loads(measure.run([*profile, "--threads", "1", "--iterations", "3"]))["launches"]
    slowest = max(launches, key=lambda launch: launch["ms"])
    share = slowest["ms"] / sum(launch["ms"] for launch in launches)
    module = max(slowest["modules"], key=lambda each: each["share"])["path"]
    return f"{slowest['kind']} in `{module}`, schedule `{slowest['schedule']}`, {share:.0%}"


def time_case(session: Session, name: str, form: str) -> None:
    architecture, model, inputs = ARCHITECTURES[name], zoo_models.fetch(name, form), session.scratch / "x.npy"
    np.save(inputs, zoo_models.sample(architecture))
    options = {"fixed": dim_options(name), "dynamic": []}
    with ExitStack() as stack:
        dims = {"ONNX Runtime fixed": architecture.dims, "ONNX Runtime dynamic": {}}
        workers = {side: stack.enter_context(peer(session, model, inputs, side, dims[side])) for side in dims}
        with ThreadPoolExecutor() as pool:
            builds = list(pool.map(lambda sizes: measure.build(model, session.scratch / sizes, *options[sizes]), SIZES))
        if form != "f32":
            with peer(session, zoo_models.fetch(name, "f32"), inputs, "exact", {}) as exact:
                exact.ask(1)
        iterations = measure.iterations_for(min(worker.ask(1)["ms"] for worker in workers.values()))
        sides: dict[str, networks.Turn] = {side: partial(worker.ask, iterations) for side, worker in workers.items()}
        for sizes, build in zip(SIZES, builds, strict=True):
            sides[sizes] = partial(networks.program_turn, session, sizes, build.command([inputs]), 1, iterations)
        timings = {side.name: side for side in networks.timings(session, sides)}

    rows = []
    for sizes, build in zip(SIZES, builds, strict=True):
        ours, theirs, f32 = (networks.outputs(session, side) for side in (sizes, f"ONNX Runtime {sizes}", "exact"))
        check = (
            (measure.compare_outputs(ours, theirs), F32_TOLERANCE)
            if form == "f32"
            else (measure.distance(ours, f32) / measure.distance(theirs, f32), NARROW_TOLERANCE)
        )
        peers = [timings[f"ONNX Runtime {sizes}"]]
        rows.append(Comparison("zoo", title(name, form, sizes), 1, timings[sizes], peers, *check, target=TARGET))
        shutil.rmtree(build.folder)
    note = slowest_kernel(name, model, inputs) if min(row.ratio for row in rows) < TARGET else ""
    for row in rows:
        session.record(dataclasses.replace(row, note=note))


def benchmark(chosen: Sequence[Case], rounds: int, scratch: Path, json_file: Path | None) -> results.Run:
    """Resumes from the JSON file. A case that fails does not stop the others, and is tried again the next time."""
    earlier = results.load(json_file) if json_file and json_file.exists() else None
    session = Session([1], rounds, scratch, json_file, earlier)
    for name, form in chosen:
        if any(row.title == title(name, form, SIZES[-1]) for row in session.run.comparisons):
            continue
        try:
            time_case(session, name, form)
            session.run.failures.pop(f"{name}, {form}", None)
        except BenchmarkError as error:
            print(f"error: {name}, {form}: {error}", file=sys.stderr)
            session.run.failures[f"{name}, {form}"] = str(error).strip().splitlines()[-1]
        session.save()
    return session.run
