"""--attr, --checked and metadata, from the command line to the manifest and the running code."""

import ctypes
import json

import numpy as np
import onnx
import pytest

import networks
from airc._library import Context
from driver import DIGITS, STRICT_CFLAGS, airc, compile_model, error_of, make, manifest, require, run_model, run_program
from graph import Graph, floats
from oracle import assert_close, assert_equal, outputs_of


def attrs(*words):
    return [part for word in words for part in ("--attr", word)]


def call(folder, arrays, dims=()):
    """Runs the library on the memory of the arrays, and returns the workspace."""
    library = ctypes.CDLL(str(make(folder, "libnet.so", f"CFLAGS={STRICT_CFLAGS}") / "libnet.so"))
    library.net_workspace_size.restype = ctypes.c_size_t
    sizes = np.array(dims, np.int64)
    weights = np.fromfile(folder / "net.weights", np.uint8)
    workspace = np.full(library.net_workspace_size(sizes.ctypes, 2), 0xFF, np.uint8)
    context = Context(weights.ctypes.data, weights.size, workspace.ctypes.data, workspace.size, sizes.ctypes.data, 2)
    assert library.net_run(ctypes.byref(context), *[array.ctypes for array in arrays]) == 0
    return workspace


@pytest.fixture
def dense(tmp_path):
    graph = Graph()
    hidden = graph.Tanh(
        graph.MatMul(graph.input("x", ["rows", 20]), graph.weight(20, 20, scale=0.3)), outputs=["hidden"]
    )
    shifted = graph.Add(hidden, 1.0, outputs=["shifted"])
    graph.output(graph.MatMul(graph.Sin(shifted), graph.weight(20, 20), outputs=["y"]))
    return graph.save(tmp_path / "model.onnx")


@pytest.fixture
def convolutions(tmp_path):
    graph = Graph()
    x = graph.Relu(graph.Conv(graph.input("x", ["batch", 5, 9, 7]), graph.weight(24, 5, 3, 3), pads=[1] * 4))
    graph.output(graph.Conv(x, graph.weight(17, 24, 1, 1), outputs=["y"]))
    return graph.save(tmp_path / "model.onnx")


STRIDED = {
    "transposed": (["x:strides=1,rows"], (20, 13), lambda base: base.T),
    "sliced": (["x:strides=50,2", "x:storage_offset=3"], (13, 50), lambda base: base[:, 3:43:2]),
    "reversed": (["x:strides=-20,-1", "x:storage_offset=rows*20-1"], (13, 20), lambda base: base[::-1, ::-1]),
    "broadcast": (["x:strides=0,1"], (1, 20), lambda base: np.broadcast_to(base, (13, 20))),
}


@pytest.mark.parametrize("layout", STRIDED)
def test_a_strided_input_is_read_where_it_lies(dense, tmp_path, layout):
    words, base_shape, view = STRIDED[layout]
    base, y = floats(*base_shape), np.zeros((13, 20), np.float32)
    folder = compile_model(dense, tmp_path / "out", *attrs(*words))
    call(folder, [base, y], [13])
    inputs = {"x": np.ascontiguousarray(view(base))}
    expected = outputs_of(dense, inputs)
    assert_close([y], expected)
    assert manifest(folder)["inputs"][0]["is_contiguous"] is False
    assert len(manifest(folder)["launches"]) == len(manifest(compile_model(dense, tmp_path / "plain"))["launches"])
    assert_close(run_model(dense, inputs, *attrs(*words)), expected)
    assert_close(run_program(make(folder, "net"), inputs), expected)


def test_a_strided_output_leaves_its_gaps_alone(dense, tmp_path):
    x, base = floats(6, 20), np.full((6, 32), 7, np.float32)
    call(compile_model(dense, tmp_path / "out", *attrs("y:strides=32,1", "y:storage_offset=4")), [x, base], [6])
    assert_close([base[:, 4:24]], outputs_of(dense, {"x": x}))
    assert (np.delete(base, np.s_[4:24], axis=1) == 7).all()


def test_channels_last_at_the_boundary_saves_the_transpose(convolutions, tmp_path):
    options = attrs("x:memory_format=channels_last", "y:memory_format=channels_last")
    folder = compile_model(convolutions, tmp_path / "out", *options)
    x, y = floats(2, 9, 7, 5), np.zeros((2, 9, 7, 17), np.float32)
    call(folder, [x, y], [2])
    inputs = {"x": np.ascontiguousarray(x.transpose(0, 3, 1, 2))}
    assert_close([y.transpose(0, 3, 1, 2)], outputs_of(convolutions, inputs))
    assert_close(run_program(make(folder, "net"), inputs), outputs_of(convolutions, inputs))
    launches = manifest(folder)["launches"]
    assert [launch["shape"][-1] for launch in launches] == [5, 24, 17]
    assert len(manifest(compile_model(convolutions, tmp_path / "plain"))["launches"]) == len(launches) + 1


def test_a_boundary_can_be_quantised(tmp_path):
    graph = Graph()
    graph.output(graph.Mul(graph.input("x", [6]), 3.0, outputs=["y"]))
    options = attrs("x:dtype=u8", "x:scale=0.25", "x:zero_point=100", "y:dtype=i8", "y:scale=0.5", "y:zero_point=-1")
    x = np.array([0, 99, 100, 101, 103, 255], np.uint8)
    expected = np.clip(np.rint((x.astype(int) - 100) * 0.75 / 0.5) - 1, -128, 127).astype(np.int8)
    assert_equal(run_model(graph.save(tmp_path / "model.onnx"), {"x": x}, *options), [expected])


def test_what_a_backward_pass_reads_is_intact_where_the_manifest_says(dense, tmp_path):
    folder = compile_model(dense, tmp_path / "out", "--dim", "rows=9", *attrs("x:requires_grad=true"))
    listed = manifest(folder)
    assert listed["outputs"][0]["requires_grad"] is True
    saved = {entry["name"]: entry["workspace_offset"] for entry in listed["saved"]}
    assert set(saved) == {"hidden", "shifted"}
    x, y = floats(9, 20), np.zeros((9, 20), np.float32)
    workspace = call(folder, [x, y])
    hidden = np.tanh(x @ onnx.numpy_helper.to_array(onnx.load(dense).graph.initializer[0]))
    found = [workspace[saved[name] :][: hidden.nbytes].view(np.float32).reshape(9, 20) for name in sorted(saved)]
    assert_close(found, [hidden, hidden + 1])


def test_the_manifest_names_the_values_that_have_no_buffer(dense, tmp_path):
    listed = manifest(compile_model(dense, tmp_path / "out", *attrs("x:named_dims=token,feature")))
    assert {"hidden", "shifted"} <= set(listed["launches"][0]["lazy"])
    assert listed["saved"] == []
    assert listed["outputs"][0]["named_dims"] == ["token", None]


def test_a_device_chooses_the_target(dense, tmp_path):
    folder = compile_model(dense, tmp_path / "out", *attrs("x:device=cuda:1"))
    assert {launch["device"] for launch in manifest(folder)["launches"]} == {"cuda:1"}
    assert "#define NET_CUDA_DEVICE 1" in (folder / "net.h").read_text()
    assert (folder / "net.cu").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--target", "c", *attrs("x:device=cuda")], "needs --target cuda"),
        (attrs("x:device=cuda:0", "y:device=cuda:1"), "no transfer"),
        (attrs("y:strides=0,1"), "two elements one"),
        (attrs("x:strides=-20,1"), "storage_offset"),
        (attrs("z:device=cpu"), "no input or output 'z'"),
    ],
)
def test_attributes_that_cannot_hold_are_refused(dense, tmp_path, options, cause):
    assert cause in error_of("compile", dense, "-o", tmp_path / "out", *options)


def test_a_transfer_becomes_a_copy_between_host_and_device(tmp_path):
    (tmp_path / "net.air").write_text("""air 1
        entry {
          %x = param sym="x" : f32[-1]<device=cpu, pin_memory>
          %d = transfer %x : f32[*]<device=cuda:0>
          %e = exp %d
          %h = transfer %e : f32[*]<device=cpu>
          result %h sym="y"
        }""")
    folder = compile_model(tmp_path / "net.air", tmp_path / "out", "--checked")
    assert [launch["kind"] for launch in manifest(folder)["launches"]] == ["Transfer", "Elementwise", "Transfer"]
    require("nvcc")
    assert (make(folder, "net") / "net").exists()


def test_metadata_reaches_the_manifest_through_every_pass(tmp_path):
    model = onnx.load(networks.Bert(11).save(tmp_path / "model.onnx"))
    for index, node in enumerate(model.graph.node):
        onnx.helper.set_metadata_props(node, {"node": str(index)})
    for tensor in (*model.graph.initializer, *model.graph.input, *model.graph.output):
        onnx.helper.set_metadata_props(tensor, {"tensor": tensor.name})
    onnx.helper.set_metadata_props(model, {"author": 'a "b" */', "origin": "here"})
    onnx.save(model, tmp_path / "model.onnx")
    emitted = compile_model(tmp_path / "model.onnx", tmp_path / "emitted", "--emit", "dag")
    listed = manifest(compile_model(emitted / "net.air", tmp_path / "out"))

    def values(entry, key):
        found = entry.get("attributes", {}).get(key, [])
        return set(found if isinstance(found, list) else [found])

    assert listed["attributes"] == {"author": 'a "b" */', "onnx_origin": "here"}
    for launch in listed["launches"]:
        assert {str(operation["id"]) for operation in launch["operations"]} <= values(launch, "node")
    for tensor in listed["inputs"] + listed["outputs"]:
        assert tensor["name"] in values(tensor, "tensor")
    entries = listed["launches"] + listed["weights"]["tensors"]
    assert {tensor.name for tensor in model.graph.initializer} <= set().union(*(values(e, "tensor") for e in entries))


def test_checked_code_gives_the_same_results_and_other_code_has_no_counters(tmp_path):
    model, inputs = networks.ResNet().save(tmp_path / "model.onnx"), {"x": floats(2, 3, 33, 29)}
    checked = make(compile_model(model, tmp_path / "checked", "--checked"), "net", f"CFLAGS={STRICT_CFLAGS}")
    assert any(launch["in_place"] for launch in manifest(checked)["launches"])
    assert_close(run_program(checked, inputs, threads=2), outputs_of(model, inputs))
    assert "airc_storage" in (checked / "net.c").read_text()
    assert "airc_storage" not in (compile_model(model, tmp_path / "plain") / "net.c").read_text()


def test_info_shows_the_plan_beside_its_lower_bound():
    command = ["info", DIGITS, "--dim", "batch=1", "--cpu", "generic"]
    workspace = json.loads(airc(*command, "--json").stdout)["workspace"]
    # The second convolution reads 16 padded channels of 10x10, and writes 32 of 8x8.
    assert workspace["lower_bound"] == 4 * (16 * 10 * 10 + 32 * 8 * 8)
    assert f"{workspace['bytes']} bytes (lower bound {workspace['lower_bound']})" in airc(*command).stdout


@pytest.mark.parametrize("option", [("--dim", "rows=3"), ("--shape", "x=3x20")], ids=["dim", "shape"])
def test_strides_may_name_a_dimension_that_is_fixed(dense, tmp_path, option):
    folder = compile_model(dense, tmp_path / "out", *option, *attrs("x:strides=1,rows", "x:dtype=float16"))
    assert [manifest(folder)["inputs"][0][key] for key in ("strides", "dtype")] == [[1, 3], "f16"]


def test_a_key_that_is_no_tensor_attribute_is_noted_and_kept(dense, tmp_path):
    result = airc("compile", dense, "-o", tmp_path, "--name", "net", *attrs("x:memory_fromat=channels_last"))
    assert "'memory_fromat' is not a tensor attribute" in result.stderr
    assert manifest(tmp_path)["inputs"][0]["attributes"] == {"memory_fromat": "channels_last"}


@pytest.mark.parametrize("options", [["--naive"], ["--dim", "rows=1"], attrs("x:device=cpu")])
def test_options_that_come_too_late_for_a_dump_are_refused(dense, tmp_path, options):
    dump = compile_model(dense, tmp_path / "dump", "--emit", "dag") / "net.air"
    assert options[0] in error_of("compile", dump, "-o", tmp_path / "out", *options)


def test_an_output_of_symbolic_height_and_width_can_be_channels_last(tmp_path):
    graph = Graph()
    graph.output(graph.Conv(graph.input("x", [1, 3, "h", "w"]), graph.weight(4, 3, 3, 3), outputs=["y"]))
    model, inputs = graph.save(tmp_path / "model.onnx"), {"x": floats(1, 3, 7, 6)}
    assert_close(run_model(model, inputs, *attrs("y:memory_format=channels_last")), outputs_of(model, inputs))
