"""A compiled decoder that takes and gives text."""

import copy
import itertools
import warnings
from collections.abc import Iterator, Sequence
from ctypes import byref, c_int32, sizeof
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import numpy as np

from airc._command import Error, PathLike, UsageError, usable_cores
from airc._fork import Lock
from airc._library import Context, DecoderState, Library, Sampler, allocate

if TYPE_CHECKING:
    from airc._text import Messages, Text


class Sampling(TypedDict, total=False):
    """As for `airc generate`: greedy, unless there is a temperature, a top_k or a top_p."""

    max_new_tokens: int | None
    temperature: float | None
    top_k: int
    top_p: float
    seed: int


def make_sampler(
    max_new_tokens: int | None = None, temperature: float | None = None, top_k: int = 0, top_p: float = 1, seed: int = 0
) -> Sampler:
    if temperature is None:
        temperature = 1 if top_k != 0 or top_p != 1 else 0
    for name, is_valid in {
        "max_new_tokens": max_new_tokens is None or max_new_tokens >= 0,
        "temperature": 0 <= temperature <= 1e6,
        "top_k": 0 <= top_k < 2**31,
        "top_p": 0 < top_p <= 1,
        "seed": 0 <= seed < 2**64,
    }.items():
        if not is_valid:
            raise UsageError(f"{name} is out of range")
    return Sampler(temperature=temperature, top_k=top_k, top_p=top_p, seed=seed)


class Decoder:
    """What `load_decoder` returns. It keeps the KV cache of its latest tokens, so a chat prefills only what is new."""

    def __init__(self, library: Library, text: "Text") -> None:
        info = library.manifest["decoder"]
        self.max_context: int = info["max_context"]
        self.has_chat_template = text.template is not None
        self._library = library
        self._text = text
        self._end_tokens = {*info["end_tokens"], text.end_token}
        self._workspace = allocate(library.functions["decoder_workspace_size"](library.threads))
        self._state = DecoderState(context=library.context(self._workspace))
        self._logits = np.empty(info["vocabulary"], np.float32)
        self._cached: list[int] = []
        # A fork need not wait: `_cached` lists only tokens that a step in progress leaves alone.
        self._turn = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out the KV cache, which the next prompt fills again."""
        return Decoder, (copy.copy(self._library), self._text)

    def generate(
        self, prompt: "str | Messages", *, chat: bool | None = None, **sampling: Unpack[Sampling]
    ) -> Iterator[str]:
        """Yields the reply in pieces, as it is made.

        The prompt is a list of {"role": ..., "content": ...}, or a text. A text is the user's message if the checkpoint
        has a chat template, and is continued as it is if it has none or `chat` is False.
        """
        if isinstance(prompt, str) and not (self.has_chat_template if chat is None else chat):
            tokens = self._text.encode(prompt)
            return self._text.decode(self.generate_tokens(tokens, **sampling), after=tokens)
        tokens = self._text.encode_chat([{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt)
        return self._text.decode(self.generate_tokens(tokens, **sampling), after=[])

    def generate_tokens(self, prompt: Sequence[int], **sampling: Unpack[Sampling]) -> Iterator[int]:
        """Yields new tokens, up to but without an end token."""
        tokens = [int(token) for token in prompt]
        if not tokens:
            raise UsageError("the prompt has no tokens")
        if len(tokens) > self.max_context:
            raise self._library.error(
                f"the prompt has {len(tokens)} tokens, but the context holds {self.max_context}; see max_context"
            )
        if outside := [token for token in tokens if not 0 <= token < self._logits.size]:
            raise self._library.error(f"token {outside[0]} is outside the vocabulary of {self._logits.size}")
        return itertools.islice(self._continue(tokens, make_sampler(**sampling)), sampling.get("max_new_tokens"))

    def _continue(self, tokens: list[int], sampler: Sampler) -> Iterator[int]:
        while len(tokens) <= self.max_context:
            # Generations take turns by the token, so one that is left unfinished holds nobody up.
            with self._turn:
                self._advance(tokens)
                token: int = self._library.functions["sample"](sampler, self._logits.ctypes.data)
            if token < 0:
                raise self._library.error(
                    "the logits are NaN or infinite; `airc verify` names the first module that is"
                )
            if token in self._end_tokens:
                return
            tokens.append(token)
            yield token
        warnings.warn(f"the context of {self.max_context} tokens is full; see max_context", stacklevel=2)

    def _advance(self, tokens: list[int]) -> None:
        """Computes the logits after these tokens, and keeps what the cache already has of them."""
        kept = min(len(self._cached), len(tokens) - 1)
        if self._cached[:kept] != tokens[:kept]:
            kept = next(index for index in range(kept) if self._cached[index] != tokens[index])
        if self._library.manifest["decoder"].get("recurrent"):
            # Its state cannot be rewound, and stands for no tokens at all while a step changes it.
            kept = kept if kept == len(self._cached) else 0
            self._cached = []
        del self._cached[kept:]
        self._state.length = kept
        new = (c_int32 * (len(tokens) - kept))(*tokens[kept:])
        if len(new) == 1:
            status = self._library.functions["decode"](self._state, byref(c_int32()), new, 1, self._logits.ctypes.data)
        else:
            status = self._library.functions["prefill"](self._state, 0, new, len(new), self._logits.ctypes.data)
        self._library.check(status)
        self._cached = tokens.copy()


def load_decoder(
    model: PathLike,
    *,
    threads: int | None = None,
    weights: Literal["f32", "f16", "bf16", "q8", "q4", "q4_k", "q5_k", "q6_k"] | None = None,
    kv: Literal["f32", "f16"] | None = None,
    max_context: int | None = None,
    cpu: str | None = None,
    revision: str | None = None,
    precision: str | None = None,
    lora: PathLike | None = None,
    tokenizer: PathLike | None = None,
) -> Decoder:
    """Compiles and loads a checkpoint folder, a GGUF file or a model of the Hugging Face Hub. It uses every core.

    It also loads a folder that `airc compile` has written. `tokenizer` then names the checkpoint or the GGUF file.
    """
    try:
        from airc._hub import fetch
        from airc._text import Text

        path = fetch(model, revision)
    except ImportError as error:
        raise Error(f"{error}; run `pip install tokenizers huggingface_hub jinja2`") from error
    text = Text(path if tokenizer is None else Path(tokenizer).expanduser())
    options = {"weights": weights, "kv": kv, "max_context": max_context, "cpu": cpu, "precision": precision}
    library = Library.build(path, usable_cores() if threads is None else threads, {**options, "lora": lora})
    if "decoder" not in library.manifest:
        raise library.error("it is not a decoder; airc.compile loads it")
    if library.manifest["decoder"]["max_batch"] != 1 or library.context_size != sizeof(Context):
        raise library.error("compile it again with this release of airc, and without --max-batch")
    return Decoder(library, text)
