"""--cpu wasm, built by its Makefile and run in Chromium."""

import functools
import http.server
import itertools
import math
import re
import threading

import numpy as np
import pytest

import networks
from benchmark.rows import tokens
from checkpoints import DECODERS, expected, generate, relative_error
from driver import AIRC, DIGIT_SAMPLE, DIGITS, ROOT, STRICT_CFLAGS, compile_model, error_of, execute, make, require
from graph import Graph, floats
from oracle import assert_close, assert_equal, outputs_of

pytestmark = pytest.mark.full

RUN = """(inputs) => {
  const tensor = ({dtype, values, shape}) =>
    ({data: globalThis[dtype].from(values, dtype == "BigInt64Array" ? BigInt : Number), shape});
  const outputs = model.run(Object.fromEntries(Object.entries(inputs).map(([name, input]) => [name, tensor(input)])));
  return Object.values(outputs).map(({data, shape}) => [data.constructor.name, Array.from(data, Number), shape]);
}"""
ARRAYS = {"Float32Array": "f4", "BigInt64Array": "i8", "Int32Array": "i4", "Uint8Array": "u1", "Int8Array": "i1"}


def arc(x, y, width, height, start, end):
    turns = np.linspace(start, end, 16) * math.pi / 180
    return [(x + width * math.cos(turn), y - height * math.sin(turn)) for turn in turns]


STROKES = {
    0: arc(128, 128, 60, 95, 90, 450),
    2: [*arc(120, 80, 50, 45, 160, -40), (75, 215), (190, 215)],
    3: [*arc(120, 80, 55, 45, 150, -90), *arc(120, 172, 62, 47, 90, -150)],
    7: [(65, 40), (185, 40), (150, 125), (85, 125), (195, 125), (150, 125), (110, 220)],
}


@pytest.fixture
def page(browser, tmp_path):
    """A tab whose site is the folder `web`."""
    require("clang")
    (tmp_path / "web").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "web")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        tab = browser.new_page(base_url=f"http://127.0.0.1:{server.server_port}")
        yield tab
        tab.close()
        server.shutdown()


@pytest.fixture
def load(page, tmp_path):
    def load(model, *options, sources="{}"):
        make(compile_model(model, tmp_path / "web", "--cpu", "wasm", *options), f"CFLAGS={STRICT_CFLAGS}")
        page.goto("/")
        page.evaluate(f"async () => {{ globalThis.model = await (await import('/net.js')).load({sources}); }}")

    return load


def run(page, inputs):
    names = {np.dtype(code): name for name, code in ARRAYS.items()}
    given = {
        name: {"dtype": names[value.dtype], "values": value.ravel().tolist(), "shape": list(value.shape)}
        for name, value in inputs.items()
    }
    return [np.array(values, ARRAYS[kind]).reshape(shape) for kind, values, shape in page.evaluate(RUN, given)]


def test_the_manuals_page_classifies_what_is_drawn(page, tmp_path):
    *commands, _ = re.search(r"```sh\n(.*?)```", (ROOT / "doc/webassembly.md").read_text(), re.DOTALL)[1].splitlines()
    (tmp_path / "tools").symlink_to(ROOT / "tools")
    execute("bash", "-e", "-c", "\n".join([f'PATH="{AIRC.parent}:$PATH"', *commands]), cwd=tmp_path)
    page.goto("/")
    for digit, stroke in STROKES.items():
        page.get_by_text("Draw in the square.").wait_for()
        corner = page.locator("canvas").bounding_box()
        for index, (x, y) in enumerate(stroke):
            page.mouse.move(corner["x"] + x, corner["y"] + y)
            if index == 0:
                page.mouse.down()
        page.mouse.up()
        assert page.text_content("#answer") == f"That is a {digit}."
        page.click("#clear")


def test_one_module_takes_inputs_of_any_size(page, load, tmp_path):
    model = networks.Bert(20).save(tmp_path / "model.onnx")
    load(model)
    for batch, length in [(1, 5), (3, 37), (2, 1)]:
        inputs = tokens(batch, length, networks.VOCABULARY)
        assert_close(run(page, inputs), outputs_of(model, inputs))


def test_weights_can_be_embedded(page, load, tmp_path):
    model, inputs = networks.ResNet().save(tmp_path / "model.onnx"), {"x": floats(2, 3, 33, 29)}
    load(model, "--embed-weights", sources="{weights: null}")
    assert_close(run(page, inputs), outputs_of(model, inputs))


def test_products_of_bytes_are_exact(page, load, tmp_path):
    graph, cases = networks.integer_products()
    load(graph.save(tmp_path / "model.onnx"))
    for inputs, sums in cases:
        assert_equal(run(page, inputs), sums)


def test_an_output_has_the_size_that_the_data_gives_it(page, load, tmp_path):
    graph = Graph()
    graph.output(graph.NonZero(graph.input("x", ["n"])), dtype=np.int64)
    load(graph.save(tmp_path / "model.onnx"))
    assert run(page, {"x": np.array([0, 2, 0, 5], "f")})[0].tolist() == [[1, 3]]


@pytest.mark.parametrize(("weights", "tolerance"), [("f32", 1e-4), ("q4", 5e-3)])
def test_a_decoder_gives_what_plain_c_gives(page, load, weights, tolerance):
    name = "qwen2_layer_types_odd"
    prompt, options = expected(name)["prompt"].tolist(), ["--weights", weights, "--max-context", 64]
    [made], logits = generate(DECODERS / name, [prompt], "--ignore-eos", "--cpu", "generic", *options, count=3)
    load(DECODERS / name, *options)
    for _ in range(2):
        steps = itertools.chain([prompt], ([token] for token in made[:-1]))
        found = [page.evaluate("(tokens) => Array.from(model.append(tokens))", step) for step in steps]
        assert relative_error(np.array(found), logits[-3:]) <= tolerance
        page.evaluate("model.reset()")


def test_mistakes_throw_errors_that_name_them(page, load):
    load(DIGITS)
    image = np.load(DIGIT_SAMPLE)
    for inputs, cause in [
        ({"picture": image}, "has no input 'picture'"),
        ({"image": image.astype("i4")}, "a Float32Array that fills it"),
        ({"image": image[..., :7]}, "dimension"),
    ]:
        with pytest.raises(Exception, match=cause):
            run(page, inputs)
    with pytest.raises(Exception, match="weights"):
        page.evaluate("async () => (await import('/net.js')).load({weights: new Uint8Array(100)})")
    assert_close(run(page, {"image": image}), outputs_of(DIGITS, {"image": image}))
    assert "wasm" in error_of("bench", DIGITS, "--dim", "batch=1", "--cpu", "wasm")
