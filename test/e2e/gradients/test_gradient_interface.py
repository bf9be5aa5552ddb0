"""What --grad and --jacobian give in C, in Python and in the reports."""

import re
from pathlib import Path

import numpy as np
import pytest

import airc
import gpu
import networks
from differences import run_gradients
from driver import DIGITS, compile_model, error_of, execute, json_of, make, manifest, require
from driver import airc as command
from graph import Graph, floats
from perceptron import Perceptron, assert_near

EVERYTHING = ["--grad", "x", "--jacobian", "x", "--train", "/", "--loss", "cross-entropy"]
X, SEED = floats(3, 4), floats(3, 5, seed=1)


@pytest.fixture
def model(tmp_path):
    return Perceptron().save(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("compiler", "options"), [("gcc", ["--cpu", "generic"]), ("gcc", ["--checked"]), ("clang", ["--cpu", "generic"])]
)
def test_the_c_interface_catches_stale_values_and_foreign_states(model, tmp_path, compiler, options):
    require(compiler)
    folder = compile_model(model, tmp_path / "out", *EVERYTHING, "--embed-weights", *options)
    flags = command("flags", *options * ("--cpu" in options)).stdout.split()
    flags += ["-std=c99", "-pedantic"] * ("generic" in options)
    flags += ["-fopenmp", "-DAIRC_MIN_TASKS=0", "-fsanitize=address,undefined"] * (compiler == "gcc")
    sources = [Path(__file__).with_name("gradient_user.c"), folder / "net.c"]
    execute(compiler, *flags, "-Wall", "-Wextra", "-Werror", f"-I{folder}", *sources, "-lm", "-o", tmp_path / "user")
    assert execute(tmp_path / "user").stderr == ""


def test_the_generated_program_still_runs_the_model(model, tmp_path):
    folder = make(compile_model(model, tmp_path / "out", *EVERYTHING), "net", "CFLAGS=-O0")
    np.save(tmp_path / "x.npy", X)
    execute(folder / "net", "--weights", folder / "net.weights", "--output-dir", tmp_path, tmp_path / "x.npy")
    assert_near({"y": np.load(tmp_path / "output_0.npy")}, {"y": Perceptron().scores(X)})


def test_requires_grad_alone_adds_no_function(model, tmp_path):
    folder = compile_model(model, tmp_path / "out", "--attr", "x:requires_grad=true")
    assert "net_backward(" not in (folder / "net.h").read_text()
    assert manifest(folder)["saved"]


@pytest.mark.parametrize("level", ["tensor", "dag", "loop"])
def test_a_differentiated_program_survives_an_air_file(model, tmp_path, level):
    direct = compile_model(model, tmp_path / "direct", *EVERYTHING)
    emitted = compile_model(model, tmp_path / "emitted", *EVERYTHING, "--emit", level)
    again = compile_model(emitted / "net.air", tmp_path / "again")
    for name in ("net.h", "net.c", "net.weights"):
        assert (again / name).read_bytes() == (direct / name).read_bytes(), name


def test_each_run_in_python_keeps_its_own_backward_pass(model):
    network = Perceptron()
    compiled = airc.compile(model, grad=["x", *network.weights])
    runs = [(x, *compiled.vjp(x)) for x in (X, floats(3, 4, seed=5))]
    compiled(floats(9, 4))
    for x, y, backward in runs * 2:
        assert_near({"y": y}, {"y": network.scores(x)})
        gradients = backward(SEED)
        assert list(gradients) == ["x", *network.weights]
        assert_near(gradients, network.gradients(x, SEED))
    with pytest.raises(airc.Error, match=r"'cotangent:y' is f32\[2, 5\], but must be f32\[3, 5\]"):
        backward(SEED[:2])
    with pytest.raises(airc.Error, match="compiled without `jacobian`"):
        compiled.jacobian(X)


def test_a_training_step_makes_a_backward_pass_stale(model):
    compiled = airc.compile(model, grad="x", train="head", loss="mse")
    _, backward = compiled.vjp(X)
    compiled.train_step(X, SEED, 0.1)
    with pytest.raises(airc.Error, match="weights that have changed"):
        backward(SEED)


def test_a_jacobian_has_a_row_for_each_element_of_the_output(model, tmp_path):
    rows = [Perceptron().gradients(X, seed.reshape(3, 5))["x"] for seed in np.eye(15)]
    expected = {"y": np.reshape(rows, (3, 5, 3, 4))}
    assert_near({"y": airc.compile(model, jacobian="x", threads=2).jacobian(X)}, expected)
    np.save(tmp_path / "x.npy", X)
    for options, env in [(["--reference"], {}), (gpu.CUDA, gpu.stand_in())]:
        given = ["--input", "x=x.npy", "--output-dir", ".", *options]
        command("run", model, "--jacobian", "x", *given, cwd=tmp_path, env=env)
        assert_near({"y": np.load(tmp_path / "jacobian_0.npy")}, expected)


def test_jacobians_of_several_tensors_come_by_name(tmp_path):
    graph = Graph()
    a, b = graph.input("a", [2]), graph.input("b", [2])
    graph.outputs(graph.Mul(a, b, outputs=["product"]), graph.Exp(a, outputs=["power"]))
    jacobians = airc.compile(graph.save(tmp_path / "model.onnx"), jacobian=["a", "b"]).jacobian([0.0, 1.0], [2.0, 3.0])
    expected = {"product:a": [2, 3], "product:b": [0, 1], "power:a": [1, np.e], "power:b": [0, 0]}
    assert list(jacobians) == list(expected)
    assert_near(jacobians, {name: np.diag(values) for name, values in expected.items()})


@pytest.mark.parametrize("strides", ["1,batch", "9,2", "0,1"])
def test_an_input_with_strides_has_a_row_major_gradient(model, strides):
    x = np.tile(X[:1], (3, 1))
    gradients = run_gradients(model, {"x": x}, ["x", "hidden.weight"], {"y": SEED}, "--attr", f"x:strides={strides}")
    assert_near(dict(zip(["x", "hidden.weight"], gradients, strict=True)), Perceptron().gradients(x, SEED))


@pytest.mark.parametrize("cpu", ["native", "generic"])
def test_a_model_of_halves_has_gradients_of_halves(tmp_path, cpu):
    network, x, seed = Perceptron(dtype=np.float16), X.astype("f2"), SEED.astype("f2")
    _, backward = airc.compile(network.save(tmp_path / "model.onnx"), grad=["x", "head.weight"], cpu=cpu).vjp(x)
    gradients = backward(seed)
    assert [array.dtype for array in gradients.values()] == ["f2", "f2"]
    assert_near(gradients, network.gradients(x, seed), 3e-3)


@pytest.mark.parametrize(("weights", "tolerance", "share"), [("f16", 1e-3, 0.6), ("q8", 2e-2, 0.35)])
def test_frozen_layers_keep_their_format(tmp_path, weights, tolerance, share):
    network, x, seed = Perceptron((64, 128, 96)), floats(3, 64), floats(3, 96)
    model = network.save(tmp_path / "model.onnx")
    packed, plain = airc.compile(model, grad="x", weights=weights), airc.compile(model, grad="x")
    assert_near(packed.vjp(x)[1](seed), network.gradients(x, seed), tolerance)
    assert packed.manifest["weights"]["bytes"] < share * plain.manifest["weights"]["bytes"]


def test_what_has_no_gradient_is_an_error_that_names_it(model, tmp_path):
    def refusal(file, *options):
        return error_of("compile", file, "-o", tmp_path / "out", *options)

    graph = Graph()
    with graph.module("coarse"):
        graph.outputs(graph.DequantizeLinear(graph.QuantizeLinear(graph.input("x", [4]), 0.5), 0.5))
    assert re.search("QuantizeLinear .* in /coarse", refusal(graph.save(tmp_path / "coarse.onnx"), "--grad", "x"))
    assert "'head.weight'" in refusal(model, "--grad", "head.weights")
    assert "given twice" in refusal(model, "--grad", "x", "--grad", "x")
    assert "only floats have gradients" in refusal(networks.lookup().save(tmp_path / "lookup.onnx"), "--grad", "ids")
    assert "'tail'" in refusal(model, "--train", "tail", "--loss", "mse")
    assert not (tmp_path / "out").exists()


@pytest.mark.full
@pytest.mark.parametrize("options", [["--grad", "image"], ["--train", "/", "--loss", "cross-entropy"]])
def test_reports_charge_the_backward_pass_to_its_modules(options):
    sizes = ["--dim", "batch=4", *options]
    conv = {module["path"]: module for module in json_of("info", DIGITS, *sizes, "--json")["modules"]}
    assert conv["/features/conv2"]["backward_flops"] >= 2 * 4 * 64 * 32 * 16 * 9
    profile = json_of("profile", DIGITS, *sizes, "--iterations", 3, "--json")
    module = next(module for module in profile["modules"] if module["path"] == "/features/conv2")
    assert 0 < module["backward_ms"] < module["ms"]
    checks = json_of("verify", DIGITS, *sizes, "--json")["modules"]
    assert all(check["passed"] for check in checks)
    assert {check["pass"] for check in checks if check["module"] == "/features/conv2"} == {"forward", "backward"}


def test_verify_names_the_module_whose_backward_pass_makes_a_nan(tmp_path):
    graph = Graph()
    with graph.module("square"):
        x = graph.Mul(graph.input("x", [4]), "x")
    with graph.module("root"):
        graph.outputs(graph.Sqrt(x))
    np.save(tmp_path / "x.npy", np.zeros(4, "f4"))
    options = ["--grad", "x", "--input", f"x={tmp_path / 'x.npy'}"]
    assert (
        "the backward pass of /square" in command("verify", graph.save(tmp_path / "m.onnx"), *options, status=1).stdout
    )
