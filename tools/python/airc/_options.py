"""The keywords of `generate` and `generate_tokens`, and their checks."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, TypedDict

from airc._command import UsageError

Json: TypeAlias = Mapping[str, Any]
MAX_LOGPROBS = 20


class Sampling(TypedDict, total=False):
    """As for `airc generate`: greedy, unless there is a temperature, a top_k, a top_p or a min_p."""

    max_new_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    seed: int | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    logprobs: int | None
    json_schema: Json | None
    grammar: str | None
    regex: str | None


class TextOptions(Sampling, total=False):
    stop: str | Sequence[str] | None
    tools: Sequence[Json] | None
    tool_choice: Literal["auto", "none", "required"] | Json | None
    parallel_tool_calls: bool | None
    template_variables: Json | None


def is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_list(value: object, of: type) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes) and all(isinstance(v, of) for v in value)


def is_object(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)


def is_bias(value: object) -> bool:
    return isinstance(value, Mapping) and all(is_integer(key) and is_number(bias) for key, bias in value.items())


Test: TypeAlias = Callable[[Any], bool]
TYPES: dict[str, tuple[str, Test]] = {
    **dict.fromkeys(["max_new_tokens", "top_k", "seed", "logprobs"], ("an integer", is_integer)),
    **dict.fromkeys(["temperature", "top_p", "min_p"], ("a number", is_number)),
    **dict.fromkeys(["repetition_penalty", "presence_penalty", "frequency_penalty"], ("a number", is_number)),
    **dict.fromkeys(["json_schema", "template_variables"], ("a dict with strings as keys", is_object)),
    **dict.fromkeys(["grammar", "regex"], ("a string", lambda value: isinstance(value, str))),
    "logit_bias": ("a dict from tokens to numbers", is_bias),
    "stop": ("a string or a list of strings", lambda value: isinstance(value, str) or is_list(value, str)),
    "tools": ("a list of dicts", lambda value: is_list(value, Mapping)),
    "tool_choice": ("a string or a dict", lambda value: isinstance(value, str | Mapping)),
    "parallel_tool_calls": ("True or False", lambda value: isinstance(value, bool)),
}
RANGES: dict[str, tuple[str, Test]] = {
    "max_new_tokens": ("0 or more", lambda value: value >= 0),
    "temperature": ("from 0 to 1e6", lambda value: 0 <= value <= 1e6),
    "top_k": ("from 0 to 2^31 - 1", lambda value: 0 <= value < 2**31),
    "top_p": ("above 0 and at most 1", lambda value: 0 < value <= 1),
    "min_p": ("from 0 to 1", lambda value: 0 <= value <= 1),
    "seed": ("from 0 to 2^64 - 1", lambda value: 0 <= value < 2**64),
    "repetition_penalty": ("from 1e-6 to 1e6", lambda value: 1e-6 <= value <= 1e6),
    **dict.fromkeys(["presence_penalty", "frequency_penalty"], ("from -1e6 to 1e6", lambda value: abs(value) <= 1e6)),
    "logit_bias": ("at most 1e6 for each token", lambda value: all(bias <= 1e6 for bias in value.values())),
    "logprobs": (f"from 0 to {MAX_LOGPROBS}", lambda value: 0 <= value <= MAX_LOGPROBS),
    "stop": ("strings that are not empty", lambda value: value != "" and all(value)),
}


def wrong_type(name: str, wanted: str, value: object) -> UsageError:
    return UsageError(f"{name} must be {wanted}, not {reprlib.repr(value)}")


def unknown_keyword(name: str, known: Sequence[str]) -> UsageError:
    import difflib

    near = difflib.get_close_matches(name, known, 1)
    return UsageError(f"there is no keyword {name!r} here" + (f"; did you mean {near[0]!r}?" if near else ""))


def check(options: Mapping[str, object], kind: type[Sampling]) -> None:
    """None stands for any option's default."""
    for name, value in options.items():
        if name not in kind.__annotations__:
            raise unknown_keyword(name, list(kind.__annotations__))
        if value is not None and not TYPES[name][1](value):
            raise wrong_type(name, TYPES[name][0], value)
        if value is not None and name in RANGES and not RANGES[name][1](value):
            raise UsageError(f"{name} is out of range: it must be {RANGES[name][0]}")
    if len(given := [name for name in ("json_schema", "grammar", "regex") if options.get(name) is not None]) > 1:
        raise UsageError(f"give only one of {' and '.join(given)}")
