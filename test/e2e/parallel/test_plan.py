"""`airc plan`, from config.json alone."""

import json

import pytest

from driver import ROOT, airc, error_of, json_of, require
from ranks import LOCAL

NODE = ROOT / "tools/machines/8xh100.json"
AXES = ("tp", "sp", "ep", "pp", "dp")
# 0.4 GB in bf16.
DENSE = {"model_type": "llama", "hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 10}
DENSE |= {"num_attention_heads": 16, "num_key_value_heads": 4, "vocab_size": 32000, "torch_dtype": "bfloat16"}
EXPERTS = DENSE | {"model_type": "qwen3_moe", "num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 512}
EXPERTS |= {"mlp_only_layers": [0, 3]}


def save(file, content):
    file.write_text(json.dumps(content))
    return file


def machine(folder, memory=1e10, latency=1e-6):
    device = {"memory_bytes": memory, "flops_per_s": 1e11, "bytes_per_s": 2e10}
    return save(
        folder / "machine.json",
        {"devices_per_node": 4, "device": device, "link": {"latency_s": latency, "bytes_per_s": 1e10}},
    )


def plan(folder, config, described, *options, devices=4):
    save(folder / "config.json", config)
    return json_of("plan", folder, "--devices", devices, "--machine", described, "--json", *options, env=LOCAL)


def mesh(entry):
    return " ".join(f"{axis}{entry[axis]}" for axis in AXES if entry[axis] > 1)


@pytest.mark.parametrize(
    ("objective", "key", "sign"), [("ttft", "ttft_s", 1), ("tpot", "tpot_s", 1), ("throughput", "tokens_per_s", -1)]
)
def test_every_mesh_is_ranked_or_rejected(tmp_path, objective, key, sign):
    made = plan(tmp_path, DENSE, NODE, "--objective", objective)
    costs = [sign * entry[f"estimated_{key}"] for entry in made["strategies"]]
    assert costs == sorted(costs)
    assert mesh(made["chosen"]) == mesh(made["strategies"][0])
    assert len({mesh(entry) for entry in made["strategies"] + made["rejected"]}) == 15
    assert all(entry["ep"] > 1 and "dense" in entry["reason"] for entry in made["rejected"])


def test_the_choice_follows_the_machine(tmp_path):
    assert mesh(plan(tmp_path, DENSE, machine(tmp_path))["chosen"]) == "tp4"
    assert plan(tmp_path, DENSE, machine(tmp_path, latency=0.01))["chosen"]["tp"] == 1
    assert mesh(plan(tmp_path, DENSE, machine(tmp_path, memory=2e8, latency=0.01))["chosen"]) == "pp4"


@pytest.mark.parametrize(
    ("config", "latency"), [(DENSE, 1e-6), (DENSE | {"tie_word_embeddings": True}, 0.01), (EXPERTS, 0.01)]
)
def test_the_estimate_of_memory_is_that_of_the_whole_dag(tmp_path, config, latency):
    made = plan(tmp_path, config, machine(tmp_path, memory=2e8, latency=latency), "--batch", 3)
    assert made["strategies"][0]["estimated_memory_bytes"] == pytest.approx(made["chosen"]["memory_bytes"], rel=0.02)


def test_text_says_that_they_are_estimates(tmp_path):
    save(tmp_path / "config.json", EXPERTS)
    text = airc("plan", tmp_path, "--devices", 2, "--machine", NODE).stdout
    assert text.startswith("Estimates, not measurements")
    assert "ep 2" in text


def test_when_nothing_fits_it_says_why(tmp_path):
    save(tmp_path / "config.json", DENSE)
    assert "a device would need" in error_of(
        "plan", tmp_path, "--devices", 2, "--machine", machine(tmp_path, memory=1e6)
    )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"link": {}}, "no `link/latency_s`"),
        ({"devices_per_node": "8"}, "positive number"),
        ({"version": 2}, "newer than 1"),
    ],
)
def test_a_bad_machine_is_refused(tmp_path, keys, cause):
    save(tmp_path / "config.json", DENSE)
    described = save(tmp_path / "machine.json", json.loads(NODE.read_text()) | keys)
    assert cause in error_of("plan", tmp_path, "--devices", 2, "--machine", described)


def test_a_measured_machine_can_be_saved_and_gives_the_same_plan(tmp_path):
    require("mpirun")
    measured = plan(tmp_path, DENSE, "local", devices=2)
    again = plan(tmp_path, DENSE, save(tmp_path / "machine.json", measured["machine"]), devices=2)
    assert again["strategies"] == measured["strategies"]
