"""Turns a reply's tokens into text, up to a stop string and without its tool calls."""

from collections.abc import Sequence

from airc._text import Text
from airc._tool_formats import ToolCall
from airc._tools import Tools


class Finder:
    """Passes text on until one of some strings comes, and holds back what may be the start of one."""

    def __init__(self, strings: Sequence[str]) -> None:
        self.found: str | None = None
        # Once a string is found, this has all the text from there on.
        self.held = ""
        self._strings = strings

    def feed(self, piece: str) -> str:
        self.held = text = self.held + piece
        if self.found is not None:
            return ""
        # The string that ends first wins, so the result does not depend on where the pieces were cut.
        if hits := [(at + len(string), at, string) for string in self._strings if (at := text.find(string)) >= 0]:
            _, cut, self.found = min(hits)
        else:
            cut = min((self._start_of(string, text) for string in self._strings), default=len(text))
        self.held = text[cut:]
        return text[:cut]

    @staticmethod
    def _start_of(string: str, text: str) -> int:
        at = text.find(string[0], max(0, len(text) - len(string)))
        while at >= 0 and not string.startswith(text[at:]):
            at = text.find(string[0], at + 1)
        return len(text) if at < 0 else at


class TextReader:
    def __init__(self, text: Text, after: list[int], stop: str | Sequence[str] | None, tools: Tools | None) -> None:
        self.stop_string: str | None = None
        self.tool_calls: list[ToolCall] = []
        self._decode = text.decoding(after, shown=tools.format.markers if tools else ())
        self._stops = Finder([stop] if isinstance(stop, str) else list(stop or ()))
        self._tools = tools
        self._calls = Finder(tools.format.openings if tools else ())

    def read(self, token: int) -> str | None:
        piece = self._stops.feed(self._decode(token))
        self.stop_string = self._stops.found
        return self._pass_on(piece, is_last=self.stop_string is not None)

    def finish(self) -> str | None:
        return self._pass_on(self._stops.held, is_last=True)

    def _pass_on(self, piece: str, is_last: bool) -> str | None:
        if self._tools:
            piece = self._tools.without_hidden(self._calls.feed(piece))
            if is_last:
                self.tool_calls, rest = self._tools.parse(self._calls.held)
                piece += self._tools.without_hidden(rest)
        return piece or None
