"""Many generations on one decoder."""

import copy
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import airc
import talkers
from airc._request import Request
from airc._scheduler import LOOKAHEAD
from driver import compile_model
from talkers import END, record_calls, wait_until

ENDLESS = {"logit_bias": {END: -np.inf}, "temperature": 1}


def prompt_of(length, seed):
    return np.random.default_rng(seed).integers(3, 259, length).tolist()


def answer(decoder, prompt, count=12):
    """The log-probabilities show any bit of the logits that differs."""
    made = decoder.generate_tokens(prompt, max_new_tokens=count, seed=len(prompt), logprobs=1, **ENDLESS)
    return list(made), made.logprobs


def alone(decoder, prompts, count=12):
    return [answer(copy.copy(decoder), prompt, count) for prompt in prompts]


def together(decoder, prompts, count=12):
    """The first step waits until all have asked, in order."""
    scheduler, answers = decoder._scheduler, []
    with ThreadPoolExecutor(len(prompts)) as pool, scheduler.stepping:
        for prompt in prompts:
            answers.append(pool.submit(answer, decoder, prompt, count))
            wait_until(lambda: sum(scheduler.counts()) == len(answers))
    return [future.result() for future in answers]


def test_threads_share_steps_and_get_what_they_would_alone(talker, monkeypatch):
    prompts, calls = [prompt_of(3 + 5 * index, index) for index in range(7)], record_calls(monkeypatch, talker)
    assert together(talker, prompts) == alone(talker, prompts)
    assert ("decode", [1, 1, 1, 1]) in calls
    assert ("prefill", [8, 13, 18]) in calls
    assert sum(sum(counts) for kind, counts in calls if kind == "prefill") == sum(map(len, prompts))
    wait_until(lambda: all(thread.name != "airc-scheduler" for thread in threading.enumerate()))


def test_a_long_prompt_is_prefilled_between_decode_steps_and_does_not_delay_a_short_one(talker, monkeypatch):
    prompts, calls = [prompt_of(4, 0), prompt_of(300, 1), prompt_of(9, 2)], record_calls(monkeypatch, talker)
    assert together(talker, prompts) == alone(talker, prompts)
    assert calls[1:7] == [
        *[("decode", [1]), ("prefill", [9, 119])],
        *[("decode", [1, 1]), ("prefill", [128])],
        *[("decode", [1, 1]), ("prefill", [53])],
    ]


def test_a_prompt_stays_whole_if_the_rope_depends_on_its_length(talker, monkeypatch):
    monkeypatch.setitem(talker._library.manifest["decoder"], "rope_depends_on_length", True)
    decoder = copy.copy(talker)
    calls = record_calls(monkeypatch, decoder)
    together(decoder, [prompt_of(4, 0), prompt_of(150, 1)], count=3)
    assert ("prefill", [150]) in calls


def test_one_reader_computes_nothing_ahead_and_touches_one_sequence(talker, monkeypatch):
    calls, threads = record_calls(monkeypatch, talker), threading.active_count()
    for seed in range(3):
        made = talker.generate_tokens(prompt_of(5, seed), **ENDLESS)
        next(made), next(made)
        assert threading.active_count() <= threads
        made.close()
        assert (list(made), made.finish_reason) == ([], "cancelled")
    assert calls == [("prefill", [5]), ("decode", [1])] * 3
    assert [len(slot.tokens) for slot in talker._scheduler.batcher.sequences.slots] == [6, 0, 0, 0]


def test_a_chat_prefills_only_what_is_new(talker, monkeypatch):
    first = prompt_of(20, 0)
    reply, calls = answer(talker, first, 5)[0], record_calls(monkeypatch, talker)
    made = talker.generate_tokens([*first, *reply, 7, 8], max_new_tokens=1)
    list(made)
    assert (calls, made.prompt_tokens, made.cached_tokens) == ([("prefill", [3])], 27, 24)


def test_abandoned_generations_hold_nobody_up_and_can_go_on(talker):
    prompts = [prompt_of(6, seed) for seed in range(4)]
    wanted = alone(talker, prompts, 2 * LOOKAHEAD + 8)
    options = {"max_new_tokens": 2 * LOOKAHEAD + 8, "seed": 6, "logprobs": 1, **ENDLESS}
    abandoned = [talker.generate_tokens(prompt, **options) for prompt in prompts]
    firsts, others = list(map(next, abandoned)), [prompt_of(7, seed) for seed in range(10, 15)]
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(lambda prompt: answer(talker, prompt), others)) == alone(talker, others)
    assert talker._scheduler.batcher.preemptions > 0
    assert [([first, *made], made.logprobs) for first, made in zip(firsts, abandoned, strict=True)] == wanted


@pytest.mark.parametrize("name", ["llama_tied", "lfm2_old"])
def test_ctrl_c_in_a_step_ends_only_that_generation(talker, name, tmp_path, monkeypatch):
    decoder = talker if name == "llama_tied" else talkers.load(talkers.checkpoint(tmp_path, name))
    prompts = [prompt_of(6, 0), prompt_of(6, 1)]
    wanted = [tokens for tokens, _ in alone(decoder, prompts)]
    other, struck = (decoder.generate_tokens(prompt, max_new_tokens=12, seed=6, **ENDLESS) for prompt in prompts)
    first, _ = next(other), next(struck)
    functions = decoder._library.functions
    decode = functions["decode"]

    def interrupted(*arguments):
        decode(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setitem(functions, "decode", interrupted)
        with pytest.raises(KeyboardInterrupt):
            next(struck)
    assert list(struck) == []
    assert [first, *other] == wanted[0]
    continued = [*prompts[1], wanted[1][0]]
    assert answer(decoder, continued) == alone(decoder, [continued])[0]
    assert [tokens for tokens, _ in together(decoder, prompts * 3)] == wanted * 3


def test_a_failure_in_the_schedulers_thread_reaches_the_readers(talker, monkeypatch):
    prompts, advance = [prompt_of(4, 0), prompt_of(5, 1)], Request.advance
    with monkeypatch.context() as patch:
        patch.setattr(Request, "advance", lambda self, row: advance(self, row) if len(self.tokens) == 4 else 1 / 0)
        with pytest.raises(airc.Error, match="ZeroDivisionError"):
            together(talker, prompts)
    assert together(talker, prompts) == alone(talker, prompts)


def test_a_compiled_folder_has_any_batch(talker, talker_folder, tmp_path):
    folder = compile_model(talker_folder, tmp_path / "out", "--max-batch", 3, "--max-context", 384)
    decoder = talkers.load(folder, tokenizer=talker_folder, max_batch=None, max_context=None)
    prompts = [prompt_of(4 + seed, seed) for seed in range(4)]
    assert decoder.max_batch == 3
    assert together(pickle.loads(pickle.dumps(decoder)), prompts) == alone(talker, prompts)


def test_code_of_an_earlier_release_does_what_it_did_and_refuses_the_rest(talker):
    library = copy.copy(talker._library)
    for name in ("decoder_size", "sample_with", "log_probabilities", "decode_many"):
        library.functions.pop(name, None)
    old, prompts = airc.Decoder(library, talker._text), [prompt_of(4, seed) for seed in range(5)]
    turns = zip(*(old.generate_tokens(prompt, max_new_tokens=3) for prompt in prompts), strict=True)
    wanted = [tuple(talker.generate_tokens(prompt, max_new_tokens=3)) for prompt in prompts]
    assert list(zip(*turns, strict=True)) == wanted
    with pytest.raises(airc.Error, match="compile it again"):
        old.generate("Hi", min_p=0.1)


def test_the_cache_takes_only_the_memory_in_use(talker):
    def resident_pages():
        with Path("/proc/self/pagemap").open("rb", buffering=0) as file:
            file.seek(cache.ctypes.data // page * 8)
            return int((np.frombuffer(file.read(cache.size // page * 8), np.uint64) >> np.uint64(63)).sum())

    cache, page = talker._library.cache, os.sysconf("SC_PAGE_SIZE")
    assert resident_pages() == 0
    answer(talker, prompt_of(8, 0))
    assert 0 < resident_pages() <= cache.size // page // talker.max_batch


@pytest.fixture(scope="module")
def compiled_with_pool(talker_folder):
    return talkers.load(talker_folder, kv="q8", kv_pool=160)


@pytest.fixture
def pooled(compiled_with_pool):
    decoder = copy.copy(compiled_with_pool)
    yield decoder
    sequences = decoder._scheduler.batcher.sequences
    for slot in sequences.slots:
        sequences.clear(slot)
    assert sequences.free_tokens() == 160


def test_the_youngest_is_preempted_and_its_answer_stays_the_same(pooled):
    prompts = [prompt_of(20 + seed, seed) for seed in range(3)]
    assert together(pooled, prompts, 70) == alone(pooled, prompts, 70)
    assert pooled._scheduler.batcher.preemptions > 0


def test_a_common_prefix_is_prefilled_once(pooled, monkeypatch):
    prompts = [prompt_of(64, 0) + prompt_of(3, seed) for seed in range(1, 4)]
    calls = record_calls(monkeypatch, pooled)
    assert together(pooled, prompts) == alone(pooled, prompts)
    assert sum(sum(counts) for kind, counts in calls if kind == "prefill") == 64 + 3 * 3


def test_what_cannot_fit_alone_is_an_error(pooled):
    answer(pooled, prompt_of(100, 1))
    with pytest.raises(airc.Error, match="170 tokens does not fit in the pool of 160"):
        answer(pooled, prompt_of(170, 0))
    made = pooled.generate_tokens(prompt_of(158, 0), **ENDLESS)
    with pytest.raises(airc.Error, match="161 tokens does not fit"):
        list(made)
    assert (made.completion_tokens, made.finish_reason) == (3, "error")


def test_a_rewind_past_a_sliding_window_prefills_again(tmp_path, monkeypatch):
    decoder, prompt = talkers.load(talkers.checkpoint(tmp_path, "mistral_window"), kv_pool=512), prompt_of(100, 0)
    answer(decoder, prompt, 4)
    calls = record_calls(monkeypatch, decoder)
    assert answer(decoder, prompt[:60]) == alone(decoder, [prompt[:60]])[0]
    assert calls[0] == ("prefill", [1])
    assert calls[1][0] == "prefill"
