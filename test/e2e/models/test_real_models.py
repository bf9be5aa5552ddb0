"""Real models, each compiled once with symbolic dimensions, against ONNX Runtime; and their module tags."""

import re

import onnx
import pytest

from benchmark import models
from benchmark.rows import images, tokens
from driver import airc, compile_model, input_options, json_of, make, manifest, run_model, run_program, save_inputs
from oracle import assert_close, border_of, session

pytestmark = pytest.mark.full

ENCODERS = ["minilm.onnx", "bert_ts.onnx", "bert_dy.onnx"]
RESNETS = ["resnet_ts.onnx", "resnet_dy.onnx"]
PRODUCTS = {"MatMul", "Gemm", "Conv"}


def assert_matches(name, cases, folder):
    model = models.fetch(name)
    make(compile_model(model, folder), "net")
    reference = session(model)
    for inputs in cases:
        expected = reference.run(None, inputs)
        for threads in (1, 2):
            assert_close(run_program(folder, inputs, threads), expected)


@pytest.mark.parametrize("name", ENCODERS)
def test_a_text_encoder_matches(name, tmp_path):
    assert_matches(name, [tokens(1, 1), tokens(1, 16), tokens(3, 37), tokens(1, 128)], tmp_path / "out")


@pytest.mark.parametrize("name", RESNETS)
def test_resnet_50_matches(name, tmp_path):
    assert_matches(name, [images(1), images(3)], tmp_path / "out")


@pytest.mark.parametrize("name", ENCODERS + RESNETS)
def test_the_memory_plan_is_within_a_tenth_of_its_lower_bound(name):
    workspace = json_of("info", "--json", models.fetch(name))["workspace"]
    assert workspace["lower_bound"] <= workspace["bytes"] <= 1.1 * workspace["lower_bound"]


def layers_in(modules):
    return {found[0] for module in modules if (found := re.search(r"layer\.\d+|stages\.\d+/layers\.\d+", module))}


@pytest.mark.parametrize("name", ENCODERS + RESNETS)
def test_every_operation_is_accounted_for_and_each_product_is_in_one_layer(name, tmp_path):
    model = models.fetch(name)
    nodes = onnx.load(model, load_external_data=False).graph.node
    described = manifest(compile_model(model, tmp_path / "out"))
    launched = {operation["id"] for launch in described["launches"] for operation in launch["operations"]}
    removed = {operation["id"] for operation in described["removed"]}
    assert sorted([*launched, *removed]) == list(range(len(nodes)))
    assert not {nodes[index].op_type for index in removed} & PRODUCTS
    products = [launch for launch in described["launches"] if launch["schedule"] == "gemm"]
    assert max(len(layers_in(launch["modules"])) for launch in products) == 1


@pytest.mark.parametrize(
    ("name", "module", "layers"),
    [
        *((name, "pooler", set()) for name in ENCODERS[1:]),
        *((name, "encoder.layer.1", {"layer.1"}) for name in ENCODERS),
        *((name, "stages.1.layers.0", {"stages.1/layers.0"}) for name in RESNETS),
    ],
)
def test_a_module_extracts_and_reproduces_its_values(name, module, layers, tmp_path):
    model, part = models.fetch(name), tmp_path / "part.onnx"
    airc("extract", model, "--module", module, "-o", part)
    assert layers_in(json_of("tags", part)["subgraph_info"]) == layers
    given, made = border_of(part, model, images(2) if name in RESNETS else tokens(2, 19))
    assert_close(run_model(model, given, "--module", module), made.values())


@pytest.mark.parametrize("name", [*ENCODERS, *RESNETS, "minilm_int8.onnx"])
def test_verify_passes(name, tmp_path):
    inputs = save_inputs(images(1) if name in RESNETS else tokens(2, 8), tmp_path)
    report = json_of("verify", models.fetch(name), *input_options(inputs), "--json")
    assert len(layers_in(check["module"] for check in report["modules"])) >= 6
