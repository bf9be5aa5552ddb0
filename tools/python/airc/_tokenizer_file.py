"""Reads tokenizer.json. Python leaves the vocabulary and the merges unparsed if it can, which halves the time."""

import contextlib
import json
import re
from pathlib import Path

from tokenizers import Tokenizer

from airc._text_files import read_config, read_text
from airc._tokenizer_classes import Json

# The `tokenizers` package writes all of these before "model".
HEAD_KEYS = {"truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer", "post_processor", "decoder"}
BPE_DEFAULTS = {"dropout": None, "unk_token": None, "fuse_unk": False, "byte_fallback": False, "ignore_merges": False}
KEY = re.compile(r'\s*[{,]\s*"(\w+)"\s*:\s*')


def split_at_model(text: str) -> tuple[Json, str] | None:
    """The other entries, and the text from the model's value to the end."""
    head: Json = {}
    at = 0
    with contextlib.suppress(ValueError, RecursionError):
        while key := KEY.match(text, at):
            if key[1] == "model":
                return (head, text[key.end() :]) if head.keys() >= HEAD_KEYS else None
            head[key[1]], at = json.JSONDecoder().raw_decode(text, key.end())
    return None


class TokenizerFile:
    def __init__(self, file: Path) -> None:
        self._text = read_text(file)
        if parts := split_at_model(self._text):
            self.head, self._tail = parts
        else:
            self.head = read_config(file)
            self._tail = json.dumps(self.head.pop("model", None)) + "}"

    def as_it_is(self) -> Tokenizer:
        return Tokenizer.from_str(self._text)

    def with_pipeline(self, pipeline: Json) -> Tokenizer:
        """Keeps only the vocabulary, the merges and the post-processor. The pipeline's "model" has BPE's options."""
        steps = {"post_processor": self.head.get("post_processor"), **pipeline}
        options = steps.pop("model")
        start = json.dumps(steps).removesuffix("}") + ', "model": '
        with contextlib.suppress(Exception):  # The file's own options may be wrong, and do not count.
            tokenizer = Tokenizer.from_str(start + self._tail)
            model = tokenizer.model
            if type(model).__name__ == "BPE" and not model.continuing_subword_prefix and not model.end_of_word_suffix:
                for name, value in (BPE_DEFAULTS | options).items():
                    setattr(model, name, value)
                return tokenizer
        stored = json.loads(self._text)["model"]
        vocabulary = stored["vocab"]
        if isinstance(vocabulary, list):
            vocabulary = {token: number for number, (token, _score) in enumerate(vocabulary)}
        model = {"type": "BPE", "vocab": vocabulary, "merges": stored.get("merges", []), **options}
        return Tokenizer.from_str(start + json.dumps(model) + "}")
