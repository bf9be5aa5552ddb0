"""The tools of one request: their checks, the grammar that forces a call, and the calls in a reply."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from airc._command import UsageError
from airc._options import Json, TextOptions, is_list, is_object, wrong_type
from airc._tool_formats import ToolCall, format_for, json_object

if TYPE_CHECKING:
    from airc._text import Text

NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}


def function_of(tool: object, name: str) -> Json:
    function = tool.get("function") if isinstance(tool, Mapping) and tool.get("type") == "function" else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise wrong_type(name, '{"type": "function", "function": {"name": ...}}', tool)
    if not re.fullmatch(r"[\w.-]{1,128}", function["name"], re.ASCII):
        raise wrong_type("a tool's name", "up to 128 letters, digits, '_', '-' and '.'", function["name"])
    return function


def schema_of(function: Json) -> Json:
    schema = function.get("parameters")
    if schema is None:
        return NO_PARAMETERS
    if not is_object(schema) or schema.get("type", "object") != "object" or not is_object(schema.get("properties", {})):
        raise wrong_type(f"the parameters of {function['name']}", "the JSON schema of an object", schema)
    return {"type": "object", **schema}


def read_choice(choice: object) -> tuple[str, list[str] | None]:
    """The mode, and the names that it is narrowed to."""
    if isinstance(choice, str) and choice in ("auto", "none", "required"):
        return choice, None
    if not isinstance(choice, Mapping):
        raise wrong_type("tool_choice", "'auto', 'none', 'required' or a dict that names a function", choice)
    if choice.get("type") != "allowed_tools":
        return "named", [function_of(choice, "tool_choice")["name"]]
    allowed = choice.get("allowed_tools")
    has_mode = isinstance(allowed, Mapping) and allowed.get("mode") in ("auto", "required")
    if not (isinstance(allowed, Mapping) and has_mode and allowed.get("tools") and is_list(allowed["tools"], Mapping)):
        raise wrong_type("allowed_tools", '{"mode": "auto" or "required", "tools": [...]}', allowed)
    return allowed["mode"], [function_of(tool, "an allowed tool")["name"] for tool in allowed["tools"]]


class Tools:
    def __init__(self, options: TextOptions, text: "Text") -> None:
        self.declared = list(options.get("tools") or ())
        functions = [function_of(tool, "a tool") for tool in self.declared]
        self._schemas = {function["name"]: schema_of(function) for function in functions}
        if len(self._schemas) < len(functions):
            raise UsageError("two tools have the same name")
        choice = options.get("tool_choice")
        mode, names = read_choice("auto" if choice is None else choice)
        if unknown := [name for name in names or () if name not in self._schemas]:
            raise UsageError(f"tool_choice names {unknown[0]!r}, which is not among the tools")
        if mode == "required" and not functions:
            raise UsageError("tool_choice is 'required', but there are no tools")
        self._schemas = {name: self._schemas[name] for name in names or self._schemas}
        self.format = format_for(text.template or "")
        self.may_call = bool(functions) and mode != "none"
        self.must_call = mode in ("required", "named")
        self.is_strict = names is not None or any(function.get("strict") for function in functions)
        self._is_single = mode == "named" or options.get("parallel_tool_calls") is False
        self._hidden = [marker for marker in self.format.markers if text.is_special(marker)]

    def grammar(self, marker_token: Callable[[str], int | None], answer_schema: Json | None) -> str:
        """Lark for a reply that is all calls, or else JSON of the answer's schema."""
        from airc._constraints import json_rule

        def spelt(text: str) -> str:
            parts = filter(None, re.split(f"({self._any_marker})", text))
            tokens = ((part, marker_token(part) if part in self.format.markers else None) for part in parts)
            return " ".join(json.dumps(part) if token is None else f"<[{token}]>" for part, token in tokens)

        head, _, tail = self.format.call.partition("@arguments")
        more = "" if self._is_single or self.format.between is None else f"({spelt(self.format.between)} call)*"
        calls = f"{spelt(self.format.first)} call {more} {spelt(self.format.last)}"
        rules = [f"start: {calls}"] if answer_schema is None else [f"start: {calls} | {json_rule(answer_schema)}"]
        rules.append("call: " + " | ".join(f"call{index}" for index in range(len(self._schemas))))
        for index, (name, schema) in enumerate(self._schemas.items()):
            rules.append(f"call{index}: {spelt(head.replace('@name', name))} arguments{index} {spelt(tail)}")
            rules.append(f"arguments{index}: {json_rule(schema)}")
        return "\n".join(rules)

    @property
    def _any_marker(self) -> str:
        return "|".join(map(re.escape, self.format.markers))

    def without_hidden(self, text: str) -> str:
        """A reply leaves out special tokens. Those that mark calls were decoded only for the parser."""
        for marker in self._hidden:
            text = text.replace(marker, "")
        return text

    def parse(self, text: str) -> tuple[list[ToolCall], str]:
        """The calls in a text that starts with an opening, and what is left. A malformed call stays text."""
        opening = re.compile("|".join(map(re.escape, self.format.openings)))
        filler = re.compile(rf"(?:{self._any_marker}|```|[\s\[\],;])*")
        calls: list[ToolCall] = []
        rest, at = "", 0
        while at < len(text):
            start = end_of(filler, text, at)
            if found := self._call_at(text, start):
                calls.append(found[0])
                at = end_of(filler, text, found[1])
                at = following.start() if (following := opening.search(text, found[1], at)) else at
            else:
                following = opening.search(text, at + 1)
                end = following.start() if following else len(text)
                rest, at = rest + text[at:end], end
        return calls[:1] if self._is_single else calls, rest

    def _call_at(self, text: str, at: int) -> tuple[ToolCall, int] | None:
        for parser in filter(None, (json_object, self.format.parser)):
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                name, arguments, end = parser(text, at, self._schemas)
                if name in self._schemas and isinstance(arguments, dict):
                    # Mistral's templates take only nine letters and digits.
                    return ToolCall(os.urandom(5).hex()[:9], name, arguments), end
        return None


def end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
