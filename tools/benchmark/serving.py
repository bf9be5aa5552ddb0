"""The total tokens a second that one client and eight get from `python -m airc.serve`, over loopback."""

import contextlib
import http.client
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmark import measure, models, report
from benchmark.measure import BenchmarkError
from benchmark.session import interleave

MODEL = models.SMOLLM2_360M
NEW_TOKENS = 128
TOPICS = ["a river", "the moon", "bread", "an old clock", "winter", "a long road", "bees", "a harbour"]


@contextlib.contextmanager
def server(folder: Path, threads: int) -> Iterator[str]:
    options = ["--weights", "q8", "--threads", str(threads), "--port", "0", "--name", MODEL]
    command = [sys.executable, "-m", "airc.serve", str(folder), *options]
    environment = {**os.environ, "AIRC": str(measure.AIRC)}
    environment.pop("AIRC_API_KEY", None)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            if not (process.stdout and (said := process.stdout.readline())):
                raise BenchmarkError("the server did not start")
            yield said.split("//")[1].split("/")[0]
        finally:
            process.terminate()


def ask(address: str, banned: Sequence[int], topic: str) -> str:
    """A greedy, streamed continuation that goes on past any end."""
    body = {"model": MODEL, "prompt": f"Here is a story about {topic}.", "temperature": 0, "max_tokens": NEW_TOKENS}
    body |= {"logit_bias": dict.fromkeys(banned, -100), "stream": True, "stream_options": {"include_usage": True}}
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST", "/v1/completions", json.dumps(body), {"Content-Type": "application/json"})
        lines = [line.decode() for line in connection.getresponse() if line.strip()]
    chunks = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]
    if not chunks or (chunks[-1].get("usage") or {}).get("completion_tokens") != NEW_TOKENS:
        raise BenchmarkError(f"the server did not give {NEW_TOKENS} tokens: {lines[-2:]}")
    return "".join(chunk["choices"][0]["text"] for chunk in chunks[:-1])


def rate(address: str, banned: Sequence[int], alone: dict[str, str], clients: int) -> float:
    """Prefills and HTTP are part of the time."""
    topics = TOPICS[: max(clients, 2)]
    with ThreadPoolExecutor(clients) as pool:
        start = time.perf_counter()
        answers = list(pool.map(partial(ask, address, banned), topics))
        seconds = time.perf_counter() - start
    if answers != [alone[topic] for topic in topics]:
        raise BenchmarkError(f"{clients} clients got other answers than each alone")
    return len(topics) * NEW_TOKENS / seconds


def benchmark(thread_counts: Sequence[int], rounds: int) -> None:
    folder = models.fetch(MODEL)
    banned = [json.loads((folder / "config.json").read_text(encoding="utf-8"))["eos_token_id"]]
    print(f"Total tokens a second of {MODEL} in q8, with {NEW_TOKENS} streamed for each request:\n")
    print(f"| Threads | 1 client | {len(TOPICS)} clients | Ratio (range) |\n|---|---|---|---|")
    for threads in thread_counts:
        with server(folder, threads) as address:
            alone = {topic: ask(address, banned, topic) for topic in TOPICS}
            sides = {str(clients): partial(rate, address, banned, alone, clients) for clients in (1, len(TOPICS))}
            one, many = interleave(sides, rounds).values()
        ratios = [together / single for single, together in zip(one, many, strict=True)]
        rates = f"{statistics.median(one):.1f} | {statistics.median(many):.1f}"
        print(f"| {threads} | {rates} | {report.speed(ratios)} |", flush=True)
