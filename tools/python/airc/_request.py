"""One sequence to continue: its tokens, how the next one is picked, and what its reader has yet to take."""

from array import array
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from airc._command import Error, UsageError
from airc._library import Controls, Library, Sampler
from airc._options import Sampling

if TYPE_CHECKING:
    from airc._constraints import Constraint


class Draw(NamedTuple):
    token: int
    # With logprobs: this token and then the likeliest, each with its log-probability.
    scores: list[tuple[int, float]] | None


class Picker:
    """Draws a sequence's tokens from rows of logits."""

    def __init__(self, library: Library, prompt: list[int], options: Sampling, constraint: "Constraint | None") -> None:
        self._library = library
        self._constraint = constraint
        self._logprobs = options.get("logprobs")
        top_k, top_p, min_p = options.get("top_k") or 0, options.get("top_p") or 1, options.get("min_p") or 0
        if (temperature := options.get("temperature")) is None:
            temperature = 1 if (top_k, top_p, min_p) != (0, 1, 0) else 0
        self._sampler = Sampler(temperature=temperature, top_k=top_k, top_p=top_p, seed=options.get("seed") or 0)
        self._controls = controls = Controls(min_p=min_p)
        controls.repetition_penalty = options.get("repetition_penalty") or 1
        controls.presence_penalty = options.get("presence_penalty") or 0
        controls.frequency_penalty = options.get("frequency_penalty") or 0
        self._history = None
        if (controls.repetition_penalty, controls.presence_penalty, controls.frequency_penalty) != (1, 0, 0):
            self._history, controls.prompt_count = array("i", prompt), len(prompt)
        if biases := options.get("logit_bias"):
            self._bias = np.zeros(library.manifest["decoder"]["vocabulary"], np.float32)
            for token, bias in biases.items():
                if not 0 <= token < self._bias.size:
                    raise UsageError(f"logit_bias has token {token}, outside the vocabulary of {self._bias.size}")
                self._bias[token] = bias if bias > -1e30 else -np.inf
            controls.bias = self._bias.ctypes.data
        self._has_controls = bool(self._history or biases or constraint or min_p)
        if (self._has_controls or self._logprobs is not None) and "sample_with" not in library.functions:
            raise library.error("an earlier release compiled it, without these sampling controls; compile it again")

    def pick(self, logits: NDArray[np.float32]) -> Draw:
        """Overwrites the logits."""
        if self._logprobs is None:
            return Draw(self._sample(logits.ctypes.data), None)
        scores = np.empty_like(logits)
        self._library.check(self._library.functions["log_probabilities"](logits.ctypes.data, scores.ctypes.data))
        token, count = self._sample(logits.ctypes.data), min(self._logprobs, scores.size)
        likeliest = np.argpartition(scores, -count)[-count:].tolist() if count else []
        likeliest.sort(key=lambda other: (-scores[other], other))
        return Draw(token, [(other, float(scores[other])) for other in (token, *likeliest)])

    def _sample(self, logits: int) -> int:
        if self._has_controls:
            if self._history is not None:
                self._controls.tokens, self._controls.token_count = self._history.buffer_info()
            mask = self._constraint.mask() if self._constraint else None
            self._controls.mask = None if mask is None else mask.ctypes.data
            token = self._library.functions["sample_with"](self._sampler, self._controls, logits)
        else:
            token = self._library.functions["sample"](self._sampler, logits)
        if token < 0:
            cause = "the logits are NaN or infinite; `airc verify` names the first module that is"
            raise self._library.error(f"logit_bias bans every token, or {cause}" if self._controls.bias else cause)
        if self._history is not None:
            self._history.append(token)
        if self._constraint:
            self._constraint.advance(token)
        return int(token)


class Request:
    """The thread that steps writes all of it, but for the two flags that its reader sets."""

    def __init__(self, prompt: list[int], picker: Picker, end_tokens: set[int], max_new: int | None, context: int):
        self.tokens = list(prompt)
        self.prompt_count = len(prompt)
        # How much of the prompt needed no prefill. It is known once the request has had a sequence.
        self.cached_count: int | None = None
        self.unread: deque[Draw] = deque()
        # It is set after the last draw has been added.
        self.ending: Literal["stop", "length", "context"] | Error | None = "length" if max_new == 0 else None
        self.is_awaited = False
        self.is_cancelled = False
        # For a reader that cannot block. The thread that steps calls it when there is news.
        self.listener: Callable[[], object] | None = None
        self._picker = picker
        self._end_tokens = end_tokens
        self._max_new = max_new
        self._context = context

    @property
    def has_news(self) -> bool:
        return bool(self.unread) or self.is_over

    @property
    def is_over(self) -> bool:
        return self.ending is not None or self.is_cancelled

    def advance(self, logits: NDArray[np.float32]) -> None:
        """Takes the logits that follow its tokens."""
        try:
            draw = self._picker.pick(logits)
        except Error as error:
            self.ending = error
            return
        if draw.token in self._end_tokens:
            self.ending = "stop"
            return
        self.tokens.append(draw.token)
        self.is_awaited = False
        self.unread.append(draw)
        if len(self.tokens) - self.prompt_count == self._max_new:
            self.ending = "length"
        elif len(self.tokens) > self._context:
            self.ending = "context"
