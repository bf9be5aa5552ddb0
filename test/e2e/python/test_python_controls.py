"""What shapes a reply: sampling controls, stop strings, schemas and grammars."""

import json
import re

import numpy as np
import pytest

import airc
import checkpoints
import talkers
from talkers import END, VOCABULARY, WEATHER, script

PROMPT = [40, 41, 42, 41]


def test_logprobs_are_those_of_transformers(tmp_path):
    decoder = talkers.load(checkpoints.with_tokenizer(tmp_path), max_context=64, max_batch=None)
    expected = checkpoints.expected("llama_tied")
    made = decoder.generate_tokens(expected["prompt"], max_new_tokens=4, logprobs=3, presence_penalty=1e-3)
    assert list(made) == [logprob.token for logprob in made.logprobs] == expected["tokens"][:4].tolist()
    for logprob, logits in zip(made.logprobs, expected["logits"], strict=False):
        wanted = logits - np.logaddexp.reduce(logits)
        assert [other.token for other in logprob.top] == np.argsort(-wanted)[:3].tolist()
        ours = [entry.logprob for entry in (logprob, *logprob.top)]
        assert ours == pytest.approx([wanted.max(), *np.sort(wanted)[:-4:-1]], abs=2e-4 * float(np.abs(logits).max()))
    assert decoder.max_batch == 8


@pytest.mark.parametrize("penalty", ["repetition_penalty", "presence_penalty", "frequency_penalty"])
def test_a_penalty_keeps_a_favoured_token_from_coming_back(talker, penalty):
    def made(**more):
        return list(talker.generate_tokens(PROMPT, max_new_tokens=6, logit_bias={END: -np.inf}, **more))

    def fixed(picker, logits):
        logits[:] = 0
        logits[[41, 50, 60]] = 9, 8, 2.5
        return pick(picker, logits)

    with pytest.MonkeyPatch.context() as patch:
        pick = talkers.Picker.pick
        patch.setattr(talkers.Picker, "pick", fixed)
        assert made() == [41] * 6
        # Only the repetition penalty counts the prompt, and only the frequency penalty counts each time.
        assert (
            made(**{penalty: 4})
            == {
                "repetition_penalty": [50, 60, 41, 41, 41, 41],
                "presence_penalty": [41, 50, 41, 41, 41, 41],
                "frequency_penalty": [41, 50, 41, 50, 60, 41],
            }[penalty]
        )


def test_a_bias_forces_or_bans_and_min_p_narrows(talker):
    def made(**options):
        return list(talker.generate_tokens(PROMPT, max_new_tokens=8, **options))

    greedy = made()
    assert made(logit_bias={77: 100}) == [77] * 8
    assert greedy[0] not in made(logit_bias={greedy[0]: -np.inf})
    assert made(min_p=1) == greedy != made(min_p=1e-9)
    with pytest.raises(airc.Error, match="bans every token"):
        made(logit_bias=dict.fromkeys(range(VOCABULARY), -np.inf))


@pytest.mark.parametrize(
    ("options", "text", "reason", "found", "count"),
    [
        ({}, "one, twö, three", "stop", None, 16),
        ({"max_new_tokens": 3}, "one", "length", None, 3),
        ({"max_new_tokens": 0}, "", "length", None, 0),
        ({"stop": "ö, "}, "one, tw", "stop", "ö, ", 11),
        ({"stop": [", three", ", twö, x", "th"]}, "one, twö, ", "stop", "th", 13),
        ({"stop": ["one"]}, "", "stop", "one", 3),
        ({"stop": ["three!"]}, "one, twö, three", "stop", None, 16),
        ({"stop": ["e, x"], "max_new_tokens": 4}, "one,", "length", None, 4),
    ],
)
def test_a_reply_says_why_it_ended_and_never_shows_a_stop_string(
    talker, monkeypatch, options, text, reason, found, count
):
    script(monkeypatch, talker, "one, twö, three")
    made = talker.generate("Hi", **options)
    assert made.finish_reason is None
    assert "".join(made) == text
    assert (made.finish_reason, made.stop_string, made.prompt_tokens, made.completion_tokens) == (
        reason,
        found,
        7,
        count,
    )


@pytest.mark.parametrize("seed", range(3))
def test_noise_keeps_to_a_schema_a_grammar_or_a_regex(talker, seed):
    def reply(**constraint):
        made = talker.generate("Hi", temperature=2, seed=seed, **constraint)
        text = "".join(made)
        assert made.finish_reason == "stop"
        return text

    assert re.fullmatch(r'\{"city": "(Oslo|Köln)", "days": [1-9]\}', reply(json_schema=WEATHER["parameters"]))
    assert re.fullmatch(r" [日本]{3}-\d", reply(regex=r" [日本]{3}-[0-9]"))
    assert re.fullmatch(r"(yes|no)!", reply(grammar='start: word "!"\nword: "yes" | "no"'))
    assert re.fullmatch(r"[a-c]\d", reply(grammar="root ::= [a-c] [0-9]"))
    tokens = talker.generate_tokens(PROMPT, json_schema={"type": "boolean"}, temperature=2, seed=seed)
    assert isinstance(json.loads(b"".join(map(talker._text.token_bytes, tokens))), bool)


def test_content_may_be_a_list_and_the_template_takes_variables(talker):
    parts = [{"type": "text", "text": "H"}, {"type": "text", "text": "i"}]
    text = talker._text
    assert text.encode_chat([{"role": "developer", "content": parts}], (), {"mood": "!"}) == text.encode("s Hi</s>!a ")
    assert talker.generate([{"role": "user", "content": parts}], template_variables={"mood": "!"}).prompt_tokens == 8


@pytest.mark.parametrize(
    ("prompt", "options", "cause"),
    [
        ("a", {"temprature": 1}, "did you mean 'temperature'"),
        ("a", {"temperature": "1"}, "temperature must be a number, not '1'"),
        ("a", {"max_new_tokens": 1.5}, "must be an integer"),
        ("a", {"logprobs": True}, "must be an integer"),
        ("a", {"logprobs": 21}, "from 0 to 20"),
        ("a", {"min_p": 2}, "min_p is out of range"),
        ("a", {"repetition_penalty": 0}, "repetition_penalty is out of range"),
        ("a", {"presence_penalty": float("nan")}, "presence_penalty is out of range"),
        ("a", {"logit_bias": {"3": 1}}, "a dict from tokens to numbers"),
        ("a", {"logit_bias": {3: float("nan")}}, "logit_bias is out of range"),
        ("a", {"logit_bias": {VOCABULARY: 1}}, "outside the vocabulary"),
        ("a", {"stop": [""]}, "not empty"),
        ("a", {"stop": [3]}, "a list of strings"),
        ("a", {"chat": "yes"}, "chat must be"),
        ("a", {"regex": "a", "grammar": "b"}, "only one of grammar and regex"),
        ("a", {"regex": "("}, "cannot use the schema or grammar"),
        ("a", {"grammar": "start: absent"}, "absent"),
        ("a", {"json_schema": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ("a", {"json_schema": {"const": object()}}, "not JSON"),
        ("a", {"template_variables": {"messages": []}}, "cannot set messages"),
        (None, {}, "a string or a list of messages"),
        ([3, 4], {}, "a message must be"),
        ([{"role": "user", "content": 3}], {}, "content must be"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], {}, "takes only text"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) and value else "",
)
def test_a_wrong_argument_is_refused_at_once(talker, prompt, options, cause):
    with pytest.raises(airc.UsageError, match=cause):
        talker.generate(prompt, **options)


def test_so_it_is_for_tokens_and_for_loading(talker, talker_folder):
    for call, cause in [
        (lambda: talker.generate_tokens("text"), "a list of token numbers"),
        (lambda: talker.generate_tokens([1.5]), "a list of token numbers"),
        (lambda: talker.generate_tokens([1], stop="a"), "no keyword 'stop'"),
        (lambda: airc.load_decoder(talker_folder, maxbatch=2), "did you mean 'max_batch'"),
        (lambda: airc.load_decoder(talker_folder, threads="2"), "threads must be an integer"),
        (lambda: airc.load_decoder(talker_folder, max_batch=0), "max-batch"),
        (lambda: airc.load_decoder(3), "must be a path"),
    ]:
        with pytest.raises(airc.UsageError, match=cause):
            call()
