"""Small tokenizers that are trained with real models' pipelines, texts to try, and a way to call a compiled one."""

import ctypes
import json
import random
import re
import string

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

import checkpoints
from airc._gguf_tokenizer import GPT2_WORDS, LLAMA3_WORDS, PATTERNS, QWEN2_WORDS, QWEN35_WORDS
from driver import airc, execute

ADD_SPECIAL, PARSE_SPECIAL = 1, 2
SPECIAL = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
ADDED = [
    AddedToken("<left>", lstrip=True, normalized=False),
    AddedToken("<right>", rstrip=True, special=True),
    AddedToken("<both>", lstrip=True, rstrip=True, normalized=True),
    AddedToken("ing", single_word=True, normalized=False),
    AddedToken("cafe\u0301", normalized=True),
    AddedToken("<|im", normalized=False),
    AddedToken("<tool>", normalized=True, special=True),
]
WORDS = "the The THE and it's IT'S we'll They'Re he'd I'M don't x'\u017f camelCase HTTPServer running ing caf\u00e9"
WORDS += " cafe\u0301 1 22 333 4444 3.14159 a/b // ... !? (x) <0x41> \u2581 \u2581the \u0120the"
SPACES = [" "] * 8 + [
    "  ",
    "    ",
    "\n",
    "\n\n",
    "\r\n",
    " \n ",
    *"\t\r\v\f\0\x1c\x85\xa0\u180e\u2003\u200b\u2028\u3000",
]
EMOJI = ["🙂", "👍🏽", "👨\u200d👩\u200d👧", "🇯🇵", "❤\ufe0f", "1\ufe0f\u20e3", "\U0001fae9", "\ufffd", "\ufeff"]
# Latin, marks, Greek, Cyrillic, Hebrew, Arabic, Indic, Thai, Tibetan, jamo, signs, kana, Han, Hangul, compatibility
# forms, scripts of Unicode 16, music, and everything.
BLOCKS = [(0x20, 0x7E), (0xA0, 0x24F), (0x300, 0x36F), (0x370, 0x3FF), (0x400, 0x4FF), (0x590, 0x5FF), (0x600, 0x6FF)]
BLOCKS += [(0x900, 0xDFF), (0xE00, 0xE7F), (0xF00, 0xFBF), (0x1100, 0x11FF), (0x1E00, 0x218F), (0x3040, 0x30FF)]
BLOCKS += [(0x4E00, 0x4E80), (0xAC00, 0xAC80), (0xF900, 0xFB4F), (0x11380, 0x113FF), (0x1D150, 0x1D1C0), (0, 0x1FFFF)]
BLOCKS += [(0, 0x10FFFF)]


def random_texts(count, seed=0, tokens=()):
    """Some have the given tokens in them."""
    draw = random.Random(seed)
    lists = [WORDS.split(), WORDS.split(), SPACES, SPACES, EMOJI, list(string.punctuation), list(tokens) or ["a"]]

    def part():
        if draw.random() < 0.7:
            return draw.choice(draw.choice(lists))
        first, last = draw.choice(BLOCKS)
        codes = [draw.randint(first, last) for _ in range(draw.randint(1, 5))]
        return "".join(chr(code) for code in codes if not 0xD800 <= code < 0xE000)

    return ["".join(part() for _ in range(draw.randint(0, 16))) for _ in range(count)]


def train(tokenizer, alphabet, limit=None):
    options = {"limit_alphabet": limit} if limit else {}
    trainer = trainers.BpeTrainer(
        vocab_size=900, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False, **options
    )
    tokenizer.train_from_iterator(random_texts(500, seed=1), trainer)
    return json.loads(tokenizer.to_str())


def finished(serialized, template, more_tokens):
    vocabulary = serialized["model"]["vocab"]
    for token in more_tokens:
        vocabulary.setdefault(token, len(vocabulary))
    tokenizer = Tokenizer.from_str(json.dumps(serialized))
    tokenizer.add_tokens(ADDED)
    if template:
        framing = processors.TemplateProcessing(template, special_tokens=[("<s>", 1), ("</s>", 2)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), framing])
    return tokenizer


def byte_level(*steps, nfc=False, template=None, own_split=False, adds_space=False, **options):
    """A string among the steps is a pattern."""
    tokenizer = Tokenizer(models.BPE(**options))
    steps = [pre_tokenizers.Split(Regex(step), "isolated") if isinstance(step, str) else step for step in steps]
    last = pre_tokenizers.ByteLevel(add_prefix_space=adds_space, use_regex=own_split)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence([*steps, last]), decoders.ByteLevel()
    if nfc:
        tokenizer.normalizer = normalizers.NFC()
    # No merge makes these, so only ignore_merges gives them.
    return finished(train(tokenizer, pre_tokenizers.ByteLevel.alphabet()), template, ["Ġrunning", "camelCase"])


def sentencepiece(normalizer=None, pre_tokenizer=None, strips=True, bytes_kept=range(256), **options):
    tokenizer = Tokenizer(models.BPE(**{"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True} | options))
    if normalizer:
        tokenizer.normalizer = normalizers.Sequence(normalizer)
    if pre_tokenizer:
        tokenizer.pre_tokenizer = pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * strips)
    return finished(train(tokenizer, ["▁"], limit=300), "<s> $A", [f"<0x{byte:02X}>" for byte in bytes_kept])


BLANKS = normalizers.Replace(" ", "▁")
PIPELINES = {
    "gpt2": lambda: byte_level(own_split=True),
    "smollm2": lambda: byte_level(pre_tokenizers.Digits(individual_digits=True), own_split=True),
    "llama3": lambda: byte_level(LLAMA3_WORDS, template="<s> $A", ignore_merges=True),
    "qwen2": lambda: byte_level(QWEN2_WORDS, nfc=True),
    "qwen3_5": lambda: byte_level(QWEN35_WORDS, nfc=True),
    "gpt_oss": lambda: byte_level(*PATTERNS["gpt-4o"], ignore_merges=True),
    "deepseek_v3": lambda: byte_level(*PATTERNS["deepseek-v3"], template="<s> $A </s>"),
    "olmo": lambda: byte_level(pre_tokenizers.Split(Regex(LLAMA3_WORDS), "removed", invert=True)),
    "prefixed": lambda: byte_level(pre_tokenizers.Digits(), GPT2_WORDS, adds_space=True, nfc=True),
    "llama2": lambda: sentencepiece([normalizers.Prepend("▁"), BLANKS]),
    "mistral": lambda: sentencepiece(None, pre_tokenizers.Metaspace(prepend_scheme="first", split=False)),
    "gemma": lambda: sentencepiece([BLANKS], pre_tokenizers.Split(" ", "merged_with_previous"), strips=False),
    "fused_unknown": lambda: sentencepiece([normalizers.NFC()], pre_tokenizers.Metaspace(), bytes_kept=range(0xE0)),
    "unknown": lambda: sentencepiece([BLANKS], byte_fallback=False, fuse_unk=False, ignore_merges=True),
}


def checkpoint_with(tokenizer, parent):
    folder = checkpoints.copy("llama_tied", parent)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


class Compiled:
    """Calls the tokenizer of a model's C. It builds only that part of the source, which is much quicker."""

    def __init__(self, model, folder):
        self.notes = airc("compile", model, "-o", folder, "--name", "net", "--cpu", "generic").stderr
        source, header = (folder / "net.c").read_text(), (folder / "net.h").read_text()
        assert "#define NET_TOKENIZER 1" in header, self.notes
        part = source[source.index("/* The tables of a tokenizer") : source.rindex("#endif")]
        (folder / "part.c").write_text('#include "net.h"\n' + part)
        flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O1", "-shared", "-fPIC"]
        execute("cc", *flags, folder / "part.c", "-o", folder / "part.so")
        self.library = library = ctypes.CDLL(str(folder / "part.so"))
        size, pointer = ctypes.c_size_t, ctypes.c_void_p
        library.net_encode.argtypes = [pointer, size, ctypes.c_uint, pointer, size, pointer, pointer, size]
        library.net_encode_scratch_size.argtypes = [size]
        library.net_encode_scratch_size.restype = library.net_stream_token.restype = size
        self.characters = ctypes.create_string_buffer(int(re.search(r"NET_STREAM_TEXT_SIZE (\d+)", header)[1]))

    def encode(self, text, options=ADD_SPECIAL | PARSE_SPECIAL):
        data = text.encode() if isinstance(text, str) else text
        scratch = ctypes.create_string_buffer(self.library.net_encode_scratch_size(len(data)))
        tokens, count = (ctypes.c_int32 * (6 * len(data) + 8))(), ctypes.c_size_t()
        arguments = data, len(data), options, tokens, len(tokens), ctypes.byref(count), scratch, len(scratch)
        assert self.library.net_encode(*arguments) == 0
        return tokens[: count.value]

    def stream(self, tokens, has_begun=False, skips_special=True):
        """The characters that each token completes, and then what is left."""
        state = (ctypes.c_ubyte * 5)(has_begun)
        for token in [*tokens, -1]:
            if not (skips_special and self.library.net_is_special_token(token)):
                length = self.library.net_stream_token(state, token, self.characters)
                yield self.characters[:length].decode()

    def decode(self, tokens, **options):
        return "".join(self.stream(tokens, **options))


def assert_agrees(compiled, tokenizer, texts, decodes=True):
    """Every third text counts special tokens as plain text, and gets none around it."""
    # `tokenizers` itself fails to skip a special token that its normaliser changes.
    special = {number for number, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    for is_plain in (False, True):
        some = [text for index, text in enumerate(texts) if (index % 3 == 2) == is_plain]
        tokenizer.encode_special_tokens = is_plain
        for text, wanted in zip(some, tokenizer.encode_batch_fast(some, add_special_tokens=not is_plain), strict=True):
            tokens = compiled.encode(text, 0 if is_plain else ADD_SPECIAL | PARSE_SPECIAL)
            assert tokens == wanted.ids, ascii(text)
            if decodes:
                decoded = compiled.decode(tokens, skips_special=not is_plain)
                shown = [token for token in tokens if is_plain or token not in special]
                assert decoded == tokenizer.decode(shown, skip_special_tokens=False), ascii(decoded)


def texts_for(tokenizer, count):
    return random_texts(count, tokens=[token.content for token in tokenizer.get_added_tokens_decoder().values()])
