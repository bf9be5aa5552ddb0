"""Bad input gives one clear error and exit status 1, and leaves an earlier output folder as it was."""

import re
import zipfile

import numpy as np
import onnx
import pytest

from driver import DIGIT_SAMPLE, DIGITS, airc, contents, error_of, input_options, save_inputs
from graph import Graph, floats


@pytest.fixture
def refuse(tmp_path):
    """Runs a command, up to its output option, that must fail. Returns the error, without the folder's own name."""

    def run(*command, **options):
        parent = tmp_path / "outputs"
        earlier = parent / "earlier"
        earlier.mkdir(parents=True, exist_ok=True)
        for name in ("model.c", "model.weights", "Makefile", "output_0.npy"):
            (earlier / name).write_text(f"the earlier {name}")
        before = contents(parent)
        error = error_of(*command, earlier, **options)
        error_of(*command, parent / "new", **options)
        assert contents(parent) == before
        assert list(parent.iterdir()) == [earlier]
        return error.replace(str(tmp_path), "")

    return run


def write_checkpoint(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02}.")


LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 90387606\n"
BAD_FILES = {
    "missing": (lambda _: None, "no such file|not found|does not exist"),
    "empty": (lambda path: path.touch(), "empty"),
    "truncated": (lambda path: path.write_bytes(DIGITS.read_bytes()[:40000]), "truncated"),
    "text": (lambda path: path.write_text("These are my notes on the model.\n"), "not an ONNX"),
    "npy": (lambda path: path.write_bytes(DIGIT_SAMPLE.read_bytes()), "not an ONNX"),
    "lfs": (lambda path: path.write_text(LFS_POINTER), "Git LFS"),
    "pt": (write_checkpoint, "PyTorch"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_file_that_is_no_model_is_named_for_what_it_is(refuse, tmp_path, kind):
    write, cause = BAD_FILES[kind]
    model = tmp_path / ("bad.pt" if kind == "pt" else "bad.onnx")
    write(model)
    error = refuse("compile", model, "-o")
    assert model.name in error
    assert re.search(cause, error, re.IGNORECASE)
    for command in ("info", "bench"):
        assert model.name in error_of(command, model)


def test_a_model_cut_anywhere_is_refused(lookup_model, tmp_path):
    whole = lookup_model.read_bytes()
    for size in range(1, len(whole), 97):
        (tmp_path / "cut.onnx").write_bytes(whole[:size])
        error_of("compile", tmp_path / "cut.onnx", "-o", tmp_path / "out")


@pytest.mark.parametrize(
    ("operator", "operand", "shown"),
    [("MatMul", floats(7, 2), "[7, 2]"), ("Add", floats(5), "[5]"), ("Reshape", [5, 5], "[5, 5]")],
)
def test_a_shape_mismatch_names_the_operation_and_the_shapes(refuse, tmp_path, operator, operand, shown):
    graph = Graph()
    with graph.module("encoder/layer.0"):
        graph.output(graph.node(operator, graph.input("x", [3, 4]), operand))
    error = refuse("compile", graph.save(tmp_path / "bad.onnx"), "-o")
    for part in ("bad.onnx", f"/encoder/layer.0/{operator}", "[3, 4]", shown):
        assert part in error


def test_unsupported_operators_are_all_listed_at_once(refuse, tmp_path):
    graph = Graph()
    x = graph.Frobnicate(graph.input("x", [4]), domain="com.example")
    x = graph.Twiddle(graph.Relu(graph.StringNormalizer(x)), domain="com.example")
    graph.output(x)
    error = refuse("compile", graph.save(tmp_path / "bad.onnx"), "-o")
    assert [name for name in ("Frobnicate", "StringNormalizer", "Twiddle") if name not in error] == []
    assert "Relu" not in error


def test_an_undefined_tensor_is_named(refuse, tmp_path):
    graph = Graph()
    graph.output(graph.Add(graph.input("x", [4]), "phantom"))
    assert "phantom" in refuse("compile", graph.save(tmp_path / "bad.onnx"), "-o")


def test_a_cycle_is_refused(refuse, tmp_path):
    graph = Graph()
    graph.output(graph.Relu(graph.Add(graph.input("x", [4]), "y"), outputs=["y"]))
    assert "cycle" in refuse("compile", graph.save(tmp_path / "bad.onnx"), "-o")


def test_an_initializer_with_too_few_bytes_is_named(refuse, tmp_path):
    graph = Graph()
    graph.output(graph.Add(graph.input("x", [4]), graph.initializer(floats(4), "offsets")))
    graph.proto.initializer[0].raw_data = bytes(12)
    assert "offsets" in refuse("compile", graph.save(tmp_path / "bad.onnx"), "-o")


@pytest.mark.parametrize("fault", ["missing", "short", "parent", "absolute", "symlink"])
def test_external_data_must_be_whole_and_inside_the_folder(refuse, tmp_path, fault):
    folder = tmp_path / "model"
    folder.mkdir()
    outside = tmp_path / "tensors.bin"
    outside.write_bytes(bytes(16))
    if fault == "short":
        (folder / "tensors.bin").write_bytes(bytes(12))
    if fault == "symlink":
        (folder / "tensors.bin").symlink_to(outside)
    location = {"parent": "../tensors.bin", "absolute": str(outside)}.get(fault, "tensors.bin")

    graph = Graph()
    tensor = graph.proto.initializer.add(name="w", dims=[4], data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    tensor.external_data.add(key="length", value="16")
    graph.output(graph.Add(graph.input("x", [4]), "w"))
    assert "tensors.bin" in refuse("compile", graph.save(folder / "bad.onnx"), "-o")


@pytest.mark.parametrize(
    ("inputs", "parts"),
    [
        pytest.param({}, ["image"], id="none"),
        pytest.param({"picture": floats(1, 1, 8, 8)}, ["picture", "image"], id="name"),
        pytest.param({"image": floats(1, 1, 8, 8).astype(np.int64)}, ["image", "f32", "i64"], id="type"),
        pytest.param({"image": floats(8, 8)}, ["image", "[8, 8]"], id="rank"),
        pytest.param({"image": floats(1, 1, 8, 9)}, ["image", "[1, 1, 8, 9]"], id="size"),
    ],
)
def test_an_input_that_does_not_fit_is_explained(refuse, tmp_path, inputs, parts):
    error = refuse("run", DIGITS, *input_options(save_inputs(inputs, tmp_path)), "--output-dir")
    assert [part for part in parts if part not in error] == []


@pytest.mark.parametrize("suffix", [".npy", ".pb"])
@pytest.mark.parametrize("fault", ["missing", "empty", "text", "truncated"])
def test_a_broken_input_file_is_named(refuse, tmp_path, fault, suffix):
    tensor = onnx.numpy_helper.from_array(np.load(DIGIT_SAMPLE)).SerializeToString()
    whole = DIGIT_SAMPLE.read_bytes() if suffix == ".npy" else tensor
    file = tmp_path / f"sample{suffix}"
    if fault != "missing":
        file.write_bytes({"empty": b"", "text": b"one, two, three\n", "truncated": whole[:-10]}[fault])
    assert file.name in refuse("run", DIGITS, "--input", f"image={file}", "--output-dir")


def test_inputs_that_disagree_on_a_dimension_are_refused(refuse, tmp_path):
    graph = Graph()
    graph.output(graph.Add(graph.input("x", ["batch", 2]), graph.input("y", ["batch", 2])))
    files = save_inputs({"x": floats(3, 2), "y": floats(4, 2)}, tmp_path)
    assert "batch" in refuse("run", graph.save(tmp_path / "add.onnx"), *input_options(files), "--output-dir")


def test_an_index_out_of_range_is_an_error(refuse, lookup_model, tmp_path):
    files = save_inputs({"ids": np.array([10])}, tmp_path)
    assert "index" in refuse("run", lookup_model, *input_options(files), "--output-dir")


def test_an_unknown_dimension_is_answered_with_the_known_ones(refuse):
    error = refuse("compile", DIGITS, "--dim", "bacth=1", "-o")
    assert "bacth" in error
    assert "batch" in error


def test_a_missing_c_compiler_is_named(refuse):
    command = ["run", DIGITS, "--input", f"image={DIGIT_SAMPLE}", "--output-dir"]
    assert "absent-cc" in refuse(*command, env={"CC": "absent-cc"})


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["transmogrify"],
        ["compile"],
        ["compile", DIGITS],
        ["compile", DIGITS, "-o", "out", "--fast"],
        ["compile", DIGITS, "-o", "out", "--cpu", "z80"],
    ],
    ids=["nothing", "command", "no-model", "no-folder", "option", "choice"],
)
def test_wrong_usage_exits_with_2(tmp_path, arguments):
    result = airc(*arguments, status=2, cwd=tmp_path)
    assert result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["Makefile", "main.c", "net.h"])
def test_a_file_of_the_users_own_is_not_replaced(lookup_model, tmp_path, name):
    (tmp_path / name).write_text("mine\n")
    assert name in error_of("compile", lookup_model, "-o", tmp_path, "--name", "net")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine\n")]
