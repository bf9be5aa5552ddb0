"""A checkpoint's tokenizer and chat template."""

import functools
import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers.decoders import DecodeStream

from airc._command import Error, UsageError
from airc._gguf_tokenizer import load_gguf_tokenizer
from airc._messages import Messages, plain_messages, plain_tools, with_calls_spelt, with_tools_described, without_calls
from airc._options import Json
from airc._text_files import is_gguf, read_config, read_text
from airc._tokenizer import load_tokenizer
from airc._tool_formats import format_for

# Byte-level BPE spells a printable byte as itself, and the others as the characters from 256 on.
PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
UNPRINTABLE = {256 + index: byte for index, byte in enumerate(sorted(set(range(256)) - set(PRINTABLE)))}
# From this length on, other threads run while a text is encoded.
LONG_TEXT = 1 << 17


def find_template(folder: Path, config: Mapping[str, Any]) -> str | None:
    for name in ("additional_chat_templates/default.jinja", "chat_template.jinja"):
        if (folder / name).exists():
            return read_text(folder / name)
    found = config.get("chat_template") or read_config(folder / "chat_template.json").get("chat_template")
    if isinstance(found, list):
        return next((entry["template"] for entry in found if entry["name"] == "default"), None)
    return found.get("default") if isinstance(found, dict) else found


class Text:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        if is_gguf(folder):
            self._tokenizer, self._special_tokens, self.template = load_gguf_tokenizer(folder)
        else:
            config = read_config(folder / "tokenizer_config.json")
            self._tokenizer, self._special_tokens = load_tokenizer(folder, config)
            self.template = find_template(folder, config)
        end = self._special_tokens.get("eos_token")
        self.end_token: int | None = self._tokenizer.token_to_id(end) if end else None

    def __getstate__(self) -> tuple[dict[str, Any], bool]:
        """A pickled tokenizer forgets whether it splits special tokens."""
        return vars(self), self._tokenizer.encode_special_tokens

    def __setstate__(self, state: tuple[dict[str, Any], bool]) -> None:
        vars(self).update(state[0])
        self._tokenizer.encode_special_tokens = state[1]

    def encode(self, text: str, adds_special_tokens: bool = True) -> list[int]:
        try:
            text.encode()
        except UnicodeError as error:
            raise Error(f"the prompt is not valid Unicode: {error}") from error
        if (fill := self._special_tokens.get("fill_token")) and fill in text:
            warnings.warn(f"{fill} stays one token; airc does not rearrange a prompt for infilling", stacklevel=3)
        try:
            if len(text) >= LONG_TEXT:
                return list(self._tokenizer.encode_batch_fast([text], add_special_tokens=adds_special_tokens)[0].ids)
            return list(self._tokenizer.encode(text, add_special_tokens=adds_special_tokens).ids)
        except Exception as error:  # tokenizers raises nothing narrower.
            raise Error(f"{self._folder}: the tokenizer: {error}") from error

    def encode_chat(self, messages: Messages, tools: Sequence[Json] = (), variables: Json | None = None) -> list[int]:
        if self.template is None:
            raise Error(f"{self._folder}: it has no chat template, so it can only continue a text")
        if taken := {"messages", "tools"}.intersection(variables or ()):
            raise UsageError(f"template_variables cannot set {taken.pop()}")
        format, plain = format_for(self.template), plain_messages(messages, self.template)
        given = {"add_generation_prompt": True, "documents": None, **self._special_tokens, **(variables or {})}
        render = functools.partial(self._render, self.template, tools=plain_tools(tools, self.template), **given)
        text = render(messages=plain)

        def is_the_same(**changed: object) -> bool:
            try:
                return render(**changed) == text
            except Error:
                return False

        # What makes no difference to the template goes into the messages' text.
        if (bare := list(map(without_calls, plain))) != plain and is_the_same(messages=bare):
            plain = [with_calls_spelt(message, format) for message in plain]
            text = render(messages=plain)
        if tools and is_the_same(messages=plain, tools=None):
            text = render(messages=with_tools_described(plain, tools, format))
        return self.encode(text, adds_special_tokens=False)

    def _render(self, template: str, /, **variables: object) -> str:
        try:
            from airc._template import render
        except ImportError as error:
            raise Error(f"{error}; run `pip install jinja2`") from error
        try:
            return render(template, variables)
        except Exception as error:  # A template's expressions can raise anything.
            raise Error(f"{self._folder}: the chat template: {error}") from error

    def decoding(self, after: list[int], shown: Collection[str] = ()) -> Callable[[int], str]:
        """Gives the whole characters that each token completes. Of the special tokens, it gives only those `shown`.

        Whether a token starts with a blank may depend on what it comes `after`.
        """
        names = {self.added_token(name): name for name in shown if self.is_special(name)}
        stream = DecodeStream(ids=after, skip_special_tokens=True)

        def decode(token: int) -> str:
            try:
                return names.get(token) or stream.step(self._tokenizer, token) or ""
            except Exception as error:  # tokenizers raises nothing narrower.
                raise Error(f"{self._folder}: the tokenizer: {error}") from error

        return decode

    def token_bytes(self, token: int) -> bytes:
        """They may be part of a character."""
        name: str = self._tokenizer.id_to_token(token) or ""
        if token in self._added:
            return name.encode()
        if self._is_byte_level:
            return name.translate(UNPRINTABLE).encode("latin-1", "replace")
        return bytes.fromhex(name[3:5]) if re.fullmatch("<0x[0-9A-F]{2}>", name) else name.replace("▁", " ").encode()

    def added_token(self, name: str) -> int | None:
        token: int | None = self._tokenizer.token_to_id(name)
        return token if token in self._added else None

    def is_special(self, name: str) -> bool:
        token = self.added_token(name)
        return token is not None and not self._tokenizer.decode([token], skip_special_tokens=True)

    def serialized(self) -> str:
        return str(self._tokenizer.to_str())

    @functools.cached_property
    def _added(self) -> set[int]:
        return set(self._tokenizer.get_added_tokens_decoder())

    @functools.cached_property
    def _is_byte_level(self) -> bool:
        return self._tokenizer.decoder is not None and self._tokenizer.decoder.decode(["aĠ"]) == "a "
