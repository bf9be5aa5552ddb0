"""The tokenizer in the generated C gives the tokens and the text that Hugging Face's `tokenizers` does."""

import json
import random
import re
import shutil
import unicodedata
from functools import cache
from pathlib import Path

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

import checkpoints
import gguf_files
import gpu
import tokenizer_files
from airc._gguf_tokenizer import load_gguf_tokenizer
from airc._tokenizer import load_tokenizer
from benchmark import llama_cpp
from benchmark import models as real
from driver import airc, compile_model, error_of, execute, json_of, manifest
from tokenizer_cases import PIPELINES, Compiled, assert_agrees, byte_level, checkpoint_with, random_texts, texts_for

USER = Path(__file__).with_name("tokenizer_user.c")
SAMPLE = "<s>The cafe\u0301's  1234 日本語 🙂"
QUICK_PIPELINES = ["llama3", "qwen2", "gpt_oss", "deepseek_v3", "llama2", "mistral", "gemma"]


def full_unless(is_quick, *values):
    return pytest.param(*values, marks=[] if is_quick else [pytest.mark.full])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Gives a pipeline's tokenizer, its checkpoint, and its compiled form."""

    @cache
    def make(name):
        tokenizer, folder = PIPELINES[name](), tmp_path_factory.mktemp(name)
        model = checkpoint_with(tokenizer, folder)
        return tokenizer, model, Compiled(model, folder / "out")

    return make


def compiled_from(tokenizer, folder):
    return Compiled(checkpoint_with(tokenizer, folder), folder / "out")


def notes_of(model, folder):
    """Asserts that the model compiles without a tokenizer."""
    notes = airc("compile", model, "-o", folder, "--name", "net", "--cpu", "generic").stderr
    assert "TOKENIZER" not in (folder / "net.h").read_text()
    assert "tokenizer" not in manifest(folder)
    return notes


@pytest.mark.parametrize("name", QUICK_PIPELINES)
def test_a_trained_tokenizer_agrees(trained, name):
    tokenizer, _, compiled = trained(name)
    assert compiled.notes == ""
    assert_agrees(compiled, tokenizer, texts_for(tokenizer, 1000))


@pytest.mark.full
@pytest.mark.parametrize("name", PIPELINES)
def test_a_trained_tokenizer_agrees_on_many_texts(trained, name):
    tokenizer, _, compiled = trained(name)
    texts = texts_for(tokenizer, 100_000)
    assert_agrees(compiled, tokenizer, texts, decodes=False)
    assert_agrees(compiled, tokenizer, texts[:5000])


@pytest.mark.full
@pytest.mark.parametrize("name", [real.GPT2, real.SMOLLM2])
def test_a_real_tokenizer_agrees(tmp_path, name):
    model = checkpoints.copy("llama_tied", tmp_path)
    for file in real.fetch(name).glob("*token*.json"):
        shutil.copy(file, model)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    assert_agrees(Compiled(model, tmp_path / "out"), tokenizer, texts_for(tokenizer, 100_000))


@pytest.mark.parametrize("name", ["qwen2", "gemma"])
def test_invalid_bytes_count_as_replacement_characters(trained, name):
    tokenizer, _, compiled = trained(name)
    tokenizer.encode_special_tokens = False
    draw = random.Random(0)
    for _ in range(500):
        data = bytes(draw.choices(b"a \x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe2\xed\xf0\xf4\xf5\xff", k=8))
        assert compiled.encode(data) == tokenizer.encode(data.decode(errors="replace")).ids


def test_any_tokens_stream_as_whole_characters(trained):
    tokenizer, _, compiled = trained("qwen2")
    draw = random.Random(0)
    for _ in range(500):
        tokens = [draw.randrange(draw.choice([261, tokenizer.get_vocab_size() + 9])) for _ in range(8)]
        assert compiled.decode(tokens) == tokenizer.decode(tokens)


def test_a_stream_holds_bytes_back_and_drops_only_the_first_blank(trained):
    tokenizer, _, compiled = trained("llama2")
    blank, *euro = map(tokenizer.token_to_id, ["▁", "<0xE2>", "<0x82>", "<0xAC>"])
    assert list(compiled.stream([1, blank, blank, *euro])) == ["", " ", "", "", "€", ""]
    assert compiled.decode([blank, *euro], has_begun=True) == " €"
    for tokens in ([*euro[:2], blank], euro[:2], euro[1:]):
        assert compiled.decode(tokens) == tokenizer.decode(tokens)


# A quadratic search or merge would take hours on these.
@pytest.mark.full
@pytest.mark.parametrize("name", ["gpt2", "qwen2", "gpt_oss", "deepseek_v3", "gemma"])
def test_a_megabyte_without_spaces(trained, name):
    tokenizer, _, compiled = trained(name)
    letters = "".join(random.Random(0).choices("theandTHE", k=1 << 20))
    marks = "a" + "\u0301\u0316" * (1 << 18)
    assert_agrees(compiled, tokenizer, [letters, "", "", marks, "1" * (1 << 20), "", "\n" * (1 << 19)], decodes=False)


def test_a_pattern_that_fails_late_takes_linear_time(tmp_path):
    tokenizer = byte_level("a+b|a")
    compiled = compiled_from(tokenizer, tmp_path)
    assert compiled.encode("a" * (1 << 20)) == [tokenizer.token_to_id("a")] * (1 << 20)
    assert_agrees(compiled, tokenizer, ["aaab aaa aab", "baaaa"])


def showing_pieces(*steps):
    """A tokenizer whose tokens show where each piece starts, and all its bytes."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({token: number for number, token in enumerate(alphabet)}, []))
    last = pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*steps, last])
    return tokenizer


BEHAVIORS = ["isolated", "removed", "contiguous", "merged_with_previous", "merged_with_next"]
SPLITS = [(r"\d|[a-e]+?h|\s{2,}", behavior, inverts) for behavior in BEHAVIORS for inverts in (False, True)]
SPLITS += [
    (r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\s++$|\s+(?!\S)|\x{1F642}|\u00e9", "isolated", False),
    (r"(th|the)(e|\.)?|\P{L}{,2}\p{^N}(?=[ -/])|(?i:k)|.\D{2}$", "isolated", False),
]


@pytest.mark.parametrize("split", [full_unless(split in SPLITS[-2:], split) for split in SPLITS], ids=str)
def test_patterns_and_behaviours(tmp_path, split):
    tokenizer = showing_pieces(pre_tokenizers.Split(Regex(split[0]), *split[1:]))
    assert_agrees(compiled_from(tokenizer, tmp_path), tokenizer, random_texts(1000), decodes=False)


def all_characters():
    return [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]


def in_chunks(parts):
    return ["".join(parts[start : start + 4096]) for start in range(0, len(parts), 4096)]


CATEGORIES = re.findall("..", "LuLlLtLmLoMnMcMeNdNlNoPcPdPsPePiPfPoSmScSkSoZsZlZpCcCfCoCn")


@pytest.mark.full
@pytest.mark.parametrize("bit", [*range(5), "space", "digits"])
def test_every_code_point_has_the_same_classes(tmp_path, bit):
    if bit == "digits":
        step = pre_tokenizers.Digits(individual_digits=True)
    else:
        names = ["Z"] if bit == "space" else [name for index, name in enumerate(CATEGORIES) if index >> bit & 1]
        members = r"\s" if bit == "space" else "".join(rf"\p{{{name}}}" for name in names)
        step = pre_tokenizers.Split(Regex(f"[{members}]"), "removed")
    tokenizer = showing_pieces(step)
    assert_agrees(compiled_from(tokenizer, tmp_path), tokenizer, in_chunks(all_characters()), decodes=False)


@pytest.mark.full
def test_every_code_point_is_normalised_alike(tmp_path):
    tokenizer = showing_pieces()
    tokenizer.normalizer = normalizers.NFC()
    characters = all_characters()
    # Between marks of a high and a low class, which shows its own; and in parts, by the newest data at hand.
    parts = [f"{character}|a\u0345{character}\u0334|" for character in characters[:0x30000]] + characters[0x30000:]
    parts += [unicodedata.normalize("NFD", character) for character in characters[:0x30000]]
    assert_agrees(compiled_from(tokenizer, tmp_path), tokenizer, in_chunks(parts), decodes=False)


@pytest.mark.full
def test_every_code_point_borders_an_added_token_alike(tmp_path):
    tokenizer = showing_pieces()
    tokenizer.add_tokens([AddedToken("<>", single_word=True, rstrip=True)])
    parts = [f"<>{character}." for character in all_characters()]
    assert_agrees(compiled_from(tokenizer, tmp_path), tokenizer, in_chunks(parts), decodes=False)


def read_json(file):
    return json.loads(file.read_text())


@pytest.mark.filterwarnings("ignore:.*airc ignores")
@pytest.mark.parametrize("seed", [full_unless(seed < 2, seed) for seed in range(120)])
def test_the_other_files_count_as_in_python_or_a_note_says_so(tmp_path, seed):
    texts = tokenizer_files.save_random(tmp_path / "files", seed)
    named = read_json(tmp_path / "files/config.json")
    types = {read_json(checkpoints.DECODERS / name / "config.json")["model_type"]: name for name in checkpoints.NAMES}
    model = checkpoints.copy(types[named["model_type"]], tmp_path, **named)
    shutil.copytree(tmp_path / "files", model, ignore=shutil.ignore_patterns("config.json"), dirs_exist_ok=True)
    tokenizer, _ = load_tokenizer(model, read_json(model / "tokenizer_config.json"))
    if seed % 4 != 0:  # Most real files have their class's steps.
        steps = {key: value for key, value in json.loads(tokenizer.to_str()).items() if key != "added_tokens"}
        checkpoints.edit_json(model / "tokenizer.json", **steps | {"padding": None})
        tokenizer, _ = load_tokenizer(model, read_json(model / "tokenizer_config.json"))
    notes = airc("compile", model, "-o", tmp_path / "out", "--emit", "tensor").stderr
    if not re.search("own steps, which give some texts other|no file gives a number|two tokens one number", notes):
        assert_agrees(Compiled(model, tmp_path / "out"), tokenizer, texts * 2 + texts[1:], decodes=False)


def test_a_class_with_other_steps_is_a_note(tmp_path):
    tokenizer = PIPELINES["smollm2"]()
    model = checkpoint_with(tokenizer, tmp_path)
    config = {"tokenizer_class": "GPT2Tokenizer", "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    (model / "tokenizer_config.json").write_text(json.dumps(config))
    compiled = Compiled(model, tmp_path / "out")
    assert "follows tokenizer.json; transformers and the Python package use GPT2Tokenizer's own" in compiled.notes
    assert_agrees(compiled, tokenizer, texts_for(tokenizer, 1000))


def gguf_with(keys, folder):
    model = gguf_files.Llama(["Q8_0"], width=32, layers=1)
    model.keys |= {f".tokenizer.ggml.{key}": value for key, value in keys.items()}
    return model.gguf(folder / "model.gguf")


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("llama3", {"model": "gpt2", "pre": "llama-bpe", "add_eos_token": True}),
        ("llama2", {"model": "llama"}),
        full_unless(False, "gemma", {"model": "llama", "add_space_prefix": False}),
        full_unless(False, "gemma", {"model": "gemma4"}),
        *(
            full_unless(False, "qwen2", {"model": "gpt2", "pre": pre})
            for pre in ["gpt-2", "smollm", "dbrx", "qwen2", "qwen35", "tekken", "gpt-4o", "deepseek-v3"]
        ),
    ],
    ids=str,
)
def test_a_gguf_file_gives_the_tokens_that_python_does(tmp_path, trained, name, keys):
    source = trained(name)[0]
    tokens = [source.id_to_token(number) for number in range(source.get_vocab_size())]
    added = source.get_added_tokens_decoder()
    keys = keys | {"tokens": tokens, "bos_token_id": 1, "eos_token_id": 2, "unknown_token_id": 0}
    keys["token_type"] = [(3 if added[n].special else 4) if n in added else 1 for n in range(len(tokens))]
    keys["scores"] = [-float(number // 2) for number in range(len(tokens))]
    keys["merges"] = [" ".join(pair) for pair in json.loads(source.to_str())["model"]["merges"]]
    file = gguf_with(keys, tmp_path)
    assert_agrees(Compiled(file, tmp_path / "out"), load_gguf_tokenizer(file)[0], texts_for(source, 500))


@pytest.mark.full
@pytest.mark.parametrize("name", ["gemma-4", "llama-bpe", "llama-spm", "phi-3", "qwen35", "starcoder"])
def test_the_vocabularies_of_llama_cpp_give_the_tokens_that_python_does(tmp_path, name):
    source = llama_cpp.source() / f"models/ggml-vocab-{name}.gguf"
    prefix = "tokenizer.ggml."
    keys = json_of("declare", source)
    file = gguf_with({key[len(prefix) :]: keys[key] for key in keys if key.startswith(prefix)}, tmp_path)
    tokenizer = load_gguf_tokenizer(file)[0]
    assert_agrees(Compiled(file, tmp_path / "out"), tokenizer, texts_for(tokenizer, 10_000))


def test_a_gguf_file_with_an_unknown_pattern_is_a_note(tmp_path):
    file = gguf_with({"model": "gpt2", "pre": "new", "tokens": ["a"]}, tmp_path)
    assert "its splitting pattern is 'new'" in notes_of(file, tmp_path / "out")


def split_by(pattern):
    return {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}}


BPE = {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []}
LEFT_OUT = {
    "this is not valid JSON": "{",
    "nested too deeply": '{"a":' * 100 + "1" + "}" * 100,
    "its model is 'Unigram'": {"model": {"type": "Unigram"}},
    "normalizer: airc cannot reproduce this 'NFKC'": {"normalizer": {"type": "NFKC"}},
    "decoder: airc cannot reproduce this 'WordPiece'": {"decoder": {"type": "WordPiece"}},
    "BPE with dropout": {"model": BPE | {"dropout": 0.1}},
    "a merge needs 'ab'": {"model": BPE | {"merges": ["a b"]}},
    "it is malformed": {"model": BPE | {"merges": [[1, 2]]}},
    "two tokens have the number 0": {"model": BPE | {"vocab": {"a": 0, "b": 0}}},
    "the unknown token '?' is not in the vocabulary": {"model": BPE | {"unk_token": "?"}},
    "the property 'Han'": split_by(r"\p{Han}"),
    "this kind of group": split_by("(?<=a)b"),
    "it may match an empty text": split_by("a*"),
    "more than 1024 states": split_by("[ab]*a[ab]{12}"),
}


@pytest.mark.parametrize("reason", LEFT_OUT)
def test_what_cannot_be_reproduced_is_left_out_with_a_note(tmp_path, reason):
    model, content = checkpoints.copy("llama_tied", tmp_path), LEFT_OUT[reason]
    (model / "tokenizer.json").write_text(content if isinstance(content, str) else json.dumps({"model": BPE} | content))
    notes = airc("compile", model, "-o", tmp_path, "--name", "net", "--emit", "tensor").stderr
    assert notes.startswith(f"note: {model}: the tokenizer is left out: ")
    assert reason in notes
    assert "airc_tokenizer" not in (tmp_path / "net.air").read_text()


def test_no_tokenizer_is_silent_and_only_compiling_reads_one(tmp_path):
    model = checkpoints.copy("llama_tied", tmp_path)
    assert notes_of(model, tmp_path / "out") == ""
    (model / "tokenizer.model").touch()
    assert "it has tokenizer.model but no tokenizer.json" in notes_of(model, tmp_path / "out")
    assert airc("info", model).stderr == ""


def test_the_tables_travel_through_an_air_file_and_sharding(tmp_path, trained):
    tokenizer, model, _ = trained("gemma")
    file = compile_model(model, tmp_path, "--emit", "dag", "--cpu", "generic") / "net.air"
    assert_agrees(Compiled(file, tmp_path / "out"), tokenizer, [SAMPLE])
    entry = manifest(tmp_path / "out")["tokenizer"]
    assert entry["tokens"] == tokenizer.get_vocab_size()
    assert manifest(compile_model(model, tmp_path / "ranks", "--tp", 2))["tokenizer"] == entry
    file.write_text(re.sub(r"(airc_tokenizer\b\D*32\D*1, )\d+", r"\g<1>99999", file.read_text()))
    assert "its tokenizer's tables are damaged" in error_of("compile", file, "-o", tmp_path / "out", "--cpu", "generic")


@pytest.mark.parametrize("name", [full_unless(name == "qwen2", name) for name in ("qwen2", "prefixed", "llama2")])
def test_a_c_program_stays_within_its_buffers(tmp_path, trained, name):
    tokenizer, model, _ = trained(name)
    tokenizer.encode_special_tokens = False
    out = model.parent / "out"
    flags = ["-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-I", out]
    execute("cc", *flags, USER, out / "net.c", "-lm", "-o", tmp_path / "user")
    assert list(map(int, execute(tmp_path / "user", SAMPLE).stdout.split())) == tokenizer.encode(SAMPLE).ids


@pytest.mark.full
def test_the_tokenizer_of_a_cuda_build_is_host_code(tmp_path, trained):
    tokenizer, model, _ = trained("gemma")
    tokenizer.encode_special_tokens = False
    out = compile_model(model, tmp_path, "--target", "cuda")
    shutil.copy(USER, out / "main.c")
    assert list(map(int, execute(gpu.make_program(out) / "net", SAMPLE).stdout.split())) == tokenizer.encode(SAMPLE).ids
