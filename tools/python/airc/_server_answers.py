"""The answers of OpenAI's API, whole and in chunks."""

import json
import secrets
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from airc._generation import Generation, Logprob
from airc._server_models import Object

# JSON has no infinity, and OpenAI's API has this in its place.
LOWEST_LOGPROB = -9999.0


@dataclass
class Choice:
    index: int
    generation: Generation[str]
    # What has yet to be sent.
    text: str = ""
    sent_logprobs: int = 0
    # Where the next token starts in the text.
    offset: int = 0

    def take(self) -> tuple[str, list[Logprob]]:
        taken = self.text, self.generation.logprobs[self.sent_logprobs :]
        self.text, self.sent_logprobs = "", len(self.generation.logprobs)
        return taken


def spelling(logprob: Logprob) -> str:
    return logprob.bytes.decode(errors="backslashreplace")


def bounded(logprob: Logprob) -> float:
    return max(LOWEST_LOGPROB, logprob.logprob)


class Answer(ABC):
    ID: ClassVar[str]
    WHOLE: ClassVar[str]
    CHUNK: ClassVar[str]

    def __init__(self, model: str, choices: list[Choice], per_prompt: int, has_logprobs: bool) -> None:
        self.choices = choices
        self._head = {"id": f"{self.ID}-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}
        self._per_prompt = per_prompt
        self._has_logprobs = has_logprobs

    def whole(self) -> Object:
        choices = [self._choice(choice, is_chunk=False) for choice in self.choices]
        return {**self._head, "object": self.WHOLE, "choices": choices, "usage": self._usage()}

    def opening_chunks(self) -> list[Object]:
        return []

    def chunk(self, choice: Choice) -> Object:
        return {**self._head, "object": self.CHUNK, "choices": [self._choice(choice, is_chunk=True)]}

    def usage_chunk(self) -> Object:
        return {**self._head, "object": self.CHUNK, "choices": [], "usage": self._usage()}

    def _usage(self) -> Object:
        prompts = [choice.generation for choice in self.choices[:: self._per_prompt]]
        given = sum(generation.prompt_tokens for generation in prompts)
        made = sum(choice.generation.completion_tokens for choice in self.choices)
        details = {"cached_tokens": sum(generation.cached_tokens for generation in prompts)}
        counts = {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made}
        return {**counts, "prompt_tokens_details": details}

    def _choice(self, choice: Choice, is_chunk: bool) -> Object:
        content = self._content(choice, is_chunk)
        _, logprobs = choice.take()
        listed = self._logprobs(choice, logprobs) if self._has_logprobs else None
        return {"index": choice.index, **content, "logprobs": listed, "finish_reason": choice.generation.finish_reason}

    @abstractmethod
    def _content(self, choice: Choice, is_chunk: bool) -> Object: ...

    @abstractmethod
    def _logprobs(self, choice: Choice, logprobs: list[Logprob]) -> Object: ...


class ChatAnswer(Answer):
    ID, WHOLE, CHUNK = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening_chunks(self) -> list[Object]:
        """The role comes alone, as from OpenAI. Its package would count a first chunk's logprobs twice."""
        opening = {"delta": {"role": "assistant", "content": ""}, "logprobs": None, "finish_reason": None}
        listed = [{"index": choice.index, **opening} for choice in self.choices]
        return [{**self._head, "object": self.CHUNK, "choices": [choice]} for choice in listed]

    def _content(self, choice: Choice, is_chunk: bool) -> Object:
        calls = [
            {
                **({"index": index} if is_chunk else {}),
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)},
            }
            for index, call in enumerate(choice.generation.tool_calls)
        ]
        message: Object = {} if is_chunk else {"role": "assistant", "refusal": None}
        message["content"] = choice.text or (None if calls else "")
        return {"delta" if is_chunk else "message": message | ({"tool_calls": calls} if calls else {})}

    def _logprobs(self, choice: Choice, logprobs: list[Logprob]) -> Object:
        def entry(logprob: Logprob) -> Object:
            return {"token": spelling(logprob), "bytes": list(logprob.bytes), "logprob": bounded(logprob)}

        content = [entry(logprob) | {"top_logprobs": list(map(entry, logprob.top))} for logprob in logprobs]
        return {"content": content, "refusal": None}


class CompletionAnswer(Answer):
    ID, WHOLE, CHUNK = "cmpl", "text_completion", "text_completion"

    def _content(self, choice: Choice, is_chunk: bool) -> Object:
        return {"text": choice.text}

    def _logprobs(self, choice: Choice, logprobs: list[Logprob]) -> Object:
        offsets = []
        for logprob in logprobs:
            offsets.append(choice.offset)
            choice.offset += sum(byte & 0xC0 != 0x80 for byte in logprob.bytes)  # Those that start a character.
        return {
            "tokens": list(map(spelling, logprobs)),
            "token_logprobs": list(map(bounded, logprobs)),
            "top_logprobs": [{spelling(other): bounded(other) for other in (*own.top, own)} for own in logprobs],
            "text_offset": offsets,
        }
