"""Holds a reply to a JSON schema or a grammar, through llguidance."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airc._command import Error, UsageError
from airc._options import Json, Sampling

try:
    import llguidance
except ImportError as error:
    raise Error(f"{error}; run `pip install llguidance` for schemas, grammars and forced tool calls") from error

# With free white space, a model can pad its reply without end. A schema's own "x-guidance" overrides this.
JSON_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def json_rule(schema: Json) -> str:
    """The right side of a rule in llguidance's Lark."""
    try:
        options = JSON_LAYOUT | dict(schema.get("x-guidance", {}))
        return "%json " + json.dumps({**schema, "x-guidance": options}, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"a schema is not JSON: {error}") from error


def grammar_for(options: Sampling) -> str:
    if (schema := options.get("json_schema")) is not None:
        return f"start: {json_rule(schema)}"
    if (regex := options.get("regex")) is not None:
        return llguidance.LLMatcher.grammar_from_regex(regex)
    try:
        return llguidance.grammar_from("gbnf", options.get("grammar") or "")  # It leaves Lark as it is.
    except Exception as error:  # Its parser raises nothing narrower.
        raise UsageError(f"cannot use the grammar: {error}") from error


class Constraint:
    """One reply's place in a grammar. With triggers, the reply is free until it has one of them."""

    def __init__(self, vocabulary: "Vocabulary", matcher: Any, triggers: Sequence[str]) -> None:
        self._vocabulary = vocabulary
        self._matcher = matcher
        self._triggers = [trigger.encode() for trigger in triggers]
        self._latest = b""
        self._mask = np.empty((vocabulary.tokenizer.vocab_size + 31) // 32, np.uint32)

    def mask(self) -> NDArray[np.uint32] | None:
        if self._triggers:
            return None
        self._matcher.unsafe_compute_mask_ptr(self._mask.ctypes.data, self._mask.nbytes)
        self._check()
        return self._mask

    def advance(self, token: int) -> None:
        if self._triggers:
            self._look_for_trigger(token)
        elif token not in self._vocabulary.end_tokens:
            self._matcher.consume_token(token)
            self._check()

    def _look_for_trigger(self, token: int) -> None:
        tokenizer = self._vocabulary.tokenizer
        text = self._latest + tokenizer.decode_bytes([token])
        self._latest = text[-max(map(len, self._triggers)) :]
        if starts := [text.index(trigger) for trigger in self._triggers if trigger in text]:
            tokens, self._latest = tokenizer.tokenize_bytes(text[min(starts) :], parse_special=True), b""
            if self._matcher.validate_tokens(tokens) == len(tokens):
                self._matcher.consume_tokens(tokens)
                self._triggers = []

    def _check(self) -> None:
        if self._matcher.is_error():
            raise UsageError(f"the reply cannot go on within its schema or grammar: {self._matcher.get_error()}")


class Vocabulary:
    """A tokenizer as llguidance has it, which takes a moment to make."""

    def __init__(self, serialized: str, size: int, end_tokens: Collection[int]) -> None:
        self.end_tokens = sorted(token for token in end_tokens if token < size)
        if not self.end_tokens:
            raise Error("the model has no end token, so it cannot end a reply that a schema or a grammar constrains")
        try:
            self.tokenizer = llguidance.LLTokenizer(serialized, n_vocab=size, eos_token=self.end_tokens)
        except ValueError as error:
            raise Error(f"llguidance cannot use the model's tokenizer: {error}") from error

    def constraint(self, grammar: str, triggers: Sequence[str] = ()) -> Constraint:
        limits = llguidance.LLParserLimits(verbose_errors=False)
        try:
            matcher = llguidance.LLMatcher(self.tokenizer, grammar, log_level=0, limits=limits)
        except ValueError as error:
            raise UsageError(f"cannot use the schema or grammar: {error}") from error
        if matcher.is_error():
            raise UsageError(f"cannot use the schema or grammar: {matcher.get_error().strip()}")
        return Constraint(self, matcher, triggers)
