"""Scripts for ONNX Runtime, each run on it and on airc."""

import json
import pickle
import queue
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

import airc
from graph import Graph, floats
from oracle import onnxruntime

X = floats(3, 2)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = Graph()
    x = graph.input("x", ["rows", 2])
    graph.output(graph.Mul(x, graph.initializer(np.float32([2, 4]), "scale"), outputs=["y"]), ["rows", 2])
    graph.output(graph.Neg(x, outputs=["z"]), ["rows", 2])
    graph.proto.doc_string = "of the graph"
    proto = graph.model()
    proto.producer_name, proto.domain, proto.doc_string, proto.model_version = "tests", "org.example", "of the model", 7
    onnx.helper.set_model_props(proto, {"labels": "a,b"})
    path = tmp_path_factory.mktemp("session") / "model.onnx"
    onnx.save(proto, path)
    return str(path)


def fails(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except Exception:
        return True
    return False


def configuring(ort, model):
    ort.set_default_logger_severity(2)
    ort.set_default_logger_verbosity(0)
    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    for name in dir(onnxruntime.SessionOptions):
        if isinstance(getattr(onnxruntime.SessionOptions, name), property):
            yield name, getattr(getattr(options, name), "name", getattr(options, name))
    for kind in (ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder):
        yield {name: int(value) for name, value in kind.__members__.items()}
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    options.intra_op_num_threads, options.inter_op_num_threads, options.enable_mem_pattern = 2, 1, False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    yield options.get_session_config_entry("session.intra_op.allow_spinning")
    yield fails(options.get_session_config_entry, "absent"), fails(options.add_session_config_entry, "key", 1)
    providers = [("CPUExecutionProvider", {})]
    session = ort.InferenceSession(model, sess_options=options, providers=providers, disabled_optimizers=["GeluFusion"])
    session.set_providers(["CPUExecutionProvider"])
    session.disable_fallback()
    yield ort.get_device(), session.get_providers(), session.get_provider_options(), session.end_profiling()
    yield session.get_session_options().intra_op_num_threads, fails(ort.set_default_logger_severity, 7)
    about = session.get_modelmeta()
    yield {name: getattr(about, name) for name in dir(onnxruntime.ModelMetadata) if name[0] != "_"}

    run = ort.RunOptions()
    run.log_severity_level, run.logid = 4, "first"
    run.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    yield session.run(["z", "y"], {"x": X}, run), run.get_run_config_entry("memory.enable_memory_arena_shrinkage")
    run.terminate = True
    yield fails(session.run, None, {"x": X}, run)
    answers = queue.Queue()
    session.run_async(["y"], {"x": X}, lambda *answer: answers.put(answer), "mine")
    yield answers.get(timeout=600)


def fixing_a_dimension(ort, model):
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.add_free_dimension_override_by_name("rows", 3)
    options.add_free_dimension_override_by_name("absent", 1)
    session = ort.InferenceSession(model, options)
    yield [value.shape for value in session.get_inputs() + session.get_outputs()]
    yield session.run(None, {"x": X}), fails(session.run, None, {"x": X[:2]})


def using_values(ort, model):
    def facts(value):
        kind = value.is_tensor(), value.is_sparse_tensor(), value.is_tensor_sequence(), value.has_value()
        sizes = value.shape(), value.tensor_size_in_bytes()
        return kind, sizes, value.device_name(), value.data_type(), value.element_type()

    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x, "cpu", 0)
    yield facts(value), value.data_ptr() == x.ctypes.data
    value.update_inplace(X + 1)
    yield x.copy(), np.asarray(value).copy(), ort.OrtValue.ortvalue_from_numpy(X.T).numpy().copy()
    yield ort.OrtValue.from_dlpack(x).data_ptr() == x.ctypes.data, fails(ort.OrtValue.ortvalue_from_numpy, x, "cuda")
    for kind in (np.float16, np.int64, np.bool_, onnx.TensorProto.DOUBLE, onnx.TensorProto.BFLOAT16):
        yield facts(ort.OrtValue.ortvalue_from_shape_and_type([2, 5], kind))
    bits = np.uint16([1, 2])
    yield facts(ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.BFLOAT16))
    session = ort.InferenceSession(model)
    yield session.run(None, {"x": value})
    yield [(facts(each), each.numpy().copy()) for each in session.run_with_ort_values(["z"], {"x": value})]


def binding(ort, model):
    ort_value, quiet = ort.OrtValue.ortvalue_from_numpy, ort.RunOptions()
    quiet.log_severity_level = 4
    session, x = ort.InferenceSession(model), X.copy()
    bound = session.io_binding()
    bound.bind_cpu_input("x", x)
    yield fails(session.run_with_iobinding, bound), fails(bound.bind_cpu_input, "absent", x)
    bound.bind_output("z")
    bound.bind_output("y", "cpu")
    session.run_with_iobinding(bound)
    held, copies = bound.get_outputs()[0], bound.copy_outputs_to_cpu()
    x += 1
    bound.synchronize_inputs()
    session.run_with_iobinding(bound)
    bound.synchronize_outputs()
    yield held.numpy().copy(), copies, bound.copy_outputs_to_cpu()
    yield fails(ort.InferenceSession(model).run_with_iobinding, bound)

    # By address, as scripts bind PyTorch's tensors.
    y = np.zeros_like(x)
    bound.clear_binding_inputs()
    bound.clear_binding_outputs()
    bound.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    bound.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    session.run_with_iobinding(bound)
    yield y.copy(), len(bound.get_outputs())
    for wrong in (np.zeros((2, 2), np.float32), np.zeros((3, 2), np.float64)):
        bound.bind_ortvalue_output("y", ort_value(wrong))
        yield fails(session.run_with_iobinding, bound, quiet), wrong.any()

    # In place, and then with each output as the next input.
    bound.bind_ortvalue_output("y", ort_value(x))
    session.run_with_iobinding(bound)
    yield x.copy()
    for _ in range(3):
        bound.bind_ortvalue_input("x", bound.get_outputs()[0])
        bound.bind_output("y")
        session.run_with_iobinding(bound)
    yield x.copy(), bound.copy_outputs_to_cpu()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("script", [configuring, fixing_a_dimension, using_values, binding])
def test_a_script_sees_the_same_on_both(script, model):
    np.testing.assert_equal(list(script(airc, model)), list(script(onnxruntime, model)))


def test_what_airc_cannot_honour_is_never_silent(model):
    options = airc.SessionOptions(log_severity_level=4)
    for key, value in [("session.set_denormal_as_zero", "1"), ("session.not_yet_invented", "0")]:
        with pytest.warns(UserWarning, match=key):
            options.add_session_config_entry(key, value)
    with pytest.warns(UserWarning, match="DATA_BATCH"):
        options.add_free_dimension_override_by_denotation("DATA_BATCH", 1)
    with pytest.warns(UserWarning, match="operators.so"):
        options.register_custom_ops_library("operators.so")
    with pytest.raises(airc.UsageError, match="add_initializer"):
        options.add_initializer("scale", airc.OrtValue.ortvalue_from_numpy(np.float32([1, 1])))
    with pytest.raises(airc.UsageError, match="float64"):
        airc.OrtValue.ortvalue_from_numpy(X.copy()).update_inplace(X.astype(np.float64))

    theirs = onnxruntime.SessionOptions()
    theirs.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    theirs.optimized_model_filepath = "optimised.onnx"
    with warnings.catch_warnings(record=True, action="always") as caught:
        session = airc.InferenceSession(model, theirs, ["CUDAExecutionProvider", "CPUExecutionProvider"])
    subjects = ["own SessionOptions", "ORT_DISABLE_ALL", "optimised.onnx", "CUDAExecutionProvider"]
    for warning, subject in zip(caught, subjects, strict=True):
        assert subject in str(warning.message)
        assert warning.filename == __file__
    np.testing.assert_equal(pickle.loads(pickle.dumps(session)).run(["z"], {"x": X}), [-X])


@pytest.fixture
def defaults(monkeypatch):
    for name, value in vars(airc._session_options.defaults).items():
        monkeypatch.setattr(airc._session_options.defaults, name, value)


def test_the_severity_silences_the_compilers_warnings(model, defaults):
    with pytest.warns(UserWarning, match="applies to no float product"):
        airc.InferenceSession(model, weights="q8")
    airc.set_default_logger_severity(3)
    with warnings.catch_warnings(action="error"):
        airc.InferenceSession(model, weights="q8")


def test_the_seed_reaches_random_operators(defaults):
    graph = Graph()
    model = graph.outputs(graph.RandomUniformLike(graph.input("x", [3, 2]))).model()
    unseeded = airc.InferenceSession(model).run(None, {"x": X})
    airc.set_seed(5)
    seeded = airc.InferenceSession(model).run(None, {"x": X})
    np.testing.assert_equal(seeded, [airc.compile(model, random_seed=5)(X)])
    assert not np.array_equal(seeded, unseeded)


@pytest.mark.filterwarnings("ignore:.*no module tags")
def test_profiling_leaves_a_trace_of_the_latest_inputs(model, tmp_path):
    session = airc.InferenceSession(
        model, airc.SessionOptions(1, enable_profiling=True, profile_file_prefix=str(tmp_path / "run"))
    )
    session.run(None, {"x": X})
    trace = Path(session.end_profiling())
    assert trace.parent == tmp_path
    launches = [event for event in json.loads(trace.read_text())["traceEvents"] if event.get("cat") == "launch"]
    assert sum(event["args"]["flops"] for event in launches) == 2 * X.size
