"""What a paged cache costs and what speculation gains: the generated program with an option, against itself without.

Each turn is a new process, so it finds no prefix to reuse.
"""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from benchmark import llama_cpp, measure, models
from benchmark.decoder import LONG_CONTEXT, MAX_STEPS, PROMPT
from benchmark.measure import Build, Command
from benchmark.results import Comparison, Timing
from benchmark.session import Session, interleave

MODEL, FILE_TYPE = models.SMOLLM2_360M, "Q8_0"
CONTEXT = LONG_CONTEXT + 2 * MAX_STEPS
SMALL_COST, QUOTING_TARGET = 0.95, 1.5
DRAFTS = 7
ANSWER = 96

PASSAGE = (
    "The ferry leaves the north pier at a quarter past six, unless fog closes the channel. Passengers with bicycles "
    "board first and wait on the lower deck, where the crew ties each wheel to a rail. Tickets are sold at the kiosk "
    "beside the lighthouse, and children under five travel free. The crossing takes forty minutes in calm weather. On "
    "the island a green bus meets every boat and climbs to the village, stopping at the bakery, the school and the old "
    "copper mine. The last boat returns at sunset, and anyone who misses it can sleep in the hostel behind the chapel."
)
# Each has a request, the start of its answer, and a target. In the second, the passage only offers wrong drafts.
TASKS = {
    "quoting its prompt": (f"Repeat this text word for word:\n\n{PASSAGE}", "The ferry leaves", QUOTING_TARGET),
    "with nothing to quote": (f"{PASSAGE}\n\nForget that. Explain why stars shine.", "Stars shine", SMALL_COST),
}


def build(session: Session, *options: str) -> Build:
    usual = ["--kv", "f16", "--max-context", str(CONTEXT)]
    variant = " ".join([FILE_TYPE, *usual, *options])
    return session.build(MODEL, variant, *usual, *options, file=llama_cpp.gguf(FILE_TYPE, MODEL))


def generate(command: Command, threads: int) -> Any:
    return json.loads(measure.run([*command, "--ignore-eos", "--json", "--threads", str(threads)]))


def compare(
    session: Session, ours: Command, plain: Command, rows: Mapping[str, tuple[str, int]], target: float
) -> None:
    """`rows` has a title and a count of tokens for each phase that is timed."""
    for threads in session.thread_counts:
        sides = {"with": partial(generate, ours, threads), "without": partial(generate, plain, threads)}
        answers = interleave(sides, session.rounds)
        differ = any(one["tokens"] != other["tokens"] for one, other in zip(*answers.values(), strict=True))
        for phase, (title, tokens) in rows.items():
            own, peer = (
                Timing(name, [1e3 * tokens / each[f"{phase}_tokens_per_s"] for each in answers[name]]) for name in sides
            )
            session.record(Comparison("options", title, threads, own, [peer], float(differ), 0, target, tokens))


def time_paged_cache(session: Session) -> None:
    paged, plain = build(session, "--kv-pool", str(CONTEXT)), build(session)
    for depth in (PROMPT, LONG_CONTEXT):
        words = ["--prompt", str(depth), "--max-new-tokens", str(MAX_STEPS + 1)]
        rows = {
            "prefill": (f"`--kv-pool`, prefill of {depth:,} tokens", depth),
            "decode": (f"`--kv-pool`, decode at {depth:,} tokens", MAX_STEPS),
        }
        compare(session, [paged.folder / "net", *words], [plain.folder / "net", *words], rows, SMALL_COST)


def time_speculation(session: Session) -> None:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(models.fetch(MODEL) / "tokenizer.json"))
    for name, (request, start, target) in TASKS.items():
        tokens = tokenizer.encode(f"<|im_start|>user\n{request}<|im_end|>\n<|im_start|>assistant\n{start}").ids
        words = ["--tokens", ",".join(map(str, tokens)), "--max-new-tokens", str(ANSWER + 1)]
        plain: Command = [build(session).folder / "net", *words]
        rows = {"decode": (f"`--speculate {DRAFTS}`, {name}", ANSWER)}
        compare(session, [*plain, "--speculate", str(DRAFTS)], plain, rows, target)


JOBS = {"paged": time_paged_cache, "speculative": time_speculation}
