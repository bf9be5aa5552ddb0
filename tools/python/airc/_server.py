"""The routes of OpenAI's API, and the limits on what reaches them."""

import contextlib
import secrets
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from airc._command import Error
from airc._decoder import Decoder
from airc._options import TextOptions, check
from airc._server_answers import Answer, ChatAnswer, Choice, CompletionAnswer
from airc._server_models import ApiError, Body, ChatBody, CompletionBody, Object, invalid, unsupported
from airc._server_response import AnswerResponse, api_error, json_response

Kind = TypeVar("Kind", bound=Body)
SHUTDOWN_SECONDS = 5
ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


@dataclass(frozen=True)
class Settings:
    name: str
    api_key: str | None
    max_request_bytes: int
    max_queue: int


class Service:
    def __init__(self, decoder: Decoder, settings: Settings) -> None:
        self._decoder = decoder
        self._settings = settings
        self._model = {"id": settings.name, "object": "model", "created": int(time.time()), "owned_by": "airc"}
        # The sequences of the requests that are being answered. Only the event loop touches it.
        self._accepted = 0

    async def authorise(self, request: Request) -> None:
        if self._settings.api_key is not None:
            scheme, _, key = request.headers.get("authorization", "").partition(" ")
            is_right = secrets.compare_digest(key.encode("latin-1"), self._settings.api_key.encode())
            if scheme.lower() != "bearer" or not is_right:
                raise ApiError(401, "the API key is missing or wrong", "invalid_api_key")

    async def health(self) -> Response:
        running, waiting = self._decoder._scheduler.counts()
        return json_response({"status": "ok", "running": running, "waiting": waiting})

    async def models(self) -> Response:
        return json_response({"object": "list", "data": [self._description(self._settings.name)]})

    async def model(self, name: str) -> Response:
        return json_response(self._description(name))

    async def chat(self, request: Request) -> Response:
        body = await self._read(request, ChatBody)
        return await self._respond(body, body.n or 1, self._start_chat)

    async def complete(self, request: Request) -> Response:
        body = await self._read(request, CompletionBody)
        return await self._respond(body, (body.n or 1) * len(body.prompts()), self._start_completion)

    def _description(self, name: str) -> Object:
        if name != self._settings.name:
            message = f"there is no model {name[:200]!r}; this server has {self._settings.name!r}"
            raise ApiError(404, message, "model_not_found", "model")
        return {**self._model, "max_model_len": self._decoder.max_context}

    async def _read(self, request: Request, kind: type[Kind]) -> Kind:
        limit, content = self._settings.max_request_bytes, bytearray()
        too_large = ApiError(413, f"the body has more than {limit} bytes; see --max-request-bytes", "request_too_large")
        # A web page can post any other type to this machine without asking.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise ApiError(415, "the Content-Type must be application/json")
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        try:
            async with contextlib.aclosing(request.stream()) as chunks:
                async for chunk in chunks:
                    content += chunk
                    if len(content) > limit:
                        raise too_large
            body = kind.model_validate_json(content)
        except ClientDisconnect as error:
            raise ApiError(400, "the body was cut short") from error
        except ValidationError as error:
            raise invalid(error) from error
        self._description(body.model)
        return body

    async def _respond(self, body: Kind, sequences: int, start: Callable[[Kind], Answer]) -> Response:
        room = self._decoder.max_batch + self._settings.max_queue
        if sequences > room:
            raise ApiError(400, f"it asks for {sequences} choices, and this server holds {room}; see --max-queue")
        if self._accepted + sequences > room:
            raise ApiError(429, "the queue is full; try again later", "queue_full")

        def leave() -> None:
            self._accepted -= sequences

        with contextlib.ExitStack() as on_failure:
            self._accepted += sequences
            on_failure.callback(leave)
            try:
                # Templates, tokenizers and grammars may take a while.
                response = AnswerResponse(await run_in_threadpool(start, body), body, leave)
            except Error as error:
                raise api_error(error, is_users_fault=True) from error
            on_failure.pop_all()
        return response

    def _start_chat(self, body: ChatBody) -> Answer:
        if body.reasoning_effort is not None and "reasoning_effort" not in (self._decoder._text.template or ""):
            raise unsupported("reasoning_effort", "the model's chat template does not read it")
        messages = [message.model_dump(exclude_none=True) for message in body.messages]
        for message in messages:
            message.setdefault("content", message.get("refusal", ""))
        generations = [self._decoder.generate(messages, **options) for options in body.choices()]
        choices = [Choice(index, generation) for index, generation in enumerate(generations)]
        return ChatAnswer(body.model, choices, len(choices), bool(body.logprobs))

    def _start_completion(self, body: CompletionBody) -> Answer:
        choices: list[Choice] = []
        check(body.options(), TextOptions)
        for prompt in body.prompts():
            tokens = self._decoder._text.encode(prompt) if isinstance(prompt, str) else prompt
            generations = [self._decoder._continue_text(tokens, options) for options in body.choices()]
            text = prompt if isinstance(prompt, str) else "".join(map(self._decoder._text.decoding([]), tokens))
            for generation in generations:
                choices.append(Choice(len(choices), generation, text if body.echo else "", offset=len(text)))
        return CompletionAnswer(body.model, choices, body.n or 1, body.logprobs is not None)


async def error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(error.status_code, f"{request.method} {request.url.path}: {error.detail}")
    if not isinstance(error, ApiError):
        error = ApiError(500, "the server has failed; its log says why")
    return json_response(error.body, error.status, ERROR_HEADERS.get(error.status))


def make_server(decoder: Decoder, settings: Settings) -> uvicorn.Server:
    service = Service(decoder, settings)
    api = APIRouter(prefix="/v1", dependencies=[Depends(service.authorise)])
    api.get("/models")(service.models)
    api.get("/models/{name:path}")(service.model)
    api.post("/chat/completions")(service.chat)
    api.post("/completions")(service.complete)
    app = FastAPI(openapi_url=None)
    app.include_router(api)
    app.get("/health")(service.health)
    for kind in (ApiError, HTTPException, Exception):
        app.add_exception_handler(kind, error_response)
    config = uvicorn.Config(app, log_level="warning", lifespan="off", timeout_graceful_shutdown=SHUTDOWN_SECONDS)
    return uvicorn.Server(config)


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        bound = socket.create_server(address[:2], family=family)
    except (OSError, UnicodeError) as error:
        raise Error(f"cannot listen on {host}, port {port}: {error}") from error
    # asyncio sends small writes at once only if the socket names its protocol.
    return socket.socket(family, socket.SOCK_STREAM, protocol, bound.detach())
