"""`airc dag`, and its validator on spoilt copies of what it prints and on graphs written by hand."""

import copy
import functools
import itertools
import json
import re

import pytest

from checkpoints import DECODERS
from driver import DIGITS, airc, error_of, execute, json_of, require

MODEL = DECODERS / "qwen3_moe_fused_dense_odd"
KEYS = "model.layers.0.self_attn.keys"


@functools.cache
def printed():
    return json_of("dag", MODEL)


@pytest.fixture
def dag():
    return copy.deepcopy(printed())


@pytest.fixture
def check(tmp_path):
    """Expects a line of the error with the rule and all of the nodes, or with no rule that the graph is valid."""

    def run(graph, rule=None, *ids):
        file = tmp_path / "dag.json"
        file.write_text(json.dumps(graph))
        if rule is None:
            assert ": valid" in airc("dag", "--check", file).stdout
            return
        error = error_of("dag", "--check", file)
        kinds = {node["id"]: node["kind"] for node in graph["nodes"]}
        lines = [line for line in error.splitlines() if f"rule {rule}: " in line]
        assert any(all(re.search(rf"\b{kinds[own]} {own}\b", line) for own in ids) for line in lines), error

    return run


def find(graph, kind, **keys):
    return next(node["id"] for node in graph["nodes"] if node["kind"] == kind and keys.items() <= node.items())


def by_hand(chains, **nodes):
    """A node is its kind, or that and its other keys. `chains` is such as "a b c, a d"."""
    entries = []
    for name, node in nodes.items():
        kind, keys = (node, {}) if isinstance(node, str) else node
        phase = "decode" if kind.startswith("Decode") or name[-1].isdigit() else "prefill"
        entries.append({"id": name, "kind": kind, "phase": phase, "devices": [0], "tag": "/layer"} | keys)
    edges = [list(edge) for chain in chains.split(",") for edge in itertools.pairwise(chain.split())]
    return {"nodes": entries, "edges": edges}


def test_it_has_the_vocabulary_a_prefill_and_two_decode_steps(dag):
    assert (dag["format"], dag["version"]) == ("airc-dag", 1)
    assert all({"id", "kind", "phase", "devices", "tag"} <= node.keys() for node in dag["nodes"])
    markers = [node["kind"] for node in dag["nodes"] if node["kind"].endswith(("Begin", "End"))]
    assert markers == ["PrefillBegin", "PrefillEnd", *["DecodeStepBegin", "DecodeStepEnd"] * 2]
    wanted = {"Linear", "Attention", "Softmax", "Activation", "Embedding", "LMHead", "ExpertFFN", "KVWrite", "KVRead"}
    for step in (None, 0, 1):
        nodes = [node for node in dag["nodes"] if node.get("step") == step]
        assert wanted <= {kind for node in nodes for kind in (node["kind"], *node.get("roles", []))}


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_steps_says_how_many_are_shown(check, steps):
    graph = json_of("dag", MODEL, "--steps", steps)
    assert [node["step"] for node in graph["nodes"] if node["kind"] == "DecodeStepBegin"] == list(range(steps))
    check(graph)


def test_its_nodes_are_the_launches_of_the_generated_code(dag, tmp_path):
    airc("compile", MODEL, "-o", tmp_path, "--name", "net")
    launches = json.loads((tmp_path / "net.json").read_text())["launches"]
    work = [
        node for node in dag["nodes"] if node.get("step") != 1 and not node["kind"].endswith(("Begin", "End", "Read"))
    ]
    assert [(node["kind"], node["phase"], node["tag"]) for node in work] == [
        (launch["kind"], launch["phase"], launch["modules"][0]) for launch in launches
    ]


def test_the_critical_path_runs_along_edges_from_the_first_marker_to_the_last(dag):
    path = dag["critical_path"]
    assert (path[0], path[-1]) == (find(dag, "PrefillBegin"), find(dag, "DecodeStepEnd", step=1))
    assert all(list(edge) in dag["edges"] for edge in itertools.pairwise(path))


def test_graphviz_reads_the_dot_form(dag, tmp_path):
    require("gc")
    (tmp_path / "dag.dot").write_text(airc("dag", MODEL, "--format", "dot").stdout)
    counts = execute("gc", "-n", "-e", tmp_path / "dag.dot").stdout.split()[:2]
    assert counts == [str(len(dag["nodes"])), str(len(dag["edges"]))]


def test_the_air_form_checks_as_the_same_graph(dag, tmp_path):
    file = tmp_path / "dag.air"
    file.write_text(airc("dag", MODEL, "--format", "air").stdout)
    assert f"{len(dag['nodes'])} nodes and {len(dag['edges'])} edges" in airc("dag", "--check", file).stdout


def test_an_air_file_whose_attention_reads_the_cache_from_before_the_write_is_refused(tmp_path):
    text = airc("dag", MODEL, "--format", "air").stdout
    state, write = re.search(r"(%\d+) = state .*?(%\d+) = launch \1,", text, re.DOTALL).groups()
    (tmp_path / "dag.air").write_text(re.sub(rf", {write}\b", f", {state}", text))
    assert "rule kv-read: KVRead" in error_of("dag", "--check", tmp_path / "dag.air")


def test_an_onnx_model_has_one_unmarked_phase(check):
    graph = json_of("dag", DIGITS)
    assert {node["phase"] for node in graph["nodes"]} == {"forward"}
    check(graph)


def test_what_it_prints_is_valid_in_any_order(dag, check):
    check(dag)
    check(dag | {"nodes": dag["nodes"][::-1], "edges": dag["edges"][::-1]})


def test_no_edge_of_a_decode_step_can_be_left_out(tmp_path):
    graph = json_of("dag", DECODERS / "llama_tied", "--steps", 1)
    first = find(graph, "PrefillEnd")
    for edge in (edge for edge in graph["edges"] if edge[0] >= first):
        (tmp_path / "dag.json").write_text(json.dumps(graph | {"edges": [e for e in graph["edges"] if e != edge]}))
        assert "rule " in error_of("dag", "--check", tmp_path / "dag.json"), edge


def test_a_data_dependency_must_be_an_edge(dag, check):
    reader = find(dag, "LMHead")
    edge = next(edge for edge in dag["edges"] if edge[1] == reader)
    dag["edges"].remove(edge)
    check(dag, "data-edge", *edge)


def test_a_tensor_has_exactly_one_writer(dag, check):
    first, second = dag["nodes"][1:3]
    second["writes"] += first["writes"]
    check(dag, "data-edge", first["id"], second["id"])
    second["writes"].pop()
    second["reads"].append("nowhere")
    check(dag, "data-edge", second["id"])


def test_a_kv_read_must_follow_its_own_steps_write(dag, check):
    edge = [find(dag, kind, cache=KEYS, step=1) for kind in ("KVWrite", "KVRead")]
    dag["edges"].remove(edge)
    check(dag, "kv-read", *edge)


def test_a_recurrent_state_is_read_before_its_step_overwrites_it(check):
    dag = json_of("dag", DECODERS / "lfm2_old")
    check(dag)
    read, write = (
        find(dag, kind, cache="model.layers.0.conv.conv.recurrent", step=1) for kind in ("KVRead", "KVWrite")
    )
    (reader,) = (to for origin, to in dag["edges"] if origin == read)
    racing = copy.deepcopy(dag)
    racing["edges"].remove([reader, write])
    check(racing, "kv-order", read, write)
    next(node for node in dag["nodes"] if node["id"] == write)["cache"] = "another"
    check(dag, "kv-read", read)


def test_a_decode_step_must_follow_the_one_before(dag, check):
    edge = [find(dag, "DecodeStepEnd", step=0), find(dag, "DecodeStepBegin", step=1)]
    dag["edges"].remove(edge)
    dag["edges"].append([find(dag, "PrefillEnd"), edge[1]])
    check(dag, "step-order", *edge)


def test_overlapping_decode_steps_make_a_cycle(dag, check):
    edge = [find(dag, "DecodeStepBegin", step=1), find(dag, "DecodeStepEnd", step=0)]
    dag["edges"].append(edge)
    check(dag, "acyclic", *edge)


def test_a_long_cycle_names_the_edge_that_leads_back(dag, check):
    edge = [find(dag, "Attention", step=1), find(dag, "Attention", step=0)]
    dag["edges"].append(edge)
    check(dag, "acyclic", *edge)


@pytest.mark.parametrize("source", ["KVWrite", "PrefillEnd"])
def test_an_edge_between_phases_must_go_from_an_end_to_a_begin(dag, check, source):
    edge = [find(dag, source), find(dag, "KVRead", step=0)]
    dag["edges"].append(edge)
    check(dag, "phase", *edge)


def test_two_writes_of_one_cache_must_be_ordered(dag, check):
    first, second = [node for node in dag["nodes"] if node["kind"] == "KVWrite"][:2]
    second["cache"] = first["cache"]
    check(dag, "kv-order", first["id"], second["id"])


@pytest.mark.parametrize("keys", [{"kind": "Magic"}, {"phase": "train"}, {"devices": []}, {"kind": "Send"}], ids=str)
def test_a_node_must_be_in_the_vocabulary(dag, check, keys):
    dag["nodes"][3] |= keys
    check(dag, "vocabulary", 3)


MINIMAL = {"begin": "PrefillBegin", "write": "KVWrite", "read": "KVRead", "end": "PrefillEnd"} | {
    f"{name}{step}": kind
    for step in (0, 1)
    for name, kind in {"begin": "DecodeStepBegin", "write": "KVWrite", "read": "KVRead", "end": "DecodeStepEnd"}.items()
}
PREFILL, FIRST, SECOND = (f"begin{n} write{n} read{n} end{n}" for n in ("", 0, 1))


@pytest.mark.parametrize(
    ("chains", "fault"),
    [
        (f"{PREFILL} {FIRST} {SECOND}", ()),
        (f"{PREFILL} {FIRST} {SECOND}, begin1 end0", ("acyclic", "begin1", "end0")),
        (f"{PREFILL} {FIRST} {SECOND}, read read", ("acyclic", "read")),
        (f"{PREFILL} {FIRST} {SECOND}, write read0", ("phase", "write", "read0")),
        (f"{PREFILL} {FIRST} {SECOND}, write0 read1", ("phase", "write0", "read1")),
        (f"{PREFILL} {FIRST}, end {SECOND}", ("step-order", "begin0", "begin1")),
        (f"{PREFILL}, {FIRST} {SECOND}", ("step-order", "end", "begin0")),
        (f"begin read write end {FIRST} {SECOND}", ("kv-read", "read", "write")),
        (f"{PREFILL} begin0 write0 end0 {SECOND}, begin0 read0 end0", ("kv-read", "read0", "write0")),
        (f"{PREFILL} begin0 write0 end0 {SECOND}, write0 read0", ("phase", "read0")),
    ],
)
def test_the_rules_hold_on_nodes_with_only_the_five_basic_keys(check, chains, fault):
    check(by_hand(chains, **MINIMAL), *fault)


def test_a_write_must_not_race_with_a_read(check):
    nodes = {"begin": "PrefillBegin", "write": "KVWrite", "read": "KVRead", "again": "KVWrite", "end": "PrefillEnd"}
    check(by_hand("begin write read again end", **nodes))
    check(by_hand("begin write read end, write again end", **nodes), "kv-order", "read", "again")


def two_ranks(chains, reads=("sum",), with_tensors=True):
    both = [0, 1]
    graph = by_hand(
        f"begin left reduce, begin right reduce, {chains}",
        begin="PrefillBegin",
        left=("Linear", {"writes": ["a"]}),
        right=("Linear", {"writes": ["b"], "devices": [1]}),
        reduce=("AllReduce", {"reads": ["a", "b"], "writes": ["sum"], "source": both, "destination": both}),
        user=("Activation", {"reads": list(reads)}),
        end="PrefillEnd",
    )
    for node, key in itertools.product([] if with_tensors else graph["nodes"], ("reads", "writes")):
        node.pop(key, None)
    return graph


@pytest.mark.parametrize("with_tensors", [True, False])
def test_a_collective_cannot_be_bypassed(check, with_tensors):
    check(two_ranks("reduce user end", with_tensors=with_tensors))
    check(two_ranks("left user end, reduce end", ["a"], with_tensors), "communication", "user", "reduce")
    check(two_ranks("begin user end", [], with_tensors), "communication", "reduce")


def test_the_reader_of_a_collective_must_wait_for_it(check):
    check(two_ranks("begin user end, reduce end"), "communication", "user", "reduce")


@pytest.mark.parametrize("with_tensors", [True, False])
def test_a_tensor_reaches_another_stage_only_by_send_and_recv(check, with_tensors):
    def stages(chains, tensor):
        def uses(**keys):
            return keys if with_tensors else {}

        route = {"source": [0], "destination": [1]}
        return by_hand(
            f"begin first send recv, {chains}",
            begin="PrefillBegin",
            first=("Linear", uses(writes=["x"])),
            send=("Send", route | uses(reads=["x"], writes=["sent"])),
            recv=("Recv", route | {"devices": [1]} | uses(reads=["sent"], writes=["y"])),
            second=("Linear", {"devices": [1]} | uses(reads=[tensor])),
            end="PrefillEnd",
        )

    check(stages("recv second end", "y"))
    check(stages("recv end, first second end", "x"), "communication", "first", "second")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "dag.json"),
        ("digraph dag {}", "dag.json"),
        ("[]", "no list of `nodes`"),
        ('{"version": 2, "nodes": [], "edges": []}', "newer"),
        ('{"nodes": [3], "edges": []}', "nodes[0]: it has no `id`"),
        ('{"nodes": [{"id": 0, "kind": 1, "phase": "forward"}], "edges": []}', "`kind` is of the wrong type"),
        ('{"nodes": [], "edges": [[0, 1]]}', "edges[0]: there is no node"),
        ('{"nodes": [], "edges": [[0]]}', "not a pair"),
    ],
)
def test_a_file_that_is_no_dag_is_refused(tmp_path, text, cause):
    (tmp_path / "dag.json").write_text(text)
    assert cause in error_of("dag", "--check", tmp_path / "dag.json")
