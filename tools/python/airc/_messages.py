"""Brings a chat's messages into the form that chat templates expect."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from airc._command import UsageError
from airc._options import Json, is_list, is_object, wrong_type
from airc._tool_formats import Format

Messages: TypeAlias = Sequence[Json]
Message: TypeAlias = dict[str, Any]


def text_of(part: object) -> str:
    kind = part.get("type") if isinstance(part, Mapping) else None
    if isinstance(part, Mapping) and kind in ("text", "refusal") and isinstance(text := part.get(kind), str):
        return text
    raise wrong_type("a part of a message", '{"type": "text", "text": ...}, since the model takes only text', part)


def plain_call(call: Json) -> Message:
    """OpenAI's API has the arguments as a JSON text, and templates take a dict."""
    function = call.get("function")
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise wrong_type("a tool call", '{"function": {"name": ..., "arguments": ...}}', call)
    arguments = function.get("arguments") or {}
    try:
        arguments = json.loads(arguments if isinstance(arguments, str) else json.dumps(arguments))
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"the arguments of a call of {function['name']} are not JSON: {error}") from error
    if not is_object(arguments):
        raise wrong_type(f"the arguments of a call of {function['name']}", "a JSON object", arguments)
    return {"type": "function", **call, "function": {**function, "arguments": arguments}}


def plain_message(given: object, template: str) -> Message:
    if not isinstance(given, Mapping) or not isinstance(given.get("role"), str):
        raise wrong_type("a message", '{"role": ..., "content": ...}', given)
    # transformers drops keys that are None, which a template would print or take for a tool call.
    message = {key: value for key, value in given.items() if value is not None}
    if message["role"] == "developer" and "developer" not in template:
        message["role"] = "system"
    if not is_list(calls := message.pop("tool_calls", []), Mapping):
        raise wrong_type("tool_calls", "a list of dicts", calls)
    if calls:
        message = {"content": "", **message, "tool_calls": list(map(plain_call, calls))}
    content = message.get("content", "")
    if isinstance(content, list | tuple):
        message["content"] = "".join(map(text_of, content))
    elif not isinstance(content, str) and message["role"] != "tool":
        raise wrong_type("a message's content", "a string or a list of parts", content)
    return message


def plain_messages(messages: object, template: str) -> list[Message]:
    """A template that knows nothing of tools gets their results from the user."""
    if not isinstance(messages, Iterable) or isinstance(messages, str | bytes | Mapping):
        raise wrong_type("the prompt", "a string or a list of messages", messages)
    takes_results = re.search(r"""\btools\b|["']tool["']""", template)
    plain: list[Message] = []
    follows_result = False
    for message in (plain_message(message, template) for message in messages):
        is_result = message["role"] == "tool" and not takes_results
        if is_result:
            earlier = plain.pop()["content"] + "\n" if follows_result else ""
            result = f"<tool_response>\n{message.get('content', '')}\n</tool_response>"
            message = {"role": "user", "content": earlier + result}
        plain.append(message)
        follows_result = is_result
    return plain


def without_calls(message: Message) -> Message:
    return {key: value for key, value in message.items() if key != "tool_calls"}


def with_calls_spelt(message: Message, format: Format) -> Message:
    """For a template that leaves calls out."""
    functions = [call["function"] for call in message.get("tool_calls", ())]
    calls = [(call["name"], json.dumps(call["arguments"], ensure_ascii=False)) for call in functions]
    return without_calls(message) | {"content": f"{message['content']}{format.spell(calls)}"} if calls else message


def plain_tools(tools: Sequence[Json], template: str) -> list[Json] | None:
    """A description is optional, but a template that names it may fail without one."""
    defaults = {"description": ""} if "description" in template else {}
    return [{**tool, "function": {**tool["function"], **defaults, **tool["function"]}} for tool in tools] or None


def with_tools_described(messages: list[Message], tools: Sequence[Json], format: Format) -> list[Message]:
    """For a template that leaves tools out. They go into the first message, since not all take a system message."""
    try:
        listed = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
    except (TypeError, ValueError) as error:
        raise UsageError(f"a tool is not JSON: {error}") from error
    example = format.spell([("NAME", '{"PARAMETER": VALUE}')])
    description = f"You can call these functions:\n{listed}\n\nTo call one, reply in this form:\n{example}\n\n"
    first, *others = messages or [{"role": "user"}]
    return [{**first, "content": f"{description}{first.get('content', '')}"}, *others]
