"""The iterator that `generate` and `generate_tokens` return."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Literal, Protocol, TypeVar

from airc._command import Error
from airc._request import Request
from airc._scheduler import Scheduler
from airc._tool_formats import ToolCall

if TYPE_CHECKING:
    from airc._text import Text

Item = TypeVar("Item")
Made = TypeVar("Made", covariant=True)


@dataclass(frozen=True)
class Logprob:
    """A token's log-probability under the model, before any sampling control. `top` has the likeliest in its place."""

    token: int
    bytes: bytes
    logprob: float
    top: Sequence["Logprob"] = ()


class Reader(Protocol[Made]):
    """Turns tokens into what a generation yields. None is nothing yet."""

    stop_string: str | None
    tool_calls: list[ToolCall]

    def read(self, token: int) -> Made | None: ...

    def finish(self) -> Made | None: ...


class TokenReader:
    def __init__(self) -> None:
        self.stop_string: str | None = None
        self.tool_calls: list[ToolCall] = []

    def read(self, token: int) -> int:
        return token

    def finish(self) -> None:
        return None


class Generation(Iterator[Item], Generic[Item]):
    """Yields a reply as it is made. Its attributes tell of what it has yielded so far."""

    def __init__(self, scheduler: Scheduler, request: Request, reader: Reader[Item], text: "Text") -> None:
        self._scheduler = scheduler
        self._request = request
        self._reader = reader
        self._text = text
        self.prompt_tokens = request.prompt_count
        self.completion_tokens = 0
        self.logprobs: list[Logprob] = []
        self.finish_reason: Literal["stop", "length", "tool_calls", "cancelled", "error"] | None = None

    @property
    def cached_tokens(self) -> int:
        """The tokens of the prompt that needed no prefill."""
        return self._request.cached_count or 0

    @property
    def stop_string(self) -> str | None:
        return self._reader.stop_string

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self._reader.tool_calls

    def __next__(self) -> Item:
        try:
            while self.finish_reason is None:
                self._scheduler.wait(self._request)
                item = self._read()
                if self.finish_reason == "length" and self._request.ending == "context":
                    size = len(self._request.tokens) - 1
                    warnings.warn(f"the context of {size} tokens is full; see max_context", stacklevel=2)
                if item is not None:
                    return item
        except BaseException:
            self.close()
            raise
        raise StopIteration

    def close(self) -> None:
        """Ends the generation, and frees its sequence. Any thread may call it."""
        self._request.is_cancelled = True
        self.finish_reason = self.finish_reason or "cancelled"

    def __del__(self) -> None:
        self._request.is_cancelled = True

    def _poll(self, listener: Callable[[], object]) -> list[Item]:
        """What is ready. Unless the generation has ended, another thread calls the listener when there is more."""
        items, self._request.listener = [], listener
        while self._request.has_news and self.finish_reason is None:
            if (item := self._read()) is not None:
                items.append(item)
        if self.finish_reason is None:
            self._scheduler.ask(self._request)
        return items

    def _read(self) -> Item | None:
        """Takes one piece of news."""
        if self._request.is_cancelled:
            return None
        ending = self._request.ending  # First, since the last token comes before it.
        if self._request.unread:
            token, scores = self._request.unread.popleft()
            self.completion_tokens += 1
            if scores:
                own, *top = (Logprob(other, self._text.token_bytes(other), score) for other, score in scores)
                self.logprobs.append(Logprob(token, own.bytes, own.logprob, top))
            item = self._reader.read(token)
            if self.stop_string is not None:
                self._end("stop")
            return item
        if isinstance(ending, Error):
            self.finish_reason = "error"
            raise ending
        item = self._reader.finish()
        self._end("stop" if ending == "stop" or self.stop_string is not None else "length")
        return item

    def _end(self, reason: Literal["stop", "length"]) -> None:
        self.finish_reason = "tool_calls" if self.tool_calls and reason == "stop" else reason
        self.close()
