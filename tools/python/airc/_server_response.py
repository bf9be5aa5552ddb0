"""Sends an answer as its generations make it, and ends them when the client goes."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable, Mapping

from fastapi import Response
from starlette.types import Receive, Scope, Send

from airc._command import ContextError, Error, UsageError
from airc._server_answers import Answer, Choice
from airc._server_models import ApiError, Body, Object

STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


def json_response(content: Object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")


def api_error(error: Error, is_users_fault: bool) -> ApiError:
    if isinstance(error, ContextError):
        return ApiError(400, str(error), "context_length_exceeded")
    return ApiError(400 if is_users_fault or isinstance(error, UsageError) else 500, str(error))


def event(content: Object) -> str:
    return f"data: {json.dumps(content, separators=(',', ':'))}\n\n"


class AnswerResponse(Response):
    def __init__(self, answer: Answer, body: Body, on_end: Callable[[], None]) -> None:
        super().__init__()
        self._answer = answer
        self._streams = bool(body.stream)
        self._has_usage = bool(body.stream_options and body.stream_options.include_usage)
        self._on_end = on_end

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def client_gone() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        sending = asyncio.create_task(self._send(scope, receive, send))
        watching = asyncio.create_task(client_gone())
        try:
            await asyncio.wait([sending, watching], return_when=asyncio.FIRST_COMPLETED)
            if sending.done():
                sending.result()
        finally:
            sending.cancel()
            watching.cancel()
            for choice in self._answer.choices:
                choice.generation.close()
            self._on_end()

    async def _send(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_started = False

        async def write(text: str, is_last: bool = False) -> None:
            # The status waits for the first chunk, so that an early failure still gets its own.
            nonlocal has_started
            if not has_started:
                has_started = True
                await send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
            await send({"type": "http.response.body", "body": text.encode(), "more_body": not is_last})

        with contextlib.suppress(OSError):  # The client has gone.
            try:
                no_usage = {"usage": None} if self._has_usage else {}
                async for changed in self._progress():
                    if self._streams and changed:
                        chunks = [] if has_started else self._answer.opening_chunks()
                        chunks += map(self._answer.chunk, changed)
                        await write("".join(event(chunk | no_usage) for chunk in chunks))
                if self._streams:
                    usage = event(self._answer.usage_chunk()) if self._has_usage else ""
                    await write(usage + "data: [DONE]\n\n", is_last=True)
                else:
                    await json_response(self._answer.whole())(scope, receive, send)
            except Error as error:
                failure = api_error(error, is_users_fault=False)
                if has_started:
                    await write(event(failure.body), is_last=True)
                else:
                    await json_response(failure.body, failure.status)(scope, receive, send)

    async def _progress(self) -> AsyncIterator[list[Choice]]:
        """Yields the choices that have new text or have ended, until all have ended."""
        loop, news = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(news.set)

        running = self._answer.choices
        while running:
            news.clear()
            changed = []
            for choice in running:
                pieces = choice.generation._poll(wake)
                choice.text += "".join(pieces)
                if pieces or choice.generation.finish_reason:
                    changed.append(choice)
            running = [choice for choice in running if not choice.generation.finish_reason]
            yield changed
            if running:
                await news.wait()
