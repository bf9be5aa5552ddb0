"""Times ONNX Runtime or OpenVINO, as a worker. A request is a number of iterations; 0 times only the start."""

import argparse
import ctypes
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmark.worker import resident_bytes


@dataclass(frozen=True)
class Loaded:
    run: Callable[[], object]  # It goes past the library's Python wrapper, which would be much of a small model's time.
    outputs: list[Any]  # The arrays that it writes.
    precision: str = "f32"


def load_onnxruntime(args: argparse.Namespace, inputs: list[Any]) -> Loaded:
    """Its default precision is float32."""
    model, cache = args.model, args.cache
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = onnxruntime.ExecutionMode.ORT_SEQUENTIAL
    options.intra_op_num_threads = args.threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "1")
    for name, size in args.fixed_dims.items():
        options.add_free_dimension_override_by_name(name, size)
    if cache and (cache / "optimised.onnx").exists():
        model = cache / "optimised.onnx"
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    elif cache:
        options.optimized_model_filepath = str(cache / "optimised.onnx")
        # Weights in a file of their own are mapped, not parsed.
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "optimised.data")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    named = {declared.name: value for declared, value in zip(session.get_inputs(), inputs, strict=True)}
    outputs = session.run(None, named)
    binding = session.io_binding()
    for name, value in named.items():
        binding.bind_cpu_input(name, value)
    for output, value in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(output.name, "cpu", 0, value.dtype, value.shape, value.ctypes.data)
    return Loaded(partial(session._sess.run_with_iobinding, binding._iobinding, None), outputs)


def load_openvino(args: argparse.Namespace, inputs: list[Any]) -> Loaded:
    # Importing the model converter sends telemetry. OpenVINO goes on without it if the import fails.
    blocked: dict[str, Any] = dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"])
    sys.modules.update(blocked)
    import openvino

    core, cache = openvino.Core(), args.cache
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": str(args.threads)}
    if not args.default_precision:
        config["INFERENCE_PRECISION_HINT"] = "f32"
    if cache and (cache / "fixed.xml").exists():
        compiled = core.compile_model(cache / "fixed.xml", "CPU", config | {"CACHE_DIR": str(cache)})
    else:
        graph = core.read_model(args.model)
        graph.reshape({index: list(value.shape) for index, value in enumerate(inputs)})
        if cache:
            openvino.save_model(graph, cache / "fixed.xml", compress_to_fp16=False)
        compiled = core.compile_model(graph, "CPU", config)
    request = compiled.create_infer_request()
    for tensor, value in zip(request.input_tensors, inputs, strict=True):
        tensor.data[...] = value
    run = partial(openvino._pyopenvino.InferRequest.infer, request, {}, True, False)
    run()
    precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    return Loaded(run, [tensor.data for tensor in request.output_tensors], precision)


ENGINES = {"onnxruntime": load_onnxruntime, "openvino": load_openvino}


def median_ms(run: Callable[[], object], iterations: int) -> float:
    for _ in range((iterations + 9) // 10):  # The generated program warms up as long.
        run()
    times = []
    for _ in range(iterations):
        start = time.perf_counter_ns()
        run()
        times.append(time.perf_counter_ns() - start)
    return statistics.median(times) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=ENGINES)
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--fixed-dims", type=json.loads, default={}, help="a JSON object of names and sizes")
    parser.add_argument("--cache", type=Path, help="a folder for what makes the next start faster")
    parser.add_argument("--default-precision", action="store_true", help="leave it to the library, and not float32")
    args = parser.parse_args()

    # Neither Python's start nor its memory is charged to the peer, nor is what the peer frees after loading.
    python_bytes = resident_bytes(os.getpid())
    inputs = [np.load(file) for file in args.inputs]
    start = time.perf_counter()
    loaded = ENGINES[args.engine](args, inputs)
    start_ms = 1e3 * (time.perf_counter() - start)
    trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)

    for line in sys.stdin:
        milliseconds = median_ms(loaded.run, int(line)) if int(line) else start_ms
        for index, output in enumerate(loaded.outputs):
            np.save(args.output_dir / f"output_{index}.npy", output)
        trim(0)
        memory = resident_bytes(os.getpid()) - python_bytes
        print(json.dumps({"ms": milliseconds, "resident_bytes": memory, "precision": loaded.precision}), flush=True)


if __name__ == "__main__":
    main()
