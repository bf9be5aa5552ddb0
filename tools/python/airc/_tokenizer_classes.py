"""What transformers' tokenizer classes add to a checkpoint's files, and which of them AutoTokenizer picks.

A class keeps only the vocabulary, the merges and the post-processor of tokenizer.json, and brings its own pipeline.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Json: TypeAlias = dict[str, Any]

# The name for a tokenizer.json that is used as it is.
GENERIC = "TokenizersBackend"
GENERIC_ALIASES = {"PreTrainedTokenizer", "PythonBackend", "BloomTokenizer"}

QWEN2_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


@dataclass(frozen=True)
class TokenizerClass:
    # The special tokens, where the files name none.
    defaults: Mapping[str, str | None]
    # From the settings to entries of tokenizer.json. Its "model" has the options of BPE.
    pipeline: Callable[[Mapping[str, Any]], Json]
    # What goes around a text: what tokenizer.json says, only BOS, or nothing.
    framing: Literal["file", "bos", "none"] = "file"
    # Whether special tokens lose their own options, such as lstrip.
    resets_special_tokens: bool = False


def replacement(old: str, new: str) -> Json:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def split(pattern: Json, behavior: str) -> Json:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}


def byte_level(settings: Mapping[str, Any], splits_words: bool = True) -> Json:
    adds_space = bool(settings.get("add_prefix_space"))
    return {"type": "ByteLevel", "add_prefix_space": adds_space, "trim_offsets": True, "use_regex": splits_words}


def sentencepiece(unknown: object, strips_space: bool) -> Json:
    steps: list[Json] = [replacement("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    if strips_space:
        steps.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {
        "model": {"fuse_unk": True, "byte_fallback": True, "unk_token": None if unknown is None else str(unknown)},
        "decoder": {"type": "Sequence", "decoders": steps},
    }


def metaspace(settings: Mapping[str, Any], is_legacy: bool) -> Json:
    scheme = "never" if settings.get("add_prefix_space") is False else "always" if is_legacy else "first"
    return {"pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False}}


def llama(settings: Mapping[str, Any]) -> Json:
    strips_space = settings.get("add_prefix_space") is not False
    return sentencepiece(None, strips_space) | metaspace(settings, bool(settings.get("legacy")))


def code_llama(settings: Mapping[str, Any]) -> Json:
    return sentencepiece(settings["unk_token"], strips_space=True) | metaspace(settings, is_legacy=False)


def gemma(settings: Mapping[str, Any]) -> Json:
    return sentencepiece(settings["unk_token"], strips_space=False) | {
        "normalizer": replacement(" ", "▁"),
        "pre_tokenizer": split({"String": " "}, "MergedWithPrevious"),
    }


def gpt2(settings: Mapping[str, Any]) -> Json:
    return {"model": {}, "pre_tokenizer": byte_level(settings), "decoder": byte_level(settings)}


def gpt_neox(settings: Mapping[str, Any]) -> Json:
    return gpt2(settings) | {"normalizer": {"type": "NFC"}}


def qwen2(settings: Mapping[str, Any]) -> Json:
    steps = [split({"Regex": QWEN2_WORDS}, "Isolated"), byte_level(settings, splits_words=False)]
    return gpt_neox(settings) | {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}


END_OF_TEXT = dict.fromkeys(["bos_token", "eos_token", "unk_token"], "<|endoftext|>")
LLAMA_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
INFILLING_TOKENS = {
    "prefix_token": "▁<PRE>",
    "middle_token": "▁<MID>",
    "suffix_token": "▁<SUF>",
    "eot_token": "▁<EOT>",
    "fill_token": "<FILL_ME>",
}

CLASSES = {
    "CodeLlamaTokenizer": TokenizerClass(LLAMA_TOKENS | INFILLING_TOKENS, code_llama, framing="bos"),
    "GemmaTokenizer": TokenizerClass(
        {f"{role}_token": f"<{role}>" for role in ("bos", "eos", "unk", "pad", "mask")}, gemma
    ),
    "GPT2Tokenizer": TokenizerClass({**END_OF_TEXT, "pad_token": None}, gpt2),
    "GPTNeoXTokenizer": TokenizerClass({**END_OF_TEXT, "pad_token": "<|padding|>"}, gpt_neox, framing="none"),
    "LlamaTokenizer": TokenizerClass(LLAMA_TOKENS, llama),
    "Qwen2Tokenizer": TokenizerClass(
        {**END_OF_TEXT, "bos_token": None, "pad_token": "<|endoftext|>"}, qwen2, resets_special_tokens=True
    ),
}

# By model_type: the class for a checkpoint that names none, and whether it also overrides the one that is named.
FAMILY_CLASSES = {
    "gemma3_text": ("GemmaTokenizer", False),
    "gpt2": ("GPT2Tokenizer", False),
    "mistral": (GENERIC, True),
    "mixtral": (GENERIC, True),
    "phi3": (GENERIC, True),
    "qwen2": ("Qwen2Tokenizer", True),
    "qwen3": ("Qwen2Tokenizer", False),
    "qwen3_moe": ("Qwen2Tokenizer", False),
}


def class_name(model_config: Mapping[str, Any], config: Mapping[str, Any], is_byte_level: bool) -> str:
    usual, overrides = FAMILY_CLASSES.get(str(model_config.get("model_type")), (GENERIC, False))
    named = str(config.get("tokenizer_class") or model_config.get("tokenizer_class") or usual).removesuffix("Fast")
    code = config.get("auto_map")
    # A checkpoint that brings its own tokenizer code is taken at its word, even where that code is not run.
    if not (code.get("AutoTokenizer") if isinstance(code, dict) else code):
        if overrides:
            return usual
        if named == "LlamaTokenizer" and is_byte_level:
            return GENERIC
    return GENERIC if named in GENERIC_ALIASES else named
