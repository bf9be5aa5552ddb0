"""The requests of OpenAI's API, and what they ask of a decoder. A field that is not here is refused."""

import secrets
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from airc._options import MAX_LOGPROBS, TextOptions

Object: TypeAlias = dict[str, Any]
Penalty: TypeAlias = Annotated[float, Field(ge=-2, le=2)]
Count: TypeAlias = Annotated[int, Field(ge=0)]
Alternatives: TypeAlias = Annotated[int, Field(ge=0, le=MAX_LOGPROBS)]
Stop: TypeAlias = Annotated[str, Field(min_length=1, max_length=1000)]


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


def unsupported(param: str, why: str) -> ApiError:
    return ApiError(400, f"{param}: {why}", "unsupported_parameter", param)


def invalid(error: ValidationError) -> ApiError:
    # A union reports each of its members. The one that got furthest says most.
    problems = error.errors(include_url=False, include_input=False)
    field = problems[0]["loc"][:1]
    problem = max((other for other in problems if other["loc"][:1] == field), key=lambda other: len(other["loc"]))
    param = ".".join(
        str(part) for part in problem["loc"] if "[" not in str(part) and part not in ("str", "constrained-str")
    )
    if problem["type"] in ("extra_forbidden", "none_required"):
        return unsupported(param, "this server does not handle it")
    return ApiError(400, f"{param or 'the body'}: {problem['msg']}", "invalid_value", param or None)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class StreamOptions(Strict):
    include_usage: bool | None = None
    include_obfuscation: bool | None = None


class NamedSchema(Strict):
    name: str | None = None
    description: str | None = None
    content: Object = Field(default_factory=dict, alias="schema")
    strict: bool | None = None


class ResponseFormat(Strict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    def wanted_schema(self) -> Object | None:
        if (self.type == "json_schema") != (self.json_schema is not None):
            message = "response_format: json_schema goes with the type 'json_schema', which needs it"
            raise ApiError(400, message, "invalid_value", "response_format")
        if self.json_schema:
            return self.json_schema.content
        return {"type": "object"} if self.type == "json_object" else None


class Body(Strict):
    model: str
    n: Annotated[int, Field(ge=1, le=128)] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: Count | None = None
    stop: Stop | Annotated[list[Stop], Field(max_length=64)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    logit_bias: (
        dict[Annotated[str, Field(pattern=r"^[0-9]{1,10}$")], Annotated[float, Field(ge=-100, le=100)]] | None
    ) = None
    response_format: ResponseFormat | None = None
    # Beyond OpenAI's API, under the names that other servers use.
    top_k: Annotated[int, Field(ge=-1)] | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    grammar: str | None = None
    regex: str | None = None
    # It does not change the result.
    user: str | None = None

    def options(self) -> TextOptions:
        if self.stream_options and not self.stream:
            raise ApiError(400, "stream_options: it needs stream", "invalid_value", "stream_options")
        return TextOptions(
            max_new_tokens=self.max_tokens,
            stop=self.stop,
            temperature=1 if self.temperature is None else self.temperature,
            top_k=1 if self.top_p == 0 else max(self.top_k or 0, 0),
            top_p=self.top_p or 1,
            min_p=self.min_p,
            repetition_penalty=self.repetition_penalty,
            presence_penalty=self.presence_penalty,
            frequency_penalty=self.frequency_penalty,
            logit_bias={int(token): bias for token, bias in (self.logit_bias or {}).items()},
            json_schema=self.response_format.wanted_schema() if self.response_format else None,
            grammar=self.grammar,
            regex=self.regex,
        )

    def choices(self) -> list[TextOptions]:
        """Choice i is what the seed plus i would give alone."""
        options, seed = self.options(), secrets.randbits(64) if self.seed is None else self.seed
        return [options | {"seed": (seed + index) % 2**64} for index in range(self.n or 1)]


class Message(BaseModel):
    """A template may read any key, such as reasoning_content."""

    model_config = ConfigDict(extra="allow", strict=True)
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Object] | None = None
    tool_calls: list[Object] | None = None
    tool_call_id: str | None = None
    audio: None = None
    function_call: None = None


class ChatBody(Body):
    messages: Annotated[list[Message], Field(min_length=1)]
    max_completion_tokens: Count | None = None
    logprobs: bool | None = None
    top_logprobs: Alternatives | None = None
    tools: Annotated[list[Object], Field(max_length=128)] | None = None
    tool_choice: Literal["auto", "none", "required"] | Object | None = None
    parallel_tool_calls: bool | None = None
    reasoning_effort: str | None = None
    chat_template_kwargs: Object | None = None
    # Only the values that ask for nothing.
    modalities: list[Literal["text"]] | None = None
    verbosity: Literal["medium"] | None = None
    store: Literal[False] | None = None
    audio: None = None
    function_call: None = None
    functions: None = None
    moderation: None = None
    web_search_options: None = None
    # These do not change the result.
    metadata: dict[str, str] | None = None
    prediction: Object | None = None
    prompt_cache_key: str | None = None
    prompt_cache_options: Object | None = None
    prompt_cache_retention: str | None = None
    safety_identifier: str | None = None
    service_tier: str | None = None

    def options(self) -> TextOptions:
        if self.top_logprobs and not self.logprobs:
            raise ApiError(400, "top_logprobs: it needs logprobs", "invalid_value", "top_logprobs")
        for index, message in enumerate(self.messages):
            if message.content is None and message.role != "assistant":
                param = f"messages.{index}.content"
                raise ApiError(400, f"{param}: only the assistant's may be left out", "invalid_value", param)
        limits = [limit for limit in (self.max_tokens, self.max_completion_tokens) if limit is not None]
        effort = {} if self.reasoning_effort is None else {"reasoning_effort": self.reasoning_effort}
        return super().options() | TextOptions(
            max_new_tokens=min(limits, default=None),
            logprobs=(self.top_logprobs or 0) if self.logprobs else None,
            tools=self.tools,
            tool_choice=self.tool_choice,
            parallel_tool_calls=self.parallel_tool_calls,
            template_variables=effort | (self.chat_template_kwargs or {}),
        )


class CompletionBody(Body):
    prompt: str | list[str] | list[int] | list[list[int]]
    max_tokens: Count | None = 16
    logprobs: Alternatives | None = None
    echo: bool | None = None
    best_of: int | None = None
    suffix: Literal[""] | None = None

    def options(self) -> TextOptions:
        if self.best_of not in (None, self.n or 1):
            raise unsupported("best_of", "it can only equal n")
        if self.echo and self.logprobs is not None:
            raise unsupported("echo", "this server gives no logprobs for a prompt")
        return super().options() | {"logprobs": self.logprobs}

    def prompts(self) -> list[Any]:
        """Each is a text or a list of tokens."""
        is_one = isinstance(self.prompt, str) or not self.prompt or isinstance(self.prompt[0], int)
        return [self.prompt] if is_one else list(self.prompt)
