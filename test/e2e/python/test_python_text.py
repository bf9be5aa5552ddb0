"""The Python package on decoders: text, chat templates and the chat at a prompt."""

import itertools
import json
import shutil
import sys

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import airc
import checkpoints
from airc._text import Text
from benchmark import models as real
from driver import ROOT, execute

ENVIRONMENT = {"PYTHONPATH": str(ROOT / "tools/python"), **checkpoints.QUICK}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return checkpoints.with_tokenizer(tmp_path_factory.mktemp("text"))


@pytest.fixture(scope="module")
def decoder(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", checkpoints.QUICK["CFLAGS"])
        return airc.load_decoder(folder, threads=1, max_context=64)


@pytest.fixture(scope="module")
def tokenizer(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def chat(folder, *options, **more):
    words = ["--threads", 1, "--max-context", 64, "--max-new-tokens", 6, *options]
    return execute(sys.executable, "-m", "airc.chat", folder, *words, **{"env": ENVIRONMENT} | more)


def test_greedy_tokens_are_those_of_transformers(decoder):
    expected = checkpoints.expected("llama_tied")
    wanted = list(itertools.takewhile(lambda token: token != 2, expected["tokens"].tolist()))
    assert len(wanted) > 8
    assert list(decoder.generate_tokens(expected["prompt"], max_new_tokens=len(wanted))) == wanted


def test_a_recurrent_decoder_starts_again_where_it_cannot_reuse_its_state(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", checkpoints.QUICK["CFLAGS"])
    folder = checkpoints.with_tokenizer(tmp_path, name="lfm2_old")
    recurrent = airc.load_decoder(folder, threads=1, max_context=64)
    expected = checkpoints.expected("lfm2_old")
    prompt, wanted = expected["prompt"].tolist(), expected["tokens"].tolist()[:8]
    assert 2 not in wanted
    # From nothing, then on from the state, then back within it twice.
    for given, count in [(0, 3), (5, 3), (2, 6), (0, 8)]:
        made = recurrent.generate_tokens(prompt + wanted[:given], max_new_tokens=count)
        assert list(made) == wanted[given : given + count]


def test_a_text_is_continued_in_pieces_as_the_command_would(decoder, folder, tokenizer):
    prompt = tokenizer.encode("Once é").ids
    options = ["--temperature", 3, "--seed", 4, "--max-context", 64]
    (tokens,), _ = checkpoints.generate(folder, [prompt], *options, count=12)
    pieces = list(decoder.generate("Once é", chat=False, max_new_tokens=12, temperature=3, seed=4))
    assert len(pieces) > 1
    assert "Once é" + "".join(pieces) == tokenizer.decode(prompt + tokens)


def test_a_text_goes_through_the_chat_template(decoder, tokenizer):
    prompt = tokenizer.encode("<s>u Hi</s>a", add_special_tokens=False).ids
    sampling = {"max_new_tokens": 8, "temperature": 1}
    expected = tokenizer.decode(list(decoder.generate_tokens(prompt, **sampling)))
    assert expected
    assert "".join(decoder.generate("Hi", **sampling)) == expected
    assert "".join(decoder.generate([{"role": "user", "content": "Hi"}], **sampling)) == expected


def test_generations_that_interleave_do_not_disturb_each_other(decoder):
    prompts = [[1, 7, 8, 9], [1, 7, 8, 9, 10], [1, 30]]
    alone = [list(decoder.generate_tokens(prompt, max_new_tokens=5)) for prompt in prompts]
    together = zip(*(decoder.generate_tokens(prompt, max_new_tokens=5) for prompt in prompts), strict=True)
    assert [list(tokens) for tokens in zip(*together, strict=True)] == alone


def test_a_full_context_ends_the_reply_with_a_warning(decoder):
    with pytest.warns(UserWarning, match="context of 64 tokens is full"):
        assert len(list(decoder.generate_tokens([7] * 62))) == 3


@pytest.mark.parametrize(
    ("prompt", "options", "cause"),
    [
        ("a" * 70, {}, "the context holds 64"),
        ("\udc80", {}, "not valid Unicode"),
        ("a", {"temperature": float("nan")}, "temperature is out of range"),
        ([{"role": "tool", "content": ""}], {}, "the chat template: no tools"),
    ],
    ids=["long", "surrogate", "temperature", "role"],
)
def test_a_bad_request_is_refused_before_anything_is_asked_of_the_stream(decoder, prompt, options, cause):
    with pytest.raises(airc.Error, match=cause):
        decoder.generate(prompt, **options)


def test_a_piece_is_never_part_of_a_character(tmp_path):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    text = Text(tmp_path)
    tokens = text.encode(" é日🙂")
    assert list(filter(None, map(text.decoding(after=text.encode("a")), tokens))) == [" ", "é", "日", "🙂"]
    assert b"".join(map(text.token_bytes, tokens)) == " é日🙂".encode()


@pytest.mark.parametrize("place", ["jinja", "list", "windows"])
def test_a_template_is_found_wherever_it_is_saved(folder, tmp_path, place):
    other = checkpoints.with_tokenizer(tmp_path, "wrong")
    config, template = other / "tokenizer_config.json", checkpoints.CHAT_TEMPLATE
    if place == "list":
        checkpoints.edit_json(config, chat_template=[{"name": "default", "template": template}])
    else:
        encoding, newline = ("utf-8-sig", "\r\n") if place == "windows" else ("utf-8", "\n")
        (other / "chat_template.jinja").write_text(template + "\n", encoding, newline=newline)
        config.write_text(json.dumps(json.loads(config.read_text()), indent=1), encoding, newline=newline)
    messages = [{"role": "user", "content": "{{ 1 }}"}]
    assert Text(other).encode_chat(messages) == Text(folder).encode_chat(messages)


def test_a_template_cannot_reach_into_python(tmp_path):
    with pytest.raises(airc.Error, match="unsafe"):
        Text(checkpoints.with_tokenizer(tmp_path, "{{ messages.__class__.__mro__ }}")).encode_chat([])


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(airc.Error, match="not a folder"):
        airc.load_decoder(tmp_path / "absent")
    with pytest.raises(airc.Error, match=r"no tokenizer\.json"):
        airc.load_decoder(checkpoints.DECODERS / "llama_tied")


def test_the_chat_keeps_its_history_until_it_is_cleared(decoder, folder):
    def reply(*contents):
        messages = [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(contents)]
        return "".join(decoder.generate(messages, max_new_tokens=6, temperature=1))

    first = reply("Hi")
    said = chat(folder, "--temperature", 1, typed="Hi\n\nMore\n/clear\nMore\n").stdout
    assert said.split("\n") == [first, reply("Hi", first, "More"), reply("More"), ""]


def test_a_hub_name_is_looked_up_in_the_hubs_cache(folder, tmp_path):
    repository, commit = tmp_path / "models--someone--tiny", "a" * 40
    shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    env = ENVIRONMENT | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    assert chat("someone/tiny", typed="Hi\n", env=env).stdout == chat(folder, typed="Hi\n").stdout
    assert chat("someone/other", env=env, status=1).stderr.startswith("error: someone/other: there is no such folder")


@pytest.mark.full
def test_a_real_chat_model_answers_as_under_transformers():
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    folder, question = real.fetch(real.SMOLLM2), "What is the capital of Japan? Write it in Japanese too."
    tokenizer = AutoTokenizer.from_pretrained(folder)
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")["input_ids"]
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    made = model.generate(prompt, do_sample=False, max_new_tokens=32)[0, prompt.shape[1] :]
    decoder = airc.load_decoder("HuggingFaceTB/SmolLM2-135M-Instruct", weights="f32")
    assert "".join(decoder.generate(question, max_new_tokens=32)) == tokenizer.decode(made, skip_special_tokens=True)
