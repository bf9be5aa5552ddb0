"""Tiny tokenizers, saved in the ways that the generations of transformers have saved them."""

import json
import random
import string

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

WORDS = ["he", "ll", "hell", "hello", "12", "in"]
MERGES = [("h", "e"), ("l", "l"), ("he", "ll"), ("hell", "o"), ("1", "2"), ("i", "n")]


def tiny_tokenizer(is_byte_level=False):
    """<unk>, <s> and </s> are its first tokens and its only added ones. A text starts with <s>."""
    blank = "Ġ" if is_byte_level else "▁"
    letters = sorted(pre_tokenizers.ByteLevel.alphabet()) if is_byte_level else [*"▁<>|/_é12", *string.ascii_letters]
    tokens = ["<unk>", "<s>", "</s>", *letters, *WORDS, blank + "hello", "<0x0A>"]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [*MERGES, (blank, "hello")], unk_token="<unk>"))
    tokenizer.add_special_tokens(tokens[:3])
    if is_byte_level:
        steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


def save(folder, tokenizer=None, **files):
    """Each keyword is the stem of a JSON file."""
    folder.mkdir(exist_ok=True)
    (tokenizer or tiny_tokenizer()).save(str(folder / "tokenizer.json"))
    for stem, content in ({"config": {"model_type": "llama"}} | files).items():
        (folder / f"{stem}.json").write_text(json.dumps(content))
    return folder


MARKS = ["<unk>", "<s>", "</s>", "<a>", "<b>", "<c>", "<d>", "<|endoftext|>", "<bos>", "<eos>", "hello", "in"]
ROLES = ["bos_token", "eos_token", "unk_token", "pad_token", "sep_token", "mask_token", "image_token", "boi_token"]
FAMILIES = ["llama"] * 4 + ["gemma3_text", "gpt2", "mistral", "mixtral", "phi3", "qwen2", "qwen3", "qwen3_moe"]
CLASSES = ["LlamaTokenizer", "LlamaTokenizerFast", "CodeLlamaTokenizer", "GemmaTokenizer", "GPT2Tokenizer"]
CLASSES += ["GPTNeoXTokenizerFast", "Qwen2Tokenizer", "PreTrainedTokenizerFast", "TokenizersBackend"]
TEMPLATE = "".join(f"{{{{ {role} }}}} " for role in ROLES) + "{{ messages[0].content }}"


def save_random(folder, seed):
    """Returns some texts to try."""
    draw = random.Random(seed)

    def some(items, most=3):
        return draw.sample(items, draw.randint(0, most))

    def described(content):
        options = some(["lstrip", "rstrip", "normalized", "single_word", "special"], 5)
        return {"content": content} | {option: draw.random() < 0.5 for option in options}

    def token(**tag):
        return draw.choice(MARKS) if draw.random() < 0.6 else described(draw.choice(MARKS)) | tag

    def maybe(chance, **entries):
        return {key: value for key, value in entries.items() if draw.random() < chance}

    def roles(**tag):
        tokens = {role: token(**tag) if draw.random() < 0.9 else None for role in some(ROLES, 4)}
        # An unknown token that is not in the vocabulary makes encoding fail.
        return tokens | ({"unk_token": draw.choice(["<unk>", "</s>", "in"])} if "unk_token" in tokens else {})

    def lists():
        extra = some(MARKS) if draw.random() < 0.5 else {role: draw.choice(MARKS) for role in some(ROLES[-3:], 2)}
        return maybe(0.35, additional_special_tokens=some(MARKS), extra_special_tokens=extra)

    tokenizer = tiny_tokenizer(is_byte_level=draw.random() < 0.5)
    tokenizer.add_tokens(some(MARKS[3:], 2))
    tokenizer.add_special_tokens(some(MARKS[3:], 2))
    if draw.random() < 0.3:
        tokenizer.post_processor = None
    if draw.random() < 0.1:
        tokenizer.enable_padding(pad_token="<d>")
    later = {mark: tokenizer.get_vocab_size() + draw.randrange(6) for mark in some(MARKS[3:], 4)}
    listed = {number: entry.__getstate__() for number, entry in tokenizer.get_added_tokens_decoder().items()}
    listed = {number: entry for number, entry in listed.items() if draw.random() < 0.9}
    listed |= {tokenizer.token_to_id(mark) or number: described(mark) for mark, number in later.items()}
    flags = ["legacy", "add_prefix_space", "add_bos_token", "add_eos_token", "split_special_tokens"]
    config = {"chat_template": TEMPLATE} | roles(__type="AddedToken") | lists()
    config |= {flag: draw.random() < 0.5 for flag in some(flags)}
    config |= maybe(0.5, added_tokens_decoder=listed) | maybe(0.7, tokenizer_class=draw.choice(CLASSES))
    if "tokenizer_class" in config:
        config |= maybe(0.15, auto_map={"AutoTokenizer": ["code.Own", None]})
    model = {"model_type": draw.choice(FAMILIES)} | maybe(0.2, tokenizer_class=draw.choice(CLASSES))
    older = maybe(0.6, special_tokens_map=roles() | lists(), added_tokens=later)
    save(folder, tokenizer, config=model, tokenizer_config=config, **older)
    pieces = [*MARKS, "<pad>", "<mask>", " ", " ", "  ", "\n", "12", "e\u0301", "é", "日", "x", "it's"]
    return ["".join(draw.choices(pieces, k=draw.randint(1, 25))) for _ in range(6)]
