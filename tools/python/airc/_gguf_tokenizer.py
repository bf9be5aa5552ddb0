"""Assembles a tokenizer from a GGUF file's metadata."""

import json
from pathlib import Path

from tokenizers import AddedToken, Tokenizer, processors

from airc._command import Error, call
from airc._tokenizer_classes import QWEN2_WORDS, Json, byte_level, gemma, llama, split

UNKNOWN, CONTROL, USER_DEFINED = 2, 3, 4  # Types of token.
ROLES = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}

# A file only names the patterns that cut a text into words. They are the ones of those models' tokenizer.json.
CONTRACTIONS, SPACES = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"\s*[\r\n]+|\s+(?!\S)|\s+"
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
GPT2_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3_WORDS = QWEN2_WORDS.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
QWEN35_WORDS = rf"{CONTRACTIONS}|{LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{SPACES}"
DEEPSEEK_WORDS = r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + SPACES


def cased_words(ending: str, digits: str) -> str:
    words = f"{LEAD}{UPPER}*{LOWER}+{ending}|{LEAD}{UPPER}+{LOWER}*{ending}"
    return rf"{words}|\p{{N}}{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"


# Their merges may not reach a word that is a token, and a text starts with BOS unless the file says otherwise.
WHOLE_WORDS = ("llama3", "llama-v3", "llama-bpe", "falcon3", "lfm2", "tekken")
COMPOSED = ("qwen2", "deepseek-r1-qwen", "qwen35")
PATTERNS = {
    **{name: [GPT2_WORDS] for name in ("gpt-2", "phi-2", "olmo", "mpt", "granite-docling")},
    **{name: [r"\p{N}", GPT2_WORDS] for name in ("smollm", "refact", "starcoder", "command-r", "exaone")},
    **{name: [LLAMA3_WORDS] for name in (*WHOLE_WORDS, "dbrx", "smaug-bpe")},
    **{name: [QWEN2_WORDS] for name in COMPOSED},
    "qwen35": [QWEN35_WORDS],
    "tekken": [cased_words("", "")],
    "gpt-4o": [cased_words(f"{CONTRACTIONS}?", "{1,3}")],
    "deepseek-v3": [r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u30ff]+", DEEPSEEK_WORDS],
}


def merges_by_score(vocabulary: dict[str, int], scores: list[float]) -> list[list[str]]:
    """SentencePiece joins the two neighbours that make the token with the best score."""
    found = [
        (-scores[number], vocabulary[token[:cut]], number, [token[:cut], token[cut:]])
        for token, number in vocabulary.items()
        for cut in range(1, len(token))
        if token[:cut] in vocabulary and token[cut:] in vocabulary
    ]
    return [pair for *_, pair in sorted(found)]


def pipeline(keys: Json, unknown: str | None) -> Json:
    if keys["model"] == "llama" and keys.get("add_space_prefix", True):
        return llama({"legacy": True})
    if keys["model"] in ("llama", "gemma4"):
        return gemma({"unk_token": unknown})
    if keys["model"] != "gpt2":
        raise ValueError(f"its kind is {keys['model']!r}, and airc knows 'gpt2', 'llama' and 'gemma4'")
    if keys.get("pre") not in PATTERNS:
        raise ValueError(f"its splitting pattern is {keys.get('pre')!r}, and airc knows {', '.join(sorted(PATTERNS))}")
    steps = [split({"Regex": pattern}, "Isolated") for pattern in PATTERNS[keys["pre"]]]
    return {
        "normalizer": {"type": "NFC"} if keys["pre"] in COMPOSED else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*steps, byte_level({}, splits_words=False)]},
        "decoder": byte_level({}),
        "model": {"ignore_merges": keys["pre"] in WHOLE_WORDS},
    }


def assemble(keys: Json) -> tuple[Tokenizer, dict[str, str]]:
    tokens: list[str] = keys["tokens"]
    named = {role: tokens[keys[f"{name}_token_id"]] for role, name in ROLES.items() if f"{name}_token_id" in keys}
    vocabulary = {token: number for number, token in reversed(list(enumerate(tokens)))}
    serialized = pipeline(keys, named.get("unk_token"))
    if keys["model"] == "llama":
        merges = merges_by_score(vocabulary, keys["scores"])
    else:
        merges = [merge.split(" ", 1) for merge in keys["merges"]]
    serialized["model"] |= {"type": "BPE", "vocab": vocabulary, "merges": merges}
    tokenizer = Tokenizer.from_str(json.dumps(serialized))
    types = zip(tokens, keys.get("token_type", []), strict=False)
    tokenizer.add_tokens(
        [
            AddedToken(token, special=kind != USER_DEFINED, normalized=False)
            for token, kind in types
            if kind in (UNKNOWN, CONTROL, USER_DEFINED)
        ]
    )
    has_bos = keys.get("add_bos_token", keys["model"] != "gpt2" or keys["pre"] in WHOLE_WORDS) and "bos_token" in named
    framing = ["bos_token"] * has_bos + ["$A"] + ["eos_token"] * bool(keys.get("add_eos_token"))
    numbered = [(role, vocabulary[named[role]]) for role in framing if role != "$A"]
    tokenizer.post_processor = processors.TemplateProcessing(framing, special_tokens=numbered)
    return tokenizer, named


def load_gguf_tokenizer(file: Path) -> tuple[Tokenizer, dict[str, str], str | None]:
    """Also returns the special tokens by role, and the chat template."""
    with call(file) as airc:
        metadata: Json = json.loads(airc.run("declare", {}))
    keys = {key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()}
    if "tokens" not in keys:
        raise Error(f"{file}: it has no tokenizer; `tokenizer` can name a folder with one")
    try:
        return *assemble(keys), metadata.get("tokenizer.chat_template")
    except Exception as error:  # tokenizers raises nothing narrower.
        raise Error(f"{file}: cannot use its tokenizer: {error}; `tokenizer` can name a folder with another") from error
