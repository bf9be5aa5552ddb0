"""Drafts, which must change no token, and the sampler's controls."""

import json

import numpy as np
import pytest

import ranks
from checkpoints import DECODERS, QUICK, expected, generate, listed
from driver import compile_model, error_of, execute, make

LLAMA = DECODERS / "llama_tied"
PROMPT = expected("llama_tied")["prompt"].tolist()
SAMPLING = ["--temperature", 0.3, "--seed", 5]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = compile_model(LLAMA, tmp_path_factory.mktemp("drafts"), "--max-context", 256, "--max-batch", 2)
    make(folder, "net", "CFLAGS=-O0 -Wall -Wextra -Werror")

    def run(*options, prompts=(PROMPT,), count=200):
        words = [word for prompt in prompts for word in ("--tokens", listed(prompt))]
        words += ["--max-new-tokens", count, "--ignore-eos", "--json", "--logits", folder / "logits.npy"]
        return json.loads(execute(folder / "net", *words, *options).stdout) | {"logits": np.load(folder / "logits.npy")}

    return run


@pytest.mark.parametrize("options", [[], SAMPLING, ["--repetition-penalty", 1.1]], ids=str)
@pytest.mark.parametrize("prompts", [[PROMPT], [[7, 8, 7, 8, 7], PROMPT]], ids=["one", "two"])
def test_drafts_from_ngrams_change_no_token_and_no_logit(program, options, prompts):
    plain, drafted = program(*options, prompts=prompts), program(*options, "--speculate", 5, prompts=prompts)
    assert drafted["tokens"] == plain["tokens"]
    np.testing.assert_array_equal(drafted["logits"], plain["logits"])
    assert drafted["steps"] <= plain["steps"] == 199


def test_drafts_save_steps_when_a_text_repeats_itself(program):
    repeating = ["--frequency-penalty", -100]
    assert program(*repeating, "--speculate", 7)["steps"] < 199 / 5


def test_a_draft_never_passes_the_context_or_the_count(program):
    count = 257 - len(PROMPT)
    assert len(program("--frequency-penalty", -100, "--speculate", 200, count=count)["tokens"][0]) == count


def test_the_penalties_are_those_of_their_definitions(program):
    report = program("--repetition-penalty", 1.3, "--presence-penalty", 0.4, "--frequency-penalty", 0.2, count=60)
    made = report["tokens"][0]
    for step, row in enumerate(report["logits"]):
        seen = np.unique(PROMPT + made[:step])
        row[seen] = np.where(row[seen] < 0, row[seen] * 1.3, row[seen] / 1.3)
        counts = np.bincount(np.array(made[:step], int), minlength=row.size)
        assert (row - 0.4 * (counts > 0) - 0.2 * counts).argmax() == made[step]
    assert made != program(count=60)["tokens"][0]


def test_min_p_samples_only_from_the_likely(program):
    report = program("--min-p", 0.3)
    rows, made = report["logits"], report["tokens"][0]
    ratios = np.exp(rows[np.arange(len(made)), made] - rows.max(1))
    assert 0.3 <= ratios.min() < 1


@pytest.mark.parametrize(
    ("draft", "options"),
    [
        ("llama_tied", SAMPLING),
        pytest.param("mistral_window", [], marks=pytest.mark.full),
        pytest.param("llama_tied", ["--tp", 2, "--pp", 2], marks=pytest.mark.full),
        pytest.param("mistral_window", ["--kv-pool", 128], marks=pytest.mark.full),
    ],
)
def test_a_smaller_model_changes_no_token_whether_it_agrees_or_not(draft, options):
    def run(*more):
        words = ["--ignore-eos", "--max-step", 10, *options, *more]
        return generate(LLAMA, [PROMPT, [3, 4]], *words, count=40, env=QUICK | ranks.LOCAL)

    tokens, logits = run("--draft", DECODERS / draft)
    plain_tokens, plain_logits = run()
    assert tokens == plain_tokens
    np.testing.assert_array_equal(logits, plain_logits)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("lfm2_old", ["--speculate", 2], "cannot take back a wrong draft from a recurrent state"),
        ("llama_tied", ["--draft", DECODERS / "lfm2_old"], "a recurrent model cannot take back"),
        ("llama_tied", ["--speculate", 2, "--max-step", 1], "has no room for drafts"),
    ],
)
def test_what_cannot_speculate_is_refused(model, options, message):
    assert message in error_of("generate", DECODERS / model, "--tokens", "1", "--max-new-tokens", 4, *options)
