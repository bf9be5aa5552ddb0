"""The DAG of many devices: what it shows, and that the validator rejects each way of spoiling it."""

import copy
import functools
import itertools
import json
import random
import re
import shutil

import pytest

from checkpoints import DECODERS
from driver import airc, error_of, execute, json_of, require
from ranks import flags

MODEL = DECODERS / "qwen3_moe_fused_dense_odd"
COLLECTIVES = {"AllReduce", "AllGather", "Scatter", "Gather"}
COMMUNICATION = COLLECTIVES | {"Send", "Recv"}
MESHES = ["tp2", "sp2", "ep2 pp2", "tp2 sp2 ep2 pp2 dp2"]


@functools.cache
def printed(mesh):
    return json_of("dag", MODEL, *flags(mesh))


def fresh(mesh):
    return copy.deepcopy(printed(mesh))


def having(graph, *kinds, **keys):
    return [node for node in graph["nodes"] if (not kinds or node["kind"] in kinds) and keys.items() <= node.items()]


def sample(items, count=6):
    assert items
    return random.Random(1).sample(items, min(count, len(items)))


@pytest.fixture
def broken_rules(tmp_path):
    def run(graph):
        file = tmp_path / "dag.json"
        file.write_text(json.dumps(graph))
        result = airc("dag", "--check", file, status=None)
        rules = set(re.findall(r"rule ([a-z-]+): ", result.stderr))
        assert result.returncode == bool(rules), result.stderr
        return rules

    return run


def drop(graph, node):
    """Its readers read its inputs instead, so that only the communication is missing."""
    before = [edge[0] for edge in graph["edges"] if edge[1] == node["id"]]
    after = [edge[1] for edge in graph["edges"] if edge[0] == node["id"]]
    graph["nodes"] = [other for other in graph["nodes"] if other["id"] != node["id"]]
    graph["edges"] = [edge for edge in graph["edges"] if node["id"] not in edge]
    graph["edges"] += [[one, other] for one in before for other in after]
    for other in graph["nodes"]:
        if node["writes"][0] in other.get("reads", []):
            other["reads"] = [name for name in other["reads"] if name != node["writes"][0]] + node["reads"]
    return graph


def exchanges(graph, *kinds):
    return [node for node in having(graph, *kinds) if node["strategy"] != "output"]


@pytest.mark.parametrize(
    ("mesh", "kinds"),
    [
        ("tp2", {"AllReduce", "AllGather"}),
        ("sp2", {"AllGather"}),
        ("ep2", {"Scatter", "Gather"}),
        ("pp2", {"Send", "Recv"}),
        ("dp2", set()),
    ],
)
def test_each_strategy_has_its_communication(broken_rules, mesh, kinds):
    graph = printed(mesh)
    nodes = exchanges(graph, *COMMUNICATION)
    assert {node["kind"] for node in nodes} == kinds
    assert all(node["source"] and node["destination"] and node["tag"] != "/" for node in nodes)
    assert not having(graph, strategy="sp", phase="decode")
    assert not broken_rules(graph)


def test_replicas_share_only_the_gathering_of_outputs():
    graph = printed("dp2")
    shared = [
        node for node in graph["nodes"] if len(node["devices"]) > 1 and not node["kind"].endswith(("Begin", "End"))
    ]
    assert [(node["kind"], node["source"]) for node in shared] == [("Gather", [0, 1])] * 3


def test_each_device_has_its_memory_flops_and_bytes_sent():
    (whole,) = printed("")["devices"]
    first, second = printed("pp2")["devices"]
    assert first["flops"] + second["flops"] == pytest.approx(whole["flops"], rel=0.02)
    assert first["cache_bytes"] + second["cache_bytes"] == whole["cache_bytes"]
    assert first["memory_bytes"] == sum(first[f"{part}_bytes"] for part in ("weights", "cache", "workspace"))
    assert first["bytes_sent"] == sum(node["bytes"] for node in having(printed("pp2"), "Send"))
    assert whole["bytes_sent"] == 0


def test_only_the_first_rank_routes_and_the_bytes_are_those_of_routed_rows(tmp_path):
    config = json.loads((DECODERS / "mixtral_defaults/config.json").read_text())
    config |= {"num_hidden_layers": 1, "hidden_size": 64, "num_local_experts": 4, "num_experts_per_tok": 2}
    (tmp_path / "config.json").write_text(json.dumps(config))
    graph = json_of("dag", tmp_path, "--ep", 4, "--steps", 0)
    assert {node["devices"][0] for node in having(graph, "Linear")} == {0}
    routes, rows, shares, sums = having(graph, strategy="ep")
    # Of 64 tokens, each has two of the four ranks.
    assert [node["bytes"] for node in (routes, shares, rows, sums)] == [64 * 2 * 4] * 2 + [32 * 64 * 4] * 2
    assert all([routes["id"], node["id"]] in graph["edges"] for node in (rows, sums))
    assert graph["devices"][1]["bytes_sent"] == sums["bytes"]


def test_config_json_alone_gives_the_same_graph(tmp_path):
    shutil.copy(MODEL / "config.json", tmp_path)
    words = ["--tp", 2, "--weights", "f32"]
    shapes = [
        [(node["kind"], node["devices"], node.get("type")) for node in json_of("dag", folder, *words)["nodes"]]
        for folder in (MODEL, tmp_path)
    ]
    assert shapes[0] == shapes[1]


def test_dot_has_clusters_and_folds_repeated_layers(tmp_path):
    require("dot")
    config = json.loads((DECODERS / "llama_tied/config.json").read_text()) | {"num_hidden_layers": 30}
    (tmp_path / "config.json").write_text(json.dumps(config))
    plain, folded = (
        airc("dag", tmp_path, *flags("tp2 pp4"), "--steps", 0, "--format", "dot", *more).stdout
        for more in ([], ["--fold"])
    )
    assert all(word in folded for word in ("cluster_7", "shape=ellipse", "shape=box", "color=red", "f32["))
    assert folded.count("label=") < plain.count("label=") / 3
    assert sum(map(int, re.findall(r"(\d+) more layer", folded))) >= 30 - 2 * 4
    (tmp_path / "dag.dot").write_text(folded)
    assert "<svg" in execute("dot", "-Tsvg", tmp_path / "dag.dot").stdout


@pytest.mark.parametrize("mesh", MESHES)
def test_a_needed_edge_cannot_be_removed(broken_rules, mesh):
    nodes = printed(mesh)["nodes"]
    needed = [
        [one, other]
        for one, other in printed(mesh)["edges"]
        if {nodes[one]["kind"], nodes[other]["kind"]} & COMMUNICATION
        and set(nodes[one].get("writes", [])) & set(nodes[other].get("reads", []))
    ]
    for edge in sample(needed):
        graph = printed(mesh) | {"edges": [other for other in printed(mesh)["edges"] if other != edge]}
        assert broken_rules(graph) & {"communication", "data-edge"}


@pytest.mark.parametrize("mesh", MESHES)
def test_a_collective_cannot_be_dropped(broken_rules, mesh):
    for kind in {node["kind"] for node in exchanges(printed(mesh), *COMMUNICATION)}:
        for node in sample(exchanges(printed(mesh), kind), 2):
            assert broken_rules(drop(fresh(mesh), node)) & {"communication", "sp", "pairing"}, node


@pytest.mark.parametrize("mesh", MESHES)
def test_two_collectives_cannot_be_swapped(broken_rules, mesh):
    own = [
        node["id"]
        for node in exchanges(printed(mesh), *COLLECTIVES)
        if 0 in node["devices"] and node["phase"] == "prefill"
    ]
    for one, other in sample(list(itertools.pairwise(own)), 3):
        swap = {one: other, other: one}
        edges = [[swap.get(end, end) for end in edge] for edge in printed(mesh)["edges"]]
        assert broken_rules(printed(mesh) | {"edges": edges})


@pytest.mark.parametrize("mesh", MESHES)
def test_no_edge_may_cross_phases(broken_rules, mesh):
    graph = fresh(mesh)
    graph["edges"].append(
        [having(graph, "Linear", phase="prefill")[-1]["id"], having(graph, "Linear", step=0)[0]["id"]]
    )
    assert "phase" in broken_rules(graph)


def test_a_device_meets_its_collectives_in_one_order(broken_rules):
    graph = fresh("sp2")
    keys, values = having(graph, "AllGather")[:2]
    graph["edges"].remove([keys["id"], values["id"]])
    assert broken_rules(graph) == {"order"}


def test_two_ranks_that_both_send_first_would_deadlock(broken_rules):
    def graph(edges):
        ends = {"a": ([0], [1]), "b": ([1], [0])}
        nodes = [
            {"id": kind + name, "kind": kind, "phase": "forward", "source": source, "destination": destination}
            for name, (source, destination) in ends.items()
            for kind in ("Send", "Recv")
        ]
        nodes.append({"id": "end", "kind": "Linear", "phase": "forward", "devices": [0, 1]})
        return {
            "nodes": nodes,
            "edges": [["Senda", "Recva"], ["Sendb", "Recvb"], ["Recva", "end"], ["Recvb", "end"], *edges],
        }

    assert not broken_rules(graph([["Senda", "Recvb"], ["Recva", "Sendb"]]))
    assert broken_rules(graph([["Senda", "Recvb"], ["Sendb", "Recva"]])) == {"order"}


@pytest.mark.parametrize(("key", "value"), [("type", "f16[1, 2]"), ("bytes", 3), ("source", [3])])
def test_a_recv_must_match_its_send(broken_rules, key, value):
    graph = fresh("pp2")
    having(graph, "Recv")[0][key] = value
    assert "pairing" in broken_rules(graph)


def test_sp_may_not_stand_in_decode(broken_rules):
    graph = fresh("sp2")
    having(graph, "Linear", step=1)[0]["strategy"] = "sp"
    assert broken_rules(graph) == {"sp"}


def test_no_edge_may_join_replicas(broken_rules):
    graph = fresh("dp2")
    graph["edges"].append([having(graph, "Linear", devices=[device])[0]["id"] for device in (0, 1)])
    assert broken_rules(graph) == {"replica"}


def test_a_routed_exchange_needs_its_routes(tmp_path):
    airc("compile", MODEL, "--ep", 2, "-o", tmp_path, "--name", "net", "--emit", "dag")
    text = (tmp_path / "net.air").read_text()
    (tmp_path / "net.air").write_text(re.sub(r'("exchange" tile=\[2, \d+, 0, 1)\]', r"\1, 4]", text))
    assert "routed" in error_of("dag", "--check", tmp_path / "net.air")


def test_a_program_whose_ranks_disagree_on_the_order_is_refused(tmp_path):
    airc("compile", MODEL, "--tp", 2, "-o", tmp_path, "--name", "net", "--emit", "dag")
    text = (tmp_path / "net.air").read_text()
    one, other = re.findall(r'"exchange" tile=\[0, \d+,', text)[:2]
    spoilt = text.replace(one, "@@", 1).replace(other, one, 1).replace("@@", other)
    (tmp_path / "net.air").write_text(spoilt)
    assert "rule order: device 0 would wait for ever" in error_of("dag", "--check", tmp_path / "net.air")
