"""Prefill and decode: airc against llama.cpp."""

import itertools
import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmark import drivers, llama_cpp, models
from benchmark.measure import Command
from benchmark.results import Comparison, Timing
from benchmark.rows import THREADED_TARGET
from benchmark.session import Session, interleave
from benchmark.worker import HUGE_PAGES, Worker, resident_bytes

PROMPT = 128
LONG_CONTEXT = 2048
MAX_STEPS = 32
PREFILL_TARGET, ROUNDED_PREFILL_TARGET, AMX_PREFILL_TARGET = 1.3, 1.4, 2.5
DECODE_TARGETS = {"f32": 1.05, "f16": 1.15, "bf16": 1.15, "q8": 1.3, "q4": 1.3}
SAME_FILE_TARGETS = {"decode": 1.2, "prefill": 1.5}
BATCHES, BATCHED_TARGET = (1, 8, 32), 1.3
ENOUGH_BANDWIDTH = 0.9  # For blocks, this share of the machine's meets the target too.
# The two sides round activations at other places, and choose other q4 scales for the same weights.
TOLERANCES = {"f32": 0.005, "f16": 0.005, "bf16": 0.1, "q8": 0.2, "q4": 0.7}

NAMES = {models.SMOLLM2_360M: "SmolLM2-360M", models.LLAMA_1B: "Llama 1B shape", models.QWEN_08B: "Qwen3.5-0.8B shape"}


@dataclass(frozen=True)
class Case:
    model: str
    weights: str
    depth: int  # Tokens in the cache when decoding starts.
    steps: int
    titles: Mapping[str, str]  # Of the phases that are timed. If prefill is not, the cache is filled only once.
    tolerance: float
    max_depth: int  # Of the cases that share its build.
    batches: tuple[int, ...] = (1,)  # The counts of sequences that decode together. A title has `{}` for that.


def small(weights: str) -> Case:
    titles = {phase: f"SmolLM2-135M {weights}, {phase}" for phase in ("decode", "prefill")}
    return Case(models.SMOLLM2, weights, PROMPT, MAX_STEPS, titles, TOLERANCES[weights], PROMPT)


def large(weights: str, depth: int) -> Case:
    titles = {"decode": f"Llama 1B shape {weights}, decode at {depth:,} tokens"}
    return Case(models.LLAMA_1B, weights, depth, 8, titles, TOLERANCES["q8"], LONG_CONTEXT)


def same_file(model: str, file_type: str) -> Case:
    """Both sides run one GGUF file."""
    titles = {phase: f"{NAMES[model]}, a {file_type} file, {phase}" for phase in ("decode", "prefill")}
    return Case(model, file_type, PROMPT, 8, titles, TOLERANCES["q8"], PROMPT)


def batched(model: str, file_type: str) -> Case:
    titles = {"decode": f"{NAMES[model]}, a {file_type} file, decode of a batch of {{}}"}
    return Case(model, file_type, PROMPT, 4, titles, TOLERANCES["q8"], PROMPT, BATCHES)


def target_of(case: Case, phase: str, cpu: str, threads: int) -> float:
    if case.batches == BATCHES:
        return BATCHED_TARGET
    if case.weights not in llama_cpp.FORMATS:
        return SAME_FILE_TARGETS[phase]
    if case.weights in ("f32", "f16"):
        return DECODE_TARGETS[case.weights] if phase == "decode" else PREFILL_TARGET
    if threads > 1:
        return THREADED_TARGET
    if phase == "decode":
        return DECODE_TARGETS[case.weights]
    return AMX_PREFILL_TARGET if cpu == "amx" else ROUNDED_PREFILL_TARGET


def logits_error(actual: Any, expected: Any) -> float:
    """Unrelated logits are about 1.4 apart. A shift of them all changes no probability, so it does not count."""
    if actual.shape != expected.shape or not np.isfinite(actual).all() or not np.isfinite(expected).all():
        return float("inf")
    return float(np.std(actual - expected) / np.std(expected))


def work(case: Case, sequences: int, weights_bytes: int) -> dict[str, dict[str, Any]]:
    """For each phase, the tokens of a turn and the least that any program must do for them."""
    from safetensors import safe_open

    with safe_open(models.fetch(case.model) / "model.safetensors", "numpy") as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    head = math.prod(shapes.pop("model.embed_tokens.weight"))
    products = sum(math.prod(shape) for shape in shapes.values() if len(shape) == 2)
    attention = case.depth * sum(shape[1] for name, shape in shapes.items() if name.endswith("o_proj.weight"))
    kv_width = sum(shape[0] for name, shape in shapes.items() if name.endswith(("k_proj.weight", "v_proj.weight")))
    cache_bytes = 2 * kv_width * case.depth * sequences
    return {
        "prefill": {"tokens": case.depth, "flops": 2 * ((products + attention) * case.depth + head)},
        # A step reads all the weights, since the embedding is also the head.
        "decode": {"tokens": case.steps * sequences, "bytes_read": case.steps * (weights_bytes + cache_bytes)},
    }


def time_case(case: Case, session: Session) -> None:
    gguf, converts = llama_cpp.gguf(case.weights, case.model), case.weights in llama_cpp.FORMATS
    options = [*["--weights", case.weights] * converts, "--kv", "f16", "--max-context", str(case.max_depth + MAX_STEPS)]
    options += ["--precision", "bf16"] * (case.weights == "bf16")  # llama.cpp rounds activations for those too.
    most_sequences = max(case.batches)
    batch = ["--max-batch", str(most_sequences)] * (most_sequences > 1)
    build = session.build(
        case.model, " ".join([case.weights, *batch]), *options, *batch, file=None if converts else gguf
    )
    cpu = build.manifest()["target"]
    session.name_peer(llama_cpp.description(cpu))
    llama: Command = [*HUGE_PAGES, drivers.llama(session.scratch), gguf]
    programs: dict[str, tuple[Command, Command]] = {
        "airc": ([drivers.airc(build), build.folder / "net.weights"], []),
        "llama.cpp (flash attention)": (llama, ["1"]),
        "llama.cpp": (llama, ["0"]),
    }
    logits = {name: session.scratch / f"{name}.logits" for name in programs}
    most_threads = max(session.thread_counts)
    request = (0, case.depth, case.steps) if "prefill" in case.titles else (case.depth, 0, case.steps)

    with ExitStack() as stack:
        workers = {}
        for name, (start, end) in programs.items():
            command = [*start, logits[name], str(most_threads), str(case.depth + case.steps), str(most_sequences), *end]
            workers[name] = stack.enter_context(Worker(command))
            workers[name].ask(most_threads, most_sequences, 0, case.depth, 2)  # Warms up, and fills the cache.
        for sequences, threads in itertools.product(case.batches, session.thread_counts):
            amounts = work(case, sequences, build.manifest()["weights"]["bytes"])
            turns = {name: partial(worker.ask, threads, sequences, *request) for name, worker in workers.items()}
            answers = interleave(turns, session.rounds)
            our_logits, *their_logits = (np.fromfile(file, np.float32) for file in logits.values())
            error = max(logits_error(our_logits, theirs) for theirs in their_logits)
            memory = {name: resident_bytes(worker.process.pid, name == "airc") for name, worker in workers.items()}
            for phase, pattern in case.titles.items():
                title = pattern.format(sequences)
                ours, *peers = (Timing(name, [each[phase] for each in answers[name]], memory[name]) for name in workers)
                target = target_of(case, phase, cpu, threads)
                if phase == "decode" and most_sequences == 1 and case.weights not in ("f32", "f16", "bf16"):
                    session.sample_limits()
                    amounts[phase]["enough_bytes_per_s"] = ENOUGH_BANDWIDTH * session.run.limits[threads].bytes_per_s
                row = Comparison("main", title, threads, ours, peers, error, case.tolerance, target, **amounts[phase])
                session.record(row)
