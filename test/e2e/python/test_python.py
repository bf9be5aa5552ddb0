"""The Python package on ONNX models."""

import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import airc
import airc.backend
import driver
import networks
import oracle
from driver import DIGIT_SAMPLE, DIGITS
from graph import Graph, floats
from networks import LOOKUP_INPUTS
from node_suite import DISPUTED, INEXACT, cases_in_scope, is_tensor
from oracle import assert_close, assert_equal, outputs_of

IDS = LOOKUP_INPUTS["ids"]


@pytest.fixture(scope="module")
def lookup(lookup_model):
    return airc.compile(lookup_model, threads=2, dims={"rows": (1, 8)})


def negation(tmp_path, shape, dtype=np.float32):
    graph = Graph()
    graph.output(graph.Neg(graph.input("x", shape, dtype), outputs=["y"]), shape, dtype)
    return graph.save(tmp_path / "model.onnx")


def message_of(function, *arguments, **options):
    with pytest.raises(airc.Error) as caught:
        function(*arguments, **options)
    return str(caught.value)


def test_the_version_is_the_programs():
    assert driver.airc("--version").stdout == f"airc {airc.__version__}\n"


def test_a_model_takes_its_inputs_in_order_by_name_or_as_lists(lookup, lookup_model):
    expected = outputs_of(lookup_model, LOOKUP_INPUTS)
    for scores in (lookup(IDS), lookup(ids=IDS), lookup(IDS.tolist()), lookup.run(LOOKUP_INPUTS)["scores"]):
        assert_close([scores], expected)
    assert lookup.inputs == (airc.Tensor("ids", np.dtype("i8"), ("rows",)),)
    assert lookup.outputs == (airc.Tensor("scores", np.dtype("f4"), ("rows", 5)),)


def test_arrays_as_people_have_them_give_the_same_result(lookup):
    unaligned = np.frombuffer(b"." + IDS.tobytes(), IDS.dtype, offset=1)
    for ids in (np.repeat(IDS, 2)[::2], IDS.astype(">i8"), unaligned):
        assert_equal([lookup(ids)], [lookup(IDS)])
    with pytest.warns(UserWarning, match="input 'ids' is i32; taking it as i64"):
        assert_equal([lookup(IDS.astype("i4"))], [lookup(IDS)])


def test_threads_share_one_model(lookup):
    inputs = [np.arange(rows) for rows in range(1, 9)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda ids: {lookup(ids).tobytes() for _ in range(200)}, inputs))
    assert results == [{lookup(ids).tobytes()} for ids in inputs]


@pytest.mark.parametrize("is_channels_last", [False, True])
def test_nothing_is_copied(tmp_path, is_channels_last):
    attrs = {name: {"memory_format": "channels_last"} for name in "xy" if is_channels_last}
    model = airc.compile(negation(tmp_path, ["n", 64, 64, 64]), attrs=attrs)
    order = (0, 3, 1, 2) if is_channels_last else (0, 1, 2, 3)
    x, y = (floats(4, 64, 64, 64, seed=seed).transpose(order) for seed in (1, 2))
    tracemalloc.start()
    result = model.run({"x": x}, out={"y": y})["y"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result is y
    assert peak < x.nbytes / 20
    assert_equal([y, model(np.asfortranarray(x))], [-x, -x])


def test_a_tensor_may_run_backwards(tmp_path):
    attrs = {name: {"strides": [-2], "storage_offset": 9} for name in "xy"}
    model, x = airc.compile(negation(tmp_path, [5]), attrs=attrs), floats(10)
    assert_equal([model(x[::-2]), model(x[:5])], [-x[::-2], -x[:5]])


def test_an_array_for_an_output_must_fit(tmp_path):
    model, x = airc.compile(negation(tmp_path, ["n"])), floats(4)
    for name, array, cause in [
        ("y", x, "overlaps"),
        ("y", floats(3), "is f32[4], but its array is f32[3]"),
        ("y", floats(8)[::2], "other strides"),
        ("y", np.frombuffer(bytes(16), "f4"), "read-only"),
        ("z", floats(4), "no output 'z'"),
    ]:
        assert cause in message_of(model.run, {"x": x}, out={name: array})
    assert model(floats(0)).shape == (0,)


def test_outputs_have_their_true_shapes_and_types(tmp_path):
    graph = Graph()
    x = graph.input("x", ["n", 2], ml_dtypes.bfloat16)
    graph.outputs(graph.NonZero(graph.Cast(x, to=onnx.TensorProto.FLOAT)), graph.Neg(x), graph.Size(x))
    values = np.array([[0, 1.5], [2, 0], [0, 0]], ml_dtypes.bfloat16)
    outputs = airc.compile(graph.save(tmp_path / "model.onnx"))(values)
    assert_equal(outputs, [np.array([[0, 1], [1, 0]]), -values, np.array(6)])


@pytest.mark.parametrize(
    "inputs",
    [{"ids": np.array([10])}, {"ids": IDS[None]}, {"ids": floats(3)}, {"ids": np.arange(9)}, {"ids": IDS, "x": IDS}],
    ids=["index", "rank", "type", "dimension", "name"],
)
def test_a_wrong_input_has_the_commands_message(lookup, lookup_model, tmp_path, inputs):
    options = [*driver.input_options(driver.save_inputs(inputs, tmp_path)), "--output-dir", tmp_path]
    said = driver.error_of("run", lookup_model, "--dim", "rows=1:8", *options)
    assert f"error: {message_of(lookup.run, inputs)}\n" == said


def test_a_wrong_call_is_refused(lookup):
    assert "missing input 'ids' i64[rows]" in message_of(lookup)
    assert "takes 1 inputs, not 2" in message_of(lookup, IDS, IDS)
    assert "given twice" in message_of(lookup, IDS, ids=IDS)
    assert "is f64[1]" in message_of(lookup, [0.5])


def test_a_failed_compile_has_the_commands_message(tmp_path):
    said = driver.error_of("compile", DIGITS, "-o", tmp_path, "--dim", "batch=1", "--max-ram", "1K")
    message = message_of(airc.compile, DIGITS, dims={"batch": 1}, max_ram="1K")
    assert "error: " + message.replace("\n", "\n       ") + "\n" == said
    assert message_of(airc.compile, b"not a model").startswith("model.onnx: ")
    with pytest.raises(airc.UsageError, match="--cpu"):
        airc.compile(DIGITS, cpu="z80")


def test_a_path_stays_text(lookup_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-o $(ls) 'é.onnx").write_bytes(lookup_model.read_bytes())
    assert airc.info("-o $(ls) 'é.onnx") == airc.info(lookup_model)


def test_a_script_for_onnx_runtime_runs_unchanged(lookup_model):
    def script(runtime, source):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 2
        options.log_severity_level = 3
        session = runtime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        interface = [(value.name, value.type, value.shape) for value in session.get_inputs() + session.get_outputs()]
        feeds = {session.get_inputs()[0].name: IDS}
        return interface, session.run(None, feeds) + session.run(["scores"], feeds)

    interface, expected = script(oracle.onnxruntime, lookup_model)
    for source in (lookup_model, lookup_model.read_bytes()):
        found, outputs = script(airc, source)
        assert found == interface
        assert_close(outputs, expected)


def test_a_session_compiles_again_for_a_new_shape_or_default(tmp_path):
    graph = Graph()
    scale = graph.input(graph.initializer(np.float32([2]), "scale"), [1])
    graph.outputs(graph.Mul(graph.Reshape(graph.input("x", ["n"]), graph.input("shape", [2], np.int64)), scale))
    path = graph.save(tmp_path / "model.onnx")
    session, x = airc.InferenceSession(path), floats(6)
    assert [value.name for value in session.get_inputs() + session.get_overridable_initializers()] == [
        "x",
        "shape",
        "scale",
    ]
    for shape, more in [([2, 3], {}), ([3, 2], {}), ([2, 3], {"scale": np.float32([5])}), ([2, 3], {})]:
        feeds = {"x": x, "shape": np.array(shape), **more}
        assert_equal(session.run(None, feeds), outputs_of(path, feeds))
    assert "Reshape" in message_of(session.run, None, {"x": x, "shape": np.array([-1, -1])})


def test_a_session_refuses_a_missing_operator_at_once(tmp_path):
    assert "StringConcat" in message_of(airc.InferenceSession, networks.control_flow().save(tmp_path / "model.onnx"))


@pytest.mark.parametrize("index", range(12))
def test_the_backend_passes_a_sample_of_the_node_cases(index):
    sound = [case for case in cases_in_scope() if case.name not in INEXACT | DISPUTED]
    graphs = {case: onnx.load(case / "model.onnx").graph for case in random.Random(1).sample(sound, 20)}
    case = [case for case, graph in graphs.items() if all(map(is_tensor, [*graph.input, *graph.output]))][index]
    inputs, expected = (
        [numpy_helper.to_array(onnx.load_tensor(file)) for file in sorted(case.glob(f"test_data_set_0/{side}_*.pb"))]
        for side in ("input", "output")
    )
    for got, wanted in zip(airc.backend.run_model(onnx.load(case / "model.onnx"), inputs), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-7, strict=True)


def test_the_backend_runs_a_node_and_only_on_the_cpu():
    x = floats(2, 3)
    assert_equal([airc.backend.run_node(helper.make_node("Sub", ["a", "b"], ["c"]), [x, 2 * x])["c"]], [-x])
    assert [airc.backend.supports_device(device) for device in ("CPU", "CUDA:0")] == [True, False]


def test_tags_and_the_profile_are_the_commands_json(lookup_model):
    assert airc.tags(lookup_model, module=["head"]) == driver.json_of("tags", lookup_model, "--module", "head")
    assert airc.deps(lookup_model) == driver.json_of("deps", lookup_model, "--json")
    assert airc.lineage(lookup_model, "scores") == driver.json_of("lineage", lookup_model, "scores", "--json")
    profile = airc.profile(DIGITS, {"image": np.load(DIGIT_SAMPLE)}, iterations=3)
    assert (profile["format"], profile["iterations"]) == ("airc-profile", 3)
    assert "/features/conv2" in [module["path"] for module in profile["modules"]]


def test_an_extracted_module_is_a_model(lookup_model, tmp_path):
    part = airc.extract(lookup_model, tmp_path / "part.onnx", module="embed")
    assert part == airc.extract(lookup_model, module="embed") == (tmp_path / "part.onnx").read_bytes()
    assert_equal([airc.compile(part)(IDS)], outputs_of(part, LOOKUP_INPUTS))
