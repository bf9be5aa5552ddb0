"""Speech, translation, detection and quantised models, each compiled once with symbolic sizes, against ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest

from benchmark import steps
from benchmark.rows import ROWS, images, picture, tokens, untyped_tokens
from driver import compile_model, make, run_program
from graph import floats, value_info
from oracle import assert_close, outputs_of, session, values_in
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
    "minilm_optimised.onnx": lambda: [tokens(1, 1), tokens(3, 37)],
    "swin.onnx": lambda: [images(1, (3, 224, 300)), images(2, (3, 251, 237))],
    "gpt2_past.onnx": lambda: [gpt2_step(1, 9, 0), gpt2_step(2, 1, 17)],
}


@pytest.mark.parametrize("name", CASES)
def test_a_model_matches(name, tmp_path):
    model = fetch(name)
    folder = make(compile_model(model, tmp_path / "out"), "net")
    reference = session(model)
    for inputs in CASES[name]():
        assert_close(run_program(folder, inputs, 2), reference.run(None, inputs))


def test_mask_rcnn_finds_the_same(tmp_path):
    model = fetch("mask_rcnn.onnx")
    folder = make(compile_model(model, tmp_path / "out"), "net", "-j2")
    for inputs in (picture(300, 400), picture(211, 150)):
        for got, wanted in zip(run_program(folder, inputs, 2), outputs_of(model, inputs), strict=True):
            np.testing.assert_allclose(got, wanted, 0, ROWS["mask_rcnn"].tolerance * wanted.max(), strict=True)


def program_and_reference(model, folder):
    """Two functions from the inputs by name to the outputs by name."""
    make(compile_model(model, folder), "net", "-j2")
    reference = session(model)
    inputs, outputs = ([value.name for value in side] for side in (reference.get_inputs(), reference.get_outputs()))

    def run(given):
        return dict(zip(outputs, run_program(folder, {name: given[name] for name in inputs}), strict=True))

    return run, steps.plain_run(reference)


def test_a_decoder_from_onnxruntime_genai_matches_step_by_step(tmp_path):
    model = fetch("smollm2_genai") / "exact.onnx"
    past = steps.grouped_past(model, 0)
    assert_close(*(list(steps.grouped_steps(run, past)) for run in program_and_reference(model, tmp_path)))


def test_a_merged_decoder_matches_step_by_step(tmp_path):
    model = fetch("t5_merged") / "decoder_model_merged.onnx"
    past = steps.merged_past(session(model))
    source = {
        "encoder_attention_mask": np.ones((1, steps.PROMPT), "i8"),
        "encoder_hidden_states": floats(1, steps.PROMPT, 512) / 8,
    }
    assert_close(*(list(steps.merged_steps(run, past, source)) for run in program_and_reference(model, tmp_path)))


def test_each_stage_of_kokoro_matches(tmp_path):
    """Its pitch is summed to thousands of radians, and its phases jump by a turn where a sign changes, so the smallest
    error changes the wave. The stages are cut apart there, and each starts from ONNX Runtime's values."""
    stages = ("Transpose", "m_source/l_sin_gen/Resize_1", "STFT", "Concat_3")
    cuts = [f"/decoder/decoder/generator/{stage}_output_0" for stage in stages]
    inputs = {"input_ids": ids(1, 16, vocabulary=170), "style": floats(1, 256) / 10, "speed": np.ones(1, "f4")}
    values = values_in(fetch("kokoro.onnx"), inputs, ["waveform", *cuts])
    model = onnx.load(fetch("kokoro.onnx"))
    for node in model.graph.node:
        node.input[:] = [f"{name}.given" if name in cuts else name for name in node.input]
    model.graph.input.extend(value_info(f"{name}.given", values[name].shape) for name in cuts)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in cuts)
    onnx.save(model, tmp_path / "cut.onnx")
    folder = compile_model(tmp_path / "cut.onnx", tmp_path / "out", "--dim", "/encoder/Range_output_0=0:400")
    actual = run_program(make(folder, "net", "-j2"), inputs | {name: values[name] for name in cuts}, 2)
    assert_close(actual, [values[name] for name in ("waveform", *cuts)])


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
