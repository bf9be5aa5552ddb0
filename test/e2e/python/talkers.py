"""Tiny checkpoints whose tokens are bytes, so that they can say anything, and ways to watch and script a decoder."""

import contextlib
import http.client
import json
import threading
import time

import numpy as np
import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import airc
import checkpoints
from airc._request import Picker
from airc._tool_formats import FORMATS

END = 2
VOCABULARY = 320
TEMPLATE = """{% if tools %}T {{ tools | map(attribute="function.name") | join(",") }}
{% endif %}{% for message in messages %}{{ message.role[0] }} {{ message.content }}
{%- for call in message.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}</s>
{%- endfor %}{{ mood }}a """
WEATHER = {
    "name": "weather",
    "parameters": {
        "type": "object",
        "properties": {"city": {"enum": ["Oslo", "Köln"]}, "days": {"type": "integer", "minimum": 1, "maximum": 9}},
        "required": ["city", "days"],
        "additionalProperties": False,
    },
}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, {"name": "clock"})]


def checkpoint(parent, name="llama_tied"):
    """Its special tokens include those that mark tool calls in every family."""
    folder = checkpoints.copy(name, parent)
    old_size = json.loads((folder / "config.json").read_text())["vocab_size"]
    checkpoints.edit_json(folder / "config.json", vocab_size=VOCABULARY)
    tensors, random = checkpoints.read_tensors(folder), np.random.default_rng(0)
    for key, tensor in tensors.items():
        if tensor.ndim == 2 and len(tensor) == old_size:
            tensors[key] = random.permuted(tensor[np.arange(VOCABULARY) % old_size], axis=1)
    checkpoints.write_tensors(folder, tensors)

    names = ["<unk>", "<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({name: number for number, name in enumerate(names)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    markers = sorted({marker for format in FORMATS.values() for marker in format.markers})
    # As in the real vocabularies, some markers are special and some are not.
    tokenizer.add_special_tokens(names[:3] + [marker for marker in markers if "tool_call>" not in marker])
    tokenizer.add_tokens([marker for marker in markers if "tool_call>" in marker])
    tokenizer.add_tokens([f"word{number}" for number in range(tokenizer.get_vocab_size(), VOCABULARY - 3)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "</s>", "chat_template": TEMPLATE}))
    return folder


def load(folder, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CFLAGS", checkpoints.QUICK["CFLAGS"])
        return airc.load_decoder(folder, **{"threads": 1, "max_context": 384, "max_batch": 4} | options)


def script(monkeypatch, decoder, reply):
    """Raises the logits of this reply's tokens in each generation, since a tiny model makes only noise."""
    tokens, places, pick = [*decoder._text.encode(reply), END], {}, Picker.pick

    def scripted(picker, logits):
        places[picker] = place = places.get(picker, -1) + 1
        logits[tokens[min(place, len(tokens) - 1)]] += 1000
        return pick(picker, logits)

    monkeypatch.setattr(Picker, "pick", scripted)


def record_calls(monkeypatch, decoder):
    """Each call of the generated code adds ("prefill" or "decode", the tokens for each of its sequences)."""
    sequences, calls = decoder._scheduler.batcher.sequences, []
    append = sequences.append

    def recorded(pieces, is_decode, wants_logits):
        calls.append(("decode" if is_decode else "prefill", [len(piece) for _, piece in pieces]))
        return append(pieces, is_decode, wants_logits)

    monkeypatch.setattr(sequences, "append", recorded)
    return calls


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@contextlib.contextmanager
def serving(decoder, **changes):
    """Gives the address of a server on loopback, in this process."""
    from airc._server import Settings, listen, make_server

    settings = {"name": "tiny", "api_key": None, "max_request_bytes": 20000, "max_queue": 8} | changes
    server = make_server(decoder, Settings(**settings))
    with listen("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def sent(address, body, path="/v1/chat/completions", method="POST", kind="application/json"):
    with contextlib.closing(http.client.HTTPConnection(address.removeprefix("http://"), timeout=60)) as connection:
        connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, {"Content-Type": kind})
        yield connection


def ask(*arguments, **keywords):
    with sent(*arguments, **keywords) as connection:
        response = connection.getresponse()
        return response.status, response.read().decode()


def load_of(address):
    health = json.loads(ask(address, None, "/health", "GET")[1])
    return health["running"], health["waiting"]
