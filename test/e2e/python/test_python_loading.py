"""Decoders from GGUF files, from compiled folders, and from the cache."""

import json
import os
import time

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import airc
import checkpoints
import gguf_files
from airc._text import Text
from driver import DIGIT_SAMPLE, DIGITS, ROOT, compile_model
from oracle import assert_close, outputs_of

SAMPLES = ["Hello,  world's 12345 end\n\n  x", " naïve 日本語 🙂", "a<|im_end|>b <think>c"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("CFLAGS", "-O0")


def tokens_of(decoder):
    return list(decoder.generate_tokens([3, 9, 4], max_new_tokens=8))


def load(folder, **options):
    time.sleep(0.05)  # A file that has only just changed is never cached.
    return airc.load_decoder(folder, threads=1, **options)


def entries(cache):
    return {entry.name: entry.stat().st_ino for entry in cache.iterdir()}


def test_a_second_start_takes_the_cache_and_a_changed_file_does_not(tmp_path):
    folder, cache = checkpoints.with_tokenizer(tmp_path), tmp_path / "cache"
    checkpoints.edit_json(folder / "config.json", repetition_penalty=1.5)
    (folder / "generation_config.json").unlink(missing_ok=True)
    with pytest.warns(UserWarning, match="repetition_penalty"):
        first = tokens_of(load(folder, weights="q8"))
    before = entries(cache)
    assert len(before) == 3
    with pytest.warns(UserWarning, match="repetition_penalty"):
        assert tokens_of(load(folder, weights="q8")) == first
    assert entries(cache) == before

    for entry in cache.iterdir():
        if not entry.suffix:
            entry.write_bytes(entry.read_bytes()[:100] + b"?" + entry.read_bytes()[101:])
    with pytest.warns(UserWarning, match="repetition_penalty"):
        assert tokens_of(load(folder, weights="q8")) == first

    # The same size and the same time of modification.
    file = folder / "model.safetensors"
    stamp, (_, data) = file.stat(), checkpoints.unpack(file)
    with file.open("r+b") as opened:
        opened.seek(-len(data), os.SEEK_END)
        opened.write(data[64:] + data[:64])
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    with pytest.warns(UserWarning, match="repetition_penalty"):
        assert tokens_of(load(folder, weights="q8")) != first


def test_weights_that_pass_the_caches_bound_are_not_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRC_CACHE_MB", "0")
    with pytest.warns(UserWarning, match="AIRC_CACHE_MB"):
        assert tokens_of(load(checkpoints.with_tokenizer(tmp_path)))
    assert all(name.endswith(".so") for name in entries(tmp_path / "cache"))


def test_a_compiled_folder_loads(tmp_path):
    source = checkpoints.with_tokenizer(tmp_path)
    folder = compile_model(source, tmp_path / "decoder")
    assert tokens_of(load(folder, tokenizer=source)) == tokens_of(load(source))
    with pytest.raises(airc.UsageError, match="takes no --weights"):
        load(folder, tokenizer=source, weights="q8")

    folder, image = compile_model(DIGITS, tmp_path / "digits"), np.load(DIGIT_SAMPLE)
    assert_close([airc.compile(folder)(image)], outputs_of(DIGITS, {"image": image}))
    weights = (folder / "net.weights").read_bytes()
    (folder / "net.weights").write_bytes(weights[:200] + bytes([weights[200] ^ 1]) + weights[201:])
    with pytest.raises(airc.Error, match="damaged"):
        airc.compile(folder)


def gguf_with(path, tokens, **keys):
    model = gguf_files.Llama(["Q8_0"], width=32, layers=1, vocabulary=len(tokens))
    model.keys |= {f".tokenizer.ggml.{key}": value for key, value in (keys | {"tokens": tokens}).items()}
    model.keys[".tokenizer.chat_template"] = "{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}"
    return model.gguf(path)


def test_a_byte_level_tokenizer_and_the_chat_template_come_from_the_file(tmp_path):
    original = Tokenizer(models.BPE())
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    original.pre_tokenizer, original.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
    options = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet(), "special_tokens": ["<|im_end|>"]}
    original.train([str(ROOT / "README.md")], trainers.BpeTrainer(vocab_size=600, show_progress=False, **options))
    original.add_tokens(["<think>"])
    tokens = [original.id_to_token(number) for number in range(original.get_vocab_size())]
    keys = {"model": "gpt2", "eos_token_id": 0, "token_type": [3, *[1] * (len(tokens) - 2), 4]}
    keys["merges"] = [" ".join(pair) for pair in json.loads(original.to_str())["model"]["merges"]]

    file = gguf_with(tmp_path / "model.gguf", tokens, pre="smollm", **keys)
    text = Text(file)
    for sample in SAMPLES:
        assert text.encode(sample) == original.encode(sample).ids
        assert "".join(map(text.decoding([]), text.encode(sample))) == sample.replace("<|im_end|>", "")
    assert text.encode_chat([{"role": "user", "content": "the"}]) == [*original.encode("the").ids, 0]
    assert isinstance("".join(load(file).generate("the", max_new_tokens=3)), str)
    with pytest.raises(airc.Error, match="splitting pattern is 'tomorrow'"):
        Text(gguf_with(tmp_path / "other.gguf", tokens, pre="tomorrow", **keys))


def test_sentencepiece_merges_by_score_and_falls_back_on_bytes(tmp_path):
    pieces = {"▁": -9.0, "a": -9.0, "b": -9.0, "c": -9.0, "ab": -3.0, "bc": -1.0, "▁a": -2.0}
    tokens = ["<unk>", "<s>", "<0xC3>", "<0xA9>", *pieces]
    keys = {"model": "llama", "scores": [0.0] * 4 + [*pieces.values()], "token_type": [2, 3, 6, 6, *[1] * 7]}
    text = Text(gguf_with(tmp_path / "model.gguf", tokens, bos_token_id=1, **keys))
    assert [tokens[number] for number in text.encode("abcé")] == ["<s>", "▁a", "bc", "<0xC3>", "<0xA9>"]
    assert "".join(map(text.decoding([]), text.encode("abcé"))) == "abcé"
