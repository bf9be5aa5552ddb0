"""32 clients that disconnect at random, for $AIRC_SOAK_SECONDS (default: 300)."""

import contextlib
import json
import os
import random
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from driver import ROOT
from process_tree import started
from talkers import END, WEATHER, ask, load_of, sent, wait_until

CLIENTS, POOL = 32, 512
PATH = "/v1/completions"


def requests():
    """Half share a prefix. Together they need several times the pool."""
    chance = random.Random(0)
    common = chance.choices(range(3, 259), k=70)
    for seed in range(48):
        prompt = common * (seed % 2) + chance.choices(range(3, 259), k=chance.randrange(1, 150))
        body = {"model": "tiny", "prompt": prompt, "seed": seed, "max_tokens": chance.randrange(1, 120), "logprobs": 0}
        schema = {"type": "json_schema", "json_schema": {"schema": WEATHER["parameters"]}}
        yield body | chance.choice([{}, {"stop": "a"}, {"presence_penalty": 1}, {"response_format": schema}])


def content(choices):
    """The log-probabilities show any bit of the logits that differs."""
    logprobs = [logprob for choice in choices for logprob in choice["logprobs"]["token_logprobs"]]
    return "".join(choice["text"] for choice in choices), logprobs


def whole(address, body):
    status, text = ask(address, body, PATH)
    assert status == 200, text
    return content(json.loads(text)["choices"])


def visit(address, chance, body, wanted):
    habit = chance.choice(["waits", "reads", "stops reading", "leaves at once"])
    if habit == "waits":
        assert whole(address, body) == wanted
        return habit
    with sent(address, body | {"stream": habit != "leaves at once" or chance.random() < 0.5}, PATH) as connection:
        if habit == "leaves at once":
            time.sleep(chance.random() * 0.1)
            return habit
        choices, patience = [], chance.randrange(1, 30) if habit == "stops reading" else None
        with contextlib.closing(connection.getresponse()) as response:
            assert response.status == 200
            for line in response:
                if line.startswith(b"data: {"):
                    choices += json.loads(line.removeprefix(b"data: "))["choices"]
                if len(choices) == patience:
                    break
    text, logprobs = content(choices)
    assert (text, logprobs) == ((wanted[0][: len(text)], wanted[1][: len(logprobs)]) if patience else wanted)
    return habit


@pytest.mark.full
def test_no_answer_is_wrong_no_page_is_lost_and_memory_does_not_grow(talker_folder):
    seconds = float(os.environ.get("AIRC_SOAK_SECONDS", "300"))
    options = ["--port", 0, "--name", "tiny", "--threads", 1, "--max-context", POOL, "--kv-pool", POOL]
    environment = {"PYTHONPATH": str(ROOT / "tools/python")}
    with started(sys.executable, "-m", "airc.serve", talker_folder, *options, env=environment) as process:
        address = re.search(r"(http://.*)/v1", process.stdout.readline())[1]
        cases = [(body, whole(address, body)) for body in requests()]

        def client(seed, end):
            chance, habits = random.Random(seed), Counter()
            while time.monotonic() < end:
                habits[visit(address, chance, *chance.choice(cases))] += 1
            return habits

        visits, kilobytes = Counter(), []
        for part in range(4):
            with ThreadPoolExecutor(CLIENTS) as pool:
                seeds = range(part * CLIENTS, (part + 1) * CLIENTS)
                visits += sum(pool.map(client, seeds, [time.monotonic() + seconds / 4] * CLIENTS), Counter())
            wait_until(lambda: load_of(address) == (0, 0))
            kilobytes.append(int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]))
        print(f"{dict(visits)}; resident kB after each quarter: {kilobytes}")

        # The first needs every page, and the second every place in the queue.
        filling = {"model": "tiny", "prompt": [5] * POOL, "max_tokens": 1, "logit_bias": {END: -100}, "logprobs": 0}
        assert len(whole(address, filling)[1]) == 1
        assert len(whole(address, filling | {"prompt": [5], "n": 8 + 64})[1]) == 8 + 64
        process.terminate()
        assert process.communicate(timeout=60)[1] == ""
    assert len(visits) == 4
    # The first quarter warms up the allocator and the pool of threads.
    assert kilobytes[-1] <= 1.03 * kilobytes[1]
