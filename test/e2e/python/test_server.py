"""The server, on loopback, through the `openai` package."""

import copy
import json
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest
from openai.types import Completion, Model, completion_create_params
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.chat import completion_create_params as chat_params

import checkpoints
from airc._server_models import ChatBody, CompletionBody
from driver import ROOT, execute
from process_tree import started
from talkers import END, TOOLS, WEATHER, ask, load_of, record_calls, script, sent, serving, wait_until

HELLO = [{"role": "user", "content": "Hi"}]
CHAT = {"model": "tiny", "messages": HELLO}
ENDLESS = {"logit_bias": {str(END): -100}}
ENVIRONMENT = {"PYTHONPATH": str(ROOT / "tools/python"), **checkpoints.QUICK}


@pytest.fixture(scope="module")
def decoder(compiled_talker):
    return copy.copy(compiled_talker)


@pytest.fixture(scope="module")
def address(decoder):
    with serving(decoder) as address:
        yield address


def client_of(address, key="unused"):
    # Without the environment's proxies.
    connections = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{address}/v1", api_key=key, max_retries=0, timeout=60, http_client=connections)


@pytest.fixture(scope="module")
def client(address):
    with client_of(address) as client:
        yield client


def events(address, body, path="/v1/chat/completions"):
    status, text = ask(address, body | {"stream": True}, path)
    *chunks, last, nothing = text.split("\n\n")
    assert (status, last, nothing) == (200, "data: [DONE]", "")
    return [chunk.removeprefix("data: ") for chunk in chunks]


def test_the_model_is_listed(client):
    (model,) = client.models.list().data
    assert Model.model_validate(model.to_dict(), strict=True).id == client.models.retrieve("tiny").id == "tiny"
    with pytest.raises(openai.NotFoundError, match="this server has 'tiny'"):
        client.models.retrieve("some/other")


def test_a_chat_is_answered_as_by_the_decoder_whole_or_streamed(client, talker):
    options = {"seed": 5, "top_p": 0.9, "presence_penalty": 0.5, "frequency_penalty": 0.3}
    more = {"min_p": 0.01, "top_k": 50, "repetition_penalty": 1.2}
    wanted = [
        talker.generate(HELLO, max_new_tokens=12, temperature=1, logprobs=2, **options | more | {"seed": seed})
        for seed in (5, 6)
    ]
    texts = list(map("".join, wanted))
    options |= {"n": 2, "max_completion_tokens": 12, "logprobs": True, "top_logprobs": 2, "extra_body": more}
    whole = client.chat.completions.create(**CHAT, **options)
    with client.chat.completions.stream(**CHAT, **options, stream_options={"include_usage": True}) as stream:
        for _ in stream:
            pass
    assert texts[0] != texts[1]
    for answer in (whole, stream.current_completion_snapshot):
        assert [(choice.message.content, choice.finish_reason) for choice in answer.choices] == [
            (text, "length") for text in texts
        ]
        assert (answer.usage.prompt_tokens, answer.usage.completion_tokens, answer.usage.total_tokens) == (7, 24, 31)
        for choice, made in zip(answer.choices, wanted, strict=True):
            ours = [(bytes(own.bytes), own.logprob, len(own.top_logprobs)) for own in choice.logprobs.content]
            assert ours == [(own.bytes, own.logprob, 2) for own in made.logprobs]


def test_answers_have_the_types_of_the_openai_package(address):
    usage = {"stream_options": {"include_usage": True}}
    forced = {"tools": TOOLS, "tool_choice": TOOLS[1]}
    for body in (CHAT | {"max_tokens": 3, "logprobs": True, "top_logprobs": 1}, CHAT | forced):
        assert not ChatCompletion.model_validate_json(ask(address, body)[1], strict=True).model_extra
        *chunks, last = (
            ChatCompletionChunk.model_validate_json(text, strict=True) for text in events(address, body | usage)
        )
        assert (chunks[0].choices[0].delta.role, chunks[-1].usage, last.choices) == ("assistant", None, [])
        assert [bool(chunk.choices[0].finish_reason) for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
        assert last.usage.completion_tokens > 0
    body = {"model": "tiny", "prompt": "Hi", "logprobs": 1}
    assert Completion.model_validate_json(ask(address, body, "/v1/completions")[1], strict=True).choices[0].logprobs


def test_every_parameter_of_the_openai_package_has_been_considered():
    for ours, theirs in [(ChatBody, chat_params), (CompletionBody, completion_create_params)]:
        assert set(theirs.CompletionCreateParamsStreaming.__annotations__) <= set(ours.model_fields)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_plain_completion_takes_texts_or_tokens(client, decoder, monkeypatch):
    script(monkeypatch, decoder, "é one. Two")
    create, tokens = client.completions.create, decoder._text.encode("Hi")
    answer = create(model="tiny", prompt=["Hi", "You"], n=2, stop=".", echo=True)
    assert [(choice.index, choice.text) for choice in answer.choices] == list(
        enumerate(["Hié one"] * 2 + ["Youé one"] * 2)
    )
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (5, 28)
    assert create(model="tiny", prompt=[tokens], echo=True).choices[0].text == "Hié one. Two"
    chunks = [chunk.choices[0] for chunk in create(model="tiny", prompt=tokens, max_tokens=4, logprobs=1, stream=True)]
    assert ("".join(chunk.text for chunk in chunks), chunks[-1].finish_reason) == ("é o", "length")
    assert [token for chunk in chunks for token in chunk.logprobs.tokens] == ["\\xc3", "\\xa9", " ", "o"]
    assert [offset for chunk in chunks for offset in chunk.logprobs.text_offset] == [2, 3, 3, 4]


def test_a_response_format_holds(client):
    schema = {"type": "json_schema", "json_schema": {"name": "w", "schema": WEATHER["parameters"], "strict": True}}
    answer = client.chat.completions.create(**CHAT, response_format=schema).choices[0]
    assert (set(json.loads(answer.message.content)), answer.finish_reason) == ({"city", "days"}, "stop")
    answer = client.chat.completions.create(**CHAT, response_format={"type": "json_object"}, max_tokens=1).choices[0]
    assert (answer.message.content, answer.finish_reason) == ("{", "length")


def test_a_tool_is_called_and_its_result_goes_back(client, decoder, monkeypatch):
    create = client.chat.completions.create
    first = create(**CHAT, tools=TOOLS, tool_choice="required", parallel_tool_calls=False, seed=1).choices[0]
    (call,) = first.message.tool_calls
    assert (first.finish_reason, first.message.content) == ("tool_calls", None)
    assert isinstance(json.loads(call.function.arguments), dict)

    script(monkeypatch, decoder, 'Well.<tool_call>{"name": "weather", "arguments": {"city": "Köln"}}</tool_call>')
    result = {"role": "tool", "tool_call_id": call.id, "content": [{"type": "text", "text": "rain"}]}
    chunks = list(create(model="tiny", messages=[*HELLO, first.message, result], tools=TOOLS, stream=True))
    deltas = [chunk.choices[0].delta for chunk in chunks]
    (call,) = deltas[-1].tool_calls
    assert ("".join(delta.content or "" for delta in deltas), chunks[-1].choices[0].finish_reason) == (
        "Well.",
        "tool_calls",
    )
    assert (call.index, call.function.name, call.function.arguments) == (0, "weather", '{"city": "Köln"}')


def test_eight_clients_get_the_same_answers_as_alone(client, address, decoder, monkeypatch):
    def answer(index):
        messages = [{"role": "user", "content": f"{index}?" * (1 + 3 * index)}]
        options = {"seed": index, "max_tokens": 12, "logprobs": True, **ENDLESS}
        return client.chat.completions.create(model="tiny", messages=messages, **options).choices[0]

    alone, calls = list(map(answer, range(8))), record_calls(monkeypatch, decoder)
    with ThreadPoolExecutor(8) as pool, decoder._scheduler.stepping:
        together = pool.map(answer, range(8))
        wait_until(lambda: sum(load_of(address)) == 8)
    assert list(together) == alone
    assert ("decode", [1] * decoder.max_batch) in calls


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_goes_frees_its_sequence_or_its_place_in_the_queue(address, decoder, monkeypatch, stream):
    body, calls = CHAT | ENDLESS | {"stream": stream, "n": 4}, record_calls(monkeypatch, decoder)
    batcher, step, may_go_on = decoder._scheduler.batcher, decoder._scheduler.batcher.step, threading.Event()

    def step_until_full(active):
        step(active)
        assert len(batcher.held) < 4 or may_go_on.wait(60)

    monkeypatch.setattr(batcher, "step", step_until_full)
    with sent(address, body):
        wait_until(lambda: load_of(address) == (4, 0))
        with sent(address, body | {"n": 8}):
            wait_until(lambda: load_of(address) == (4, 8))
            status, text = ask(address, CHAT)
            assert (status, json.loads(text)["error"]["code"]) == (429, "queue_full")
        wait_until(lambda: load_of(address) == (4, 0))
    wait_until(lambda: load_of(address) == (0, 0))
    calls.clear()
    may_go_on.set()
    assert ask(address, CHAT | {"n": 12, "max_tokens": 1})[0] == 200
    assert sum(len(counts) for _, counts in calls) == 12


@pytest.mark.parametrize(
    ("change", "status", "code", "cause"),
    [
        ({"model": "other"}, 404, "model_not_found", "no model 'other'"),
        ({"messages": []}, 400, "invalid_value", "messages: List should have at least 1"),
        ({"messages": [{"role": "robot", "content": ""}]}, 400, "invalid_value", "messages.0.role"),
        ({"messages": [{"role": "user"}]}, 400, "invalid_value", "messages.0.content"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, None, "takes only text"),
        ({"messages": [{"role": "user", "content": "a" * 400}]}, 400, "context_length_exceeded", "holds 384"),
        ({"messages": [{"role": "user", "content": "\udc80"}]}, 400, "invalid_value", "Invalid JSON"),
        ({"temperature": "hot"}, 400, "invalid_value", "temperature"),
        ({"temperature": float("nan")}, 400, "invalid_value", "temperature"),
        ({"min_p": 2}, 400, None, "min_p is out of range"),
        ({"stop": ["a", ""]}, 400, "invalid_value", "stop.1"),
        ({"logit_bias": {"999": 1}}, 400, None, "outside the vocabulary"),
        ({"top_logprobs": 2}, 400, "invalid_value", "needs logprobs"),
        ({"n": 13}, 400, None, "holds 12"),
        ({"typical_p": 0.5}, 400, "unsupported_parameter", "typical_p"),
        ({"functions": [{"name": "f"}]}, 400, "unsupported_parameter", "functions"),
        ({"reasoning_effort": "low"}, 400, "unsupported_parameter", "does not read it"),
        ({"response_format": {"type": "json_schema"}}, 400, "invalid_value", "response_format"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "x"}}}}, 400, None, "schema"),
        ({"tools": [{"type": "custom"}]}, 400, None, "a tool must be"),
        ({"logit_bias": {"0": 1}, "regex": "a", "grammar": "b"}, 400, None, "only one of"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_request_gets_an_error_in_openais_form(address, change, status, code, cause, stream):
    answer = ask(address, CHAT | change | {"stream": stream})
    error = json.loads(answer[1])["error"]
    assert (answer[0], error["code"], set(error)) == (status, code, {"message", "type", "param", "code"})
    assert cause in error["message"]


def test_so_does_what_is_no_request_of_the_api(address):
    plain = {"model": "tiny", "prompt": "a"}
    large = json.dumps(CHAT | {"user": "a" * 20000}).encode()
    for answer, status, cause in [
        (ask(address, b"{"), 400, "Invalid JSON"),
        (ask(address, b"[" * 5000), 400, "Invalid JSON"),
        (ask(address, CHAT, kind="text/plain"), 415, "application/json"),
        (ask(address, large), 413, "more than 20000 bytes"),
        (ask(address, iter([large[:15000], large[15000:]])), 413, "more than 20000 bytes"),
        (ask(address, CHAT, "/v1/embeddings"), 404, "/v1/embeddings"),
        (ask(address, None, method="GET"), 405, "Not Allowed"),
        (ask(address, CHAT | {"stream_options": {}}), 400, "needs stream"),
        (ask(address, plain | {"best_of": 2}, "/v1/completions"), 400, "best_of"),
        (ask(address, plain | {"suffix": "b"}, "/v1/completions"), 400, "suffix"),
        (ask(address, plain | {"echo": True, "logprobs": 0}, "/v1/completions"), 400, "no logprobs for a prompt"),
        (ask(address, plain | {"prompt": []}, "/v1/completions"), 400, "no tokens"),
        (ask(address, plain | {"prompt": [-1]}, "/v1/completions"), 400, "outside the vocabulary"),
    ]:
        assert (answer[0], cause in json.loads(answer[1])["error"]["message"]) == (status, True), answer
    assert ask(address, iter([json.dumps(CHAT | {"max_tokens": 1}).encode()]))[0] == 200


def test_a_failure_of_the_model_is_a_500_or_ends_the_stream(client, decoder, monkeypatch):
    draws = iter([-1, 70, -1])
    monkeypatch.setitem(decoder._library.functions, "sample", lambda *_: next(draws))
    with pytest.raises(openai.InternalServerError, match="NaN"):
        client.chat.completions.create(**CHAT, stream=True)
    with pytest.raises(openai.APIError, match="NaN"):
        list(client.chat.completions.create(**CHAT, stream=True))


def test_the_command_listens_on_loopback_checks_its_key_and_ends_at_ctrl_c(talker_folder, talker):
    command = [
        sys.executable,
        "-m",
        "airc.serve",
        talker_folder,
        "--threads",
        1,
        "--max-context",
        384,
        "--max-batch",
        4,
    ]
    with started(*command, "--port", 0, "--name", "tiny", env=ENVIRONMENT | {"AIRC_API_KEY": "right"}) as process:
        address, port = re.fullmatch(
            r"Serving tiny at (http://127.0.0.1:(\d+))/v1\n", process.stdout.readline()
        ).groups()
        with client_of(address, "wrong") as client:
            with pytest.raises(openai.AuthenticationError):
                client.models.list()
            answer = client.with_options(api_key="right").chat.completions.create(**CHAT, max_tokens=5, temperature=0)
        assert answer.choices[0].message.content == "".join(talker.generate(HELLO, max_new_tokens=5))
        assert (ask(address, CHAT)[0], load_of(address)) == (401, (0, 0))
        assert "cannot listen on 127.0.0.1" in execute(*command, "--port", port, env=ENVIRONMENT, status=1).stderr
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 130)


def test_the_manuals_client_runs(decoder, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", Path(ROOT, "doc/serving.md").read_text(), re.DOTALL)
    with serving(decoder, name="smol") as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        script(patch, decoder, "Rayleigh")
        exec(example.replace("http://127.0.0.1:8000", address), {})
    assert capsys.readouterr().out == "Rayleigh"


def test_every_option_is_in_the_manual():
    said = execute(sys.executable, "-m", "airc.serve", "--help", env=ENVIRONMENT).stdout
    page = Path(ROOT, "doc/serving.md").read_text()
    assert [flag for flag in set(re.findall(r"--[a-z-]+", said)) - {"--help"} if flag not in page] == []
