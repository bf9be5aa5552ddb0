"""The page that `airc profile --html` writes, driven in headless Chromium."""

import json
import re

import pytest

from driver import airc
from graph import Graph

pytestmark = pytest.mark.full

ROWS, WIDTH = 64, 128
# One name starts with another, which a match by prefix would take for its submodule.
LAYERS = ["layer.1", "layer.10", "layer.2"]
HOSTILE_NAMES = [
    "say \"a\" and 'b' \\",
    "end */ of /* @profile */ comment",
    "</script><script>window.ran = true</script>",
    '"><img src=x onerror="window.ran = true">',
    "<!--<script>",
    "two\nlines",
    "__proto__",
]


def linear(graph, x, **options):
    return graph.MatMul(x, graph.weight(WIDTH, WIDTH, scale=0.1), **options)


def encoder():
    graph = Graph()
    x = graph.input("x", [ROWS, WIDTH])
    with graph.module("encoder"):
        for layer in LAYERS:
            with graph.module(layer):
                with graph.module("up"):
                    hidden = graph.Relu(linear(graph, x))
                with graph.module("down"):
                    hidden = linear(graph, hidden)
                # Fused into the product, whose launch then belongs to two modules.
                x = graph.Add(x, hidden)
                with graph.module("norm"):
                    x = graph.LayerNormalization(x, graph.weight(WIDTH), graph.weight(WIDTH))
    graph.output(x)
    with graph.module("copy"):
        graph.output(graph.Transpose(graph.input("other", [ROWS, WIDTH])))
    return graph


@pytest.fixture(scope="module")
def encoder_page(tmp_path_factory):
    return write_page(encoder(), tmp_path_factory.mktemp("encoder") / "encoder.onnx")


@pytest.fixture
def visit(browser):
    """Opens a file and returns the page and its profile. Fails on any error, and on any request for something else."""
    faults = []

    def visit(file, **options):
        page = browser.new_page(**{"viewport": {"width": 1400, "height": 900}, "offline": True} | options)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))
        page.goto(file.as_uri())
        return page, json.loads(page.text_content("#profile"))

    yield visit
    for context in browser.contexts:
        context.close()
    assert faults == []


def write_page(graph, model):
    file = model.parent / "page.html"
    airc("profile", graph.save(model), "--html", file, "--iterations", 3)
    return file


def attributes(page, selector, name):
    return page.locator(selector).evaluate_all("(all, name) => all.map(each => each.getAttribute(name))", name)


def launches_at(page, selector):
    return [int(index) for index in attributes(page, selector, "data-launch")]


def frame(page, path):
    return page.locator(".frame").nth(attributes(page, ".frame", "data-path").index(path))


def select(page, path):
    """Clicks a frame. On a busy machine one slow launch can leave it too thin for that, and the keys must reach it."""
    target = frame(page, path)
    if target.bounding_box()["width"] >= 4:
        target.click()
        return
    frame(page, "/").click()
    for _ in range(page.locator(".frame").count()):
        [reached] = attributes(page, ".frame[aria-selected=true]", "data-path")
        if reached != path:
            page.keyboard.press("ArrowDown" if holds(reached, path) else "ArrowRight")


def holds(outer, inner):
    return outer in ("/", inner) or inner.startswith(outer + "/")


def launches_of(profile, path):
    launches = enumerate(profile["launches"])
    return [index for index, launch in launches if any(holds(path, each["path"]) for each in launch["modules"])]


def test_every_module_with_time_has_a_frame_as_wide_as_its_share(visit, encoder_page):
    page, profile = visit(encoder_page)
    timed = [module for module in profile["modules"] if module["ms"] > 0]
    assert {f"/encoder/{layer}/up" for layer in LAYERS} <= {module["path"] for module in timed}
    assert attributes(page, ".frame", "data-path") == [module["path"] for module in timed]
    widths = page.locator(".frame").evaluate_all("all => all.map(each => each.getBoundingClientRect().width)")
    assert widths == pytest.approx([module["share"] * widths[0] for module in timed], abs=1)


def test_a_click_on_a_module_lists_and_highlights_exactly_its_launches(visit, encoder_page):
    page, profile = visit(encoder_page)
    for path in ["/encoder/layer.1", "/encoder/layer.10", "/encoder/layer.2/down", "/encoder", "/"]:
        select(page, path)
        expected = launches_of(profile, path)
        assert expected
        assert launches_at(page, "#launches tr") == expected
        assert sorted(launches_at(page, ".point.on")) == [i for i in expected if profile["launches"][i]["flops"]]
        buffers = [each for each in profile["workspace"]["buffers"] if {each["first"], each["last"]} & set(expected)]
        assert attributes(page, ".buffer.on", "data-name") == [each["name"] for each in buffers]


def test_a_click_on_a_launch_shows_its_source(visit, encoder_page):
    page, profile = visit(encoder_page)
    for index, launch in enumerate(profile["launches"]):
        page.click(f"tr[data-launch='{index}']")
        assert launch["kernel"] in page.text_content("#source")
        assert page.text_content("#source") == profile["kernels"][launch["kernel"]]


def test_the_roofline_has_a_point_for_each_launch_with_flops(visit, encoder_page):
    page, profile = visit(encoder_page)
    plotted = [index for index, launch in enumerate(profile["launches"]) if launch["flops"]]
    assert sorted(launches_at(page, "#roofline circle")) == plotted
    assert len(plotted) == len(profile["launches"]) - 1
    assert page.text_content("#left-out").startswith("1 launch with no FLOPs")

    # The last point is on top of all others.
    index = launches_at(page, "#roofline circle")[-1]
    page.locator("#roofline circle").last.click()
    assert launches_at(page, "tr.open") == [index]


def test_the_plan_has_a_rectangle_for_each_buffer(visit, encoder_page):
    page, profile = visit(encoder_page)
    names = [buffer["name"] for buffer in profile["workspace"]["buffers"]]
    assert names
    assert attributes(page, "#plan rect", "data-name") == names
    page.locator("#plan rect").last.hover()
    assert page.text_content("#tip h3") == names[-1]


def test_zooming_gives_a_module_the_full_width(visit, encoder_page):
    page, _ = visit(encoder_page)
    select(page, "/encoder/layer.1")
    page.click("#zoom-in")
    assert frame(page, "/encoder/layer.1").bounding_box()["width"] == frame(page, "/").bounding_box()["width"]
    assert frame(page, "/encoder/layer.10").is_hidden()
    page.click("#zoom-out")
    assert frame(page, "/encoder/layer.10").is_visible()
    frame(page, "/").dblclick()
    assert frame(page, "/copy").is_visible()


def test_the_keyboard_reaches_a_module_and_its_source(visit, encoder_page):
    page, profile = visit(encoder_page)
    for key in ["Tab", "ArrowDown", "ArrowDown", "ArrowRight"]:
        page.keyboard.press(key)
    assert page.text_content("#module") == "/encoder/layer.10"
    # Past the two plots and the four columns that sort.
    for key in ["Tab"] * 7 + ["ArrowDown"]:
        page.keyboard.press(key)
    second = profile["launches"][launches_of(profile, "/encoder/layer.10")[1]]
    assert page.text_content("#source") == profile["kernels"][second["kernel"]]


def test_a_narrow_window_does_not_scroll_sideways(visit, encoder_page):
    page, _ = visit(encoder_page, viewport={"width": 380, "height": 700}, color_scheme="dark")
    page.locator("#launches tr").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_model_of_one_launch_has_a_page(visit, tmp_path):
    graph = Graph()
    graph.output(graph.Relu(graph.input("x", [ROWS, WIDTH])))
    page, _ = visit(write_page(graph, tmp_path / "relu.onnx"))
    assert attributes(page, ".frame", "data-path") == ["/"]
    assert launches_at(page, "#launches tr") == [0]
    assert page.locator("#plan rect").count() == 0


def blocks():
    """Names as torchvision's, whose siblings differ only at their ends."""
    graph = Graph()
    x = graph.input("x", [ROWS, WIDTH])
    for name in [f"features.{index}" for index in range(16)] + ["a_long_name_for_keys", "a_long_name_for_values"]:
        with graph.module("a_backbone_with_a_name_that_fills_a_column"), graph.module(name), graph.module("block.0.0"):
            x = linear(graph, x)
    graph.output(x)
    return graph


def edited(page_file, folder, edit):
    """A copy of a page, with other figures."""
    before, text, after = re.fullmatch(r'(.*id="profile">)(.*?)(</script>.*)', page_file.read_text(), re.S).groups()
    profile = json.loads(text)
    edit(profile)
    file = folder / "edited.html"
    file.write_text(before + json.dumps(profile).replace("<", "\\u003c") + after)
    return file


def test_cut_labels_still_tell_modules_apart(visit, tmp_path):
    def even_out(profile):
        for module in profile["modules"]:
            module["ms"] = 18 if module["depth"] < 2 else 1

    file = edited(write_page(blocks(), tmp_path / "blocks.onnx"), tmp_path, even_out)
    page, _ = visit(file, viewport={"width": 960, "height": 900})
    labels = page.locator(".frame[aria-level='3']").all_text_contents()
    assert not any("features" in label for label in labels)
    assert [re.search(r"\d+$", label)[0] for label in labels[:16]] == [str(index) for index in range(16)]
    assert (labels[16][-2:], labels[17][-2:]) == ("ys", "es")
    rows = page.locator("#launches .owner").all_text_contents()
    assert rows[:16] == [f"\u2026/features.{index}/block.0.0" for index in range(16)]
    select(page, "/a_backbone_with_a_name_that_fills_a_column/features.3")
    assert page.locator("#launches .owner").all_text_contents() == ["block.0.0"]


def overlap(a, b):
    return all(a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in [("x", "width"), ("y", "height")])


@pytest.mark.parametrize(
    ("peak", "low_precision", "said"), [(200, False, ""), (70, False, "too low"), (70, True, "fewer bits")]
)
def test_a_beaten_roof_keeps_its_label_and_is_explained(visit, encoder_page, tmp_path, peak, low_precision, said):
    def run_at_100_gflops(profile):
        profile["machine"] = {"gflops_per_s": peak, "gb_per_s": 10}
        for index, launch in enumerate(profile["launches"]):
            launch.update(ms=1, flops=1e8, bytes=1e8 / (5 + index), low_precision=low_precision)

    page, _ = visit(edited(encoder_page, tmp_path, run_at_100_gflops))
    assert page.is_visible("#warning") == bool(said)
    assert said in page.text_content("#warning")
    label = page.locator(".roof-label", has_text="peak").bounding_box()
    assert not any(overlap(label, point.bounding_box()) for point in page.locator(".point").all())


def test_only_launches_in_fewer_bits_are_excused_from_the_peak(tmp_path):
    model = encoder().save(tmp_path / "encoder.onnx")
    words = ["profile", model, "--json", "--iterations", 1, "--weights", "/encoder/layer.2=q8"]
    profile = json.loads(airc(*words).stdout)
    low = [launch["modules"][0]["path"] for launch in profile["launches"] if launch["low_precision"]]
    assert low == ["/encoder/layer.2/up", "/encoder/layer.2/down"]


def test_names_stay_text(visit, tmp_path):
    graph = Graph()
    x = graph.input("x", [ROWS, WIDTH])
    for name in HOSTILE_NAMES:
        with graph.module(name):
            x = linear(graph, x, outputs=[name])
    graph.output(linear(graph, x))
    model = tmp_path / "<img src=x onerror='window.ran = true'>.onnx"
    page, profile = visit(write_page(graph, model))

    assert page.text_content("h1") == model.name
    for index, name in enumerate(HOSTILE_NAMES):
        launch = profile["launches"][index]
        select(page, launch["modules"][0]["path"])
        assert page.text_content("#module") == f"/{name}"
        page.click(f"tr[data-launch='{index}']")
        assert page.text_content("#source") == profile["kernels"][launch["kernel"]]
        page.locator("#plan rect").nth(attributes(page, "#plan rect", "data-name").index(name)).hover()
        assert page.text_content("#tip h3") == name
        assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    assert page.evaluate("window.ran") is None
