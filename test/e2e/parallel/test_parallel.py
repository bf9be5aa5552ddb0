"""Decoders on several ranks, under mpirun."""

import functools
import json
import math
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from checkpoints import (
    DECODERS,
    NAMES,
    WITH_OWN_BLOCKS,
    expected,
    generate,
    listed,
    read_tensors,
    relative_error,
    write_tensors,
)
from driver import AIRC, DIGITS, airc, compile_model, error_of, execute, json_of, manifest, require
from ranks import ENVIRONMENT, LOCAL, MPIRUN, build, flags, processes_of, wait_until

DENSE = "llama_biases_odd"
EXPERTS = "qwen3_moe_fused_dense_odd"
# Several microbatches, fewer tokens than ranks, and sequences of different lengths.
PROMPTS = [list(range(1, 20)), [4], [3, 9, 8]]
SYNCHRONOUS = ENVIRONMENT | {"CFLAGS": "-O0 -DAIRC_SYNCHRONOUS_SENDS -DAIRC_MIN_MICROBATCH=1"}


@pytest.fixture(scope="module", autouse=True)
def mpi():
    require("mpirun")


@functools.cache
def on_one_device(model, *options):
    return generate(model, PROMPTS, "--ignore-eos", *options, count=6)


def assert_as_on_one_device(model, mesh, *options, env=ENVIRONMENT):
    tokens, logits = generate(model, PROMPTS, "--ignore-eos", *options, *flags(mesh), count=6, env=env)
    wanted_tokens, wanted_logits = on_one_device(model, *options)
    assert relative_error(logits, wanted_logits) <= 1e-4
    assert tokens == wanted_tokens


@pytest.mark.parametrize(
    ("name", "mesh"),
    [
        *((DENSE, mesh) for mesh in ("tp2", "sp3", "pp2", "dp2", "tp2 sp2 pp2")),
        *((EXPERTS, mesh) for mesh in ("tp2", "ep2", "sp2 ep2 dp2")),
        ("gpt2_options_odd", "tp3"),
        ("gemma3_pattern_old_odd", "tp2 sp2"),
        ("qwen3_5_grouped_odd", "tp2 pp2"),
        # The middle stages hand on the keys and values that the last ones share.
        pytest.param("gemma4_shared_caches", "pp5", marks=pytest.mark.full),
        *(pytest.param(name, "sp3 pp2 dp2", marks=pytest.mark.full) for name in WITH_OWN_BLOCKS),
        *(
            pytest.param(name, "tp2 ep2", marks=pytest.mark.full)
            for name in ("gpt_oss_clamped_odd", "deepseek_v3_groups_yarn", "gemma4_experts_odd")
        ),
    ],
)
def test_a_strategy_gives_the_results_of_one_device(name, mesh):
    assert_as_on_one_device(DECODERS / name, mesh)


@pytest.mark.full
@pytest.mark.parametrize(("name", "mesh"), [(DENSE, "pp2"), (DENSE, "tp2 pp2 dp2"), (EXPERTS, "tp2 ep2 pp2")])
def test_synchronous_sends_and_the_smallest_microbatches_do_too(name, mesh):
    assert_as_on_one_device(DECODERS / name, mesh, env=SYNCHRONOUS)


@pytest.mark.full
def test_threads_a_half_cache_and_sampling_go_with_ranks():
    options = ["--threads", 2, "--kv", "f16", "--weights", "bf16", "--temperature", 0.9, "--top-k", 5, "--seed", 7]
    assert_as_on_one_device(DECODERS / DENSE, "sp2 pp2", *options)


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "mesh"),
    [
        *((name, "tp2 sp2") for name in NAMES),
        *(
            (name, mesh)
            for name in [*WITH_OWN_BLOCKS, "smollm3_window_odd", "granite_multipliers_odd", "olmo3_layer_types_odd"]
            for mesh in ("tp2", "pp2")
        ),
    ],
)
def test_every_fixture_matches_transformers_on_several_ranks(name, mesh):
    wanted = expected(name)
    tokens, logits = generate(DECODERS / name, [wanted["prompt"]], "--ignore-eos", *flags(mesh), env=ENVIRONMENT)
    assert tokens == [wanted["tokens"].tolist()]
    assert relative_error(logits, wanted["logits"]) <= 1e-4


@pytest.mark.parametrize(
    ("mesh", "shapes"),
    [("tp3", [[[1, 2, 7, 5]] * 2] * 3), ("pp3", [[[1, 6, 7, 5]], [], [[1, 6, 7, 5]]])],
)
def test_a_shard_holds_the_recurrent_state_of_only_its_own_heads_and_layers(tmp_path, mesh, shapes):
    shards = manifest(compile_model(DECODERS / "qwen3_5_grouped_odd", tmp_path, *flags(mesh)))["shards"]
    held = [shard["cache"]["tensors"] for shard in shards]
    assert [[own["shape"] for own in each if own["name"].endswith("linear_attn.recurrent")] for each in held] == shapes


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """A Mixtral with 9 heads, 3 KV heads, 5 experts and 5 layers, and seeded weights."""
    folder = tmp_path_factory.mktemp("uneven")
    sizes = {"hidden_size": 36, "intermediate_size": 70, "num_attention_heads": 9, "num_key_value_heads": 3}
    sizes |= {"num_hidden_layers": 5, "num_local_experts": 5, "num_experts_per_tok": 2, "vocab_size": 67}
    (folder / "config.json").write_text(json.dumps({"model_type": "mixtral", "max_position_embeddings": 32} | sizes))
    shapes = {"model.embed_tokens": (67, 36), "lm_head": (67, 36), "model.norm": (36,)}
    layer = {"input_layernorm": (36,), "post_attention_layernorm": (36,), "block_sparse_moe.gate": (5, 36)}
    layer |= {f"self_attn.{own}_proj": (36 if own in "qo" else 12, 36) for own in "qkvo"}
    for expert in range(5):
        layer |= {f"block_sparse_moe.experts.{expert}.w{own}": (36, 70) if own == 2 else (70, 36) for own in (1, 2, 3)}
    shapes |= {f"model.layers.{number}.{name}": shape for number in range(5) for name, shape in layer.items()}
    random = np.random.default_rng(5)
    tensors = {f"{name}.weight": random.normal(len(shape) == 1, 0.2, shape) for name, shape in shapes.items()}
    write_tensors(folder, {name: tensor.astype("<f4") for name, tensor in tensors.items()})
    return folder


@pytest.mark.full
@pytest.mark.parametrize("mesh", ["tp2 ep2", "pp4"])
def test_sizes_need_not_divide(uneven, mesh):
    assert_as_on_one_device(uneven, mesh)


@pytest.fixture(scope="module")
def steered(uneven, tmp_path_factory):
    """In each of its layers, token t goes to the experts t % 5 and (t + 1) % 5."""
    folder = shutil.copytree(uneven, tmp_path_factory.mktemp("steered") / "model")
    tensors = read_tensors(folder)
    tensors["model.embed_tokens.weight"][np.arange(67), np.arange(67) % 5] = 60
    for name, tensor in tensors.items():
        if name.endswith("moe.gate.weight"):
            tensor[:] = 0
            tensor[:, :5] = np.eye(5) + 0.8 * np.roll(np.eye(5), 1, axis=0)
    write_tensors(folder, tensors)
    return folder


def ranks_of(mesh):
    return math.prod(int(part[2:]) for part in mesh.split())


def run_program(folder, mesh, prompts, count, *launch):
    """Returns the first sequence's logits, and the job's standard error."""
    words = [word for prompt in prompts for word in ("--tokens", listed(prompt))]
    words += ["--max-new-tokens", count, "--ignore-eos", "--logits", folder / "logits.npy"]
    said = execute(*MPIRUN, "-np", ranks_of(mesh), *launch, folder / "net", *words, env=LOCAL).stderr
    return np.load(folder / "logits.npy"), said


# Messages that end inside a row.
SMALL_PIECES = "-O0 -DAIRC_SYNCHRONOUS_SENDS -DAIRC_PIECE=50"


@pytest.mark.parametrize(
    "mesh", ["ep3", *(pytest.param(mesh, marks=pytest.mark.full) for mesh in ("tp2 ep3", "sp2 ep3", "ep3 pp2"))]
)
def test_a_token_travels_only_to_the_ranks_of_its_experts(steered, tmp_path, mesh):
    layers, row_bytes, rank_of_expert = 5, 36 * 4, [0, 0, 1, 1, 2]
    folder = build(steered, tmp_path / "out", mesh, cflags=SMALL_PIECES)
    execute("mpicc", "-shared", "-fPIC", Path(__file__).with_name("count_bytes.c"), "-o", tmp_path / "count.so")
    logits, said = run_program(folder, mesh, PROMPTS[:1], 2, "-x", f"LD_PRELOAD={tmp_path / 'count.so'}")
    tokens, wanted = on_one_device(steered)
    assert relative_error(logits, wanted[:2]) <= 1e-4

    # Each group along TP has every token, and each along SP a decode step's.
    fed = (PROMPTS[0] + tokens[0][:1] * (1 + ("sp2" in mesh))) * (1 + ("tp2" in mesh))
    trips = sum(len({rank_of_expert[token % 5], rank_of_expert[(token + 1) % 5]} - {0}) for token in fed)
    sent, shared = map(int, re.search(r"sent (\d+) shared (\d+)", said).groups())
    assert sent == (2 * layers * trips + len(fed) * ("pp2" in mesh)) * row_bytes
    assert shared < layers * len(fed) * row_bytes / 4


@pytest.mark.full
@pytest.mark.parametrize(
    "mesh", ["tp3", pytest.param("ep3", marks=pytest.mark.full), pytest.param("tp3 ep3", marks=pytest.mark.full)]
)
def test_sums_over_ranks_do_not_depend_on_the_batch(uneven, tmp_path, mesh):
    folder = build(uneven, tmp_path, mesh, "--max-batch", 7, cflags=SMALL_PIECES)
    alone, among_others = (
        run_program(folder, mesh, prompts, 6)[0] for prompts in (PROMPTS[:1], [*PROMPTS, *PROMPTS, [5]])
    )
    assert alone.tobytes() == among_others.tobytes()
    assert relative_error(alone, on_one_device(uneven)[1]) <= 1e-4


@pytest.mark.parametrize(
    ("model", "mesh", "cause"),
    [
        (DECODERS / DENSE, "ep2", "--ep 2 needs experts, and this model is dense"),
        (DECODERS / DENSE, "pp9", "--pp 9 is more stages than the model's"),
        (DECODERS / DENSE, "tp32", "--tp 32 is more ranks than the"),
        (DECODERS / EXPERTS, "ep32", "expert(s)"),
        (DECODERS / DENSE, "tp64 dp64", "more than 1024 devices"),
        (DIGITS, "dp2", "only checkpoints can be spread over devices"),
    ],
)
def test_a_strategy_that_cannot_apply_is_refused(tmp_path, model, mesh, cause):
    assert cause in error_of("compile", model, "-o", tmp_path / "out", *flags(mesh))
    assert not (tmp_path / "out").exists()


def test_each_shard_has_its_own_weights_and_cache_and_collectives_have_modules(uneven, tmp_path):
    whole = manifest(compile_model(uneven, tmp_path / "whole"))
    split = manifest(compile_model(uneven, tmp_path / "split", *flags("ep2 pp2")))
    assert split["mesh"] == {"tp": 1, "sp": 1, "ep": 2, "pp": 2, "dp": 1}
    sizes = [(tmp_path / "split" / shard["file"]).stat().st_size for shard in split["shards"]]
    assert sizes == [shard["weights"]["bytes"] for shard in split["shards"]]
    assert max(sizes) < whole["weights"]["bytes"] / 2
    layer = whole["cache"]["bytes"] // 5
    assert [shard["cache"]["bytes"] for shard in split["shards"]] == [3 * layer, 0, 2 * layer, 0]
    exchanges = [launch for launch in split["launches"] if "strategy" in launch]
    assert {launch["kind"] for launch in exchanges} == {"Scatter", "Gather", "Send", "Recv"}
    assert all(launch["modules"][0].startswith("/model/layers.") for launch in exchanges)


def test_a_saved_program_keeps_its_shards_and_compiles_to_the_same_source(tmp_path):
    direct = compile_model(DECODERS / DENSE, tmp_path / "direct", "--tp", 2)
    saved = compile_model(DECODERS / DENSE, tmp_path / "saved", "--tp", 2, "--emit", "dag") / "net.air"
    assert all(word in saved.read_text() for word in ("is_distributed", "shard:0", "shard:1"))
    again = compile_model(saved, tmp_path / "again")
    assert all((again / name).read_bytes() == (direct / name).read_bytes() for name in ("net.c", "net.1.weights"))


def test_the_library_takes_the_callers_communicator(tmp_path):
    folder = compile_model(DECODERS / DENSE, tmp_path / "out", *flags("pp2 dp2"), "--max-batch", 4, "--max-context", 32)
    source = Path(__file__).with_name("ranks_user.c")
    user = tmp_path / "user"
    execute("make", "-C", folder, "libnet.a", "CFLAGS=-O0 -Wall -Wextra -Werror")
    execute(
        "mpicc", "-Wall", "-Wextra", "-Werror", "-fopenmp", "-I", folder, source, folder / "libnet.a", "-o", user, "-lm"
    )
    printed = execute(*MPIRUN, "-np", 5, user, folder, env=LOCAL).stdout
    assert printed.split() == [listed(tokens[:2]) for tokens in on_one_device(DECODERS / DENSE)[0]]


def test_generate_passes_the_hostfile_on(tmp_path):
    hosts = tmp_path / "my hosts"
    hosts.write_text("localhost slots=2\n")
    words = ["generate", DECODERS / DENSE, "--tokens", 4, "--max-new-tokens", 6, "--ignore-eos", "--hostfile", hosts]
    assert airc(*words, "--tp", 2, env=ENVIRONMENT).stdout == listed(on_one_device(DECODERS / DENSE)[0][1]) + "\n"
    hosts.write_text("localhost slots=1\n")
    assert "the job of 2 ranks failed" in airc(*words, "--tp", 2, env=ENVIRONMENT, status=1).stderr


def test_bench_times_a_batch_on_ranks():
    words = ["--dp", 2, "--batch", 2, "--prompt", 4, "--gen", 2, "--iterations", 1, "--json"]
    assert json_of("bench", DECODERS / DENSE, *words, env=ENVIRONMENT)["decode_tokens_per_s"] > 0


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(DECODERS / DENSE, tmp_path_factory.mktemp("tp2"), "tp2", "--max-context", 100_000) / "net"


ENDLESS = ["--tokens", "1", "--max-new-tokens", "99999", "--ignore-eos"]


def start(*command, env=LOCAL):
    return subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=os.environ | env)


def assert_ends_badly(job, program):
    try:
        errors = job.communicate(timeout=10)[1]
    finally:
        job.terminate()
    assert job.returncode != 0
    assert wait_until(lambda: not processes_of(program), 1)
    return errors.decode()


@pytest.mark.parametrize("victim", [0, 1])
def test_killing_a_rank_ends_the_job(program, victim):
    job = start(*MPIRUN, "-np", 2, program, *ENDLESS)
    assert job.stdout.read(1)
    os.kill(processes_of(program)[victim], signal.SIGKILL)
    assert_ends_badly(job, program)


def test_the_wrong_shard_ends_the_job(program):
    wrong = ["--weights", program.with_name("net.0.weights")]
    job = start(*MPIRUN, "-np", 1, program, *ENDLESS, ":", "-np", 1, program, *ENDLESS, *wrong)
    assert "weights" in assert_ends_badly(job, program)


def test_the_wrong_number_of_ranks_is_refused(program):
    job = start(*MPIRUN, "-np", 3, program, *ENDLESS)
    assert "compiled for 2 ranks, not 3" in assert_ends_badly(job, program)


def test_ending_airc_ends_its_job_and_removes_the_shards(tmp_path):
    job = start(
        AIRC,
        "generate",
        DECODERS / DENSE,
        "--tp",
        2,
        "--max-context",
        100_000,
        *ENDLESS,
        env=ENVIRONMENT | {"AIRC_CACHE": str(tmp_path)},
    )
    assert wait_until(lambda: any(len(processes_of(entry)) == 2 for entry in tmp_path.iterdir()), 120)
    (built,) = (entry for entry in tmp_path.iterdir() if entry.is_file())
    job.terminate()
    assert_ends_badly(job, built)
    assert list(tmp_path.iterdir()) == [built]


@pytest.fixture
def namespaces():
    """Two, joined only by a pair of virtual interfaces that are both named `wire`."""
    require("ip")
    names = [f"airc-{os.getpid()}-{number}" for number in (1, 2)]
    try:
        for name in names:
            made = execute("ip", "netns", "add", name, status=None)
            if made.returncode != 0:
                pytest.skip(f"cannot make a network namespace: {made.stderr.strip()}")
        ends = ["name", "wire", "netns", names[0], "type", "veth", "peer", "name", "wire", "netns", names[1]]
        joined = execute("ip", "link", "add", *ends, status=None)
        if joined.returncode != 0:
            pytest.skip(f"cannot join two network namespaces: {joined.stderr.strip()}")
        for number, name in enumerate(names, 1):
            execute("ip", "-n", name, "address", "add", f"192.0.2.{number}/24", "dev", "wire")
            for link in ("lo", "wire"):
                execute("ip", "-n", name, "link", "set", link, "up")
        yield names
    finally:
        for name in names:
            execute("ip", "netns", "delete", name, status=None)


@pytest.mark.full
def test_two_ranks_meet_over_tcp(namespaces, program, tmp_path):
    # In place of ssh, it starts Open MPI's daemon in the second namespace.
    agent = tmp_path / "agent"
    agent.write_text(f'#!/bin/sh\nshift\nexec {shutil.which("ip")} netns exec {namespaces[1]} sh -c "$*"\n')
    agent.chmod(0o755)
    settings = {"pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "wire", "oob_tcp_if_include": "wire"}
    settings["plm_rsh_agent"] = str(agent)
    launch = ["ip", "netns", "exec", namespaces[0], *MPIRUN, "-np", 2, "--host", "192.0.2.1,192.0.2.2"]
    words = [program, "--tokens", listed(PROMPTS[0]), "--max-new-tokens", 6, "--ignore-eos"]
    result = execute(*launch, *words, env={f"OMPI_MCA_{key}": value for key, value in settings.items()})
    assert result.stdout == listed(on_one_device(DECODERS / DENSE)[0][0]) + "\n"
