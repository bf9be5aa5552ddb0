"""A checkpoint's tokenizer and chat template."""

import datetime
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import jinja2
from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers.decoders import DecodeStream

from airc._command import Error
from airc._gguf_tokenizer import load_gguf_tokenizer
from airc._text_files import is_gguf, read_config, read_text
from airc._tokenizer import load_tokenizer

Messages: TypeAlias = Sequence[Mapping[str, Any]]


class GenerationTag(Extension):
    """Templates mark the assistant's words with this, for training."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def template_environment() -> jinja2.Environment:
    """As transformers has it. A template is a stranger's code, so it runs in a sandbox."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, "jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
    environment.globals["raise_exception"] = refuse
    environment.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
    return environment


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
            return list(self._tokenizer.encode(text, add_special_tokens=adds_special_tokens).ids)
        except Exception as error:  # tokenizers raises nothing narrower.
            raise Error(f"{self._folder}: the tokenizer: {error}") from error

    def encode_chat(self, messages: Messages) -> list[int]:
        if self.template is None:
            raise Error(f"{self._folder}: it has no chat template, so it can only continue a text")
        # transformers drops keys that are None, which a template would print or take for a tool call.
        messages = [{key: value for key, value in message.items() if value is not None} for message in messages]
        try:
            template = template_environment().from_string(self.template)
            text = template.render(
                messages=messages, add_generation_prompt=True, tools=None, documents=None, **self._special_tokens
            )
        except jinja2.TemplateError as error:
            raise Error(f"{self._folder}: the chat template: {error}") from error
        return self.encode(text, adds_special_tokens=False)

    def decode(self, tokens: Iterable[int], after: list[int]) -> Iterator[str]:
        """Yields whole characters. Whether a token starts with a blank may depend on what it comes `after`."""
        stream = DecodeStream(ids=after, skip_special_tokens=True)
        for token in tokens:
            if piece := stream.step(self._tokenizer, token):
                yield piece
