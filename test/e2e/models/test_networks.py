"""Small networks, compiled once, against ONNX Runtime at several sizes; and the launches that they become."""

import functools
from dataclasses import dataclass
from pathlib import Path

import onnx
import pytest

import networks
from benchmark.rows import tokens
from driver import compile_model, make, manifest, run_model, run_program
from graph import Graph, floats
from oracle import assert_close, outputs_of

BERTS = {"bert11": lambda: networks.Bert(11), "bert20": lambda: networks.Bert(20)}
NETWORKS = BERTS | {"resnet": networks.ResNet}


@dataclass
class Network:
    model: Path
    folder: Path

    def assert_matches(self, inputs):
        expected = outputs_of(self.model, inputs)
        for threads in (1, 3):
            assert_close(run_program(make(self.folder, "net"), inputs, threads), expected)

    def nodes(self):
        return list(onnx.load(self.model).graph.node)

    def launches(self, kind):
        """The names of the operations in each launch of this kind."""
        launches = [launch for launch in manifest(self.folder)["launches"] if launch["kind"] == kind]
        return [{operation["name"] for operation in launch["operations"]} for launch in launches]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    @functools.cache
    def compile_network(name):
        model = NETWORKS[name]().save(tmp_path_factory.mktemp(name) / "model.onnx")
        return Network(model, compile_model(model, model.parent / "out"))

    return compile_network


@pytest.mark.parametrize(("batch", "length"), [(1, 1), (1, 16), (3, 37), (2, 80)])
@pytest.mark.parametrize("name", BERTS)
def test_bert_matches(compiled, name, batch, length):
    compiled(name).assert_matches(tokens(batch, length, networks.VOCABULARY))


@pytest.mark.parametrize("name", BERTS)
def test_bert_matches_when_a_row_is_all_padding(compiled, name):
    inputs = tokens(2, 9, networks.VOCABULARY)
    inputs["attention_mask"][1] = 0  # The one case where the guard after the softmax acts.
    compiled(name).assert_matches(inputs)


@pytest.mark.parametrize("batch", [1, 2, 5])
def test_resnet_matches(compiled, batch):
    compiled("resnet").assert_matches({"x": floats(batch, 3, 33, 29)})


@pytest.mark.parametrize(
    ("channels", "weight", "attributes"),
    [
        pytest.param(12, (18, 4, 3, 3), {"group": 3, "pads": [1] * 4}, id="grouped"),
        pytest.param(19, (19, 1, 3, 3), {"group": 19, "pads": [1] * 4, "strides": [2, 2]}, id="depthwise"),
        pytest.param(5, (10, 1, 5, 5), {"group": 5, "pads": [2] * 4}, id="depthwise-multiplier"),
        pytest.param(7, (17, 7, 3, 3), {"dilations": [2, 3], "pads": [2, 3, 2, 3]}, id="dilated"),
        pytest.param(6, (33, 6, 1, 4), {"pads": [0, 2, 1, 0], "strides": [3, 1]}, id="lopsided"),
    ],
)
def test_convolution_matches(tmp_path, channels, weight, attributes):
    graph = Graph()
    x = graph.input("x", ["batch", channels, 13, 11])
    graph.output(graph.Relu(graph.Conv(x, graph.weight(*weight), graph.weight(weight[0]), **attributes)))
    model = graph.save(tmp_path / "model.onnx")
    for batch, threads in [(1, 1), (1, 3), (4, 1), (4, 3)]:
        inputs = {"x": floats(batch, channels, 13, 11)}
        assert_close(run_model(model, inputs, "--threads", threads), outputs_of(model, inputs))


@pytest.mark.parametrize("name", BERTS)
def test_each_attention_is_one_launch(compiled, name):
    launches = compiled(name).launches("Attention")
    assert len(launches) == networks.LAYERS
    for layer, operations in enumerate(launches):
        assert {f"/encoder/layer.{layer}/attention/self/{n}" for n in ("MatMul", "Softmax", "MatMul_1")} <= operations
    assert compiled(name).launches("Softmax") == []


@pytest.mark.parametrize("name", BERTS)
def test_each_layer_norm_is_one_launch(compiled, name):
    norms = {}
    for node in compiled(name).nodes():
        module = node.name.rpartition("/")[0]
        if module.endswith("/LayerNorm") and node.op_type != "Constant":
            norms.setdefault(module, set()).add(node.name)
    launches = compiled(name).launches("Norm")
    assert len(launches) == len(norms) == 2 * networks.LAYERS + 1
    for norm, operations in zip(norms.values(), launches, strict=True):
        assert norm <= operations
    assert compiled(name).launches("Reduce") == []


def test_batch_norms_and_activations_join_their_convolutions(compiled):
    resnet = compiled("resnet")
    launches = resnet.launches("Conv")
    assert len(launches) == sum(node.op_type == "Conv" for node in resnet.nodes())
    fused = {node.name for node in resnet.nodes() if node.op_type in ("BatchNormalization", "Relu", "Add")}
    assert fused <= set().union(*launches)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_node_is_in_a_launch_or_recorded_as_removed(compiled, name):
    listed = manifest(compiled(name).folder)
    operations = [operation for launch in listed["launches"] for operation in launch["operations"]]
    found = {(operation["id"], operation["type"], operation["name"]) for operation in operations + listed["removed"]}
    assert found == {(index, node.op_type, node.name) for index, node in enumerate(compiled(name).nodes())}
    assert all(operation["reason"] for operation in listed["removed"])


@pytest.mark.parametrize("name", NETWORKS)
def test_the_source_names_each_launch_and_its_modules(compiled, name):
    source = (compiled(name).folder / "net.c").read_text()
    for launch in manifest(compiled(name).folder)["launches"]:
        assert launch["kernel"] in source
        assert [module for module in launch["modules"] if module not in source] == []
