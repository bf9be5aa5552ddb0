"""A compiled decoder that takes and gives text."""

import copy
import functools
import operator
import os
from collections.abc import Iterable, Sequence
from ctypes import sizeof
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Never, Unpack

from airc._batcher import Batcher
from airc._command import ContextError, Error, PathLike, UsageError, usable_cores
from airc._fork import Lock
from airc._generation import Generation, TokenReader
from airc._library import Context, Library
from airc._options import Sampling, TextOptions, check, is_integer, unknown_keyword, wrong_type
from airc._request import Picker, Request
from airc._scheduler import Scheduler
from airc._sequences import Sequences

if TYPE_CHECKING:
    from airc._constraints import Constraint, Vocabulary
    from airc._messages import Messages
    from airc._text import Text
    from airc._tools import Tools

DEFAULT_BATCH = 8


class Decoder:
    """What `load_decoder` returns. Any number of threads may use it at once, and their steps are batched."""

    def __init__(self, library: Library, text: "Text") -> None:
        info = library.manifest["decoder"]
        self.max_context: int = info["max_context"]
        self.max_batch: int = info["max_batch"]
        self.has_chat_template = text.template is not None
        self._library = library
        self._text = text
        self._vocabulary_size: int = info["vocabulary"]
        self._end_tokens = {token for token in (*info["end_tokens"], text.end_token) if token is not None}
        self._scheduler = Scheduler(Batcher(Sequences(library)))
        self._vocabulary: Vocabulary | None = None
        self._making_vocabulary = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out the KV cache, which the next prompt fills again."""
        return Decoder, (copy.copy(self._library), self._text)

    def generate(
        self, prompt: "str | Messages", *, chat: bool | None = None, **options: Unpack[TextOptions]
    ) -> Generation[str]:
        """Yields the reply in pieces, as it is made.

        The prompt is a list of {"role": ..., "content": ...}, or a text. A text is the user's message if the checkpoint
        has a chat template, and is continued as it is if it has none or `chat` is False.
        """
        from airc._tools import Tools

        check(options, TextOptions)
        if chat not in (None, False, True):
            raise wrong_type("chat", "True, False or None", chat)
        tools, variables = Tools(options, self._text), options.get("template_variables")
        if isinstance(prompt, str) and not (self.has_chat_template if chat is None else chat):
            if tools.declared or variables:
                raise UsageError("tools and template_variables are for a chat, and this text is continued as it is")
            return self._continue_text(self._text.encode(prompt), options)
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        tokens = self._text.encode_chat(messages, tools.declared if tools.may_call else (), variables)
        return self._continue_text(tokens, options, tools if tools.may_call else None, starts_anew=True)

    def generate_tokens(self, prompt: Sequence[int], **options: Unpack[Sampling]) -> Generation[int]:
        """Yields new tokens, up to but without an end token."""
        check(options, Sampling)
        request = self._request(self._checked(prompt), options, self._constraint(options))
        return Generation(self._scheduler, request, TokenReader(), self._text)

    def _continue_text(
        self, prompt: Sequence[int], options: TextOptions, tools: "Tools | None" = None, starts_anew: bool = False
    ) -> Generation[str]:
        from airc._reply import TextReader

        tokens = self._checked(prompt)
        constraint = self._tool_constraint(tools, options) if tools else self._constraint(options)
        # A decoder may strip the blank at the start of a text, but a grammar that has one there means it.
        after = [] if starts_anew and constraint is None else tokens
        reader = TextReader(self._text, after, options.get("stop"), tools)
        return Generation(self._scheduler, self._request(tokens, options, constraint), reader, self._text)

    def _checked(self, prompt: Iterable[int]) -> list[int]:
        try:
            tokens = list(map(operator.index, prompt))
        except TypeError as error:
            raise wrong_type("the prompt", "a list of token numbers", prompt) from error
        if not tokens:
            raise UsageError("the prompt has no tokens")
        if len(tokens) > self.max_context:
            sizes = f"the prompt has {len(tokens)} tokens, but the context holds {self.max_context}"
            raise ContextError(f"{self._library.name}: {sizes}; see max_context")
        if outside := [token for token in tokens if not 0 <= token < self._vocabulary_size]:
            raise self._library.error(f"token {outside[0]} is outside the vocabulary of {self._vocabulary_size}")
        return tokens

    def _request(self, tokens: list[int], options: Sampling, constraint: "Constraint | None") -> Request:
        picker = Picker(self._library, tokens, options, constraint)
        return Request(tokens, picker, self._end_tokens, options.get("max_new_tokens"), self.max_context)

    def _constraint(self, options: Sampling) -> "Constraint | None":
        if all(options.get(name) is None for name in ("json_schema", "grammar", "regex")):
            return None
        from airc._constraints import grammar_for

        return self._llguidance().constraint(grammar_for(options))

    def _tool_constraint(self, tools: "Tools", options: TextOptions) -> "Constraint | None":
        if options.get("grammar") is not None or options.get("regex") is not None:
            raise UsageError("a grammar or a regex leaves no room for tool calls; json_schema does")
        answer = None if tools.must_call else options.get("json_schema")
        is_free_at_first = not tools.must_call and answer is None
        if is_free_at_first and not tools.is_strict:
            return None
        vocabulary = self._llguidance()

        def marker_token(marker: str) -> int | None:
            token = self._text.added_token(marker)
            return token if token is not None and vocabulary.tokenizer.is_special_token(token) else None

        triggers = tools.format.openings[:1] if is_free_at_first else ()
        return vocabulary.constraint(tools.grammar(marker_token, answer), triggers)

    def _llguidance(self) -> "Vocabulary":
        from airc._constraints import Vocabulary

        with self._making_vocabulary:
            if self._vocabulary is None:
                self._vocabulary = Vocabulary(self._text.serialized(), self._vocabulary_size, self._end_tokens)
            return self._vocabulary


def load_decoder(
    model: PathLike,
    *,
    threads: int | None = None,
    weights: Literal["f32", "f16", "bf16", "q8", "q4", "q4_k", "q5_k", "q6_k"] | None = None,
    kv: Literal["f32", "f16", "q8"] | None = None,
    max_context: int | None = None,
    max_batch: int | None = None,
    kv_pool: int | None = None,
    cpu: str | None = None,
    revision: str | None = None,
    precision: str | None = None,
    lora: PathLike | None = None,
    tokenizer: PathLike | None = None,
    **unknown: Never,
) -> Decoder:
    """Compiles and loads a checkpoint folder, a GGUF file or a model of the Hugging Face Hub. It uses every core.

    It also loads a folder that `airc compile` has written. `tokenizer` then names the checkpoint or the GGUF file.
    """
    for name in unknown:
        raise unknown_keyword(name, list(load_decoder.__kwdefaults__ or ()))
    sizes = {"max_context": max_context, "max_batch": max_batch, "kv_pool": kv_pool}
    for name, size in {**sizes, "threads": threads}.items():
        if size is not None and not is_integer(size):
            raise wrong_type(name, "an integer", size)
    for name, place in {"the model": model, "tokenizer": "" if tokenizer is None else tokenizer}.items():
        if not isinstance(place, str | os.PathLike):
            raise wrong_type(name, "a path", place)

    try:
        from airc._hub import fetch

        path = fetch(model, revision)
    except ImportError as error:
        raise missing_package(error) from error
    is_compiled = path.is_dir() and not (path / "config.json").exists()
    if max_batch is None and not is_compiled:
        sizes["max_batch"] = DEFAULT_BATCH
    options = {**sizes, "weights": weights, "kv": kv, "cpu": cpu, "precision": precision, "lora": lora}
    source = path if tokenizer is None else Path(tokenizer).expanduser()
    text = functools.cache(lambda: load_text(source))
    if not (source / "tokenizer.json").exists():
        text()  # If there is no tokenizer, the error should not wait for the compiler.
    library = Library.build(path, usable_cores() if threads is None else threads, options, meanwhile=text)
    if "decoder" not in library.manifest:
        raise library.error("it is not a decoder; airc.compile loads it")
    if library.context_size != sizeof(Context):
        raise library.error("compile it again with this release of airc")
    return Decoder(library, text())


def missing_package(error: ImportError) -> Error:
    return Error(f"{error}; run `pip install 'tokenizers<1' huggingface_hub jinja2`")


def load_text(path: Path) -> "Text":
    try:
        from airc._text import Text
    except ImportError as error:
        raise missing_package(error) from error
    return Text(path)
