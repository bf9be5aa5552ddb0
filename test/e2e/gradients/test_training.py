"""Training steps, their state and their memory, and `airc train`."""

import pickle
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import airc
import gpu
import networks
import tflite_cases
from driver import DIGIT_SAMPLE, DIGITS, DIGITS_INT8, ROOT, compile_model, error_of, execute, json_of, manifest, require
from driver import airc as command
from graph import Graph, floats
from oracle import assert_close, outputs_of
from perceptron import Perceptron, assert_near

X, TARGETS, CLASSES = floats(6, 4), floats(6, 5, seed=1), np.array([4, 0, 2, 2, 1, 3])
SHARES = (np.exp(TARGETS) / np.exp(TARGETS).sum(1, keepdims=True)).astype("f4")
# The labels as a user gives them, and as the perceptron takes them.
LOSSES = {
    "mse": ("mse", TARGETS, TARGETS),
    "classes": ("cross-entropy", CLASSES, np.eye(5)[CLASSES]),
    "a column of floats": ("cross-entropy", CLASSES[:, None].astype("f4"), np.eye(5)[CLASSES]),
    "probabilities": ("cross-entropy", SHARES, SHARES),
}
PLAIN_SGD = ["--optimizer", "sgd", "--lr", 0.1, "--schedule", "constant", "--no-shuffle"]


def initializers(model):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load(model).graph.initializer}


def train_command(folder, labels, *options, x=X):
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", labels)
    data = ["--input", f"x={folder / 'x.npy'}", "--labels", folder / "y.npy"]
    return ["train", folder / "model.onnx", *data, "-o", folder / "tuned.onnx", *options]


@pytest.mark.parametrize("name", LOSSES)
def test_the_command_descends_as_numpy_does_and_writes_the_weights_back(tmp_path, name):
    loss, labels, targets = LOSSES[name]
    network = Perceptron(has_softmax=name == "classes")
    network.save(tmp_path / "model.onnx", save_as_external_data=name == "mse", size_threshold=0, location="model.data")
    options = ["--train", "/", "--loss", loss, "--epochs", 2, "--batch-size", 4, *PLAIN_SGD]
    said = command(*train_command(tmp_path, labels, *options))
    batches = [(X[part], targets[part]) for part in (slice(4), slice(4, 6))]
    expected = [sum(len(x) * network.descend(x, own, loss, 0.1) for x, own in batches) / 6 for _ in range(2)]
    np.testing.assert_allclose([float(value) for value in re.findall(r"loss (\S+)", said.stdout)], expected, rtol=1e-4)
    onnx.checker.check_model(tmp_path / "tuned.onnx", full_check=True)
    assert_near(initializers(tmp_path / "tuned.onnx"), network.weights)


@pytest.mark.parametrize("order", gpu.ORDERS)
def test_cuda_trains_too_and_a_fixed_batch_is_the_models(tmp_path, order):
    network = Perceptron(batch=3)
    network.save(tmp_path / "model.onnx")
    options = ["--train", "/", "--loss", "cross-entropy", "--epochs", 1, *PLAIN_SGD, *gpu.CUDA]
    command(*train_command(tmp_path, CLASSES, *options), env=gpu.stand_in(order))
    for part in (slice(3), slice(3, 6)):
        network.descend(X[part], np.eye(5)[CLASSES[part]], "cross-entropy", 0.1)
    assert_near(initializers(tmp_path / "tuned.onnx"), network.weights)


def test_weights_that_the_exporter_stored_once_are_trained_apart(tmp_path):
    graph = Graph()
    bias = graph.initializer(np.zeros(4, "f4"), "first.bias")
    copy = graph.Identity(bias, outputs=["second.bias"])
    with graph.module("first"):
        x = graph.Tanh(graph.Add(graph.input("x", ["batch", 4]), bias))
    with graph.module("second"):
        graph.output(graph.Add(x, copy, outputs=["y"]), ["batch", 4])
    graph.save(tmp_path / "model.onnx")
    options = ["--train", "second", "--loss", "mse", "--epochs", 1, *PLAIN_SGD]
    command(*train_command(tmp_path, np.tanh(X) + 1, *options))
    assert_close(outputs_of(tmp_path / "tuned.onnx", {"x": X}), [np.tanh(X) + np.float32(0.05)])


def test_bad_data_is_an_error_and_writes_nothing(tmp_path):
    Perceptron().save(tmp_path / "model.onnx")

    def refusal(labels, *options, x=X):
        return error_of(*train_command(tmp_path, labels, "--train", "/", "--loss", "cross-entropy", *options, x=x))

    assert "has 6 samples, but there are 5 labels" in refusal(CLASSES[:5])
    assert "0.5 is not the number of a class" in refusal(CLASSES / 8)
    assert "out of range" in refusal(CLASSES + 1)
    assert "f32[batch, 4]" in refusal(CLASSES, x=floats(6, 3))
    assert "the loss is" in refusal(CLASSES, x=X * np.float32("nan"))
    assert "batches of 1 to 2" in refusal(CLASSES, "--dim", "batch=1:2", "--batch-size", 3)
    assert not (tmp_path / "tuned.onnx").exists()


def test_a_frozen_layer_stays_as_it_is_and_has_no_backward_launch(tmp_path):
    network = Perceptron()
    model = airc.compile(network.save(tmp_path / "model.onnx"), train="head", loss="mse", optimizer="sgd")
    for _ in range(3):
        assert model.train_step(X, TARGETS, 0.1) == pytest.approx(network.descend(X, TARGETS, "mse", 0.1, "head"), 1e-5)
    assert list(model.trained_weights()) == ["head.weight", "head.bias"]
    assert_near(model.trained_weights() | {"y": model(X)}, network.weights | {"y": network.scores(X)})
    added = [launch for launch in model.manifest["launches"] if "section" in launch]
    assert added
    assert not [launch for launch in added if "/hidden" in launch["modules"]]


def test_a_label_of_minus_100_leaves_its_sample_out(tmp_path):
    network = Perceptron()
    model = airc.compile(network.save(tmp_path / "model.onnx"), train="/", loss="cross-entropy", optimizer="sgd")
    loss = model.train_step(X, np.where(np.arange(6) < 4, CLASSES, -100), 0.1)
    assert loss == pytest.approx(network.descend(X[:4], np.eye(5)[CLASSES[:4]], "cross-entropy", 0.1), 1e-5)
    assert_near(model.trained_weights(), network.weights)


def test_the_state_is_saved_and_restored_on_any_processor():
    images, options = floats(6, 1, 8, 8), {"train": "/", "loss": "cross-entropy"}
    model = airc.compile(DIGITS, **options)
    first = model.train_step(images, CLASSES, 1e-3)
    state, copy = model.save_state(), pickle.loads(pickle.dumps(model))
    assert state[:16] == b"AIRCTRN\0" + (1).to_bytes(8, "little")
    other = airc.compile(DIGITS, cpu="generic", dims={"batch": 6}, **options)
    other.load_state(state)
    losses = [[own.train_step(images, CLASSES, 1e-3) for _ in range(3)] for own in (model, copy, other)]
    assert losses[0] == losses[1] == pytest.approx(losses[2], 1e-4)
    assert_near(model.trained_weights(), initializers(DIGITS), 0.2)
    model.reset()
    assert model.train_step(images, CLASSES, 1e-3) == first
    with pytest.raises(airc.Error, match="its state has"):
        model.load_state(state[:-1])
    with pytest.raises(airc.Error, match="of another model"):
        model.load_state(state[:16] + bytes(8) + state[24:])


def test_a_float_head_trains_on_a_quantised_body(tmp_path):
    graph = Graph()
    graph.proto.CopyFrom(onnx.load(DIGITS_INT8).graph)
    graph.proto.ClearField("output")
    graph.output(networks.linear(graph, "head", "probabilities", 10, 5), ["batch", 5])
    model = airc.compile(graph.save(tmp_path / "model.onnx"), train="head", loss="mse")
    assert model.manifest["weights"]["bytes"] < 1.1 * json_of("info", DIGITS_INT8, "--json")["weights_bytes"]
    losses = [model.train_step(abs(floats(6, 1, 8, 8)), TARGETS, 0.01) for _ in range(10)]
    assert losses == sorted(set(losses), reverse=True)


def test_a_tflite_model_trains(tmp_path):
    tflite_cases.built(tflite_cases.residual_network, np.float32).save(tmp_path / "model.tflite")
    model = airc.compile(tmp_path / "model.tflite", train="/", loss="mse")
    x = floats(*model.inputs[0].shape)
    targets = abs(floats(*model.outputs[0].shape))
    losses = [model.train_step(x, targets, 1e-4) for _ in range(5)]
    (untrained,) = airc.compile(tmp_path / "model.tflite").run({model.inputs[0].name: x}).values()
    assert losses[0] == pytest.approx(np.mean((untrained - targets) ** 2), 1e-4)
    assert losses[-1] < losses[0]


def deep_network(folder):
    graph = Graph()
    x = graph.input("x", [256, 32])
    for layer in range(12):
        x = graph.Tanh(networks.linear(graph, f"layer.{layer}", x, 32, 32))
    graph.output(graph.Identity(x, outputs=["y"]), [256, 32])
    return graph.save(folder / "model.onnx")


@pytest.mark.parametrize("cpu", ["native", "generic"])
@pytest.mark.parametrize("options", [{"train": "/", "loss": "mse", "optimizer": "sgd"}, {"grad": "x"}], ids=str)
def test_a_limit_on_memory_computes_activations_again(tmp_path, options, cpu):
    file, x, y = deep_network(tmp_path), floats(256, 32), floats(256, 32, seed=1)
    words = [f"--{key}={value}" for key, value in (options | {"cpu": cpu}).items()]
    plain = json_of("info", file, *words, "--json")["ram_bytes"]
    limit = int(plain * (0.75 if "train" in options else 0.9))
    assert json_of("info", file, *words, "--max-ram", limit, "--json")["ram_bytes"] <= limit
    with pytest.warns(UserWarning, match="computes activations again"):
        small = airc.compile(file, max_ram=limit, cpu=cpu, checked=True, **options)

    def results(model):
        if "grad" in options:
            return model.vjp(x)[1](y)
        return {"losses": np.array([model.train_step(x, y, 0.1) for _ in range(2)])} | model.trained_weights()

    assert_near(results(small), results(airc.compile(file, cpu=cpu, **options)))
    assert "bytes of RAM, but --max-ram is 4096" in error_of("info", file, *words, "--max-ram", "4K")


def hastened(text, is_early):
    """The program, with the first node that `is_early` picks, and all that it needs, at the start of the update."""
    before, rest = re.split(r'(?<=name="update")', text)
    marker, *lines = rest.splitlines()
    early = next(line for line in lines if is_early(line))
    needed = {early}
    for line in reversed(lines[: lines.index(early)]):
        if any(re.search(rf"{line.split()[0]}\b", user) for user in needed):
            needed.add(line)
    return before + "\n".join([marker, *sorted(lines, key=lambda line: line not in needed)]) + "\n"


def test_the_version_check_catches_an_optimiser_that_runs_too_early(tmp_path):
    model = Perceptron().save(tmp_path / "model.onnx")
    options = ["--train", "/", "--loss", "mse", "--optimizer", "sgd", "--cpu", "generic", "--naive"]
    file = compile_model(model, tmp_path / "emitted", *options, "--emit", "tensor") / "net.air"
    assert manifest(compile_model(file, tmp_path / "good"))["launches"]
    file.write_text(hastened(file.read_text(), lambda line: "= scatter" in line and ": f32[5, 8]" in line))
    passes = "dag,schedule,in-place,plan-memory,check-versions"
    assert re.search("stale read.*has overwritten it", error_of("opt", file, "--passes", passes))
    assert "'head.weight'" in error_of("compile", file, "-o", tmp_path / "bad")


def test_the_dag_of_a_step_is_valid(tmp_path):
    dag = command("dag", DIGITS, "--train", "/", "--loss", "cross-entropy", "--dim", "batch=2").stdout
    (tmp_path / "dag.json").write_text(dag)
    command("dag", "--check", tmp_path / "dag.json")
    assert dag.count('"Conv"') > 2


@pytest.mark.full
def test_the_last_layer_is_fine_tuned_on_a_cortex_m4_in_32_kb(installed, tmp_path):
    require("arm-none-eabi-gcc")
    require("qemu-system-arm")
    project = ROOT / "doc/firmware"
    toolchain = ["--toolchain", project / "cortex-m4.cmake"]
    execute("cmake", "-S", project, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={installed}", *toolchain)
    execute("cmake", "--build", tmp_path, "--target", "trainer")
    images = np.load(DIGIT_SAMPLE) + floats(20, 1, 8, 8) / 10
    (tmp_path / "samples.bin").write_bytes(b"".join((5).to_bytes(8, "little") + image.tobytes() for image in images))
    board = ["qemu-system-arm", "-machine", "mps2-an386", "-display", "none", "-semihosting", "-kernel", "trainer"]
    said = "".join(execute(*board, cwd=tmp_path).stderr for _ in range(2))
    digits = re.findall(r"digit (\d)", said)
    assert (digits[0], digits[-1]) == ("3", "5")

    host, device = (airc.compile(DIGITS, train="classifier.scores", loss="cross-entropy") for _ in range(2))
    for image in [*images, *images]:
        host.train_step(image[None], [5], 0.01)
    device.load_state((tmp_path / "state.bin").read_bytes())
    assert_near(device.trained_weights(), host.trained_weights(), 1e-3)

    options = ["--cpu", "cortex-m4", "--dim", "batch=1", "--train", "classifier.scores", "--loss", "cross-entropy"]
    ram = json_of("info", DIGITS, *options, "--json")["ram_bytes"]
    symbols = execute("arm-none-eabi-nm", "--print-size", tmp_path / "trainer").stdout
    assert int(re.findall(r"(\w+) b ram$", symbols, re.MULTILINE)[0], 16) == ram
    assert ram + int(re.findall(r"stack (\d+)", said)[0]) < 32 * 1024
    assert f"{ram:,}" in (ROOT / "doc/gradients.md").read_text()
