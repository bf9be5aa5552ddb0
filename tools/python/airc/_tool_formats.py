"""How each family of models writes a tool call, and the parsers for that."""

import ast
import contextlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

from airc._options import Json


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


# A parser takes a text, a position in it and the tools' schemas by name. It gives the name and the arguments of the
# call that starts there, and where that ends, or raises ValueError.
Parsed: TypeAlias = tuple[str, Any, int]
Parser: TypeAlias = Callable[[str, int, Mapping[str, Json]], Parsed]


def refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


JSON = json.JSONDecoder(strict=False, parse_constant=refuse_constant)


def expect(pattern: str, text: str, at: int) -> re.Match[str]:
    if found := re.compile(pattern, re.DOTALL).match(text, at):
        return found
    raise ValueError("there is no call here")


def json_object(text: str, at: int, _: Mapping[str, Json]) -> Parsed:
    """{"name": "f", "arguments": {"x": 1}}"""
    call, end = JSON.raw_decode(text, at)
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        raise ValueError("it has no name")
    arguments = call.get("arguments", call.get("parameters", {}))
    return call["name"], JSON.decode(arguments) if isinstance(arguments, str) else arguments, end


def json_after(head: str) -> Parser:
    """A head whose group is the name, and then {"x": 1}"""

    def parse(text: str, at: int, _: Mapping[str, Json]) -> Parsed:
        found = expect(head + r"\s*", text, at)
        return found[1], *JSON.raw_decode(text, found.end())

    return parse


def allows_string(schema: object) -> bool:
    if not isinstance(schema, Mapping):
        return False
    kinds, choices = schema.get("type"), [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    return "string" in (kinds if isinstance(kinds, list) else [kinds]) or any(map(allows_string, choices))


def xml_function(text: str, at: int, schemas: Mapping[str, Json]) -> Parsed:
    """<function=f><parameter=x>1</parameter></function>. Only the schema tells whether that is 1 or "1"."""
    found, arguments = expect(r"<function=([^>]+)>(.*?)</function>", text, at), {}
    for key, value in re.findall(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", found[2], re.DOTALL):
        arguments[key] = value
        if not allows_string(schemas.get(found[1], {}).get("properties", {}).get(key)):
            with contextlib.suppress(ValueError):
                arguments[key] = JSON.decode({"True": "true", "False": "false", "None": "null"}.get(value, value))
    return found[1], arguments, found.end()


class JsonConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(json.loads(node.id)) if node.id in ("true", "false", "null") else node


def python_call(text: str, at: int, _: Mapping[str, Json]) -> Parsed:
    """f(x=1), where each value is a literal."""
    found = expect(r"""([\w.-]+)(\((?:"(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'|\([^()]*+\)|[^"'()])*+\))""", text, at)
    try:
        call = ast.parse("f" + found[2], mode="eval").body
        if not isinstance(call, ast.Call) or call.args or not all(word.arg for word in call.keywords):
            raise ValueError("an argument has no name")
        arguments = {word.arg: ast.literal_eval(JsonConstants().visit(word.value)) for word in call.keywords}
        return found[1], JSON.decode(json.dumps(arguments)), found.end()
    except (SyntaxError, TypeError) as error:
        raise ValueError(str(error)) from error


def gemma_call(text: str, at: int, _: Mapping[str, Json]) -> Parsed:
    """call:f{x:1,y:<|"|>text<|"|>}, which is JSON with bare keys and other quotes."""
    found = expect(r'call:([\w.-]+)(\{(?:<\|"\|>.*?<\|"\|>|[^<])*+)', text, at)
    words = re.sub(
        r'<\|"\|>(.*?)<\|"\|>|(?<=[{,])\s*([^\s{}\[\],:<"][^{}\[\],:<]*)(?=:)',
        lambda word: json.dumps(word[2] or word[1]),
        found[2],
        flags=re.DOTALL,
    )
    return found[1], JSON.decode(words), found.end()


@dataclass(frozen=True)
class Format:
    # What only a chat template for this format has.
    sign: str
    # What the calls of a reply start with. A forced call starts with the first.
    openings: tuple[str, ...]
    # Those of its strings that are tokens of their own, in the family's vocabulary.
    markers: tuple[str, ...]
    # How a call is spelt where airc forces one or shows one: `call` for each, with @name and @arguments, which is JSON.
    call: str
    first: str = ""
    # None if a reply has only one call.
    between: str | None = ""
    last: str = ""
    # What it tries after json_object.
    parser: Parser | None = None

    def spell(self, calls: list[tuple[str, str]]) -> str:
        head, _, tail = self.call.partition("@arguments")
        spelt = [head.replace("@name", name) + arguments + tail for name, arguments in calls]
        return self.first + ("\n" if self.between is None else self.between).join(spelt) + self.last


OBJECT = '{"name": "@name", "arguments": @arguments}'


def tagged(sign: str, start: str, end: str, parser: Parser | None = None, *more: str, gap: str = "") -> Format:
    return Format(sign, (start,), (start, end, *more), start + gap + OBJECT + gap + end, between=gap, parser=parser)


def listed(start: str, *more: str) -> Format:
    return Format(start, (start,), (start, *more), OBJECT, first=start + "[", between=", ", last="]")


def deepseek(sign: str, call: str, between: str) -> Format:
    words = ["calls▁begin", "calls▁end", "call▁begin", "call▁end", "sep"]
    first, last, start, end, apart = markers = tuple(f"<\uff5ctool▁{word}\uff5c>" for word in words)
    parser = json_after(rf"(?:function{apart})?([\w.-]+)(?:{apart}|\s*```json)")
    return Format(sign, (first,), markers, start + call.replace("|", apart) + end, first, between, last, parser)


HERMES = tagged("<tool_call>", "<tool_call>", "</tool_call>", gap="\n")
# The first whose sign a template has is the model's.
FORMATS = {
    "qwen3_5": tagged("<function=", "<tool_call>", "</tool_call>", xml_function, gap="\n"),
    "gemma4": tagged("<|tool_call>", "<|tool_call>", "<tool_call|>", gemma_call, '<|"|>'),
    "lfm2": tagged("List of tools: ", "<|tool_call_start|>", "<|tool_call_end|>", python_call),
    "olmo3": tagged("<function_calls>", "<function_calls>", "</function_calls>", python_call),
    "granite3": listed("<|tool_call|>", "<|/tool_call|>"),
    "mistral_args": Format(
        "[ARGS]",
        ("[TOOL_CALLS]",),
        ("[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"),
        "[TOOL_CALLS]@name[ARGS]@arguments",
        parser=json_after(r"([\w.-]+)(?:\[CALL_ID\]\w*)?\[ARGS\]"),
    ),
    "mistral": listed("[TOOL_CALLS]"),
    "deepseek_v3": deepseek("tool['type'] + '<\uff5ctool", "function|@name\n```json\n@arguments\n```", "\n"),
    "deepseek_v3_1": deepseek("tool▁calls▁begin", "@name|@arguments", ""),
    "gpt_oss": Format(
        "<|channel|>",
        (" to=functions.",),
        ("<|channel|>", "<|constrain|>", "<|message|>"),
        " to=functions.@name<|channel|>commentary json<|message|>@arguments",
        between=None,
        parser=json_after(r"to=functions\.([\w.-]+)[^{]*?<\|message\|>"),
    ),
    "hermes": HERMES,
    "llama3": Format(
        "ipython",
        ('{"name"', "<|python_tag|>", '{"type": "function"'),
        ("<|python_tag|>",),
        '{"name": "@name", "parameters": @arguments}',
        between=None,
    ),
}


def format_for(template: str) -> Format:
    return next((format for format in FORMATS.values() if format.sign in template), HERMES)
