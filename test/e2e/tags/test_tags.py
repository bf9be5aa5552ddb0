"""Where module tags come from, and the queries on them: tags, lineage and deps. None needs a C compiler."""

import itertools
import json
import shutil
import subprocess

import numpy as np
import pytest
from onnx import helper

import networks
from driver import airc, error_of, json_of
from graph import Graph, floats


def tags_of(model, *options):
    return {name: node["tags"] for name, node in json_of("tags", model, *options)["node_tags"].items()}


def selected(model, pattern):
    return list(tags_of(model, "--module", pattern))


def set_dynamo_scopes(node, scopes, classes):
    lists = {"name_scopes": ["", *scopes, "op"], "class_hierarchy": [*classes, "aten.op.default"]}
    helper.set_metadata_props(node, {f"pkg.torch.onnx.{key}": repr(value) for key, value in lists.items()})


def chain(*names):
    graph = Graph()
    x = graph.input("x", [4])
    for index, name in enumerate(names):
        x = graph.Neg(x, name=name, outputs=[f"t{index}"])
    graph.output(x, [4])
    return graph


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    """Both modules read the mask, and the encoder's result is an output that the pooler reads too."""
    graph = Graph()
    x, mask = graph.input("x", [2, 4]), graph.input("mask", [2, 4])
    with graph.module("encoder"):
        with graph.module("dense"):
            x = graph.MatMul(x, graph.initializer(floats(4, 4), "w"), outputs=["dense"])
        graph.output(graph.Mul(x, mask, outputs=["hidden"]))
    with graph.module("pooler"):
        graph.output(graph.Tanh(graph.Add("hidden", mask, outputs=["sum"]), outputs=["pooled"]))
    return graph.save(tmp_path_factory.mktemp("pooled") / "pooled.onnx")


def test_tags_describes_every_node_tensor_and_module(pooled):
    def node(operator, tag, inputs, output):
        return {"op_type": operator, "tags": [tag], "inputs": inputs, "outputs": [output]}

    def tensor(role, tags, consumers, **producer):
        return {"tags": tags, "type": role, **producer, "consumers": consumers}

    def part(*lists):
        return dict(zip(["operations", "input_tensors", "output_tensors", "internal_tensors"], lists, strict=True))

    matmul, mul, add, tanh = "/encoder/dense/MatMul", "/encoder/Mul", "/pooler/Add", "/pooler/Tanh"
    assert json_of("tags", pooled) == {
        "format": "airc-tags",
        "version": 1,
        "node_tags": {
            matmul: node("MatMul", "/encoder/dense", ["x", "w"], "dense"),
            mul: node("Mul", "/encoder", ["dense", "mask"], "hidden"),
            add: node("Add", "/pooler", ["hidden", "mask"], "sum"),
            tanh: node("Tanh", "/pooler", ["sum"], "pooled"),
        },
        "tensor_tags": {
            "x": tensor("model_input", ["/encoder/dense"], [matmul]),
            "mask": tensor("model_input", ["/encoder", "/pooler"], [mul, add]),
            "w": tensor("parameter", ["/encoder/dense"], [matmul]),
            "dense": tensor("intermediate", ["/encoder/dense", "/encoder"], [mul], producer=matmul),
            "hidden": tensor("model_output", ["/encoder", "/pooler"], [add], producer=mul),
            "sum": tensor("intermediate", ["/pooler"], [tanh], producer=add),
            "pooled": tensor("model_output", ["/pooler"], [], producer=tanh),
        },
        "subgraph_info": {
            "/encoder": part([matmul, mul], ["x", "w", "mask"], ["hidden"], ["dense"]),
            "/encoder/dense": part([matmul], ["x", "w"], ["dense"], []),
            "/pooler": part([add, tanh], ["hidden", "mask"], ["pooled"], ["sum"]),
        },
    }


def test_tags_of_one_module_lists_only_what_it_touches(pooled):
    tags = json_of("tags", pooled, "--module", "pooler")
    assert list(tags["tensor_tags"]) == ["mask", "hidden", "sum", "pooled"]
    assert list(tags["subgraph_info"]) == ["/pooler"]
    assert "did you mean '/pooler'" in error_of("tags", pooled, "--module", "poler")


# In order of preference.
SOURCES = ["option", "early", "current", "metadata", "attribute", "old_attribute", "doc_string", "dynamo", "name"]


@pytest.mark.parametrize("best", SOURCES)
def test_each_source_of_tags_wins_over_those_after_it(best, tmp_path):
    present = SOURCES[SOURCES.index(best) :]
    graph = chain("/name/Neg")
    node = graph.proto.node[0]
    if "dynamo" in present:
        set_dynamo_scopes(node, ["dynamo"], ["net.Net", "net.Layer"])
    if "metadata" in present:
        node.metadata_props.add(key="winml.hierarchy.tag", value="/metadata")
    for source, key in [("old_attribute", "hierarchy_tag"), ("attribute", "winml.hierarchy.tag")]:
        if source in present:
            node.attribute.append(helper.make_attribute(key, f"/{source}"))
    if "doc_string" in present:
        node.doc_string = json.dumps({"hierarchy_tags": ["/doc_string"]})
    for source, file, content in [
        ("option", "given.json", {"nodes": {node.name: "/option"}}),
        ("early", "model_hierarchy.json", {"node_tags": {node.name: {"tags": ["/early"]}}}),
        ("current", "model_htp_metadata.json", {"nodes": {node.name: "/current"}}),
    ]:
        if source in present:
            (tmp_path / file).write_text(json.dumps(content))
    model = graph.save(tmp_path / "model.onnx")
    options = ["--tags", tmp_path / "given.json"] if best == "option" else []
    assert tags_of(model, *options) == {node.name: [f"/{best}"]}
    assert [module["path"] for module in json_of("info", model, "--json", *options)["modules"]] == ["/", f"/{best}"]


def test_the_dynamo_exporter_gives_both_instance_and_class_paths(tmp_path):
    graph = chain("one", "ten", "root")
    for node, layer in zip(graph.proto.node, ["encoder.layer.1", "encoder.layer.10"], strict=False):
        set_dynamo_scopes(node, ["encoder", layer], ["bert.BertModel", "bert.BertEncoder", "bert.BertLayer"])
    set_dynamo_scopes(graph.proto.node[2], [], ["bert.BertModel"])
    model = graph.save(tmp_path / "model.onnx")
    assert tags_of(model) == {"one": ["/encoder/layer.1"], "ten": ["/encoder/layer.10"], "root": ["/"]}
    assert selected(model, "encoder.layer.1") == selected(model, "/BertModel/BertEncoder/BertLayer.1") == ["one"]
    assert selected(model, "BertLayer") == ["one", "ten"]


def test_siblings_that_share_a_class_path_are_told_apart_by_their_instance_paths(tmp_path):
    def module(scope, tag, **children):
        return {"class_name": tag.split("/")[-1], "traced_tag": tag, "scope": scope, "children": children}

    model = chain("/query/Neg", "/key/Neg", "last").save(tmp_path / "model.onnx")
    nodes = {"/query/Neg": "/Net/Linear", "/key/Neg": "/Net/Linear", "last": "/Net/Head"}
    children = {scope: module(scope, tag) for scope, tag in zip(["query", "key", "head"], nodes.values(), strict=True)}
    sidecar = {"nodes": nodes, "modules": module("", "/Net", **children)}
    (tmp_path / "model_htp_metadata.json").write_text(json.dumps(sidecar))
    assert selected(model, "/Net/Linear") == ["/query/Neg", "/key/Neg"]
    assert selected(model, "key") == ["/key/Neg"]
    assert selected(model, "head") == ["last"]


def test_the_older_exporters_numbered_calls_belong_to_their_module(tmp_path):
    graph = Graph()
    matrix, other, ones = graph.weight(4, 4), graph.weight(4, 4), graph.initializer(np.ones(4, np.float32))
    x = graph.input("x", [4, 4])
    # It names an equal tensor by Identity, whether that is the same parameter or not.
    for module, weight in [
        ("net_1/net_1.0", matrix),
        ("net_1/net_1.0_1", graph.Identity(matrix, name="Identity_0")),
        ("net_1/net_1.0_2", other),
        ("norm", ones),
        ("norm_1", graph.Identity(ones, name="Identity_1")),
        ("square", None),
        ("square_1", None),
        ("square_2", None),
        ("square_2/inner", None),
    ]:
        x = graph.Mul(x, weight or x, name=f"/{module}/Mul")
    graph.output(x)
    model = graph.save(tmp_path / "model.onnx")
    assert selected(model, "net_1.0") == ["/net_1/net_1.0/Mul", "/net_1/net_1.0_1/Mul"]
    assert selected(model, "norm") == ["/norm/Mul"]
    assert selected(model, "square") == ["/square/Mul", "/square_1/Mul"]
    assert selected(model, "square_1") == ["/square_1/Mul"]


def test_keras_numbers_distinct_layers(tmp_path):
    model = chain("model/re_lu/Neg", "model/re_lu_1/Neg").save(tmp_path / "model.onnx")
    assert tags_of(model, "--module", "re_lu") == {"model/re_lu/Neg": ["/model/re_lu"]}


def test_a_model_without_tags_is_one_root_module(tmp_path):
    model = chain("first", "second").save(tmp_path / "model.onnx")
    result = airc("tags", model)
    assert "no module tags, so it is one root module" in result.stderr
    assert list(json.loads(result.stdout)["subgraph_info"]) == ["/"]
    assert "no module tags" in error_of("extract", model, "--module", "first", "-o", tmp_path / "part.onnx")


def test_nodes_that_only_the_sidecar_has_are_reported(pooled, tmp_path):
    sidecar = tmp_path / "tags.json"
    sidecar.write_text(json.dumps({"nodes": {"/pooler/Add": "/Net/Pooler", "/pooler/Gone": "/Net/Pooler"}}))
    result = airc("tags", pooled, "--tags", sidecar)
    assert result.stderr == f"warning: {sidecar} names 1 node(s) that the model lacks: '/pooler/Gone'\n"
    nodes = json.loads(result.stdout)["node_tags"]
    assert [node["tags"] for node in nodes.values()] == [["/"], ["/"], ["/Net/Pooler"], ["/"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("", "empty"),
        ('{"nodes": {"a": "/A"', "not valid JSON"),
        ("[]", "no `node_tags` or `nodes`"),
        ('{"nodes": ["/pooler/Add"]}', "no `node_tags` or `nodes`"),
        ('{"nodes": {"/pooler/Add": 3}}', "the tags of '/pooler/Add'"),
        ('{"node_tags": {"/pooler/Add": {"tags": [["/A"]]}}}', "the tags of '/pooler/Add'"),
        ('{"format": "airc-tags", "version": 2, "node_tags": {}}', "version newer than 1"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_bad_sidecar_is_refused_by_name(text, cause, pooled, tmp_path):
    sidecar = tmp_path / "tags.json"
    if text is not None:
        sidecar.write_text(text)
    error = error_of("tags", pooled, "--tags", sidecar)
    assert str(sidecar) in error
    assert cause in error


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_sidecar_is_read_as_windows_and_python_save_it(encoding, pooled, tmp_path):
    sidecar = tmp_path / "tags.json"
    text = json.dumps({"loss": np.nan, "nodes": {"/pooler/Add": "/Größe/NaN/😀"}}, indent=2, ensure_ascii=False)
    sidecar.write_text("\ufeff" + text, encoding=encoding, newline="\r\n")
    assert tags_of(pooled, "--tags", sidecar)["/pooler/Add"] == ["/Größe/NaN/😀"]


def test_the_output_is_the_same_every_time_and_when_read_back_as_a_sidecar(tmp_path):
    model = networks.Bert(11).save(tmp_path / "model.onnx")
    first = airc("tags", model).stdout
    airc("tags", model, "-o", tmp_path / "model_hierarchy.json")
    assert (tmp_path / "model_hierarchy.json").read_text() == first
    again = airc("tags", model)
    assert (again.stdout, again.stderr) == (first, "")


def test_tags_does_not_replace_the_model(tmp_path):
    model = chain("/a/Neg").save(tmp_path / "model.onnx")
    assert "would replace the model" in error_of("tags", model, "-o", model)


def test_unnamed_and_duplicate_nodes_get_labels_that_a_sidecar_can_use(tmp_path):
    model = chain("", "twin", "twin", "").save(tmp_path / "model.onnx")
    labels = ["Neg#0", "twin", "twin#2", "Neg#3"]
    assert list(tags_of(model)) == labels
    wanted = {label: [f"/m{index}"] for index, label in enumerate(labels)}
    (tmp_path / "model_hierarchy.json").write_text(json.dumps({"nodes": wanted}))
    assert tags_of(model) == wanted


def test_tags_and_aliases_survive_the_text_form(tmp_path):
    graph = chain("one", "two")
    set_dynamo_scopes(graph.proto.node[1], ["head"], ["net.Net", "net.Head"])
    model = graph.save(tmp_path / "model.onnx")
    airc("compile", model, "-o", tmp_path / "out", "--emit", "dag")
    assert json_of("tags", tmp_path / "out/model.air") == json_of("tags", model)


def test_queries_see_what_the_branches_of_an_unsupported_node_capture(tmp_path):
    model = networks.control_flow().save(tmp_path / "model.onnx")
    assert "not supported" in error_of("info", model)
    assert json_of("tags", model)["tensor_tags"]["scaled"]["consumers"] == ["/choose/If", "/repeat/Loop"]
    assert [(edge["from"], edge["to"]) for edge in json_of("deps", model, "--json")["edges"]] == [
        ("/scale", "/choose"),
        ("/scale", "/repeat"),
        ("/choose", "/repeat"),
        ("/repeat", "/head"),
    ]


def drawn_edges(*arguments):
    """The edges of a DOT answer, each between the first lines of two labels."""
    text = airc(*arguments, "--format", "dot").stdout
    if not shutil.which("dot"):
        pytest.skip("dot is not installed")
    drawn = json.loads(subprocess.run(["dot", "-Tjson"], input=text, capture_output=True, text=True, check=True).stdout)
    labels = [next(step["text"] for step in node["_ldraw_"] if step["op"] == "T") for node in drawn["objects"]]
    return {(labels[edge["tail"]], labels[edge["head"]]) for edge in drawn.get("edges", [])}


def test_the_lineage_of_a_tensor(pooled):
    def side(modules, operations, *tensors):
        steps = [dict(zip(["name", "type", "distance"], tensor, strict=True)) for tensor in tensors]
        return {"modules": modules, "operations": operations, "tensors": steps}

    assert json_of("lineage", pooled, "sum", "--depth", 1, "--json") == {
        "format": "airc-lineage",
        "version": 1,
        "subject": "sum",
        "tensors": ["sum"],
        "upstream": side(["/pooler"], ["/pooler/Add"], ("hidden", "model_output", 1), ("mask", "model_input", 1)),
        "downstream": side(["/pooler"], ["/pooler/Tanh"], ("pooled", "model_output", 1)),
    }
    assert airc("lineage", pooled, "dense", "--direction", "up").stdout == (
        "dense (MatMul in /encoder/dense)\n\n"
        "upstream: 2 tensor(s), 1 module(s), the nearest first\n"
        "     1  x (model_input)\n"
        "     1  w (parameter)\n"
    )
    assert "did you mean 'hidden'" in error_of("lineage", pooled, "hiden")
    assert drawn_edges("lineage", pooled, "sum", "--direction", "down") == {("sum", "pooled")}


def test_the_lineage_of_a_module_is_drawn_through_it(tmp_path):
    model = chain("/a/Neg", "/b/Neg", "/b/Neg_1", "/c/Neg").save(tmp_path / "model.onnx")
    query = ["lineage", model, "--module", "b"]
    lineage = json_of(*query, "--json")
    assert (lineage["upstream"]["modules"], lineage["downstream"]["modules"]) == (["/a"], ["/c"])
    assert airc(*query, "--by", "module", "--direction", "down").stdout.endswith("the nearest first\n  /c\n")
    assert drawn_edges(*query, "--by", "module") == {("/a", "/b"), ("/b", "/c")}
    assert drawn_edges(*query) == {("x", "t0"), ("t0", "t1"), ("t1", "t2"), ("t2", "t3")}


def test_the_dependencies_of_modules(pooled):
    assert json_of("deps", pooled, "--depth", 1, "--json") == {
        "format": "airc-deps",
        "version": 1,
        "modules": ["/encoder", "/pooler"],
        "edges": [{"from": "/encoder", "to": "/pooler", "tensors": ["hidden"]}],
    }
    assert airc("deps", pooled, "--module", "pooler").stdout == "/pooler\n  <- /encoder: hidden\n/encoder\n"
    assert drawn_edges("deps", pooled) == {("/encoder/dense", "/encoder"), ("/encoder", "/pooler")}


def test_awkward_names_stay_text_in_json_and_dot(tmp_path):
    graph, paths = networks.awkward_names()
    model = graph.save(tmp_path / "model.onnx")
    assert tags_of(model) == {f"{path}/Softmax": [path] for path in paths}
    assert selected(model, paths[0]) == [f"{paths[0]}/Softmax"]
    assert len(airc("deps", model).stdout.splitlines()) == 2 * len(paths) - 1
    shown = [path.replace("\n", "\\x0a") for path in paths]
    assert drawn_edges("deps", model) == set(itertools.pairwise(shown))
    assert len(drawn_edges("lineage", model, "x")) == len(paths)
