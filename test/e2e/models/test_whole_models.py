"""Speech, translation, detection and quantised models, each compiled once with symbolic sizes, against ONNX Runtime."""

import json

import numpy as np
import pytest

from benchmark.rows import images, tokens, untyped_tokens
from driver import compile_model, make, run_program
from graph import floats
from oracle import assert_close, outputs_of, session
from whole_models import GPT2_LAYERS, fetch

pytestmark = pytest.mark.full


def ids(*shape, vocabulary=30000):
    return np.random.default_rng(0).integers(1, vocabulary, shape)


def translation(batch, length, target_length):
    source = tokens(batch, length)
    return {"ids": source["input_ids"], "mask": source["attention_mask"], "target": ids(batch, target_length)}


def gpt2_step(batch, length, past):
    cache = {f"past_{i}": floats(batch, 12, past, 64, seed=i) for i in range(2 * GPT2_LAYERS)}
    return {"ids": ids(batch, length), "mask": np.ones((batch, past + length), np.int64)} | cache


def speech(phonemes):
    numbers = json.loads(fetch("piper.json").read_text(encoding="utf-8"))["phoneme_id_map"]
    said = [number for phoneme in "_".join(f"^{phonemes}$") for number in numbers[phoneme]]
    noise, speed, duration_noise = 0, 1, 0
    return {
        "input": np.array([said]),
        "input_lengths": np.array([len(said)]),
        "scales": np.float32([noise, speed, duration_noise]),
    }


CASES = {
    "vit.onnx": lambda: [images(2)],
    "distilbert.onnx": lambda: [untyped_tokens(1, 1), untyped_tokens(3, 37)],
    "whisper_encoder.onnx": lambda: [{"x": floats(1, 80, 3000)}],
    "whisper_decoder.onnx": lambda: [{"ids": ids(b, n), "audio": floats(b, 150, 384)} for b, n in [(1, 1), (2, 9)]],
    "t5.onnx": lambda: [translation(1, 1, 1), translation(3, 37, 11)],
    "detr.onnx": lambda: [images(1, (3, 128, 160)), images(2, (3, 97, 203))],
    "gpt2_past.onnx": lambda: [gpt2_step(1, 9, 0), gpt2_step(2, 1, 17)],
}


@pytest.mark.parametrize("name", CASES)
def test_a_model_matches(name, tmp_path):
    model = fetch(name)
    folder = make(compile_model(model, tmp_path / "out"), "net")
    reference = session(model)
    for inputs in CASES[name]():
        assert_close(run_program(folder, inputs, 2), reference.run(None, inputs))


def test_piper_says_the_same(tmp_path):
    """Its flows magnify rounding: with and without optimising, ONNX Runtime differs by up to 5e-4 of the peak."""
    model = fetch("piper.onnx")
    folder = make(compile_model(model, tmp_path / "out", "--dim", "/Range_output_0=0:2000"), "net")
    reference = session(model)
    for phonemes in ("jɛs.", "ðə kəmpaɪlɚ ɹaɪts pleɪn sɔɹs koʊd."):  # noqa: RUF001
        (got,), (wanted,) = run_program(folder, speech(phonemes), 2), reference.run(None, speech(phonemes))
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-3 * np.abs(wanted).max(), strict=True)


@pytest.mark.parametrize(
    ("name", "original", "inputs"),
    [
        ("minilm_int8.onnx", "minilm.onnx", tokens(2, 37)),
        ("resnet_qdq.onnx", "resnet_ts.onnx", images(1)),
        ("resnet_qoperator.onnx", "resnet_ts.onnx", images(1)),
    ],
)
def test_a_quantised_model_is_as_close_to_the_float_one_as_in_onnx_runtime(name, original, inputs, tmp_path):
    model = fetch(name)
    exact = outputs_of(fetch(original), inputs)[0]
    ours = run_program(make(compile_model(model, tmp_path / "out"), "net"), inputs, 2)[0]
    # One level that rounds the other way changes all after it, so the two errors are alike but not equal.
    assert np.linalg.norm(ours - exact) <= 1.1 * np.linalg.norm(outputs_of(model, inputs)[0] - exact)
