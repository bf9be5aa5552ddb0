"""Random graphs against ONNX Runtime and the reference evaluator. $AIRC_RANDOM_GRAPHS says how many."""

import os
import random

import pytest

from driver import SANITIZED, airc, compile_model, input_options, make, manifest, run_model, run_program, save_inputs
from graph import Graph, floats
from oracle import assert_close, border_of, outputs_of, session
from random_graph import DOWNLOADED_STEPS, RandomGraph, binary, broadcast_at_run_time, reshape, transpose

COUNT = int(os.environ.get("AIRC_RANDOM_GRAPHS") or 12)
CFLAGS = "-O0 -Wall -Wextra -Werror"


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_graph_matches_onnx_runtime_and_the_evaluator(seed, tmp_path):
    case = RandomGraph(seed)
    model = case.graph.save(tmp_path / "model.onnx")
    options = ["--cpu", "generic" if seed % 4 == 3 else "native", "--threads", 3 if seed % 3 else 1]
    reference = session(model)
    for inputs in case.feeds:
        outputs = run_model(model, inputs, *options, env={"CFLAGS": f"{CFLAGS} -DAIRC_MIN_TASKS=0"})
        assert_close(outputs, reference.run(None, inputs))
        assert_close(outputs, run_model(model, inputs, "--reference"))


@pytest.mark.parametrize("seed", range(COUNT // 6))
def test_a_random_graph_is_clean_under_the_sanitizers(seed, tmp_path):
    case = RandomGraph(seed)
    model = case.graph.save(tmp_path / "model.onnx")
    folder = make(compile_model(model, tmp_path / "out"), "net", SANITIZED)
    for inputs in case.feeds:
        assert_close(run_program(folder, inputs, 2), outputs_of(model, inputs))


@pytest.mark.parametrize("seed", range(COUNT // 2))
def test_a_random_graph_of_downloaded_operators_matches_in_one_program(seed, tmp_path):
    case = RandomGraph(seed, [*DOWNLOADED_STEPS, broadcast_at_run_time, binary, reshape, transpose])
    model = case.graph.save(tmp_path / "model.onnx")
    folder = make(compile_model(model, tmp_path / "out"), "net", f"CFLAGS={CFLAGS} -fsanitize=address")
    for inputs in case.feeds:
        assert_close(run_program(folder, inputs), outputs_of(model, inputs))


@pytest.mark.parametrize("shape", [(1, 200_000), (200_000, 1), (3, 1500, 5)])
def test_the_evaluator_folds_a_long_row_once(shape, tmp_path):
    graph, inputs = Graph(), {"x": floats(*shape)}
    x, axis = graph.input("x", shape), shape.index(max(shape))
    graph.outputs(graph.Softmax(x, axis=axis), graph.LayerNormalization(x, graph.weight(*shape[axis:]), axis=axis))
    model = graph.save(tmp_path / "model.onnx")
    assert_close(run_model(model, inputs, "--reference"), outputs_of(model, inputs))


def random_strides(draw, sizes):
    """The axes in any order, some with gaps and some reversed. Sizes and results are expressions."""
    strides, offset, span = [""] * len(sizes), str(draw.choice([0, 0, 1, 5])), "1"
    for axis in draw.sample(range(len(sizes)), len(sizes)):
        step = f"{span}*{draw.choice([1, 1, 1, 2])}"
        strides[axis] = step
        if draw.random() < 0.3:
            strides[axis] = f"-{step}"
            offset += f"+{step}*({sizes[axis]}-1)"
        span = f"{step}*({sizes[axis]}+{draw.choice([0, 0, 0, 1, 3])})"
    return [f"strides={','.join(strides)}", f"storage_offset={offset}"]


def takes_any_strides(shape):
    """The sign of a stride that is made from a size such as n - 2 cannot be proved."""
    return shape and not any("-" in str(size) for size in shape)


def random_attributes(draw, tensor, is_input):
    shape, words = tensor["shape"], []
    if len(shape) >= 3 and draw.random() < 0.25:
        words.append("memory_format=channels_last")
    elif takes_any_strides(shape) and draw.random() < 0.7:
        words += random_strides(draw, [f"({size or 1})" for size in shape])
    if is_input and tensor["dtype"] == "f32" and draw.random() < 0.3:
        words.append("requires_grad=true")
    if draw.random() < 0.2:
        words.append("device=cpu")
    return [part for word in words for part in ("--attr", f"{tensor['name']}:{word}")]


def attribute_options(interface, seed):
    """`interface` is a manifest, which has the outputs' sizes as expressions of the dimensions."""
    draw = random.Random(seed)
    tensors = [(tensor, side == "inputs") for side in ("inputs", "outputs") for tensor in interface[side]]
    return [word for tensor, is_input in tensors for word in random_attributes(draw, tensor, is_input)]


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_attributes_leave_the_results_alone(seed, tmp_path):
    case = RandomGraph(seed)
    model = case.graph.save(tmp_path / "model.onnx")
    cpu = "generic" if seed % 4 == 3 else "native"
    attributes = attribute_options(manifest(compile_model(model, tmp_path / "plain")), seed)
    options = ["--checked", "--cpu", cpu, "--threads", 1 + seed % 3, *attributes]
    for inputs in case.feeds:
        assert_close(run_model(model, inputs, *options, env={"CFLAGS": CFLAGS}), outputs_of(model, inputs))


@pytest.mark.parametrize("seed", range(COUNT // 6))
def test_random_modules_verify_and_extract(seed, tmp_path):
    case, draw, module = RandomGraph(seed), random.Random(seed), 0
    nodes, is_in_sequence = case.graph.proto.node, False
    last_readers = {node.input[0]: node for node in nodes if node.op_type in ("SequenceAt", "ConcatFromSequence")}
    extended = {node.input[0] for node in nodes if node.op_type == "SequenceInsert"}
    sequence_ends = {node.output[0] for name, node in last_readers.items() if name not in extended}
    for index, node in enumerate(nodes):
        module += draw.random() < 0.4 and not is_in_sequence  # Only tensors can cross a module's border.
        is_in_sequence = (is_in_sequence or "Sequence" in node.op_type) and node.output[0] not in sequence_ends
        node.name = f"/m{module % 3}/{index}"
    model, inputs, env = case.graph.save(tmp_path / "model.onnx"), case.feeds[0], {"CFLAGS": CFLAGS}
    airc("verify", model, *input_options(save_inputs(inputs, tmp_path)), "--no-fuse-modules", env=env)
    for name in sorted({node.name.split("/")[1] for node in case.graph.proto.node}):
        result = airc("extract", model, "--module", name, "-o", tmp_path / "part.onnx", status=None)
        if "nothing uses the results" not in result.stderr:
            assert result.returncode == 0, result.stderr
            given, made = border_of(tmp_path / "part.onnx", model, inputs)
            assert_close(run_model(model, given, "--module", name, env=env), made.values())
