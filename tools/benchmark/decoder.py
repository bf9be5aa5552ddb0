"""Prefill and decode: airc against llama.cpp."""

import json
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
ENOUGH_BANDWIDTH = 0.9  # For blocks, this share of the machine's meets the target too.
# The two sides round activations at other places, and choose other q4 scales for the same weights.
TOLERANCES = {"f32": 0.005, "f16": 0.005, "bf16": 0.1, "q8": 0.2, "q4": 0.7}


@dataclass(frozen=True)
class Case:
    model: str
    weights: str
    depth: int  # Tokens in the cache when decoding starts.
    steps: int
    titles: Mapping[str, str]  # Of the phases that are timed. If prefill is not, the cache is filled only once.
    tolerance: float
    max_depth: int  # Of the cases that share its build.


def small(weights: str) -> Case:
    titles = {phase: f"SmolLM2-135M {weights}, {phase}" for phase in ("decode", "prefill")}
    return Case(models.SMOLLM2, weights, PROMPT, MAX_STEPS, titles, TOLERANCES[weights], PROMPT)


def large(weights: str, depth: int) -> Case:
    titles = {"decode": f"Llama 1B shape {weights}, decode at {depth:,} tokens"}
    return Case(models.LLAMA_1B, weights, depth, 8, titles, TOLERANCES["q8"], LONG_CONTEXT)


def same_file(file_type: str) -> Case:
    """Both sides run one GGUF file."""
    titles = {phase: f"Llama 1B shape, a {file_type} file, {phase}" for phase in ("decode", "prefill")}
    return Case(models.LLAMA_1B, file_type, PROMPT, 8, titles, TOLERANCES["q8"], PROMPT)


def target_of(case: Case, phase: str, cpu: str, threads: int) -> float:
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


def work(case: Case, weights_bytes: int) -> dict[str, dict[str, Any]]:
    """For each phase, the tokens of a turn and the least that any program must do for them."""
    config = json.loads((models.fetch(case.model) / "config.json").read_text(encoding="utf-8"))
    layers, width = config["num_hidden_layers"], config["hidden_size"]
    kv_width = width * config["num_key_value_heads"] // config["num_attention_heads"]
    products = layers * width * (2 * width + 2 * kv_width + 3 * config["intermediate_size"] + case.depth)
    cache_bytes = 2 * 2 * layers * kv_width * case.depth
    return {
        "prefill": {"tokens": case.depth, "flops": 2 * (products * case.depth + width * config["vocab_size"])},
        # A step reads all the weights, since the embedding is also the head.
        "decode": {"tokens": case.steps, "bytes_read": case.steps * (weights_bytes + cache_bytes)},
    }


def time_case(case: Case, session: Session) -> None:
    gguf, converts = llama_cpp.gguf(case.weights, case.model), case.weights in llama_cpp.FORMATS
    options = [*["--weights", case.weights] * converts, "--kv", "f16", "--max-context", str(case.max_depth + MAX_STEPS)]
    options += ["--precision", "bf16"] * (case.weights == "bf16")  # llama.cpp rounds activations for those too.
    build = session.build(case.model, case.weights, *options, file=None if converts else gguf)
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
    amounts = work(case, build.manifest()["weights"]["bytes"])

    with ExitStack() as stack:
        workers = {}
        for name, (start, end) in programs.items():
            command = [*start, logits[name], str(most_threads), str(case.depth + case.steps), *end]
            workers[name] = stack.enter_context(Worker(command))
            workers[name].ask(most_threads, 0, case.depth, 2)  # Warms up, and fills the cache.
        for threads in session.thread_counts:
            turns = {name: partial(worker.ask, threads, *request) for name, worker in workers.items()}
            answers = interleave(turns, session.rounds)
            our_logits, *their_logits = (np.fromfile(file, np.float32) for file in logits.values())
            error = max(logits_error(our_logits, theirs) for theirs in their_logits)
            memory = {name: resident_bytes(worker.process.pid, name == "airc") for name, worker in workers.items()}
            for phase, title in case.titles.items():
                ours, *peers = (Timing(name, [each[phase] for each in answers[name]], memory[name]) for name in workers)
                target = target_of(case, phase, cpu, threads)
                if phase == "decode" and case.weights not in ("f32", "f16", "bf16"):
                    session.sample_limits()
                    amounts[phase]["enough_bytes_per_s"] = ENOUGH_BANDWIDTH * session.run.limits[threads].bytes_per_s
                row = Comparison("main", title, threads, ours, peers, error, case.tolerance, target, **amounts[phase])
                session.record(row)
